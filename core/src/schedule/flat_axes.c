/* Follows the axes of the image through a graph, by asking each node what thin slabs of its output read. */
#include "schedule/flat_axes.h"

/* An axis of an input with no more elements than this is taken for channels or a batch. */
enum { FEW = 4 };

/* ---- One node ---- */

typedef struct probe {
    const fv_node *node;
    fv_region output, *inputs;
    int64_t phase[FV_MAX_RANK];
} probe;

static void read_box(probe *p) {
    const fv_operator_type *type = p->node->type;
    memset(p->phase, 0, sizeof p->phase);
    fv_whole_inputs(p->node, p->inputs);
    if (type->cover) type->cover(p->node, &p->output, p->inputs, p->phase);
    if (!type->cover && type->field) type->field(p->node, &p->output, p->inputs);
    fv_clip_inputs(p->node, p->inputs);
}

/* Of the whole output if the position is negative. */
static void read_slab(probe *p, int64_t axis, int64_t position) {
    p->output = fv_region_whole(fv_output_shape(p->node, 0));
    if (position >= 0) p->output.spans[axis] = (fv_span){position, position + 1};
    read_box(p);
}

fv_tensor *fv_refuse_position(const fv_crop *crop, fv_dtype dtype, const fv_shape *shape, fv_position_fn fill,
                              int64_t argument) {
    (void)dtype, (void)shape, (void)fill, (void)argument;
    return fv_graph_fail(crop->graph, fv_fail(FV_ERROR_UNSUPPORTED, "it needs its position on a flattened axis"));
}

/* Finds out whether its crop needs to be told where it lies, by building that of one element. */
static fv_status ignores_position(probe *p, bool *ignores) {
    const fv_node *node = p->node;
    const int inputs = fv_port_count(node);
    *ignores = node->type->crop == fv_crop_aligned;
    if (*ignores) return FV_OK;
    fv_tensor **ports = NULL;
    FV_TRY(fv_new(ports, inputs + fv_node_output_count(node)));
    fv_graph *graph = fv_graph_create();
    p->output = fv_region_whole(fv_output_shape(node, 0));
    for (fv_span *span = p->output.spans; span < p->output.spans + p->output.rank; span++)
        *span = (fv_span){span->end / 2, span->end / 2 + 1};
    read_box(p);
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        const fv_shape shape = fv_region_shape(&p->inputs[i]);
        if (!input || fv_region_empty(&p->inputs[i])) continue;
        ports[i] = fv_input_has(node, i, FV_PORT_STATIC) ? fv_stand_in(graph, input)
                                                         : fv_input(graph, NULL, input->dtype, &shape);
    }
    const fv_crop_request request = {{node, &p->output, p->inputs, graph, ports, ports + inputs}, fv_refuse_position};
    fv_status status = fv_graph_status(graph);
    if (!status) status = node->type->crop(&request.crop);
    if (!status) status = fv_graph_status(graph);
    fv_graph_destroy(graph);
    free(ports);
    *ignores = !status;
    return status == FV_ERROR_MEMORY ? status : FV_OK;
}

static bool crops_one_result(const fv_node *node) {
    for (int i = 1; i < fv_node_output_count(node); i++)
        if (fv_output_used(node, i)) return false;
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor && !fv_shape_count(&link->tensor->shape)) return false;
    return node->type->crop && node->type->field && fv_shape_count(fv_output_shape(node, 0));
}

static bool is_same(fv_span a, fv_span b) { return a.begin == b.begin && a.end == b.end; }

/* Whether the slab last read takes its own place, or all that `whole` takes, on each axis of an input. */
static bool pairs_up(const probe *p, int port, const fv_region *whole, int64_t axis, bool first,
                     fv_partners *partners) {
    const fv_span slab = p->output.spans[axis];
    if (p->inputs[port].rank != whole->rank) return false;
    for (int64_t own = 0; own < whole->rank; own++) {
        const fv_span read = p->inputs[port].spans[own];
        if (is_same(read, whole->spans[own]) && partners->of[own] != axis) continue;
        if (first && partners->of[own] == FV_NO_AXIS) partners->of[own] = (int8_t)axis;
        if (partners->of[own] != axis || !is_same(read, slab) ||
            fv_input_shape(p->node, port)->dims[own] != fv_output_shape(p->node, 0)->dims[axis])
            return false;
    }
    return true;
}

