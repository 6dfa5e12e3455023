/* Finds how boxes move from group to group, by inferring the bounds of a few thin slabs, and joins the axes that move
 * together into dimensions. */
#include "options/options.h"
#include "schedule/pipeline.h"

#include <math.h>

/* Each is searched for on its own, through all the others. */
enum { MOST_STRETCHES = 64 };
enum { LEAST_FOLD = 4 };

/* ---- Reach ---- */

static void infer_slab(fv_group *group, int axis, int64_t begin, int64_t end) {
    fv_region slab = fv_region_whole(&group->domain);
    slab.spans[axis] = (fv_span){begin, end};
    fv_infer_bounds(group, &slab);
}

static double volume(const fv_region *box) { return fv_region_empty(box) ? 0 : (double)fv_region_count(box); }

/* From one element in the middle: how many of the domain's each member computes along with it. */
static fv_group_axis describe_axis(fv_group *group, int axis) {
    const int64_t extent = group->domain.dims[axis];
    fv_group_axis found = {.local = extent > 1, .period = 1, .grain = 1};
    double heaviest = 0;
    for (int i = 1; !group->merge && !group->continued && i < fv_node_output_count(group->root); i++)
        found.local &= !fv_output_used(group->root, i) || fv_output_shape(group->root, i)->dims[axis] == extent;
    if (group->continued) found.local &= axis == group->continuation.output_axis;
    if (!found.local || group->merge) return found;
    infer_slab(group, axis, extent / 2, extent / 2 + 1);
    VECTOR_EACH (member, &group->members) {
        const double whole = (double)fv_shape_count(fv_output_shape(member->node, 0));
        if (fv_node_has(member->node, FV_OP_DEQUANTIZES) && whole < group->elements) continue; /* it is broadcast */
        const int64_t along = fv_max(llround(volume(&member->output) / whole * (double)extent), 1);
        found.period = fv_max(found.period, along);
        if (member->arithmetic * whole <= heaviest) continue;
        heaviest = member->arithmetic * whole;
        found.grain = along;
    }
    found.local = found.period < extent;
    return found;
}

/* A rate that clipping or rounding has put a little off a whole number, or off its reciprocal. */
static double snapped(double rate, double slack) {
    const double whole = rate >= 1 ? round(rate) : 1 / round(1 / rate);
    return fabs(whole - rate) <= slack ? whole : rate;
}

/* Of the axes on which the box moves, the one on which it moves furthest. */
static fv_reach reach_between(const fv_region *before, const fv_region *after, int64_t distance) {
    fv_reach reach = {.axis = FV_NO_AXIS};
    int64_t furthest = 0;
    for (int axis = 0; !fv_region_empty(before) && !fv_region_empty(after) && axis < after->rank; axis++) {
        const int64_t begin = after->spans[axis].begin - before->spans[axis].begin;
        const int64_t end = after->spans[axis].end - before->spans[axis].end;
        const int64_t moved = llabs(begin) > llabs(end) ? begin : end;
        if (llabs(moved) <= llabs(furthest)) continue;
        furthest = moved;
        reach = (fv_reach){
            axis, copysign(snapped((double)llabs(moved) / (double)distance, 1.0 / (double)distance), (double)moved)};
    }
    return reach;
}

/* Sets the reach of the edges that have none yet, from the slabs at two positions. */
static void compare_slabs(fv_group *group, int axis, int64_t first, int64_t second, int64_t thickness,
                          fv_region before[]) {
    infer_slab(group, axis, first, first + thickness);
    for (size_t i = 0; i < group->edges.count; i++) before[i] = group->edges.items[i].needed;
    infer_slab(group, axis, second, second + thickness);
    VECTOR_EACH (edge, &group->edges)
        if (edge->reach[axis].axis == FV_NO_AXIS)
            edge->reach[axis] = reach_between(&before[edge - group->edges.items], &edge->needed, second - first);
}

/* Whether the axis holds several of a tensor that the group reads: a slab of one element narrows them all. */
static bool flattens(fv_group *group, int axis) {
    infer_slab(group, axis, 0, 1);
    VECTOR_EACH (edge, &group->edges) {
        int narrowed = 0;
        for (int own = 0; !fv_region_empty(&edge->needed) && own < edge->needed.rank; own++)
            narrowed += fv_span_length(edge->needed.spans[own]) < edge->extents.dims[own];
        if (narrowed > 1) return true;
    }
    return false;
}

/* Thick slabs take all of the inner axes, and so move on the outermost alone, by its share. */
static void follow_flat_axis(fv_group *group, int axis, fv_region before[]) {
    const int64_t extent = group->domain.dims[axis];
    compare_slabs(group, axis, 0, extent / 2, extent - extent / 2, before);
    VECTOR_EACH (edge, &group->edges) {
        fv_reach *reach = &edge->reach[axis];
        if (reach->axis != FV_NO_AXIS && reach->rate > 0)
            reach->rate = (double)edge->extents.dims[reach->axis] / (double)extent;
    }
}

