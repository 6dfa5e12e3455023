/* Sets of axes, and the hooks of every operator that works along some axes and is local on the others. */
#include "common.h"

#include <inttypes.h>
#include <string.h>

fv_status fv_node_axis(const fv_node *node, int64_t *axis) {
    fv_value value;
    FV_TRY(fv_operator_get(fv_node_operator(node), "axis", &value));
    return fv_resolve_axis(value.integer, fv_input_shape(node, 0)->rank, axis);
}

static uint32_t attribute_axis(const fv_node *node) {
    int64_t axis = 0;
    return fv_node_axis(node, &axis) == FV_OK ? AXIS_BIT(axis) : 0;
}

const fv_along fv_along_axis = {attribute_axis};

fv_status fv_axes_mask(const fv_ints *axes, int64_t rank, uint32_t *mask) {
    *mask = 0;
    for (int64_t i = 0; i < axes->count; i++) {
        int64_t axis = 0;
        FV_TRY(fv_resolve_axis(axes->values[i], rank, &axis));
        FV_REQUIRE(!(*mask & AXIS_BIT(axis)), "axis %" PRId64 " is listed twice", axis);
        *mask |= AXIS_BIT(axis);
    }
    return FV_OK;
}

fv_ints fv_axes_list(uint32_t mask, int64_t storage[]) {
    int64_t count = 0;
    for (int64_t axis = 0; axis < FV_MAX_RANK; axis++)
        if (mask & AXIS_BIT(axis)) storage[count++] = axis;
    return (fv_ints){count, storage};
}

uint32_t fv_axes_from(int64_t first, int64_t rank) { return first < rank ? AXIS_BIT(rank) - AXIS_BIT(first) : 0; }

uint32_t fv_axes_permuted(uint32_t mask, const int64_t order[], int64_t rank) {
    uint32_t permuted = 0;
    for (int64_t axis = 0; axis < rank; axis++)
        if (mask & AXIS_BIT(order[axis])) permuted |= AXIS_BIT(axis);
    return permuted;
}

fv_shape fv_reduced_shape(const fv_shape *shape, uint32_t mask, bool keep) {
    fv_shape reduced = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        if (!(mask & AXIS_BIT(axis)))
            reduced.dims[reduced.rank++] = shape->dims[axis];
        else if (keep)
            reduced.dims[reduced.rank++] = 1;
    }
    return reduced;
}

uint32_t fv_node_reduced_axes(const fv_node *node) {
    const fv_along *along = fv_node_type(node)->family;
    return along->axes(node);
}

int64_t fv_node_reduced_axis(const fv_node *node) {
    const uint32_t axes = fv_node_reduced_axes(node);
    return axes ? __builtin_ctz(axes) : 0;
}

int64_t fv_reduced_count(const fv_node *node) {
    const fv_shape reduced = fv_reduced_shape(fv_input_shape(node, 0), ~fv_node_reduced_axes(node), false);
    return fv_shape_count(&reduced);
}

fv_status fv_infer_along_axis(fv_node *node) {
    int64_t axis = 0;
    FV_TRY(fv_node_axis(node, &axis));
    return fv_infer_like_input(node);
}

static uint32_t last_axis(const fv_node *node) { return AXIS_BIT(fv_input_shape(node, 0)->rank - 1); }

const fv_along fv_along_last = {last_axis};

void fv_field_along(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const uint32_t axes = fv_node_reduced_axes(node);
    const int64_t rank = fv_input_shape(node, 0)->rank;
    const bool kept = fv_output_shape(node, 0)->rank == rank;
    for (int64_t axis = 0, from = 0; axis < rank; axis++) {
        if (!(axes & AXIS_BIT(axis)))
            inputs[0].spans[axis] = output->spans[from++];
        else if (kept)
            from++;
    }
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
void fv_cover_along(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    const uint32_t axes = fv_node_reduced_axes(node);
    const fv_shape *shape = fv_output_shape(node, 0);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (axes & AXIS_BIT(axis)) output->spans[axis] = (fv_span){0, shape->dims[axis]};
    fv_node_type(node)->field(node, output, inputs);
}

fv_status fv_permute_axis(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                          fv_tensor *outputs[]) {
    const int64_t rank = fv_input_shape(node, 0)->rank;
    if (fv_output_shape(node, 0)->rank != rank) return fv_fail(FV_ERROR_UNSUPPORTED, "the result drops an axis");

    const int64_t axis = __builtin_ctz(fv_axes_permuted(fv_node_reduced_axes(node), order, rank));
    union {
        fv_arg_attrs arg;
        fv_softmax_attrs softmax;
        fv_top_k_attrs top_k;
        fv_lp_norm_attrs lp_norm;
    } attrs;
    const fv_operator_type *type = fv_node_type(node);
    memcpy(&attrs, fv_node_attrs(node), *(const size_t *)type->defaults);
    attrs.softmax.axis = axis; /* the first attribute of each */
    fv_tensor *first = fv_apply_like(graph, node, &attrs, fv_node_input_count(node), inputs);
    return fv_take_outputs(graph, first, fv_node_output_count(node), outputs);
}

double fv_arithmetic_of_input(const fv_node *node) { return (double)fv_shape_count(fv_input_shape(node, 0)); }
