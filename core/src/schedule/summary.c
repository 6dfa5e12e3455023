/* The size, stride, halo and alignment of every tensor's field, in one forward pass. Each node's `field` hook is probed
 * far from any border, which gives a line with a margin on each side; lines compose. */
#include "graph/field.h"
#include "schedule/query.h"

#include <fovea/field.h>
#include <math.h>
#include <string.h>

/* A multiple of the usual strides, and far past the end of most tensors. */
#define FAR ((int64_t)720720 * 64)
#define SLACK 1e-6
enum { MOST_PHASES = 64, MOST_ALIGNMENT = 1 << 14 };

/* Element j on `axis` reads elements from j * stride + low to j * stride + high. */
typedef struct line {
    int64_t axis;
    double stride, low, high;
} line;

typedef struct reach {
    fv_axis_field field;
    line line;
    int64_t grid; /* a shift of the source by this moves every tensor on the way by whole elements; 0 if none does */
} reach;

struct fv_field_summary {
    int64_t rank, id_limit;
    reach **reaches; /* by id, one for each source axis; NULL for a tensor that does not depend on the source */
};

/* Strides multiply along a graph, so they have no bound. */
static int64_t saturated(double x) { return (int64_t)fmax(fmin(x, 0x1p62), -0x1p62); }

/* The least n for which n * x is a whole multiple of `unit`, or 0. */
static int64_t period(double x, int64_t unit, int64_t most) {
    for (int64_t n = 1; unit && n <= most; n++)
        if (fabs(remainder((double)n * x, (double)unit)) < SLACK * fmin((double)n, 100)) return n;
    return 0;
}

static int64_t common_multiple(int64_t a, int64_t b) {
    if (a > MOST_ALIGNMENT || b > MOST_ALIGNMENT) return 0;
    const int64_t multiple = a * period((double)a, b, b);
    return multiple <= MOST_ALIGNMENT ? multiple : 0;
}

/* ---- One node ---- */

typedef struct probe {
    const fv_tensor *output;
    fv_region *inputs;
    int input;
    int64_t input_axis;
    fv_status status;
} probe;

/* What one position on one axis reads. `spread` takes all of the other axes, not just their first element. */
static fv_span read_at(probe *p, int64_t axis, int64_t position, bool spread) {
    fv_region box = fv_region_whole(&p->output->shape);
    for (int64_t other = 0; other < box.rank && !spread; other++) box.spans[other].end = 1;
    if (axis < box.rank) box.spans[axis] = (fv_span){position, position + 1};
    if (!p->status) p->status = fv_spend_on_field(p->output->node);
    if (!p->status) p->status = fv_field_of(p->output->node, p->output->port, &box, false, p->inputs);
    const fv_region *read = &p->inputs[p->input];
    return !p->status && p->input_axis < read->rank ? read->spans[p->input_axis] : (fv_span){0, 0};
}

/* Far from its end an axis may seem to move what it never moves within it, as with the one group of a convolution. */
static bool moves_within(probe *p, int64_t axis, bool spread) {
    const fv_span first = read_at(p, axis, 0, spread), last = read_at(p, axis, p->output->shape.dims[axis] - 1, spread);
    const int64_t extent = fv_input_shape(p->output->node, p->input)->dims[p->input_axis];
    return p->output->shape.dims[axis] == 1 || extent == 1 || first.begin != last.begin ||
           first.end - first.begin < extent;
}

static line fit_line(probe *p, int64_t axis, bool spread) {
    if (!moves_within(p, axis, spread)) return (line){.axis = -1};
    const int64_t moved = read_at(p, axis, 2 * FAR, spread).begin - read_at(p, axis, FAR, spread).begin;
    line fit = {axis, (double)moved / (double)FAR, INFINITY, -INFINITY};
    const int64_t phases = moved ? period(fit.stride, 1, MOST_PHASES) : 0;
    for (int64_t j = FAR; moved && j < FAR + (phases ? phases : MOST_PHASES); j++) {
        const fv_span span = read_at(p, axis, j, spread);
        if (span.end <= span.begin) continue;
        fit.low = fmin(fit.low, (double)span.begin - (double)j * fit.stride);
        fit.high = fmax(fit.high, (double)(span.end - 1) - (double)j * fit.stride);
    }
    if (fit.low > fit.high) fit.axis = -1;
    return fit;
}

