/* The Reduce operators. Those whose partial results cannot merge exactly expand to ones whose results can. */
#include "common.h"

static const fv_attr attributes[] = {
    FV_ATTR(fv_reduce_attrs, keepdims, .max = 1, .doc = "Whether reduced axes stay, with an extent of 1"),
    FV_ATTR(fv_reduce_attrs, noop_with_empty_axes, .max = 1, .doc = "Whether no axes means none rather than all"),
};

static fv_status resolve(const fv_node *node, uint32_t *mask) {
    const fv_reduce_attrs *attrs = fv_node_attrs(node);
    const int64_t rank = fv_input_shape(node, 0)->rank;
    const fv_shape *list = fv_input_shape(node, 1);
    FV_REQUIRE(!list || list->rank <= 1, "axes has shape %s, but must be a list", fv_shape_text(list).text);
    if (list && fv_shape_count(list) > 0)
        return fv_axes_mask(&(fv_ints){fv_shape_count(list), fv_input_data(node, 1)}, rank, mask);
    *mask = attrs->noop_with_empty_axes ? 0 : fv_axes_from(0, rank);
    return FV_OK;
}

static uint32_t listed_axes(const fv_node *node) {
    uint32_t mask = 0;
    return resolve(node, &mask) == FV_OK ? mask : 0;
}

static fv_status infer(fv_node *node) {
    const fv_reduce_attrs *attrs = fv_node_attrs(node);
    uint32_t mask = 0;
    FV_TRY(resolve(node, &mask));
    const fv_shape shape = fv_reduced_shape(fv_input_shape(node, 0), mask, attrs->keepdims);
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

static fv_merge merge_of(const fv_node *node) { return ((const fv_along *)fv_node_type(node)->family)->merge; }

/* The type in which partial results lose nothing that the whole keeps. */
static fv_dtype partial_dtype(const fv_node *node) {
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const fv_merge merge = merge_of(node);
    if (merge == FV_MERGE_MAX || merge == FV_MERGE_MIN) return dtype;
    if (fv_is_float(dtype) || merge == FV_MERGE_SUM || merge == FV_MERGE_PRODUCT) return fv_sum_dtype(dtype);
    return FV_F64;
}

static fv_merge reduction(const fv_node *node, uint32_t *axes) {
    *axes = fv_node_reduced_axes(node);
    return partial_dtype(node) == fv_input_dtype(node, 0) ? merge_of(node) : 0;
}

static fv_tensor *reduce_like(const fv_node *node, const char *type, fv_graph *graph, fv_tensor *x) {
    const fv_reduce_attrs *attrs = fv_node_attrs(node);
    return fv_reduce_over(graph, type, x, fv_node_reduced_axes(node), attrs->keepdims);
}

static fv_status expand_wider(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_dtype dtype = fv_input_dtype(node, 0);
    if (partial_dtype(node) == dtype) return fv_fail(FV_ERROR_UNSUPPORTED, "the reduction has no simpler form");
    fv_tensor *wide = fv_cast(graph, inputs[0], partial_dtype(node));
    outputs[0] = fv_cast(graph, reduce_like(node, fv_node_type(node)->name, graph, wide), dtype);
    return fv_graph_status(graph);
}

/* The mean of integers is their 64-bit sum, divided and truncated. */
static fv_status expand_mean(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_dtype dtype = fv_input_dtype(node, 0);
    if (fv_is_float(dtype)) return expand_wider(node, graph, inputs, outputs);
    fv_tensor *sum = reduce_like(node, "ReduceSum", graph, fv_as(graph, inputs[0], dtype == FV_U64 ? FV_U64 : FV_I64));
    outputs[0] = fv_as(graph, fv_with_scalar(graph, "Div", sum, (double)fv_reduced_count(node)), dtype);
    return fv_graph_status(graph);
}

static fv_status expand_log_sum(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor *sum = reduce_like(node, "ReduceSum", graph, fv_as(graph, inputs[0], partial_dtype(node)));
    outputs[0] = fv_as(graph, fv_log(graph, sum), fv_input_dtype(node, 0));
    return fv_graph_status(graph);
}

static fv_status permute(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                         fv_tensor *outputs[]) {
    const int64_t rank = fv_input_shape(node, 0)->rank;
    if (fv_output_shape(node, 0)->rank != rank) return fv_fail(FV_ERROR_UNSUPPORTED, "the result drops axes");
    const uint32_t mask = fv_axes_permuted(fv_node_reduced_axes(node), order, rank);
    outputs[0] = fv_reduce_over(graph, fv_node_type(node)->name, inputs[0], mask, true);
    return fv_graph_status(graph);
}

#define REDUCE(title, text, types, merge, ...)                                                                         \
    {                                                                                                                  \
        .name = (title), .doc = (text), FV_ATTR_TABLE(attributes, reduce),                                             \
        .inputs = FV_PORTS({"data", 0, types}, {"axes", FV_PORT_OPTIONAL | FV_PORT_STATIC, FV_TYPE(FV_I64)}),          \
        .outputs = FV_PORTS({"reduced"}), .family = &(const fv_along){listed_axes, merge}, .infer = infer,             \
        .field = fv_field_along, .crop = fv_crop_aligned, .reduction = reduction, .permute = permute,                  \
        .arithmetic = fv_arithmetic_of_input, __VA_ARGS__                                                              \
    }
#define ACCUMULATE(title, text, merge, expansion)                                                                      \
    REDUCE(title, text, FV_NUMBER_TYPES, merge, .flags = FV_OP_REDUCTION | FV_OP_STATISTIC, .expand = (expansion))

/* clang-format off */
OPERATORS(reduce,
    REDUCE("ReduceMax", "Largest element", FV_ALL_TYPES, FV_MERGE_MAX, .flags = FV_OP_REDUCTION),
    REDUCE("ReduceMin", "Smallest element", FV_ALL_TYPES, FV_MERGE_MIN, .flags = FV_OP_REDUCTION),
    ACCUMULATE("ReduceSum", "Sum", FV_MERGE_SUM, expand_wider),
    ACCUMULATE("ReduceMean", "Mean", FV_MERGE_MEAN, expand_mean),
    ACCUMULATE("ReduceProd", "Product", FV_MERGE_PRODUCT, expand_wider),
    ACCUMULATE("ReduceL1", "Sum of magnitudes", FV_MERGE_SUM, expand_wider),
    ACCUMULATE("ReduceL2", "Root of the sum of squares", FV_MERGE_ROOT_OF_SQUARES, expand_wider),
    ACCUMULATE("ReduceSumSquare", "Sum of squares", FV_MERGE_SUM, expand_wider),
    ACCUMULATE("ReduceLogSum", "Logarithm of the sum", 0, expand_log_sum),
    ACCUMULATE("ReduceLogSumExp", "Logarithm of the sum of exponentials", FV_MERGE_LOG_OF_EXPONENTIALS, expand_wider));
/* clang-format on */
