/* Operators that take each line along one axis as a whole. */
#include "common.h"

#include <inttypes.h>

static const fv_attr softmax[] = {FV_ATTR(fv_softmax_attrs, axis, .doc = "The axis to normalise")};

static const fv_attr arg[] = {
    FV_ATTR(fv_arg_attrs, axis, .doc = "The axis to search"),
    FV_ATTR(fv_arg_attrs, keepdims, .max = 1, .doc = "Whether the axis stays, with an extent of 1"),
    FV_ATTR(fv_arg_attrs, select_last_index, .max = 1, .doc = "Whether the last of equals wins rather than the first"),
};

static const fv_attr top_k[] = {
    FV_ATTR(fv_top_k_attrs, axis, .doc = "The axis to search"),
    FV_ATTR(fv_top_k_attrs, largest, .max = 1, .doc = "Whether to take the largest rather than the smallest"),
    FV_ATTR(fv_top_k_attrs, sorted, .max = 1, .doc = "Whether the result must be in order; it always is"),
};

static const fv_attr cum_sum[] = {
    FV_ATTR(fv_cum_sum_attrs, exclusive, .max = 1, .doc = "Whether a sum leaves its own element out"),
    FV_ATTR(fv_cum_sum_attrs, reverse, .max = 1, .doc = "Whether sums start from the end"),
};

static fv_status read_number(const fv_node *node, int input, const char *name, int64_t *value) {
    const fv_shape *shape = fv_input_shape(node, input);
    FV_REQUIRE(fv_shape_count(shape) == 1, "%s has shape %s, but must be one number", name, fv_shape_text(shape).text);
    *value = fv_load_integer(fv_input_data(node, input), fv_input_dtype(node, input), 0);
    return FV_OK;
}

/* A comparison, a subtraction, an exponential, an addition and a division. */
static double softmax_arithmetic(const fv_node *node) { return 5 * fv_arithmetic_of_input(node); }

static fv_status expand_softmax(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const uint32_t axis = fv_node_reduced_axes(node);
    fv_tensor *x = fv_as(graph, inputs[0], fv_sum_dtype(dtype));
    fv_tensor *lowered = fv_sub(graph, x, fv_reduce_over(graph, "ReduceMax", x, axis, true));
    fv_tensor *terms = fv_exp(graph, lowered);
    fv_tensor *sum = fv_reduce_over(graph, "ReduceSum", terms, axis, true);
    fv_tensor *y = fv_node_is(node, "Softmax") ? fv_div(graph, terms, sum) : fv_sub(graph, lowered, fv_log(graph, sum));
    outputs[0] = fv_as(graph, y, dtype);
    return fv_graph_status(graph);
}

static fv_status expand_hardmax(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t axis = fv_node_reduced_axis(node);
    fv_tensor *best = x->dims[axis] ? fv_arg_max(graph, inputs[0], FV_ATTRS(arg, .axis = axis)) : NULL;
    fv_tensor *marks =
        best ? fv_equal(graph, best, fv_count_along(graph, x->dims[axis], x->rank - 1 - axis)) : inputs[0];
    outputs[0] = fv_cast(graph, marks, fv_input_dtype(node, 0));
    return fv_graph_status(graph);
}

static fv_status infer_arg(fv_node *node) {
    const fv_arg_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_node_axis(node, &axis));
    const fv_shape shape = fv_reduced_shape(x, AXIS_BIT(axis), attrs->keepdims);
    FV_REQUIRE(x->dims[axis] > 0 || fv_shape_count(&shape) == 0,
               "axis %" PRId64 " is empty, so it has no element to choose", axis);
    return fv_set_output(node, 0, FV_I64, &shape);
}

static fv_status infer_top_k(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    int64_t axis = 0;
    int64_t count = 0;
    FV_TRY(fv_node_axis(node, &axis));
    FV_TRY(read_number(node, 1, "K", &count));
    FV_REQUIRE(count >= 0 && count <= shape.dims[axis],
               "K is %" PRId64 ", but must be from 0 to %" PRId64 ", the extent of axis %" PRId64, count,
               shape.dims[axis], axis);
    shape.dims[axis] = count;
    FV_TRY(fv_set_output(node, 0, fv_input_dtype(node, 0), &shape));
    return fv_set_output(node, 1, FV_I64, &shape);
}

