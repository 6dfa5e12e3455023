/* Normalisations. Each expands to its statistics and elementwise steps, so it needs no kernel of its own, and tiling
 * can merge the statistics over an image that is never held whole. */
#include "ops/math/common.h"

#include <inttypes.h>
#include <math.h>

enum { X, SCALE, BIAS, MEAN, VARIANCE };

#define EPSILON(attrs) FV_ATTR(attrs, epsilon, .doc = "Added to the variance")
#define STASH_TYPE FV_ATTR(fv_norm_attrs, stash_type, .doc = "Least precision of the statistics")

static const fv_attr batch[] = {
    EPSILON(fv_batch_norm_attrs),
    FV_ATTR(fv_batch_norm_attrs, momentum, .doc = "For training only"),
    FV_ATTR(fv_batch_norm_attrs, training_mode, .max = 1, .doc = "Must be 0"),
};

static const fv_attr instance[] = {EPSILON(fv_norm_attrs)};

static const fv_attr group[] = {
    FV_ATTR(fv_norm_attrs, num_groups, .required = true, .min = 1, .doc = "Groups of channels that share statistics"),
    EPSILON(fv_norm_attrs),
    STASH_TYPE,
};

static const fv_attr layer[] = {
    FV_ATTR(fv_norm_attrs, axis, .doc = "The first of the trailing axes to normalise"),
    EPSILON(fv_norm_attrs),
    STASH_TYPE,
};

static const fv_attr moments[] = {FV_ATTR(fv_moments_attrs, axes, .doc = "The axes of the statistics")};

/* Two operations for each moment, and three to apply them. */
static double arithmetic(const fv_node *node) { return 7 * fv_arithmetic_of_input(node); }

static double twice_the_input(const fv_node *node) { return 2 * fv_arithmetic_of_input(node); }

static fv_dtype working_dtype(const fv_node *node) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    return attrs->stash_type == FV_F64 ? FV_F64 : fv_sum_dtype(fv_input_dtype(node, X));
}

static fv_status check_stash_type(const fv_node *node) {
    return fv_check_dtype_attr("stash_type", ((const fv_norm_attrs *)fv_node_attrs(node))->stash_type, FV_FLOAT_TYPES);
}

static fv_tensor *inverse_deviation(fv_graph *graph, fv_tensor *variance, float epsilon) {
    return fv_reciprocal(graph, fv_sqrt(graph, fv_with_scalar(graph, "Add", variance, epsilon)));
}

/* The mean of the squares of x over the node's axes. */
static fv_tensor *mean_square(const fv_node *node, fv_graph *graph, fv_tensor *x) {
    fv_tensor *norm = fv_reduce_over(graph, "ReduceL2", x, fv_node_reduced_axes(node), true);
    fv_tensor *root = fv_with_scalar(graph, "Mul", norm, 1 / sqrt((double)fv_reduced_count(node)));
    return fv_mul(graph, root, root);
}

/* ---- Moments and MeanVarianceNormalization ---- */

typedef struct statistics {
    fv_tensor *mean, *variance;
} statistics;

static statistics statistics_of(fv_graph *graph, fv_tensor *x, uint32_t mask) {
    int64_t storage[FV_MAX_RANK];
    fv_tensor *mean = fv_apply(graph, "Moments", FV_ATTRS(moments, .axes = fv_axes_list(mask, storage)), 1, &x);
    return (statistics){mean, mean ? fv_node_output(fv_tensor_node(mean), 1) : NULL};
}

static fv_status resolve_listed(const fv_node *node, uint32_t *mask) {
    const fv_moments_attrs *attrs = fv_node_attrs(node);
    const bool given = attrs->axes.count > 0 || fv_node_type(node)->reduction;
    return fv_axes_mask(given ? &attrs->axes : FV_AXES(0, 2, 3), fv_input_shape(node, X)->rank, mask);
}

static uint32_t listed_axes(const fv_node *node) {
    uint32_t mask = 0;
    return resolve_listed(node, &mask) == FV_OK ? mask : 0;
}