/* A tensor that only a stretch of the axis reads, as in a concatenation, moves from where that stretch starts. */
static void follow_stretch(fv_group *group, int axis, fv_edge *edge) {
    const int64_t extent = group->domain.dims[axis];
    int64_t unread = 0, read = extent;
    while (read - unread > 1) {
        const int64_t end = unread + (read - unread) / 2;
        infer_slab(group, axis, 0, end);
        *(fv_region_empty(&edge->needed) ? &unread : &read) = end;
    }
    if (read == extent) return;
    infer_slab(group, axis, unread, read);
    const fv_region first = edge->needed;
    infer_slab(group, axis, read, read + 1);
    fv_reach *reach = &edge->reach[axis];
    *reach = reach_between(&first, &edge->needed, 1);
    if (reach->axis != FV_NO_AXIS) reach->lead = (double)first.spans[reach->axis].end - reach->rate * (double)read;
}

/* Whether, in the box last inferred, a member's result starts some way into what it computes. */
static bool enlarges_its_halo(const fv_group *group) {
    VECTOR_EACH (member, &group->members)
        for (int axis = 0; axis < member->output.rank && !fv_node_has(member->node, FV_OP_WINDOW); axis++)
            if (member->phase[axis] > 0) return true;
    return false;
}

static void find_reach(fv_group *group, int axis, fv_region before[]) {
    const int64_t extent = group->domain.dims[axis];
    fv_group_axis *own = &group->axes[axis];
    if (flattens(group, axis)) follow_flat_axis(group, axis, before);
    if (extent > 3) compare_slabs(group, axis, extent / 4, extent / 4 * 3, 1, before);
    compare_slabs(group, axis, 0, extent - 1, 1, before);
    for (size_t i = 0; i < group->edges.count; i++)
        if (fv_region_empty(&group->edges.items[i].needed)) before[i] = group->edges.items[i].needed;
    VECTOR_EACH (edge, &group->edges) {
        const bool in_part = fv_region_empty(&before[edge - group->edges.items]); /* one end does not read it */
        if (edge->reach[axis].axis == FV_NO_AXIS && in_part && group->edges.count <= MOST_STRETCHES)
            follow_stretch(group, axis, edge);
        const double stride = edge->reach[axis].rate > 0 ? 1 / edge->reach[axis].rate : 0;
        if (fabs(stride - round(stride)) < 1e-9 && stride < (double)extent)
            own->period = fv_max(own->period, llround(stride));
    }
    const int64_t middle = extent / 2 / own->period * own->period, end = fv_min(middle + own->period, extent);
    infer_slab(group, axis, middle, end);
    VECTOR_EACH (edge, &group->edges) {
        fv_reach *reach = &edge->reach[axis];
        if (reach->axis == FV_NO_AXIS || fv_region_empty(&edge->needed)) continue;
        const fv_span read = edge->needed.spans[reach->axis];
        reach->lead = (double)read.end - reach->rate * (double)end;
        reach->halo = (double)fv_span_length(read) - fabs(reach->rate) * (double)(end - middle);
        if (reach->rate > 0 && reach->rate < 1 && enlarges_its_halo(group)) own->rim = reach->halo / reach->rate;
    }
}

static bool is_folded(const fv_group *group, int axis) {
    bool views = false;
    VECTOR_EACH (member, &group->members) {
        if (fv_node_has(member->node, FV_OP_WINDOW)) return false;
        views |= fv_node_has(member->node, FV_OP_VIEW);
    }
    VECTOR_EACH (edge, &group->edges) {
        const fv_reach *reach = &edge->reach[axis];
        const double rows = reach->rate * (double)group->axes[axis].grain;
        if (reach->axis == FV_NO_AXIS) continue;
        if (rows == 1 ? edge->maker && edge->maker->axes[reach->axis].folded : views && rows >= LEAST_FOLD) return true;
    }
    return false;
}

static fv_status probe(fv_group *group) {
    const fv_region whole = fv_region_whole(&group->domain);
    fv_region *before = NULL;
    FV_TRY(fv_new(before, group->edges.count));
    fv_infer_bounds(group, &whole);
    VECTOR_EACH (edge, &group->edges) {
        edge->extents = fv_region_shape(&edge->needed);
        for (int axis = 0; axis < edge->needed.rank; axis++) edge->origin[axis] = edge->needed.spans[axis].begin;
        for (int axis = 0; axis < FV_MAX_RANK; axis++) edge->reach[axis].axis = FV_NO_AXIS;
    }
    for (int axis = 0; axis < group->domain.rank; axis++) {
        group->axes[axis] = describe_axis(group, axis);
        if (group->axes[axis].local) find_reach(group, axis, before);
        group->axes[axis].folded = is_folded(group, axis);
    }
    free(before);
    return FV_OK;
}

