#include "sift.h"

#include "common.h"
#include "ops/math/common.h"

void fv_top_k_of(fv_graph *graph, fv_tensor *x, fv_tensor *k, bool largest, fv_tensor *outputs[2]) {
    outputs[0] = fv_apply(graph, "TopK", FV_ATTRS(top_k, .largest = largest), FV_INPUTS(x, k));
    outputs[1] = outputs[0] ? fv_node_output(fv_tensor_node(outputs[0]), 1) : NULL;
}

static fv_tensor *flattened(fv_graph *graph, fv_tensor *x) {
    return fv_tensor_shape(x) ? fv_shaped(graph, x, FV_SHAPE(fv_shape_count(fv_tensor_shape(x)))) : NULL;
}

/* Of a list of bool, as a list of one. */
static fv_tensor *count_of(fv_graph *graph, fv_tensor *marks) {
    return fv_reduce_sum(graph, fv_cast(graph, marks, FV_I64), NULL, NULL);
}

/* TopK leaves equals in their order. */
fv_tensor *fv_places_of(fv_graph *graph, fv_tensor *x) {
    fv_tensor *marks = fv_as(graph, flattened(graph, x), FV_BOOL), *top[2];
    fv_top_k_of(graph, fv_cast(graph, marks, FV_U8), count_of(graph, marks), true, top);
    return top[1];
}

fv_tensor *fv_coordinates_of(fv_graph *graph, fv_tensor *places, const fv_shape *shape) {
    int64_t strides[FV_MAX_RANK] = {0};
    for (int64_t axis = 0; axis < shape->rank; axis++) strides[axis] = fv_shape_product(shape, axis + 1, shape->rank);
    const fv_shape *column = FV_SHAPE(shape->rank, 1);
    fv_tensor *rows = fv_div(graph, places, fv_constant(graph, NULL, FV_ARRAY(FV_I64, column, strides)));
    return fv_apply(graph, "Mod", NULL,
                    FV_INPUTS(rows, fv_constant(graph, NULL, FV_ARRAY(FV_I64, column, (void *)shape->dims))));
}

fv_status fv_expand_non_zero(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return built(graph, fv_coordinates_of(graph, fv_places_of(graph, inputs[0]), fv_input_shape(node, 0)), outputs);
}

static fv_tensor *pick_slices(fv_graph *graph, fv_tensor *x, int64_t axis, fv_tensor *picked) {
    return axis == FV_ABSENT ? fv_gather(graph, flattened(graph, x), picked, 0) : fv_gather(graph, x, picked, axis);
}

fv_status fv_expand_compress(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const int64_t axis = ((const fv_compress_attrs *)fv_node_attrs(node))->axis;
    return built(graph, pick_slices(graph, inputs[0], axis, fv_places_of(graph, inputs[1])), outputs);
}

/* ---- Unique ---- */

static fv_tensor *scatter(fv_graph *graph, fv_tensor *data, fv_tensor *indices, fv_tensor *updates, int64_t reduction) {
    return fv_apply(graph, "ScatterElements", FV_ATTRS(scatter, .axis = -1, .reduction = reduction),
                    FV_INPUTS(data, indices, updates));
}

static fv_tensor *filled(fv_graph *graph, int64_t count, int64_t value) {
    return fv_expand(graph, fv_constant_ints(graph, 1, &value), FV_SHAPE(count));
}

/* For each of the `count` elements of each row, how many distinct ones are less. NaNs are equal, and come last. */
static fv_tensor *dense_ranks(fv_graph *graph, fv_tensor *x, int64_t count) {
    fv_tensor *sorted[2];
    fv_top_k_of(graph, x, fv_constant_ints(graph, 1, &count), false, sorted);
    fv_tensor *before = fv_with_integer(graph, "Sub", fv_count_along(graph, count, 0), 1);
    fv_tensor *previous = fv_gather(graph, sorted[0], fv_relu(graph, before), -1);
    fv_tensor *same = fv_equal(graph, sorted[0], previous);
    if (fv_is_float(fv_tensor_dtype(x)))
        same = fv_apply(graph, "Or", NULL, FV_INPUTS(same, fv_apply(graph, "IsNaN", NULL, 1, &previous)));
    fv_tensor *steps = fv_cast(graph, fv_apply(graph, "Not", NULL, 1, &same), FV_I64);
    fv_tensor *ranks = fv_apply(graph, "CumSum", NULL, FV_INPUTS(steps, fv_constant_scalar(graph, FV_I64, -1)));
    return scatter(graph, ranks, sorted[1], ranks, FV_SCATTER_NONE);
}

/* The same for whole slices along the middle axis of `shape`. Each round ranks pairs of the last one's ranks. */
static fv_tensor *slice_ranks(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    const int64_t count = shape->dims[1];
    int64_t rows = shape->dims[0] * shape->dims[2];
    if (!rows) return filled(graph, count, 0);
    x = fv_transpose(graph, fv_reshape(graph, fv_tensor_dtype(x) == FV_BOOL ? fv_cast(graph, x, FV_U8) : x, shape),
                     FV_AXES(0, 2, 1));
    fv_tensor *ranks = dense_ranks(graph, fv_reshape(graph, x, FV_SHAPE(rows, count)), count);
    for (; rows > 1; rows = fv_ceil_div(rows, 2)) {
        fv_tensor *major = fv_with_integer(graph, "Mul", fv_slice(graph, ranks, 0, 0, rows, 2), count);
        fv_tensor *minor = fv_pad(graph, fv_slice(graph, ranks, 0, 1, rows, 2), FV_AXES(0, 0, rows % 2, 0), NULL);
        ranks = dense_ranks(graph, fv_add(graph, major, minor), count);
    }
    return fv_reshape(graph, ranks, FV_SHAPE(count));
}

static fv_tensor *first_places(fv_graph *graph, fv_tensor *ranks, int64_t count) {
    return scatter(graph, filled(graph, count, count), ranks, fv_count_along(graph, count, 0), FV_SCATTER_MIN);
}

fv_status fv_expand_unique(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_unique_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t first = attrs->axis == FV_ABSENT ? 0 : absolute_axis(attrs->axis, x->rank);
    const int64_t end = attrs->axis == FV_ABSENT ? x->rank : first + 1, count = fv_shape_product(x, first, end);
    fv_tensor *ranks = slice_ranks(graph, inputs[0],
                                   FV_SHAPE(fv_shape_product(x, 0, first), count, fv_shape_product(x, end, x->rank)));
    if (!attrs->sorted)
        ranks = dense_ranks(graph, fv_gather(graph, first_places(graph, ranks, count), ranks, 0), count);
    fv_tensor *tallies = scatter(graph, filled(graph, count, 0), ranks, filled(graph, count, 1), FV_SCATTER_ADD);
    fv_tensor *start = filled(graph, 1, 0), *found = count_of(graph, fv_cast(graph, tallies, FV_BOOL));
    fv_tensor *firsts = fv_apply(graph, "Slice", NULL, FV_INPUTS(first_places(graph, ranks, count), start, found));
    fv_tensor *const results[] = {pick_slices(graph, inputs[0], attrs->axis, firsts), firsts, ranks,
                                  fv_apply(graph, "Slice", NULL, FV_INPUTS(tallies, start, found))};
    for (int i = 0; i < fv_min(fv_node_output_count(node), FV_COUNT(results)); i++) outputs[i] = results[i];
    return fv_graph_status(graph);
}