static fv_status infer_moments(fv_node *node) {
    uint32_t mask = 0;
    FV_TRY(resolve_listed(node, &mask));
    const fv_shape shape = fv_reduced_shape(fv_input_shape(node, X), mask, true);
    FV_TRY(fv_set_output(node, 0, fv_input_dtype(node, X), &shape));
    return fv_set_output(node, 1, fv_input_dtype(node, X), &shape);
}

static fv_status expand_moments(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    outputs[0] = fv_reduce_over(graph, "ReduceMean", inputs[X], fv_node_reduced_axes(node), true);
    outputs[1] = mean_square(node, graph, fv_sub(graph, inputs[X], outputs[0]));
    return fv_graph_status(graph);
}

static fv_merge merge_moments(const fv_node *node, uint32_t *axes) {
    *axes = fv_node_reduced_axes(node);
    return FV_MERGE_MOMENTS;
}

static fv_status permute_listed(const fv_node *node, const int64_t order[], fv_graph *graph, fv_tensor *const inputs[],
                                fv_tensor *outputs[]) {
    int64_t storage[FV_MAX_RANK];
    const uint32_t mask = fv_axes_permuted(fv_node_reduced_axes(node), order, fv_input_shape(node, X)->rank);
    fv_tensor *first = fv_apply_like(graph, node, FV_ATTRS(moments, .axes = fv_axes_list(mask, storage)), 1, inputs);
    return fv_take_outputs(graph, first, fv_node_output_count(node), outputs);
}

static double moments_arithmetic(const fv_node *node) { return 4 * fv_arithmetic_of_input(node); }

static fv_status infer_mean_variance(fv_node *node) {
    uint32_t mask = 0;
    FV_TRY(resolve_listed(node, &mask));
    return fv_infer_like_input(node);
}

static fv_status expand_mean_variance(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                      fv_tensor *outputs[]) {
    const double epsilon = 1e-9; /* ONNX fixes it, and adds it to the deviation */
    const fv_dtype dtype = fv_input_dtype(node, X);
    fv_tensor *x = fv_as(graph, inputs[X], fv_sum_dtype(dtype));
    const statistics found = statistics_of(graph, x, fv_node_reduced_axes(node));
    fv_tensor *deviation = fv_with_scalar(graph, "Add", fv_sqrt(graph, found.variance), epsilon);
    outputs[0] = fv_as(graph, fv_div(graph, fv_sub(graph, x, found.mean), deviation), dtype);
    return fv_graph_status(graph);
}

/* ---- With parameters for each channel: batch, instance and group ---- */

/* A list of samples has one channel. */
static int64_t channels_of(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, X);
    return x->rank > 1 ? x->dims[1] : 1;
}

static fv_status infer_channels(fv_node *node, int64_t least_rank) {
    const fv_shape *x = fv_input_shape(node, X);
    FV_REQUIRE(x->rank >= least_rank, "the input has shape %s, but needs at least %" PRId64 " axes",
               fv_shape_text(x).text, least_rank);
    for (int i = SCALE; i < fv_node_input_count(node); i++)
        FV_TRY(fv_check_shape(node, i, FV_SHAPE(channels_of(node))));
    return fv_infer_like_input(node);
}

/* [C, 1, ...], which broadcasts along the channels. */
static fv_tensor *along_channels(const fv_node *node, fv_graph *graph, fv_tensor *parameter, fv_dtype dtype) {
    const fv_shape *x = fv_input_shape(node, X);
    fv_shape shape = {1, {channels_of(node)}};
    while (shape.rank < x->rank - 1) shape.dims[shape.rank++] = 1;
    return fv_shaped(graph, fv_as(graph, parameter, dtype), &shape);
}

static void parameters_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    for (int i = SCALE; i < fv_node_input_count(node) && output->rank > 1; i++) inputs[i].spans[0] = output->spans[1];
}

static fv_status infer_batch(fv_node *node) {
    const fv_batch_norm_attrs *attrs = fv_node_attrs(node);
    if (attrs->training_mode)
        return fv_fail(FV_ERROR_UNSUPPORTED, "training_mode is 1, but only inference is supported");
    return infer_channels(node, 1);
}

static void batch_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[X] = *output;
    parameters_field(node, output, inputs);
}

