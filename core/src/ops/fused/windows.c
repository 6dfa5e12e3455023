/* Fused convolutions and pools, of floats and of bytes. Their geometry is that of the standard ones. */
#include "fused.h"

static const fv_fused_window *window_of(const fv_node *node) {
    return (const fv_fused_window *)((const char *)fv_node_attrs(node) + offsetof(fv_fused_window_attrs, window));
}

static window_form form_with(const fv_node *node, int weights, bool transposed, int more) {
    const fv_fused_window *w = window_of(node);
    return (window_form){.kernel_shape = w->kernel_shape,
                         .strides = w->strides,
                         .dilations = w->dilations,
                         .pads = w->pads,
                         .output_padding = w->output_padding,
                         .groups = w->group,
                         .layout = w->layout,
                         .weights = weights,
                         .more = more,
                         .transposed = transposed,
                         .ceil_mode = w->ceil_mode};
}

static window_form conv_form(const fv_node *node) { return form_with(node, FV_FUSED_WEIGHTS, false, FV_FUSED_MORE); }
static window_form transposed_form(const fv_node *node) { return form_with(node, FV_FUSED_WEIGHTS, true, 0); }
static window_form pool_form(const fv_node *node) { return form_with(node, 0, false, 0); }
static window_form integer_form(const fv_node *node) { return form_with(node, FV_INTEGER_W, false, 0); }

static int64_t channels_of(const fv_node *node) {
    return channel_axis(window_of(node)->layout, fv_input_shape(node, 0)->rank);
}

/* ---- Shapes ---- */

static fv_status result_shape(const fv_node *node, fv_shape *shape) {
    fv_window window;
    FV_TRY(fv_window_resolve(node, &window));
    *shape = fv_window_output_shape(&window, window_of(node)->layout);
    return FV_OK;
}

static fv_status infer(fv_node *node) {
    fv_shape shape;
    FV_TRY(result_shape(node, &shape));
    return fv_fused_set_result(node, fv_input_dtype(node, FV_FUSED_X), &shape, channels_of(node));
}

static fv_status infer_integer(fv_node *node) {
    fv_shape shape;
    FV_TRY(result_shape(node, &shape));
    return fv_fused_set_integer_result(node, &shape, channels_of(node));
}

/* ---- Fields and tiles ---- */

/* The residual is read where the result is written, and each further source where X is. */
static void follow(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const int64_t axis = channels_of(node);
    if (fv_node_input(node, FV_FUSED_RESIDUAL)) inputs[FV_FUSED_RESIDUAL] = *output;
    for (int i = FV_FUSED_MORE; i < fv_node_input_count(node); i++) {
        inputs[i] = inputs[FV_FUSED_X];
        inputs[i].spans[axis] = (fv_span){0, fv_input_shape(node, i)->dims[axis]};
    }
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_conv_field(node, output, inputs);
    follow(node, output, inputs);
}

static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    fv_conv_cover(node, output, inputs, phase);
    follow(node, output, inputs);
}

static fv_status crop(const fv_crop *crop) {
    const window_form form = window_form_of(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    fv_fused_attrs attrs = fv_fused_attrs_of(crop->node);
    fv_fused_window *window = &attrs.window.window;
    window->pads = (fv_ints){2 * padding.rank, padding.pads};
    if (form.transposed) window->output_padding = (fv_ints){padding.rank, padding.output_padding};
    if (form.weights) window->group = fv_conv_tile_groups(crop);
    fv_tensor *y = fv_apply_like(crop->graph, crop->node, &attrs, fv_node_input_count(crop->node), crop->inputs);
    return built(crop->graph, y, crop->outputs);
}

/* ---- Expansions ---- */

static fv_tensor *to_standard(fv_graph *graph, const fv_node *node, fv_tensor *x) {
    return window_of(node)->layout == FV_NHWC ? fv_move_channels(graph, x, FV_NCHW) : x;
}

static fv_tensor *from_standard(fv_graph *graph, const fv_node *node, fv_tensor *y) {
    return window_of(node)->layout == FV_NHWC ? fv_move_channels(graph, y, FV_NHWC) : y;
}

#define GEOMETRY(w)                                                                                                    \
    .kernel_shape = (w)->kernel_shape, .strides = (w)->strides, .dilations = (w)->dilations, .pads = (w)->pads

static fv_status expand_conv(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    const fv_fused_window *window = &attrs->window;
    const int64_t axis = channels_of(node);
    fv_tensor *all[FV_FUSED_MORE], *x = inputs[FV_FUSED_X];
    fv_fused_inputs(node, inputs, FV_FUSED_MORE, all);
    for (int i = FV_FUSED_MORE; i < fv_node_input_count(node); i++) x = fv_concat(graph, axis, FV_INPUTS(x, inputs[i]));
    x = to_standard(graph, node, x);
    fv_tensor *w = fv_as(graph, inputs[FV_FUSED_WEIGHTS], fv_input_dtype(node, FV_FUSED_X));
    fv_tensor *sum = window_form_of(node).transposed
                         ? fv_conv_transpose_with(graph, x, w, NULL,
                                                  FV_ATTRS(conv_transpose, GEOMETRY(window), .group = window->group,
                                                           .output_padding = window->output_padding))
                         : fv_conv_with(graph, x, w, NULL, FV_ATTRS(conv, GEOMETRY(window), .group = window->group));
    return built(graph, fv_fused_finish(graph, from_standard(graph, node, sum), axis, &attrs->epilogue, all), outputs);
}

static fv_tensor *pool(const fv_node *node, const char *type, fv_graph *graph, fv_tensor *x) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    const fv_pool_attrs *standard = FV_ATTRS(pool, GEOMETRY(&attrs->window), .ceil_mode = attrs->window.ceil_mode,
                                             .count_include_pad = attrs->count_include_pad);
    return from_standard(graph, node, fv_apply(graph, type, standard, FV_INPUTS(to_standard(graph, node, x))));
}