/* The output axis along which the input axis moves; of several, the one that moves it furthest. */
static line find_line(probe *p) {
    line best = {.axis = -1};
    for (int pass = 0; pass < 2 && best.axis < 0; pass++) {
        for (int64_t axis = 0; axis < p->output->shape.rank; axis++) {
            const line fit = fit_line(p, axis, pass);
            if (fit.axis >= 0 && (best.axis < 0 || fabs(fit.stride) > fabs(best.stride) ||
                                  (fit.stride == best.stride && p->output->shape.dims[best.axis] == 1)))
                best = fit;
        }
    }
    return best;
}

/* ---- Composition ---- */

static void make_global(reach *target, const fv_node *node) {
    if (!target->field.global) target->field.global = node;
    target->line.axis = -1;
}

static void merge(reach *target, const line *path, int64_t grid, const fv_node *node) {
    line *known = &target->line;
    if (target->field.global) return;
    if (known->axis < 0) {
        *known = *path;
        target->grid = grid;
    } else if (known->axis != path->axis || fabs(known->stride - path->stride) > SLACK) {
        make_global(target, node); /* branches that drift apart cover ever more of the source */
    } else {
        *known = (line){path->axis, path->stride, fmin(known->low, path->low), fmax(known->high, path->high)};
        target->grid = common_multiple(target->grid, grid);
    }
}

static void pass_through(probe *p, const reach *before, reach *after) {
    const fv_node *node = p->output->node;
    if (before->field.global) make_global(after, before->field.global);
    if (before->line.axis < 0) return;
    p->input_axis = before->line.axis;
    const line step = find_line(p), *so_far = &before->line;
    if (step.axis < 0) {
        if (fv_span_length(read_at(p, FV_MAX_RANK, 0, true)) > 0) make_global(after, node);
        return;
    }
    const double a = step.low * so_far->stride, b = step.high * so_far->stride;
    const line path = {step.axis, step.stride * so_far->stride, fmin(a, b) + so_far->low, fmax(a, b) + so_far->high};
    const int64_t whole = period(path.stride, 1, MOST_PHASES);
    merge(after, &path, common_multiple(before->grid, saturated(round(fabs(path.stride) * (double)whole))), node);
}

static void describe(reach *r, int64_t extent) {
    const line *l = &r->line;
    if (l->axis < 0) {
        r->field = (fv_axis_field){.global = r->field.global, .axis = -1, .size = r->field.global ? extent : 0};
        return;
    }
    const int64_t offset = saturated(ceil(l->low - SLACK));
    r->field = (fv_axis_field){.axis = l->axis,
                               .size = saturated(floor(l->high - l->low + SLACK)) + 1,
                               .stride = l->stride,
                               .offset = offset,
                               .halo_before = fv_max(-offset, 0),
                               .halo_after = fv_max(saturated(floor(l->high - l->stride + SLACK)) + 1, 0),
                               .alignment = period(l->stride, r->grid, MOST_ALIGNMENT)};
    if (l->stride < 0) r->field.halo_before = r->field.halo_after = r->field.size / 2;
}

static fv_status start_reaches(const fv_field_summary *summary, const fv_tensor *tensor) {
    FV_TRY(fv_new(summary->reaches[tensor->id], summary->rank));
    for (int64_t axis = 0; axis < summary->rank; axis++) summary->reaches[tensor->id][axis].line.axis = -1;
    return FV_OK;
}