static fv_status expand_batch(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_batch_norm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, X);
    const fv_dtype wide = fv_sum_dtype(dtype);
    fv_tensor *inverse = inverse_deviation(graph, fv_as(graph, inputs[VARIANCE], wide), attrs->epsilon);
    fv_tensor *gain = fv_mul(graph, fv_as(graph, inputs[SCALE], wide), inverse);
    fv_tensor *shift = fv_mul(graph, fv_as(graph, inputs[MEAN], wide), gain);
    fv_tensor *offset = fv_sub(graph, fv_as(graph, inputs[BIAS], wide), shift);
    fv_tensor *y = fv_mul(graph, fv_as(graph, inputs[X], wide), along_channels(node, graph, gain, wide));
    outputs[0] = fv_as(graph, fv_add(graph, y, along_channels(node, graph, offset, wide)), dtype);
    return fv_graph_status(graph);
}

static uint32_t spatial_axes(const fv_node *node) { return fv_axes_from(2, fv_input_shape(node, X)->rank); }

static fv_status infer_instance(fv_node *node) { return infer_channels(node, 2); }

static fv_status infer_group(fv_node *node) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_stash_type(node));
    FV_REQUIRE(channels_of(node) % attrs->num_groups == 0,
               "num_groups is %" PRId64 ", which does not divide the %" PRId64 " channels", attrs->num_groups,
               channels_of(node));
    return infer_channels(node, 2);
}

/* Channels in a group. An instance is a group of one. */
static int64_t group_size(const fv_node *node) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    return fv_node_type(node)->attrs == group ? fv_max(channels_of(node) / attrs->num_groups, 1) : 1;
}

static fv_span whole_groups(const fv_node *node, fv_span channels) {
    const int64_t size = group_size(node);
    return (fv_span){fv_floor_div(channels.begin, size) * size, fv_ceil_div(channels.end, size) * size};
}

static void group_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    inputs[X].spans[0] = output->spans[0];
    inputs[X].spans[1] = whole_groups(node, output->spans[1]);
    parameters_field(node, output, inputs);
}

static void group_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    output->spans[1] = whole_groups(node, output->spans[1]);
    fv_cover_along(node, output, inputs, phase);
}

static fv_status group_crop(const fv_crop *crop) {
    fv_norm_attrs attrs = *(const fv_norm_attrs *)fv_node_attrs(crop->node);
    attrs.num_groups = fv_region_shape(crop->output).dims[1] / group_size(crop->node);
    crop->outputs[0] = fv_apply_like(crop->graph, crop->node, &attrs, BIAS + 1, crop->inputs);
    return fv_graph_status(crop->graph);
}

/* From the moments of each channel to those of its group: the variance within channels plus that between them. */
static statistics pool_groups(const fv_node *node, fv_graph *graph, statistics channel) {
    const fv_shape *x = fv_input_shape(node, X);
    const fv_shape grouped = {3, {x->dims[0], x->dims[1] / group_size(node), group_size(node)}};
    const fv_shape spread = fv_reduced_shape(x, spatial_axes(node), true);
    const statistics between = statistics_of(graph, fv_reshape(graph, channel.mean, &grouped), AXIS_BIT(2));
    fv_tensor *within =
        fv_reduce_over(graph, "ReduceMean", fv_reshape(graph, channel.variance, &grouped), AXIS_BIT(2), true);
    fv_tensor *mean = fv_reshape(graph, fv_expand(graph, between.mean, &grouped), &spread);
    fv_tensor *variance = fv_expand(graph, fv_add(graph, within, between.variance), &grouped);
    return (statistics){mean, fv_reshape(graph, variance, &spread)};
}

static fv_status expand_group(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype wide = working_dtype(node);
    fv_tensor *x = fv_as(graph, inputs[X], wide);
    statistics found = statistics_of(graph, x, spatial_axes(node));
    if (group_size(node) > 1) found = pool_groups(node, graph, found);
    fv_tensor *inverse = inverse_deviation(graph, found.variance, attrs->epsilon);
    fv_tensor *gain = fv_mul(graph, inverse, along_channels(node, graph, inputs[SCALE], wide));
    fv_tensor *y = fv_mul(graph, fv_sub(graph, x, found.mean), gain);
    y = fv_add(graph, y, along_channels(node, graph, inputs[BIAS], wide));
    outputs[0] = fv_as(graph, y, fv_input_dtype(node, X));
    return fv_graph_status(graph);
}