static fv_status resolve_sum_axis(const fv_node *node, int64_t *axis) {
    FV_TRY(read_number(node, 1, "axis", axis));
    return fv_resolve_axis(*axis, fv_input_shape(node, 0)->rank, axis);
}

static uint32_t sum_axis(const fv_node *node) {
    int64_t axis = 0;
    return resolve_sum_axis(node, &axis) == FV_OK ? AXIS_BIT(axis) : 0;
}

static fv_status infer_cum_sum(fv_node *node) {
    int64_t axis = 0;
    FV_TRY(resolve_sum_axis(node, &axis));
    return fv_infer_like_input(node);
}

static void cum_sum_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const fv_cum_sum_attrs *attrs = fv_node_attrs(node);
    const int64_t axis = fv_node_reduced_axis(node);
    fv_field_along(node, output, inputs);
    if (attrs->reverse)
        inputs[0].spans[axis].begin = output->spans[axis].begin + attrs->exclusive;
    else
        inputs[0].spans[axis].end = output->spans[axis].end - attrs->exclusive;
}

static void cum_sum_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    fv_cover_along(node, output, inputs, phase);
    inputs[0] = *output;
}

#define ALONG_AXIS                                                                                                     \
    .family = &fv_along_axis, .field = fv_field_along, .crop = fv_crop_aligned, .permute = fv_permute_axis
#define SOFTMAX(title, text, cost, expansion)                                                                          \
    {                                                                                                                  \
        .name = (title), .doc = (text), FV_ATTR_TABLE(softmax, softmax), ALONG_AXIS, .cover = fv_cover_along,          \
        .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}), .outputs = FV_PORTS({"output"}),                             \
        .infer = fv_infer_along_axis, .arithmetic = (cost), .expand = (expansion)                                      \
    }
#define ARG(title, text)                                                                                               \
    {                                                                                                                  \
        .name = (title), .doc = (text), FV_ATTR_TABLE(arg, arg), .flags = FV_OP_REDUCTION, ALONG_AXIS,                 \
        .inputs = FV_PORTS({"data", 0, FV_NUMBER_TYPES}), .outputs = FV_PORTS({"reduced"}), .infer = infer_arg,        \
        .arithmetic = fv_arithmetic_of_input                                                                           \
    }

/* clang-format off */
OPERATORS(lines,
    SOFTMAX("Softmax", "Exponentials that sum to 1 along an axis", softmax_arithmetic, expand_softmax),
    SOFTMAX("LogSoftmax", "Logarithm of Softmax", softmax_arithmetic, expand_softmax),
    SOFTMAX("Hardmax", "1 at the first largest element along an axis, else 0", NULL, expand_hardmax),
    ARG("ArgMax", "Index of the largest element along an axis"),
    ARG("ArgMin", "Index of the smallest element along an axis"),
    {.name = "TopK", .doc = "The K largest or smallest elements along an axis", FV_ATTR_TABLE(top_k, top_k),
     .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES}, {"K", FV_PORT_STATIC, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"Values"}, {"Indices"}),
     ALONG_AXIS, .infer = infer_top_k, .cover = fv_cover_along, .arithmetic = fv_arithmetic_of_input},
    {.name = "CumSum", .doc = "Running sum along an axis", FV_ATTR_TABLE(cum_sum, cum_sum),
     .inputs = FV_PORTS({"x", 0, FV_NUMBER_TYPES}, {"axis", FV_PORT_STATIC, FV_TYPE(FV_I32) | FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"y"}), .family = &(const fv_along){sum_axis},
     .infer = infer_cum_sum, .field = cum_sum_field, .cover = cum_sum_cover, .crop = fv_crop_aligned});
/* clang-format on */
