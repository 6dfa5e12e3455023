/* Every convolution: float, depthwise, transposed, quantised and fixed-point. */
#include "window.h"

#include <math.h>
#include <stdlib.h>

enum { X, W, B };
enum { INTEGER_X_ZERO = 2, INTEGER_W_ZERO };
enum { Q_X_SCALE = 1, Q_X_ZERO, Q_W, Q_W_SCALE, Q_W_ZERO, Q_Y_SCALE, Q_Y_ZERO, Q_B };
enum { MOST_BIT_SHIFT = 62 };

/* ---- Forms ---- */

static window_form conv_form(const fv_node *node) {
    const fv_conv_attrs *attrs = fv_node_attrs(node);
    return (window_form){WINDOW_FORM(attrs), .weights = W, .groups = attrs->group, .layout = attrs->layout,
                         .filter_layout = attrs->filter_layout};
}

static window_form qlinear_form(const fv_node *node) {
    window_form form = conv_form(node);
    form.weights = Q_W;
    return form;
}

static window_form depthwise_form(const fv_node *node) {
    const fv_conv_depthwise_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, X);
    return (window_form){WINDOW_FORM(attrs), .weights = W, .groups = x->rank > 1 ? x->dims[1] : 1};
}

static window_form transposed_form(const fv_node *node) {
    const fv_conv_transpose_attrs *attrs = fv_node_attrs(node);
    return (window_form){WINDOW_FORM(attrs),
                         .weights = W,
                         .groups = attrs->group,
                         .transposed = true,
                         .output_padding = attrs->output_padding,
                         .output_shape = attrs->output_shape};
}

static window_form fixed_point_form(const fv_node *node) {
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    return (window_form){WINDOW_FORM(attrs), .weights = W, .groups = attrs->group, .layout = attrs->layout,
                         .filter_layout = FV_OHWI};
}

/* ---- Shapes ---- */

static fv_status check_per_filter(const fv_node *node, int port, const fv_window *window, bool may_be_shared) {
    const fv_shape *shape = fv_input_shape(node, port);
    if (!shape || (may_be_shared && fv_shape_count(shape) == 1)) return FV_OK;
    FV_REQUIRE(fv_shape_equal(shape, FV_SHAPE(window->output_channels)), "'%s' is %s, but there are %lld filters",
               fv_operator_type_input(fv_node_type(node), port)->name, fv_shape_text(shape).text,
               (long long)window->output_channels);
    return FV_OK;
}

static fv_status set_output(fv_node *node, const fv_window *window, fv_dtype dtype) {
    const fv_shape shape = fv_window_output_shape(window, window_form_of(node).layout);
    return fv_set_output(node, 0, dtype, &shape);
}

static fv_status infer_conv(fv_node *node) {
    fv_window window;
    FV_TRY(fv_window_resolve(node, &window));
    FV_TRY(check_per_filter(node, B, &window, false));
    return set_output(node, &window, fv_input_dtype(node, X));
}

static fv_status infer_depthwise(fv_node *node) {
    const fv_conv_depthwise_attrs *attrs = fv_node_attrs(node);
    FV_TRY(infer_conv(node));
    const int64_t channels = fv_input_shape(node, X)->dims[1], filters = fv_input_shape(node, W)->dims[0];
    FV_REQUIRE(!attrs->channels || attrs->channels == channels, "'channels' is %lld, but the input has %lld",
               (long long)attrs->channels, (long long)channels);
    FV_REQUIRE(!attrs->multiplier || attrs->multiplier == filters / channels,
               "'multiplier' is %lld, but there are %lld filters for %lld channels", (long long)attrs->multiplier,
               (long long)filters, (long long)channels);
    return FV_OK;
}

static fv_status check_quantised(const fv_node *node, int x_zero, int w_zero, fv_window *window) {
    const window_form form = window_form_of(node);
    FV_REQUIRE(form.layout == FV_NCHW && form.filter_layout == FV_OIHW, "only the default layouts are allowed");
    FV_TRY(fv_window_resolve(node, window));
    FV_REQUIRE(!fv_node_input(node, w_zero) || fv_input_dtype(node, w_zero) == fv_input_dtype(node, form.weights),
               "'w_zero_point' must have the element type of 'w'");
    FV_TRY(fv_require_single(node, x_zero));
    return check_per_filter(node, w_zero, window, true);
}