/* ---- Over trailing axes: layer and RMS ---- */

static uint32_t trailing_axes(const fv_node *node) {
    int64_t axis = 0;
    return fv_node_axis(node, &axis) == FV_OK ? fv_axes_from(axis, fv_input_shape(node, X)->rank) : 0;
}

static fv_status infer_trailing(fv_node *node) {
    int64_t axis = 0;
    FV_TRY(fv_node_axis(node, &axis));
    FV_TRY(check_stash_type(node));
    for (int i = SCALE; i < fv_node_input_count(node); i++)
        FV_TRY(fv_check_broadcasts_to(node, i, fv_input_shape(node, X)));
    return fv_set_output(node, 0, fv_input_dtype(node, SCALE), fv_input_shape(node, X));
}

static fv_status infer_layer(fv_node *node) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    FV_TRY(infer_trailing(node));
    const fv_shape shape = fv_reduced_shape(fv_input_shape(node, X), trailing_axes(node), true);
    FV_TRY(fv_set_output(node, 1, (fv_dtype)attrs->stash_type, &shape));
    return fv_set_output(node, 2, (fv_dtype)attrs->stash_type, &shape);
}

static void trailing_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_field_along(node, output, inputs);
    for (int i = SCALE; i < fv_node_input_count(node); i++)
        inputs[i] = fv_broadcast_region(fv_input_shape(node, i), fv_input_shape(node, X), output);
}

/* A backend that has no kernel for 16 bits is likely to have one for 32. */
static bool is_narrow(const fv_node *node) { return fv_dtype_size(fv_input_dtype(node, X)) < sizeof(float); }

static fv_status expand_widened(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor *wide[BIAS + 1] = {0};
    for (int i = 0; i < fv_node_input_count(node); i++) wide[i] = fv_as(graph, inputs[i], FV_F32);
    FV_TRY(fv_take_outputs(graph, fv_apply_like(graph, node, NULL, fv_node_input_count(node), wide),
                           fv_node_output_count(node), outputs));
    outputs[0] = fv_as(graph, outputs[0], fv_output_dtype(node, 0));
    return fv_graph_status(graph);
}

static fv_status expand_layer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype wide = working_dtype(node);
    if (is_narrow(node)) return expand_widened(node, graph, inputs, outputs);
    fv_tensor *x = fv_as(graph, inputs[X], wide);
    const statistics found = statistics_of(graph, x, trailing_axes(node));
    fv_tensor *inverse = inverse_deviation(graph, found.variance, attrs->epsilon);
    fv_tensor *y = fv_mul(graph, fv_sub(graph, x, found.mean), inverse);
    y = fv_mul(graph, y, fv_as(graph, inputs[SCALE], wide));
    if (fv_node_input(node, BIAS)) y = fv_add(graph, y, fv_as(graph, inputs[BIAS], wide));
    outputs[0] = fv_as(graph, y, fv_input_dtype(node, X));
    if (fv_output_used(node, 1)) outputs[1] = fv_as(graph, found.mean, (fv_dtype)attrs->stash_type);
    if (fv_output_used(node, 2)) outputs[2] = fv_as(graph, inverse, (fv_dtype)attrs->stash_type);
    return fv_graph_status(graph);
}

static fv_status expand_rms(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_norm_attrs *attrs = fv_node_attrs(node);
    const fv_dtype wide = working_dtype(node);
    if (is_narrow(node) && fv_output_dtype(node, 0) != FV_F64) return expand_widened(node, graph, inputs, outputs);
    fv_tensor *x = fv_as(graph, inputs[X], wide);
    fv_tensor *y = fv_mul(graph, x, inverse_deviation(graph, mean_square(node, graph, x), attrs->epsilon));
    outputs[0] = fv_as(graph, fv_mul(graph, y, fv_as(graph, inputs[SCALE], wide)), fv_input_dtype(node, SCALE));
    return fv_graph_status(graph);
}