static fv_status summarise_output(const fv_field_summary *summary, const fv_tensor *source, probe *p) {
    const fv_node *node = p->output->node;
    reach *const *after = &summary->reaches[p->output->id];
    for (p->input = 0; !p->status && p->input < fv_node_input_count(node); p->input++) {
        const fv_tensor *input = fv_node_input(node, p->input);
        if (!input || !summary->reaches[input->id] || fv_input_has(node, p->input, FV_PORT_SHAPE_ONLY)) continue;
        if (!*after) FV_TRY(start_reaches(summary, p->output));
        for (int64_t axis = 0; axis < summary->rank; axis++)
            pass_through(p, &summary->reaches[input->id][axis], &(*after)[axis]);
    }
    for (int64_t axis = 0; *after && axis < summary->rank; axis++) describe(&(*after)[axis], source->shape.dims[axis]);
    return p->status;
}

static fv_status summarise_node(const fv_field_summary *summary, const fv_tensor *source, const fv_node *node) {
    probe p = {0};
    if (!node->inferred || node == source->node) return FV_OK;
    FV_TRY(fv_new(p.inputs, node->inputs.count));
    fv_status status = FV_OK;
    VECTOR_EACH (output, &node->outputs) {
        p.output = *output;
        if (!status && fv_tensor_shape(*output) && fv_shape_count(&(*output)->shape))
            status = summarise_output(summary, source, &p);
    }
    free(p.inputs);
    return status;
}

static fv_status summarise(fv_field_summary *summary, const fv_tensor *source, fv_node_list *order) {
    const fv_graph *graph = source->node->graph;
    FV_TRY(fv_new(summary->reaches, graph->id_limit));
    summary->id_limit = graph->id_limit;
    summary->rank = source->shape.rank;
    FV_TRY(start_reaches(summary, source));
    for (int64_t axis = 0; axis < summary->rank; axis++) {
        summary->reaches[source->id][axis] = (reach){.line = {axis, 1, 0, 0}, .grid = 1};
        describe(&summary->reaches[source->id][axis], source->shape.dims[axis]);
    }
    FV_TRY(fv_graph_order(graph, order));
    VECTOR_EACH (node, order) FV_TRY(summarise_node(summary, source, *node));
    return FV_OK;
}

/* ---- Windows ----
 * No line passes through a partition into windows, though one holds from end to end. So an output's is fitted to the
 * fields of elements from its middle on, until those repeat. */

typedef struct ends {
    const fv_tensor *source, *target;
    int64_t source_axis;
} ends;

/* What the middle of the target reads, or a span of `axis` through there. */
static fv_status read_through(const ends *e, int64_t axis, fv_span span, fv_span *read) {
    fv_region box = fv_region_whole(&e->target->shape), field;
    for (int64_t i = 0; i < box.rank; i++)
        box.spans[i] = i == axis ? span : (fv_span){box.spans[i].end / 2, box.spans[i].end / 2 + 1};
    FV_TRY(fv_walk_back(e->target, &box, e->source, &field));
    *read = field.spans[e->source_axis];
    return FV_OK;
}

static bool is_interior(const ends *e, fv_span span) {
    return span.begin > 0 && span.begin < span.end && span.end < e->source->shape.dims[e->source_axis];
}

/* How far the spans move in `phases` steps, if all move alike; otherwise 0. */
static int64_t shift_of(const fv_span *spans, int64_t count, int64_t phases) {
    const int64_t shift = spans[phases].begin - spans[0].begin;
    for (int64_t j = phases; j < count; j++)
        if (spans[j].begin - spans[j - phases].begin != shift || spans[j].end - spans[j - phases].end != shift)
            return 0;
    return shift;
}