static bool is_alike(probe *p, const fv_region wholes[], int64_t axis, fv_partners inputs[]) {
    const int64_t extent = fv_output_shape(p->node, 0)->dims[axis], positions[] = {0, extent / 2, extent - 1};
    int64_t phase = 0;
    for (size_t i = 0; i < FV_COUNT(positions); i++) {
        read_slab(p, axis, positions[i]);
        if (!i) phase = p->phase[axis];
        if (fv_span_length(p->output.spans[axis]) != 1 || p->phase[axis] != phase) return false;
        for (int port = 0; port < fv_node_input_count(p->node); port++)
            if (!pairs_up(p, port, &wholes[port], axis, !i, &inputs[port])) return false;
    }
    return true;
}

fv_status fv_find_partners(const fv_node *node, fv_partners inputs[], uint32_t *alike) {
    const size_t count = node->inputs.count;
    const fv_shape *shape = fv_output_shape(node, 0);
    probe p = {node};
    *alike = 0;
    memset(inputs, FV_NO_AXIS, count * sizeof *inputs);
    if (!crops_one_result(node)) return FV_OK;
    FV_TRY(fv_new(p.inputs, 2 * count));
    bool ignores = false;
    const fv_status status = ignores_position(&p, &ignores);
    read_slab(&p, 0, -1);
    const fv_region *wholes = memcpy(p.inputs + count, p.inputs, count * sizeof *p.inputs);
    for (int64_t axis = 0; ignores && axis < shape->rank; axis++)
        if (shape->dims[axis] > 1 && is_alike(&p, wholes, axis, inputs)) *alike |= 1U << axis;
    free(p.inputs);
    return status;
}

/* ---- Sets of axes ---- */

static void add_start(fv_image_axes *axes, int64_t start) {
    int at = 0;
    while (at < axes->count && axes->starts[at] < start) at++;
    if (axes->count == FV_MAX_RANK || (at < axes->count && axes->starts[at] == start)) return;
    memmove(&axes->starts[at + 1], &axes->starts[at], (size_t)(axes->count++ - at) * sizeof start);
    axes->starts[at] = start;
}

/* Those that start on one axis of a shape, as if that axis were all of it. */
static fv_image_axes within(const fv_image_axes *axes, const fv_shape *shape, int64_t axis) {
    const int64_t outer = fv_shape_product(shape, 0, axis), extent = shape->dims[axis];
    fv_image_axes found = {0};
    for (int i = 0; outer && i < axes->count; i++) {
        const int64_t start = axes->starts[i] / outer, before = found.count ? found.starts[found.count - 1] : 1;
        if (axes->starts[i] % outer == 0 && start < extent && extent % start == 0 && start % before == 0)
            found.starts[found.count++] = start;
    }
    return found;
}

static void add_within(fv_image_axes *axes, const fv_shape *shape, int64_t axis, const fv_image_axes *more) {
    for (int i = 0; i < more->count; i++) add_start(axes, fv_shape_product(shape, 0, axis) * more->starts[i]);
}

fv_shape fv_factors_of(const fv_image_axes *axes, const fv_shape *shape, int64_t axis) {
    const fv_image_axes own = within(axes, shape, axis);
    fv_shape factors = {0};
    int64_t outer = 1;
    for (int i = 0; i < own.count && factors.rank < FV_MAX_RANK - 1; outer = own.starts[i++])
        if (own.starts[i] > 1) factors.dims[factors.rank++] = own.starts[i] / outer;
    factors.dims[factors.rank++] = shape->dims[axis] / outer;
    return factors;
}

bool fv_has_flat_axis(const fv_tensor *tensor, const fv_image_axes *axes) {
    for (int64_t axis = 0; axes->count && axis < tensor->shape.rank; axis++)
        if (fv_factors_of(axes, &tensor->shape, axis).rank > 1) return true;
    return false;
}

/* ---- The graph ---- */

typedef struct walk {
    fv_image_axes *axes;
    bool *from_input; /* by node id */
    VECTOR(fv_partners) partners;
    VECTOR(fv_region) boxes;
} walk;