#define DATA(name)                                                                                                     \
    { name, 0, FV_FLOAT_TYPES }
#define ANY_FLOAT(name)                                                                                                \
    { name, FV_PORT_PARAMETER, FV_FLOAT_TYPES }
#define LIKE_DATA (FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST)
#define STATISTIC(axes, traits)                                                                                        \
    .flags = FV_OP_STATISTIC | FV_OP_NORMALIZATION | (traits), .family = &(const fv_along){axes},                      \
    .arithmetic = arithmetic
#define TRAILING STATISTIC(trailing_axes, 0), .field = trailing_field, .cover = fv_cover_along, .crop = fv_crop_aligned
#define GROUPED                                                                                                        \
    STATISTIC(spatial_axes, FV_OP_GROUPED), .expand = expand_group, .field = group_field, .cover = group_cover

/* clang-format off */
OPERATORS(normalize,
    {.name = "Moments", .doc = "Mean and variance over some axes", FV_ATTR_TABLE(moments, moments),
     .inputs = FV_PORTS(DATA("X")), .outputs = FV_PORTS({"mean"}, {"variance"}),
     .flags = FV_OP_PRIVATE | FV_OP_REDUCTION, .family = &(const fv_along){listed_axes},
     .infer = infer_moments, .expand = expand_moments,
     .field = fv_field_along, .crop = fv_crop_aligned, .reduction = merge_moments, .permute = permute_listed,
     .arithmetic = moments_arithmetic},
    {.name = "MeanVarianceNormalization", .doc = "Zero mean and unit variance over some axes, by default 0, 2 and 3",
     FV_ATTR_TABLE(moments, moments), .inputs = FV_PORTS(DATA("X")), .outputs = FV_PORTS({"Y"}),
     STATISTIC(listed_axes, 0), .infer = infer_mean_variance, .expand = expand_mean_variance, .field = fv_field_along,
     .cover = fv_cover_along, .crop = fv_crop_aligned, .permute = permute_listed},
    {.name = "BatchNormalization", .doc = "Normalises each channel by stored statistics",
     FV_ATTR_TABLE(batch, batch_norm), .outputs = FV_PORTS({"Y"}),
     .inputs = FV_PORTS(DATA("X"), ANY_FLOAT("scale"), ANY_FLOAT("B"), ANY_FLOAT("input_mean"), ANY_FLOAT("input_var")),
     .infer = infer_batch, .expand = expand_batch, .field = batch_field, .crop = fv_crop_aligned,
     .arithmetic = twice_the_input},
    {.name = "InstanceNormalization", .doc = "Normalises each channel of each sample", FV_ATTR_TABLE(instance, norm),
     .inputs = FV_PORTS(DATA("input"), {"scale", LIKE_DATA}, {"B", LIKE_DATA}), .outputs = FV_PORTS({"output"}),
     GROUPED, .infer = infer_instance, .crop = fv_crop_aligned},
    {.name = "GroupNormalization", .doc = "Normalises groups of channels of each sample", FV_ATTR_TABLE(group, norm),
     .inputs = FV_PORTS(DATA("X"), {"scale", LIKE_DATA}, {"bias", LIKE_DATA}), .outputs = FV_PORTS({"Y"}),
     GROUPED, .infer = infer_group, .crop = group_crop},
    {.name = "LayerNormalization", .doc = "Normalises the trailing axes", FV_ATTR_TABLE(layer, norm),
     .inputs = FV_PORTS(DATA("X"), {"Scale", LIKE_DATA}, {"B", LIKE_DATA | FV_PORT_OPTIONAL}),
     .outputs = FV_PORTS({"Y"}, {"Mean", FV_PORT_OPTIONAL}, {"InvStdDev", FV_PORT_OPTIONAL}),
     TRAILING, .infer = infer_layer, .expand = expand_layer},
    {.name = "RMSNormalization", .doc = "Divides the trailing axes by their root mean square",
     FV_ATTR_TABLE(layer, norm), .inputs = FV_PORTS(DATA("X"), ANY_FLOAT("scale")), .outputs = FV_PORTS({"Y"}),
     TRAILING, .infer = infer_trailing, .expand = expand_rms});
/* clang-format on */
