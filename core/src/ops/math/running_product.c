/* CumProd, as a scan in which each element takes in the one 1 before it, then 2, 4 and so on. */
#include "common.h"
#include "ops/shape/common.h"

static const fv_attr attributes[] = {
    FV_ATTR(fv_cum_sum_attrs, exclusive, .max = 1, .doc = "Whether a product leaves its own element out"),
    FV_ATTR(fv_cum_sum_attrs, reverse, .max = 1, .doc = "Whether products start from the end"),
};

/* x moved along the axis, with ones in the gap. */
static fv_tensor *moved(const fv_node *node, fv_graph *graph, fv_tensor *x, int64_t axis, int64_t by) {
    const bool reverse = ((const fv_cum_sum_attrs *)fv_node_attrs(node))->reverse;
    const int64_t gap[] = {reverse ? 0 : by, reverse ? by : 0};
    fv_tensor *rest = fv_slice(graph, x, axis, gap[1], fv_input_shape(node, 0)->dims[axis] - gap[0], 1);
    fv_tensor *one = fv_constant_scalar(graph, fv_tensor_dtype(x), 1);
    return fv_apply(graph, "Pad", NULL,
                    FV_INPUTS(rest, fv_constant_ints(graph, 2, gap), one, fv_constant_ints(graph, 1, &axis)));
}

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_require_single(node, 1));
    FV_TRY(fv_resolve_axis(fv_static_integer(node, 1, 0), x->rank, &axis));
    fv_tensor *y = fv_as(graph, fv_identity(graph, inputs[0]), fv_sum_dtype(dtype));
    if (((const fv_cum_sum_attrs *)fv_node_attrs(node))->exclusive && x->dims[axis]) y = moved(node, graph, y, axis, 1);
    for (uint64_t by = 1; by < (uint64_t)x->dims[axis]; by *= 2)
        y = fv_mul(graph, y, moved(node, graph, y, axis, (int64_t)by));
    return built(graph, fv_as(graph, y, dtype), outputs);
}

OPERATORS(running_product, {.name = "CumProd",
                            .doc = "Running product along an axis",
                            FV_ATTR_TABLE(attributes, cum_sum),
                            .inputs = FV_PORTS({"x", 0, FV_NUMBER_TYPES}, {"axis", FV_PORT_STATIC, INDEX_TYPES}),
                            .outputs = FV_PORTS({"y"}),
                            .expand = expand});
