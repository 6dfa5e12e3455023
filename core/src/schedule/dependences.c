/* What the choice of stages must know of each group: which merges it waits for, and whether to keep it. */
#include "lower/lower.h"
#include "schedule/pipeline.h"

#include <fovea/geometry.h>
#include <math.h>

/* A slice is thin up to this part of its axis. */
enum { THIN = 8 };

static size_t after_merge(const fv_pipeline *pipeline, const fv_group *group) {
    size_t latest = 0;
    VECTOR_EACH (edge, &group->edges) {
        const fv_group *maker = edge->maker;
        const size_t own = !maker         ? 0
                           : maker->merge ? (size_t)(maker - pipeline->groups.items) + 1
                                          : maker->after_merge;
        if (own > latest) latest = own;
    }
    return latest;
}

static bool is_generated(const fv_group *group) {
    VECTOR_EACH (edge, &group->edges)
        if (!edge->maker || !edge->maker->generated) return false;
    return fv_group_root(group)->croppable && !group->merge && !group->root->outputs.items[0]->output_uses;
}

fv_pin fv_pin_of_roll(const fv_node *node) {
    const fv_tensor *part = node->outputs.items[0];
    const fv_node *slicer = fv_node_has(node, FV_OP_TRANSPOSITION) ? fv_node_input(node, 0)->node : node;
    if (!fv_node_has(slicer, FV_OP_SLICE) || part->uses.count != 1 || !fv_node_has(part->uses.items->node, FV_OP_JOIN))
        return FV_NO_PIN;
    const fv_use *use = part->uses.items;
    const fv_shape *source = fv_input_shape(slicer, 0), *joined = fv_output_shape(use->node, 0);
    fv_slice_axis slice[FV_MAX_RANK];
    int64_t order[FV_MAX_RANK];
    fv_node_slice(slicer, slice);
    if (slicer != node) fv_node_permutation(node, order);
    for (int64_t axis = 0; axis < source->rank; axis++) {
        const int64_t sliced = slicer == node ? axis : order[axis], extent = source->dims[sliced];
        int64_t place = 0;
        if (part->shape.dims[axis] == joined->dims[axis] || part->shape.dims[axis] * THIN > extent) continue;
        for (int port = 0; port < use->port; port++) place += fv_input_shape(use->node, port)->dims[axis];
        if (2 * llabs(place - slice[sliced].start) > extent)
            return fv_shape_product(source, 0, sliced) < extent / THIN ? FV_PIN_FAR_ROWS : FV_PIN_FAR_COLUMNS;
    }
    return FV_NO_PIN;
}

/* Whether many parts of the group read the same box of a tensor that is as long as an image. */
static bool reads_as_keys(const fv_group *group, const fv_edge *edge) {
    double parts = 1, longest = 0;
    for (int axis = 0; axis < group->domain.rank; axis++)
        if (group->axes[axis].local && edge->reach[axis].axis == FV_NO_AXIS) parts *= (double)group->domain.dims[axis];
    for (int axis = 0; axis < edge->tensor->shape.rank; axis++) {
        bool moves = false;
        for (int own = 0; own < group->domain.rank; own++) moves |= edge->reach[own].axis == axis;
        if (!moves) longest = fmax(longest, (double)edge->tensor->shape.dims[axis]);
    }
    return parts > FV_LONGEST_LOCAL_AXIS && longest > FV_LONGEST_LOCAL_AXIS;
}

void fv_find_dependences(fv_pipeline *pipeline) {
    VECTOR_EACH (group, &pipeline->groups) {
        group->after_merge = after_merge(pipeline, group);
        group->generated = is_generated(group);
        if (!group->generated) group->pin = fv_pin_of_roll(group->root);
        VECTOR_EACH (edge, &group->edges)
            if (edge->maker && !edge->maker->generated && reads_as_keys(group, edge)) edge->maker->pin = FV_PIN_KEYS;
    }
}
