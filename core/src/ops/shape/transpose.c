#include "common.h"

static fv_status resolve(const fv_node *node, int_list *order) {
    const fv_ints *perm = &((const fv_transpose_attrs *)fv_node_attrs(node))->perm;
    const int64_t rank = fv_input_shape(node, 0)->rank;
    for (order->count = 0; order->count < rank; order->count++) order->values[order->count] = rank - 1 - order->count;
    if (!perm->count) return FV_OK;
    FV_REQUIRE(perm->count == rank, "'perm' lists %lld axes, but the input has %lld", (long long)perm->count,
               (long long)rank);
    return fv_distinct_axes(perm->values, perm->count, rank, order);
}

void fv_node_permutation(const fv_node *node, int64_t order[]) {
    int_list list;
    (void)resolve(node, &list);
    for (int64_t i = 0; i < list.count; i++) order[i] = list.values[i];
}

static fv_status infer(fv_node *node) {
    int_list order;
    FV_TRY(resolve(node, &order));
    fv_shape shape = {order.count};
    for (int64_t i = 0; i < shape.rank; i++) shape.dims[i] = fv_input_shape(node, 0)->dims[order.values[i]];
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    int_list order;
    (void)resolve(node, &order);
    for (int64_t i = 0; i < order.count; i++) inputs[0].spans[order.values[i]] = output->spans[i];
}

static const fv_attr attributes[] = {
    FV_ATTR(fv_transpose_attrs, perm, .doc = "The input axis of each output axis; reversed if absent"),
};

/* clang-format off */
OPERATORS(transpose,
    {.name = "Transpose", .doc = "Reorders axes", .inputs = FV_PORTS({"data"}), .outputs = FV_PORTS({"transposed"}),
     FV_ATTR_TABLE(attributes, transpose), .flags = FV_OP_TRANSPOSITION,
     .infer = infer, .field = field, .crop = fv_crop_aligned});
/* clang-format on */

fv_tensor *fv_transpose(fv_graph *graph, fv_tensor *x, const fv_ints *order) {
    return fv_apply(graph, "Transpose", order ? FV_ATTRS(transpose, .perm = *order) : NULL, FV_INPUTS(x));
}