/* Of a whole period: a single row of a DepthToSpace may take only some of a layer's channels. */
static bool slab_slices_weights(fv_group *group, int axis) {
    const fv_region whole = fv_region_whole(&group->domain);
    int sliced = 0;
    for (int sign = -1; sign <= 1; sign += 2) { /* beyond those that the whole domain slices */
        if (sign < 0) fv_infer_bounds(group, &whole);
        if (sign > 0) infer_slab(group, axis, 0, group->axes[axis].period);
        VECTOR_EACH (member, &group->members)
            for (int port = 0; member->active && port < fv_node_input_count(member->node); port++)
                sliced += sign * fv_slices_weights(member, port);
    }
    return sliced > 0;
}

/* ---- Dimensions ----
 * A union-find over the axes of the groups and of the graph's inputs. */

typedef struct forest {
    const fv_pipeline *pipeline;
    int *parents;
    size_t *inputs; /* by tensor id: an input's place after the groups */
} forest;

static int find(const forest *f, size_t owner, int axis) {
    int at = (int)owner * FV_MAX_RANK + axis;
    while (f->parents[at] != at) at = f->parents[at] = f->parents[f->parents[at]];
    return at;
}

static void join_edge(const forest *f, const fv_group *group, const fv_edge *edge) {
    const fv_group *groups = f->pipeline->groups.items, *maker = edge->maker;
    if (maker && maker->domain.rank != edge->tensor->shape.rank) return;
    const size_t owner = maker ? (size_t)(maker - groups) : f->inputs[edge->tensor->id];
    for (int axis = 0; axis < group->domain.rank; axis++)
        if (edge->reach[axis].axis != FV_NO_AXIS && !(maker && fv_merges_along(maker, edge->reach[axis].axis)))
            f->parents[find(f, owner, edge->reach[axis].axis)] = find(f, (size_t)(group - groups), axis);
}

/* The user's tile is in elements of the first output; a tensor at another resolution gets its share of the image. */
static void limit_by_tile(const forest *f, size_t owner, const fv_shape *shape) {
    const fv_pipeline *pipeline = f->pipeline;
    const fv_shape tile = fv_tile_extents(pipeline->graph, &pipeline->engine->options.tile);
    const fv_shape *first = &fv_graph_output(pipeline->graph, 0)->shape;
    for (int64_t back = 1; back <= fv_min(tile.rank, shape->rank); back++) {
        const int axis = (int)(shape->rank - back);
        const int64_t most = tile.dims[tile.rank - back], final = first->rank == shape->rank ? first->dims[axis] : 0;
        double *largest = &pipeline->dimensions.items[find(f, owner, axis)].largest;
        if (*largest == 0) *largest = (double)most / (double)fv_max(final > most ? final : shape->dims[axis], 1);
    }
}

static void describe_dimensions(const forest *f) {
    const fv_pipeline *pipeline = f->pipeline;
    const fv_graph *graph = pipeline->graph;
    VECTOR_EACH (group, &pipeline->groups) {
        for (int axis = 0; axis < group->domain.rank; axis++) {
            group->axes[axis].dimension = find(f, (size_t)(group - pipeline->groups.items), axis);
            fv_dimension *dimension = &pipeline->dimensions.items[group->axes[axis].dimension];
            if (!group->axes[axis].local) continue;
            dimension->slices_weights |= slab_slices_weights(group, axis);
            VECTOR_EACH (edge, &group->edges) dimension->has_halo |= edge->reach[axis].halo >= 1;
            dimension->has_halo |= group->axes[axis].folded;
        }
    }
    if (!pipeline->engine->options.tile.rank) return;
    VECTOR_EACH (output, &graph->outputs)
        VECTOR_EACH (group, &pipeline->groups)
            if (group->root == output->tensor->node && !group->merge)
                limit_by_tile(f, (size_t)(group - pipeline->groups.items), &group->domain);
    VECTOR_EACH (input, &graph->inputs) limit_by_tile(f, f->inputs[(*input)->id], &(*input)->shape);
}

fv_status fv_find_dimensions(fv_pipeline *pipeline) {
    const fv_graph *graph = pipeline->graph;
    const size_t count = (pipeline->groups.count + graph->inputs.count) * FV_MAX_RANK;
    forest f = {pipeline};
    VECTOR_EACH (group, &pipeline->groups) FV_TRY(probe(group));
    FV_TRY(vector_reserve(&pipeline->dimensions, count));
    pipeline->dimensions.count = count;
    fv_status status = fv_new(f.parents, count);
    if (!status) status = fv_new(f.inputs, graph->id_limit);
    if (!status) {
        for (size_t i = 0; i < count; i++) f.parents[i] = (int)i;
        for (size_t i = 0; i < graph->inputs.count; i++)
            f.inputs[graph->inputs.items[i]->id] = pipeline->groups.count + i;
        VECTOR_EACH (group, &pipeline->groups)
            VECTOR_EACH (edge, &group->edges) join_edge(&f, group, edge);
        describe_dimensions(&f);
    }
    free(f.parents);
    free(f.inputs);
    return status;
}