/* An axis is one of the image if a slab of it reads a small part of another. */
static void follow(const walk *w, const fv_node *node, int64_t axis, bool alike) {
    const fv_tensor *output = fv_node_output(node, 0);
    probe p = {node, .inputs = w->boxes.items};
    read_slab(&p, axis, output->shape.dims[axis] / 2);
    for (int port = 0; port < fv_node_input_count(node); port++) {
        const fv_tensor *input = fv_node_input(node, port);
        for (int64_t own = 0; !fv_region_empty(&p.inputs[port]) && own < input->shape.rank; own++) {
            const fv_image_axes found = within(&w->axes[input->id], &input->shape, own);
            if (!found.count || 2 * fv_span_length(p.inputs[port].spans[own]) > input->shape.dims[own]) continue;
            const bool paired = alike && w->partners.items[port].of[own] == axis;
            if (paired || !alike)
                add_within(&w->axes[output->id], &output->shape, axis, paired ? &found : &(fv_image_axes){1, {1}});
        }
    }
}

static fv_status go_forward(walk *w, const fv_node *node) {
    const fv_tensor *output = fv_node_output(node, 0);
    fv_image_axes *own = &w->axes[output->id];
    uint32_t alike = 0;
    w->from_input[node->id] = fv_node_has(node, FV_OP_INPUT);
    VECTOR_EACH (link, &node->inputs) w->from_input[node->id] |= link->tensor && w->from_input[link->tensor->node->id];
    if (fv_node_has(node, FV_OP_VIEW)) *own = w->axes[fv_node_input(node, 0)->id];
    if (fv_node_has(node, FV_OP_VIEW | FV_OP_PRODUCER) || !fv_shape_count(&output->shape)) return FV_OK;
    FV_TRY(vector_reserve(&w->partners, node->inputs.count + 1));
    FV_TRY(vector_reserve(&w->boxes, node->inputs.count + 1));
    bool flat = false;
    VECTOR_EACH (link, &node->inputs)
        flat |= link->tensor && fv_has_flat_axis(link->tensor, &w->axes[link->tensor->id]);
    if (flat) FV_TRY(fv_find_partners(node, w->partners.items, &alike));
    for (int64_t axis = 0; axis < output->shape.rank; axis++) {
        if (fv_node_has(node, FV_OP_INPUT) && output->shape.dims[axis] > FEW)
            add_start(own, fv_shape_product(&output->shape, 0, axis));
        if (output->shape.dims[axis] > 1) follow(w, node, axis, alike >> axis & 1);
    }
    return FV_OK;
}

static bool is_generated(const walk *w, const fv_tensor *tensor) {
    return tensor && !tensor->value && !w->from_input[tensor->node->id];
}

/* What is made from shapes alone, as a mask is, has the axes of what it is combined with. */
static fv_status go_backward(const walk *w, const fv_node *node) {
    const fv_tensor *output = fv_node_output(node, 0);
    uint32_t alike = 0;
    bool wanted = false;
    VECTOR_EACH (link, &node->inputs) wanted |= is_generated(w, link->tensor);
    if (!wanted || !w->axes[output->id].count) return FV_OK;
    if (fv_node_has(node, FV_OP_VIEW)) {
        w->axes[fv_node_input(node, 0)->id] = w->axes[output->id];
        return FV_OK;
    }
    FV_TRY(fv_find_partners(node, w->partners.items, &alike));
    for (int port = 0; port < fv_node_input_count(node); port++) {
        const fv_tensor *input = fv_node_input(node, port);
        for (int64_t own = 0; is_generated(w, input) && own < input->shape.rank; own++) {
            const int axis = (int)w->partners.items[port].of[own];
            if (axis == FV_NO_AXIS || !(alike >> axis & 1)) continue;
            const fv_image_axes found = within(&w->axes[output->id], &output->shape, axis);
            add_within(&w->axes[input->id], &input->shape, own, &found);
        }
    }
    return FV_OK;
}

fv_status fv_find_image_axes(const fv_graph *graph, fv_image_axes **axes) {
    FV_TRY(fv_new(*axes, graph->id_limit));
    walk w = {*axes};
    fv_status status = fv_new(w.from_input, graph->id_limit);
    for (const fv_node *node = graph->first; node && !status; node = node->next) status = go_forward(&w, node);
    for (const fv_node *node = graph->last; node && !status; node = node->previous) status = go_backward(&w, node);
    free(w.from_input);
    free(w.partners.items);
    free(w.boxes.items);
    return status;
}