static fv_status expand_max(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return built(graph, pool(node, "MaxPool", graph, inputs[0]), outputs);
}

static fv_status expand_average(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return built(graph, pool(node, "AveragePool", graph, inputs[0]), outputs);
}

static fv_status expand_integer(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tensor *all[FV_INTEGER_PORTS];
    fv_fused_inputs(node, inputs, FV_INTEGER_PORTS, all);
    all[FV_INTEGER_X] = to_standard(graph, node, all[FV_INTEGER_X]);
    fv_tensor *y = fv_fused_integer_conv(graph, fv_node_attrs(node), all);
    return built(graph, from_standard(graph, node, y), outputs);
}

/* ---- Descriptors ---- */

#define GEOMETRY_ROWS(attrs)                                                                                           \
    INNER_ROW(attrs, window, kernel_shape, .min = 1, .max = INT32_MAX),                                                \
        INNER_ROW(attrs, window, strides, .min = 1, .max = INT32_MAX),                                                 \
        INNER_ROW(attrs, window, dilations, .min = 1, .max = INT32_MAX),                                               \
        INNER_ROW(attrs, window, pads, .max = INT32_MAX),                                                              \
        INNER_ROW(attrs, window, output_padding, .non_negative = true), INNER_ROW(attrs, window, group, .min = 1),     \
        INNER_ROW(attrs, window, ceil_mode, .max = 1), INNER_ROW(attrs, window, layout, FV_CHOICES("NCHW", "NHWC"))

static const fv_attr real_attrs[] = {GEOMETRY_ROWS(fv_fused_window_attrs), EPILOGUE_ROWS(fv_fused_window_attrs),
                                     FV_ATTR(fv_fused_window_attrs, count_include_pad, .max = 1)};

static const fv_attr integer_attrs[] = {
    GEOMETRY_ROWS(fv_fused_integer_attrs),          RESULT_ROWS(fv_fused_integer_attrs),
    FV_ATTR(fv_fused_integer_attrs, fixed_point, ), FV_ATTR(fv_fused_integer_attrs, signal_bias, ),
    FV_ATTR(fv_fused_integer_attrs, filter_bias, ), FV_ATTR(fv_fused_integer_attrs, output_bias, ),
    FV_ATTR(fv_fused_integer_attrs, scale, ),       FV_ATTR(fv_fused_integer_attrs, bit_shift, ),
};

#define FILTERS (FV_OP_WINDOW | FV_OP_CONVOLUTION)
#define WINDOW(form, ...) FAMILY_OF({form}, __VA_ARGS__), .crop = crop
#define REAL FV_ATTR_TABLE(real_attrs, fused_window), .infer = infer
#define CONVOLUTION REAL, .field = field, .cover = cover, .arithmetic = fv_conv_arithmetic, .expand = expand_conv
#define POOL                                                                                                           \
    REAL, WINDOW(pool_form, FV_FUSE_POOLS), .field = fv_pool_field, .cover = fv_pool_cover,                            \
                                            .arithmetic = fv_pool_arithmetic

/* clang-format off */
OPERATORS(fused_windows,
    FUSED("fused.Conv", FILTERS, WINDOW(conv_form, FV_FUSE_CONV, EPILOGUE_IN(fused_window)), CONVOLUTION,
          .inputs = FV_PORTS(LAYER_PORTS, {"more", FV_PORT_OPTIONAL | FV_PORT_VARIADIC | FV_PORT_LIKE_FIRST})),
    FUSED("fused.ConvTranspose", FILTERS | FV_OP_SPREADS, CONVOLUTION,
          WINDOW(transposed_form, FV_FUSE_CONV_TRANSPOSE, EPILOGUE_IN(fused_window)),
          .filter_axis = fv_transposed_filter_axis, .inputs = FV_PORTS(LAYER_PORTS)),
    FUSED("fused.MaxPool", FV_OP_WINDOW | FV_OP_POOL, POOL,
          .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES | BYTE_TYPES}), .expand = expand_max),
    FUSED("fused.AveragePool", FV_OP_WINDOW | FV_OP_POOL, POOL,
          .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}), .expand = expand_average),
    FUSED("fused.IntegerConv", FILTERS | FV_OP_INTEGER, WINDOW(integer_form, FV_FUSE_INTEGER_CONV),
          .inputs = fv_fused_integer_ports,
          FV_ATTR_TABLE(integer_attrs, fused_integer), .infer = infer_integer, .field = fv_conv_field,
          .cover = fv_conv_cover, .arithmetic = fv_conv_arithmetic, .expand = expand_integer));
/* clang-format on */