static fv_status infer_integer(fv_node *node) {
    fv_window window;
    FV_TRY(check_quantised(node, INTEGER_X_ZERO, INTEGER_W_ZERO, &window));
    return set_output(node, &window, FV_I32);
}

static fv_status infer_qlinear(fv_node *node) {
    fv_window window;
    FV_TRY(check_quantised(node, Q_X_ZERO, Q_W_ZERO, &window));
    FV_TRY(fv_require_single(node, Q_X_SCALE));
    FV_TRY(fv_require_single(node, Q_Y_SCALE));
    FV_TRY(fv_require_single(node, Q_Y_ZERO));
    FV_TRY(check_per_filter(node, Q_W_SCALE, &window, true));
    FV_TRY(check_per_filter(node, Q_B, &window, false));
    return set_output(node, &window, fv_input_dtype(node, Q_Y_ZERO));
}

static int64_t largest_biased(int64_t bias) { return fv_max(llabs(bias + INT8_MIN), llabs(bias + INT8_MAX)); }

static fv_status infer_fixed_point(fv_node *node) {
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(fv_input_shape(node, X)->rank == 4, "an input of %s does not have two spatial axes",
               fv_shape_text(fv_input_shape(node, X)).text);
    FV_TRY(infer_conv(node));
    /* The largest T, with room for B and output_bias. */
    int64_t bound = largest_biased(attrs->signal_bias) * largest_biased(attrs->filter_bias);
    FV_REQUIRE(!__builtin_mul_overflow(bound, fv_shape_product(fv_input_shape(node, W), 1, 4), &bound) &&
                   !__builtin_mul_overflow(bound, llabs(attrs->scale), &bound) && bound < INT64_MAX - UINT32_MAX,
               "with these biases and scale %lld, the sum could overflow 64 bits", (long long)attrs->scale);
    return FV_OK;
}

fv_status fv_fixed_point_scale(double real_scale, int64_t bit_shift, int64_t *scale) {
    FV_REQUIRE(bit_shift >= 0 && bit_shift <= MOST_BIT_SHIFT, "a bit shift of %lld is not within 0 to %d",
               (long long)bit_shift, MOST_BIT_SHIFT);
    const double rounded = round(ldexp(real_scale, (int)bit_shift));
    FV_REQUIRE(rounded >= INT32_MIN && rounded <= INT32_MAX, "a scale of %g shifted by %lld bits is outside int32",
               real_scale, (long long)bit_shift);
    *scale = (int64_t)rounded;
    return FV_OK;
}

int64_t fv_transposed_filter_axis(const fv_node *node) {
    (void)node;
    return 1;
}

double fv_conv_arithmetic(const fv_node *node) {
    const window_form form = window_form_of(node);
    const fv_shape *w = fv_input_shape(node, form.weights);
    const fv_shape *swept = form.transposed ? fv_input_shape(node, X) : fv_output_shape(node, 0);
    return 2 * (double)fv_shape_count(swept) * (double)fv_shape_product(w, 1, w->rank);
}

/* ---- Fields and tiles ---- */

static int64_t filters_in_group(const fv_window *window) { return fv_max(window->output_channels / window->groups, 1); }

static void channel_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const window_form form = window_form_of(node);
    const fv_window window = fv_node_window(node);
    const int64_t axis = channel_axis(form.layout, output->rank), each = filters_in_group(&window);
    const fv_span filters = output->spans[axis];
    if (window.groups > 1)
        inputs[X].spans[axis] = span_scaled(span_blocks(filters, each), window.input_channels / window.groups);
    inputs[form.weights].spans[0] = form.transposed ? inputs[X].spans[axis] : filters;
    if (form.transposed) inputs[form.weights].spans[1] = span_within_block(filters, each);
    /* Biases, scales and zero points: each is shared, or has a value for every filter. */
    for (int i = form.weights + 1; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && fv_shape_count(fv_input_shape(node, i)) > 1) inputs[i].spans[0] = filters;
}

