/* LpNormalization and Normalizer: each line along an axis is divided by its norm, unless that is zero. */
#include "ops/math/common.h"

static const fv_attr lp_norm[] = {
    FV_ATTR(fv_lp_norm_attrs, axis, .doc = "The axis to normalise"),
    FV_ATTR(fv_lp_norm_attrs, p, .min = 1, .max = 2, .doc = "Order of the norm"),
};

static const fv_attr normalizer[] = {
    FV_ATTR(fv_normalizer_attrs, norm, FV_CHOICES("MAX", "L1", "L2"), .doc = "What each sample is divided by"),
};

static fv_tensor *divide_by_norm(fv_graph *graph, fv_tensor *x, int64_t axis, int64_t norm) {
    static const char *const types[] = {
        [FV_NORM_MAX] = "ReduceMax", [FV_NORM_L1] = "ReduceL1", [FV_NORM_L2] = "ReduceL2"};
    fv_tensor *size = fv_reduce_over(graph, types[norm], x, AXIS_BIT(axis), true);
    fv_tensor *zero = fv_with_scalar(graph, "Equal", size, 0);
    return fv_div(graph, x, fv_where(graph, zero, fv_constant_scalar(graph, fv_tensor_dtype(x), 1), size));
}

static fv_status expand_lp_norm(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_lp_norm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    fv_tensor *x = fv_as(graph, inputs[0], fv_sum_dtype(dtype));
    fv_tensor *y = divide_by_norm(graph, x, fv_node_reduced_axis(node), attrs->p == 1 ? FV_NORM_L1 : FV_NORM_L2);
    outputs[0] = fv_as(graph, y, dtype);
    return fv_graph_status(graph);
}

static fv_status infer_normalizer(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0);
    FV_REQUIRE(x->rank == 1 || x->rank == 2, "X has shape %s, but must be one sample or a matrix of them",
               fv_shape_text(x).text);
    return fv_set_output(node, 0, FV_F32, x);
}

static fv_status expand_normalizer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    const fv_normalizer_attrs *attrs = fv_node_attrs(node);
    outputs[0] = divide_by_norm(graph, fv_as(graph, inputs[0], FV_F32), fv_input_shape(node, 0)->rank - 1, attrs->norm);
    return fv_graph_status(graph);
}

/* clang-format off */
OPERATORS(unit_norm,
    {.name = "LpNormalization", .doc = "Scales each line along an axis to a norm of 1", FV_ATTR_TABLE(lp_norm, lp_norm),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}), .outputs = FV_PORTS({"output"}),
     .flags = FV_OP_STATISTIC | FV_OP_NORMALIZATION, .family = &fv_along_axis,
     .infer = fv_infer_along_axis, .expand = expand_lp_norm,
     .field = fv_field_along, .cover = fv_cover_along, .crop = fv_crop_aligned, .permute = fv_permute_axis},
    {.name = "Normalizer", .doc = "Divides each sample by its largest feature or its norm", .domain = ML_DOMAIN,
     FV_ATTR_TABLE(normalizer, normalizer), .inputs = FV_PORTS({"X", 0, FV_NUMBER_TYPES}), .outputs = FV_PORTS({"Y"}),
     .infer = infer_normalizer, .expand = expand_normalizer});
/* clang-format on */
