/* Det: the determinant of each matrix of a batch. */
#include "common.h"

enum { LARGEST_EXPANDED = 1024 }; /* each row is some dozens of nodes */

static fv_status infer(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    FV_REQUIRE(shape.rank >= 2 && shape.dims[shape.rank - 1] == shape.dims[shape.rank - 2],
               "X has shape %s, but must hold square matrices", fv_shape_text(&shape).text);
    shape.rank -= 2;
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

/* One step of Gaussian elimination on [matrices, n, n], with the largest pivot. Gives what is left of them. */
static fv_tensor *eliminate(fv_graph *graph, fv_tensor *a, int64_t count, int64_t n, fv_tensor **product) {
    fv_tensor *best = fv_arg_max(graph, fv_abs(graph, fv_slice(graph, a, 2, 0, 1, 1)), FV_ATTRS(arg, .axis = 1));
    fv_tensor *row = fv_apply(graph, "GatherElements", FV_ATTRS(gather, .axis = 1),
                              FV_INPUTS(a, fv_expand(graph, best, FV_SHAPE(count, 1, n))));
    fv_tensor *pivot = fv_slice(graph, row, 2, 0, 1, 1);
    *product = fv_mul(graph, *product, fv_where(graph, fv_cast(graph, best, FV_BOOL), fv_neg(graph, pivot), pivot));
    a = fv_where(graph, fv_equal(graph, best, fv_count_along(graph, n, 1)), fv_slice(graph, a, 1, 0, 1, 1), a);
    a = fv_slice(graph, a, 1, 1, n, 1);
    fv_tensor *divisor = fv_where_else(graph, fv_cast(graph, pivot, FV_BOOL), pivot, 1);
    fv_tensor *factors = fv_div(graph, fv_slice(graph, a, 2, 0, 1, 1), divisor);
    return fv_slice(graph, fv_sub(graph, a, fv_mul(graph, factors, row)), 2, 1, n, 1);
}

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const int64_t count = fv_shape_count(y), order = x->dims[x->rank - 1];
    if (order > LARGEST_EXPANDED) return fv_fail(FV_ERROR_UNSUPPORTED, "its matrices are too large to spell out");
    fv_tensor *a = fv_reshape(graph, fv_as(graph, inputs[0], fv_sum_dtype(dtype)), FV_SHAPE(count, order, order));
    fv_tensor *product = fv_expand(graph, fv_constant_scalar(graph, fv_sum_dtype(dtype), 1), FV_SHAPE(count, 1, 1));
    for (int64_t n = order; n > 0; n--) a = eliminate(graph, a, count, n, &product);
    outputs[0] = fv_as(graph, fv_reshape(graph, product, y), dtype);
    return fv_graph_status(graph);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    for (int64_t axis = 0; axis < output->rank; axis++) inputs[0].spans[axis] = output->spans[axis];
}

static double arithmetic(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    return fv_arithmetic_of_input(node) * (double)x->dims[x->rank - 1] * 2 / 3;
}

OPERATORS(determinant, {.name = "Det",
                        .doc = "Determinant of the last two axes",
                        .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}),
                        .outputs = FV_PORTS({"Y"}),
                        .infer = infer,
                        .expand = expand,
                        .field = field,
                        .crop = fv_crop_aligned,
                        .arithmetic = arithmetic});