static fv_status fit_repeats(const ends *e, int64_t axis, reach *r) {
    enum { WITNESSES = 4 }; /* beyond two whole periods */
    const int64_t extent = e->target->shape.dims[axis];
    fv_span spans[2 * MOST_PHASES + WITNESSES];
    int64_t first = extent / 2, count = 0;
    /* The stretch grows both ways, to stay clear of the borders. */
    while (count < (int64_t)FV_COUNT(spans) && first > 0 && first + count < extent) {
        memmove(spans + 1, spans, (size_t)count * sizeof *spans);
        first--;
        count += 2;
        FV_TRY(read_through(e, axis, (fv_span){first, first + 1}, &spans[0]));
        FV_TRY(read_through(e, axis, (fv_span){first + count - 1, first + count}, &spans[count - 1]));
        if (!is_interior(e, spans[0]) || !is_interior(e, spans[count - 1])) break;
        const int64_t phases = (count - WITNESSES) / 2, shift = phases > 0 ? shift_of(spans, count, phases) : 0;
        if (shift <= 0) continue;
        *r = (reach){.line = {axis, (double)shift / (double)phases, INFINITY, -INFINITY}, .grid = shift};
        for (int64_t j = 0; j < phases; j++) {
            const double at = (double)(first + j) * r->line.stride;
            r->line.low = fmin(r->line.low, (double)spans[j].begin - at);
            r->line.high = fmax(r->line.high, (double)(spans[j].end - 1) - at);
        }
        describe(r, 0);
        break;
    }
    return FV_OK;
}

static fv_status fit_windows(const ends *e, reach *r) {
    fv_span middle, across;
    FV_TRY(read_through(e, -1, (fv_span){0}, &middle));
    for (int64_t axis = 0; is_interior(e, middle) && axis < e->target->shape.rank; axis++) {
        FV_TRY(read_through(e, axis, (fv_span){0, e->target->shape.dims[axis]}, &across));
        if (fv_span_length(across) > fv_span_length(middle)) return fit_repeats(e, axis, r);
    }
    return FV_OK;
}

static fv_status see_through_windows(const fv_field_summary *summary, const fv_tensor *source,
                                     const fv_tensor *output) {
    reach *reaches = summary->reaches[output->id];
    bool global = false;
    for (int64_t axis = 0; reaches && axis < summary->rank; axis++)
        global |= reaches[axis].field.global && fv_node_has(reaches[axis].field.global, FV_OP_VIEW | FV_OP_JOIN);
    if (!global) return FV_OK;
    ends e = {source, output, 0};
    fv_graph *copy = NULL;
    fv_unflattened unflattened = {0};
    fv_status status = fv_unflatten_ends(&e.source, &e.target, &copy, &unflattened);
    for (; !status && e.source_axis < summary->rank; e.source_axis++)
        if (unflattened.graph || reaches[e.source_axis].field.global) status = fit_windows(&e, &reaches[e.source_axis]);
    fv_unflattened_free(&unflattened);
    fv_graph_destroy(copy);
    return status;
}

/* ---- The summary ---- */

fv_status fv_field_summary_create(const fv_tensor *source, fv_field_summary **summary) {
    fv_node_list order = {0};
    *summary = NULL;
    FV_REQUIRE(source && source->node->graph, "a summary of fields needs a tensor of a graph");
    FV_REQUIRE(fv_tensor_shape(source), "the shape of '%s' is not inferred", fv_tensor_name(source));
    FV_TRY(fv_new(*summary, 1));
    fv_effort_begin(source->node->graph, FV_INFERRING);
    fv_status status = fv_effort_end(summarise(*summary, source, &order));
    for (int i = 0; !status && i < fv_graph_output_count(source->node->graph); i++)
        status = see_through_windows(*summary, source, fv_graph_output(source->node->graph, i));
    free(order.items);
    if (status) {
        fv_field_summary_destroy(*summary);
        *summary = NULL;
    }
    return status;
}

void fv_field_summary_destroy(fv_field_summary *summary) {
    if (!summary) return;
    for (int64_t id = 0; id < summary->id_limit; id++) free(summary->reaches[id]);
    free(summary->reaches);
    free(summary);
}

const fv_axis_field *fv_field_summary_get(const fv_field_summary *summary, const fv_tensor *target, int source_axis) {
    if (!target || target->id >= summary->id_limit || source_axis < 0 || source_axis >= summary->rank) return NULL;
    return summary->reaches[target->id] ? &summary->reaches[target->id][source_axis].field : NULL;
}