void fv_conv_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_window_field(node, output, &inputs[X]);
    channel_field(node, output, inputs);
}

/* A tile's filters lie within one group, or are widened to whole ones. */
void fv_conv_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    const fv_window window = fv_node_window(node);
    fv_span *filters = &output->spans[channel_axis(window_form_of(node).layout, output->rank)];
    const fv_span groups = span_blocks(*filters, filters_in_group(&window));
    if (span_length(groups) > 1) *filters = span_scaled(groups, filters_in_group(&window));
    fv_window_cover(node, output, &inputs[X], phase);
    channel_field(node, output, inputs);
}

int64_t fv_conv_tile_groups(const fv_crop *crop) {
    const fv_window window = fv_node_window(crop->node);
    const fv_span filters = crop->output->spans[channel_axis(window_form_of(crop->node).layout, crop->output->rank)];
    return span_length(span_blocks(filters, filters_in_group(&window)));
}

static fv_status crop_with(const fv_crop *crop, const void *attrs) {
    fv_tensor *y = fv_apply_like(crop->graph, crop->node, attrs, fv_node_input_count(crop->node), crop->inputs);
    return built(crop->graph, y, crop->outputs);
}

static fv_status crop_conv(const fv_crop *crop) {
    fv_conv_attrs attrs = *(const fv_conv_attrs *)fv_node_attrs(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    USE_TILE_PADDING(attrs, padding);
    attrs.group = fv_conv_tile_groups(crop);
    return crop_with(crop, &attrs);
}

static fv_status crop_depthwise(const fv_crop *crop) {
    fv_conv_depthwise_attrs attrs = *(const fv_conv_depthwise_attrs *)fv_node_attrs(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    USE_TILE_PADDING(attrs, padding);
    attrs.channels = attrs.multiplier = 0;
    return crop_with(crop, &attrs);
}

static fv_status crop_transposed(const fv_crop *crop) {
    fv_conv_transpose_attrs attrs = *(const fv_conv_transpose_attrs *)fv_node_attrs(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    USE_TILE_PADDING(attrs, padding);
    attrs.group = fv_conv_tile_groups(crop);
    attrs.output_padding = (fv_ints){padding.rank, padding.output_padding};
    attrs.output_shape = (fv_ints){0};
    return crop_with(crop, &attrs);
}

static fv_status crop_fixed_point(const fv_crop *crop) {
    fv_fixed_point_conv_attrs attrs = *(const fv_fixed_point_conv_attrs *)fv_node_attrs(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    USE_TILE_PADDING(attrs, padding);
    attrs.group = fv_conv_tile_groups(crop);
    return crop_with(crop, &attrs);
}

/* ---- Expansions ---- */

static fv_tensor *move_channels(fv_graph *graph, fv_tensor *x, int64_t rank, int64_t to_layout) {
    int64_t order[FV_MAX_RANK] = {0};
    const int64_t from_layout = to_layout == FV_NHWC ? FV_NCHW : FV_NHWC;
    order[channel_axis(to_layout, rank)] = channel_axis(from_layout, rank);
    for (int64_t i = 0; i < rank - 2; i++)
        order[first_spatial_axis(to_layout) + i] = first_spatial_axis(from_layout) + i;
    return fv_transpose(graph, x, &(fv_ints){rank, order});
}

fv_tensor *fv_move_channels(fv_graph *graph, fv_tensor *x, int64_t layout) {
    return fv_tensor_shape(x) ? move_channels(graph, x, fv_tensor_shape(x)->rank, layout) : NULL;
}

static fv_status expand_conv(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_conv_attrs attrs = *(const fv_conv_attrs *)fv_node_attrs(node);
    const bool signal_last = attrs.layout == FV_NHWC, filters_last = attrs.filter_layout == FV_OHWI;
    if (!signal_last && !filters_last) return fv_fail(FV_ERROR_UNSUPPORTED, "it has no simpler form");
    const fv_shape *shape = fv_input_shape(node, X) ? fv_input_shape(node, X) : fv_input_shape(node, W);
    FV_REQUIRE(shape && shape->rank >= 3, "the number of spatial axes is not known");
    attrs.layout = FV_NCHW;
    attrs.filter_layout = FV_OIHW;
    fv_tensor *x = signal_last ? move_channels(graph, inputs[X], shape->rank, FV_NCHW) : inputs[X];
    fv_tensor *w = filters_last ? move_channels(graph, inputs[W], shape->rank, FV_NCHW) : inputs[W];
    fv_tensor *y = fv_conv_with(graph, x, w, fv_node_input(node, B) ? inputs[B] : NULL, &attrs);
    return built(graph, signal_last ? move_channels(graph, y, shape->rank, FV_NHWC) : y, outputs);
}

/* With `channels` or `multiplier` set it needs no input shape, so that a graph of dynamic size can be exported. */
static fv_status expand_depthwise(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const fv_conv_depthwise_attrs *attrs = fv_node_attrs(node);
    int64_t groups = attrs->channels;
    if (!groups && fv_input_shape(node, X)) groups = depthwise_form(node).groups;
    if (!groups && attrs->multiplier && fv_input_shape(node, W))
        groups = fv_input_shape(node, W)->dims[0] / attrs->multiplier;
    FV_REQUIRE(groups, "the number of channels is not known: set 'channels' or 'multiplier'");
    fv_tensor *bias = fv_node_input(node, B) ? inputs[B] : NULL;
    return built(graph,
                 fv_conv_with(graph, inputs[X], inputs[W], bias, FV_ATTRS(conv, WINDOW_FORM(attrs), .group = groups)),
                 outputs);
}

/* ---- Descriptors ---- */

#define GROUP_ROW(attrs) FV_ATTR(attrs, group, .min = 1, .doc = "Groups of channels that are convolved apart")
#define LAYOUT_ROW(attrs) FV_ATTR(attrs, layout, FV_CHOICES("NCHW", "NHWC"), .doc = "Of the input and the output")
#define INT32_ROW(field, text)                                                                                         \
    FV_ATTR(fv_fixed_point_conv_attrs, field, .min = INT32_MIN, .max = INT32_MAX, .doc = (text))

static const fv_attr conv_attrs[] = {
    WINDOW_ROWS(fv_conv_attrs),
    GROUP_ROW(fv_conv_attrs),
    LAYOUT_ROW(fv_conv_attrs),
    FV_ATTR(fv_conv_attrs, filter_layout, FV_CHOICES("OIHW", "OHWI"), .doc = "Input channels before or after the taps"),
};

static const fv_attr quantised_attrs[] = {WINDOW_ROWS(fv_conv_attrs), GROUP_ROW(fv_conv_attrs)};

static const fv_attr depthwise_attrs[] = {
    WINDOW_ROWS(fv_conv_depthwise_attrs),
    FV_ATTR(fv_conv_depthwise_attrs, channels, .non_negative = true, .doc = "Of the input; 0 for any"),
    FV_ATTR(fv_conv_depthwise_attrs, multiplier, .non_negative = true, .doc = "Filters for each channel; 0 for any"),
};

static const fv_attr transposed_attrs[] = {
    WINDOW_ROWS(fv_conv_transpose_attrs),
    GROUP_ROW(fv_conv_transpose_attrs),
    FV_ATTR(fv_conv_transpose_attrs, output_padding, .non_negative = true, .doc = "Added at the end of each axis"),
    FV_ATTR(fv_conv_transpose_attrs, output_shape, .non_negative = true, .doc = "Spatial extents, in place of pads"),
};

static const fv_attr fixed_point_attrs[] = {
    WINDOW_ROWS(fv_fixed_point_conv_attrs),
    GROUP_ROW(fv_fixed_point_conv_attrs),
    LAYOUT_ROW(fv_fixed_point_conv_attrs),
    INT32_ROW(signal_bias, "Added to each input element"),
    INT32_ROW(filter_bias, "Added to each weight"),
    INT32_ROW(output_bias, "Added after the shift"),
    INT32_ROW(scale, "Multiplies the sum, before B is added"),
    FV_ATTR(fv_fixed_point_conv_attrs, bit_shift, .max = MOST_BIT_SHIFT, .doc = "Fraction bits that are rounded off"),
};

#define BYTE_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_U8))
#define OPTIONAL_PARAMETER (FV_PORT_OPTIONAL | FV_PORT_PARAMETER)

static const fv_port float_inputs[] = {
    {"X", 0, FV_FLOAT_TYPES},
    {"W", FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST},
    {"B", OPTIONAL_PARAMETER | FV_PORT_LIKE_FIRST},
    {0},
};

static const fv_port integer_inputs[] = {
    {"x", 0, BYTE_TYPES},
    {"w", FV_PORT_PARAMETER, BYTE_TYPES},
    {"x_zero_point", OPTIONAL_PARAMETER | FV_PORT_LIKE_FIRST},
    {"w_zero_point", OPTIONAL_PARAMETER, BYTE_TYPES},
    {0},
};

static const fv_port qlinear_inputs[] = {
    {"x", 0, BYTE_TYPES},
    {"x_scale", FV_PORT_PARAMETER, FV_TYPE(FV_F32)},
    {"x_zero_point", FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST},
    {"w", FV_PORT_PARAMETER, BYTE_TYPES},
    {"w_scale", FV_PORT_PARAMETER, FV_TYPE(FV_F32)},
    {"w_zero_point", FV_PORT_PARAMETER, BYTE_TYPES},
    {"y_scale", FV_PORT_PARAMETER, FV_TYPE(FV_F32)},
    {"y_zero_point", FV_PORT_PARAMETER, BYTE_TYPES},
    {"B", OPTIONAL_PARAMETER, FV_TYPE(FV_I32)},
    {0},
};

static const fv_port fixed_point_inputs[] = {
    {"X", 0, FV_TYPE(FV_I8)},
    {"W", FV_PORT_PARAMETER, FV_TYPE(FV_I8)},
    {"B", OPTIONAL_PARAMETER, FV_TYPE(FV_I32)},
    {0},
};

#define CONVOLUTION(form, traits)                                                                                      \
    .flags = FV_OP_WINDOW | FV_OP_CONVOLUTION | (traits), .family = &(const window_family){form},                      \
    .field = fv_conv_field, .cover = fv_conv_cover, .arithmetic = fv_conv_arithmetic

/* clang-format off */
OPERATORS(conv,
    {.name = "Conv", .doc = "Convolution over any number of spatial axes",
     .inputs = float_inputs, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(conv_attrs, conv),
     CONVOLUTION(conv_form, 0), .infer = infer_conv, .crop = crop_conv, .expand = expand_conv},
    {.name = "ConvDepthWise", .domain = "ai.fovea", .doc = "Convolution of each channel with filters of its own",
     .inputs = float_inputs, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(depthwise_attrs, conv_depthwise),
     CONVOLUTION(depthwise_form, 0), .infer = infer_depthwise, .crop = crop_depthwise, .expand = expand_depthwise},
    {.name = "ConvTranspose", .doc = "The transpose of a convolution, which upsamples by its stride",
     .inputs = float_inputs, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(transposed_attrs, conv_transpose),
     CONVOLUTION(transposed_form, FV_OP_SPREADS), .filter_axis = fv_transposed_filter_axis,
     .infer = infer_conv, .crop = crop_transposed},
    {.name = "ConvInteger", .doc = "Convolution of 8-bit integers, summed in int32",
     .inputs = integer_inputs, .outputs = FV_PORTS({"y"}), FV_ATTR_TABLE(quantised_attrs, conv),
     CONVOLUTION(conv_form, FV_OP_INTEGER), .infer = infer_integer, .crop = crop_conv},
    {.name = "QLinearConv", .doc = "Convolution of quantised tensors, with a quantised result",
     .inputs = qlinear_inputs, .outputs = FV_PORTS({"y"}), FV_ATTR_TABLE(quantised_attrs, conv),
     CONVOLUTION(qlinear_form, FV_OP_INTEGER), .infer = infer_qlinear, .crop = crop_conv},
    {.name = "FixedPointConv", .domain = "ai.fovea", .doc = "An int8 convolution with the same bits everywhere",
     .inputs = fixed_point_inputs, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(fixed_point_attrs, fixed_point_conv),
     CONVOLUTION(fixed_point_form, FV_OP_INTEGER), .infer = infer_fixed_point, .crop = crop_fixed_point});
/* clang-format on */
