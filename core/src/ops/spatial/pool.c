/* Windowed pools, global pools and MaxUnpool. */
#include "window.h"

enum { INDICES = 1, UNPOOLED_SHAPE };

window_form fv_pool_form(const fv_node *node) {
    const fv_pool_attrs *attrs = fv_node_attrs(node);
    return (window_form){WINDOW_FORM(attrs), .ceil_mode = attrs->ceil_mode};
}

static window_form global_form(const fv_node *node) {
    (void)node;
    return (window_form){.global = true};
}

static window_form unpool_form(const fv_node *node) {
    const fv_pool_attrs *attrs = fv_node_attrs(node);
    return (window_form){WINDOW_FORM(attrs), .transposed = true};
}

fv_status fv_pool_infer(fv_node *node) {
    fv_window window;
    FV_TRY(fv_window_resolve(node, &window));
    const fv_shape shape = fv_window_output_shape(&window, FV_NCHW);
    if (fv_node_output(node, INDICES)) FV_TRY(fv_set_output(node, INDICES, FV_I64, &shape));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

double fv_pool_arithmetic(const fv_node *node) {
    const fv_window window = fv_node_window(node);
    return fv_window_taps(&window) * (double)fv_shape_count(fv_output_shape(node, 0));
}

/* ---- Windowed pools ---- */

static void keep_channels(const fv_node *node, const fv_region *output, fv_region *input) {
    const int64_t axis = channel_axis(window_form_of(node).layout, output->rank);
    input->spans[axis] = output->spans[axis];
}

void fv_pool_field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    fv_window_field(node, output, &inputs[0]);
    keep_channels(node, output, &inputs[0]);
}

void fv_pool_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    fv_window_cover(node, output, &inputs[0], phase);
    keep_channels(node, output, &inputs[0]);
}

/* The index in the whole input of each element of its box. A last entry serves the -1 of a window with no element. */
static void fill_global_indices(const fv_node *node, const fv_region *output, const fv_region boxes[], int64_t argument,
                                void *data) {
    (void)output, (void)argument;
    const fv_shape *shape = fv_input_shape(node, 0);
    const bool column_major = ((const fv_pool_attrs *)fv_node_attrs(node))->storage_order;
    int64_t *table = data, count = 1;
    table[0] = 0;
    /* From the last axis outwards, each position repeats the table so far; the first repeat is the table itself. */
    for (int64_t axis = shape->rank - 1; axis >= 0; axis--) {
        const fv_span span = boxes[0].spans[axis];
        const int64_t stride = column_major && axis >= 2 ? fv_shape_product(shape, 2, axis)
                                                         : fv_shape_product(shape, axis + 1, shape->rank);
        for (int64_t i = span_length(span) - 1; i >= 0; i--)
            for (int64_t j = 0; j < count; j++) table[i * count + j] = table[j] + (span.begin + i) * stride;
        count *= span_length(span);
    }
    table[count] = -1;
}

fv_status fv_pool_crop(const fv_crop *crop) {
    fv_pool_attrs attrs = *(const fv_pool_attrs *)fv_node_attrs(crop->node);
    const tile_padding padding = fv_window_tile_padding(crop);
    USE_TILE_PADDING(attrs, padding);
    attrs.storage_order = 0;
    fv_tensor *y = fv_apply_like(crop->graph, crop->node, &attrs, 1, crop->inputs);
    if (y && fv_output_used(crop->node, INDICES)) {
        const fv_shape box = fv_region_shape(&crop->boxes[0]);
        fv_tensor *table =
            fv_crop_position_input(crop, FV_I64, FV_SHAPE(fv_shape_count(&box) + 1), fill_global_indices, 0);
        crop->outputs[INDICES] = fv_gather(crop->graph, table, fv_node_output(fv_tensor_node(y), INDICES), 0);
    }
    return built(crop->graph, y, crop->outputs);
}

/* ---- Global pools ---- */

static void field_global(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[0].spans[0] = output->spans[0];
    inputs[0].spans[1] = output->spans[1];
}

static fv_tensor *reduce_spatial(const fv_node *node, const char *type, fv_graph *graph, fv_tensor *x) {
    const int64_t count = fv_input_shape(node, 0)->rank - 2;
    int64_t axes[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) axes[i] = i + 2;
    return fv_apply(graph, type, NULL, FV_INPUTS(x, fv_constant_ints(graph, count, axes)));
}

static fv_status expand_average(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return built(graph, reduce_spatial(node, "ReduceMean", graph, inputs[0]), outputs);
}

static fv_status expand_max(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    return built(graph, reduce_spatial(node, "ReduceMax", graph, inputs[0]), outputs);
}

static fv_status expand_lp(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const int64_t p = ((const fv_pool_attrs *)fv_node_attrs(node))->p;
    if (p <= 2) return built(graph, reduce_spatial(node, p == 1 ? "ReduceL1" : "ReduceL2", graph, inputs[0]), outputs);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    fv_tensor *magnitudes = fv_apply(graph, "Abs", NULL, 1, inputs);
    fv_tensor *powers =
        fv_apply(graph, "Pow", NULL, FV_INPUTS(magnitudes, fv_constant_scalar(graph, dtype, (double)p)));
    fv_tensor *sums = reduce_spatial(node, "ReduceSum", graph, powers);
    return built(graph, fv_apply(graph, "Pow", NULL, FV_INPUTS(sums, fv_constant_scalar(graph, dtype, 1 / (double)p))),
                 outputs);
}

/* ---- MaxUnpool ---- */

static fv_status infer_unpool(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, 0), *indices = fv_input_shape(node, INDICES);
    FV_REQUIRE(fv_shape_equal(x, indices), "the indices are %s, but the input is %s", fv_shape_text(indices).text,
               fv_shape_text(x).text);
    fv_window window;
    FV_TRY(fv_window_resolve(node, &window));
    fv_shape shape = fv_window_output_shape(&window, FV_NCHW);
    if (fv_node_input(node, UNPOOLED_SHAPE)) FV_TRY(fv_static_shape(node, UNPOOLED_SHAPE, &shape));
    FV_REQUIRE(shape.rank == x->rank, "'output_shape' is %s, but the input is %s", fv_shape_text(&shape).text,
               fv_shape_text(x).text);
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

/* ---- Descriptors ---- */

#define NORM_ROW FV_ATTR(fv_pool_attrs, p, .min = 1, .doc = "The order of the norm")

static const fv_attr max_attrs[] = {
    POOL_ROWS,
    FV_ATTR(fv_pool_attrs, storage_order, .max = 1, .doc = "Indices count spatial axes column-major"),
};

static const fv_attr average_attrs[] = {
    POOL_ROWS,
    FV_ATTR(fv_pool_attrs, count_include_pad, .max = 1, .doc = "Padding counts towards the divisor"),
};

static const fv_attr lp_attrs[] = {POOL_ROWS, NORM_ROW};
static const fv_attr global_lp_attrs[] = {NORM_ROW};
static const fv_attr unpool_attrs[] = {UNDILATED_WINDOW_ROWS(fv_pool_attrs)};

static const fv_port float_input[] = {{"X", 0, FV_FLOAT_TYPES}, {0}};

#define GLOBAL_POOL                                                                                                    \
    .inputs = float_input, .outputs = FV_PORTS({"Y"}), .flags = FV_OP_WINDOW | FV_OP_POOL | FV_OP_STATISTIC,           \
    .family = &(const window_family){global_form}, .infer = fv_pool_infer, .field = field_global,                      \
    .arithmetic = fv_pool_arithmetic

/* clang-format off */
OPERATORS(pool,
    {.name = "MaxPool", .doc = "The largest element of each window, and its index in the whole input",
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES | FV_TYPE(FV_I8) | FV_TYPE(FV_U8)}),
     .outputs = FV_PORTS({"Y"}, {"Indices", FV_PORT_OPTIONAL}), FV_ATTR_TABLE(max_attrs, pool), POOL_HOOKS},
    {.name = "AveragePool", .doc = "The mean of each window",
     .inputs = float_input, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(average_attrs, pool), POOL_HOOKS},
    {.name = "LpPool", .doc = "The p-norm of each window",
     .inputs = float_input, .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(lp_attrs, pool), POOL_HOOKS},
    {.name = "GlobalAveragePool", .doc = "The mean of each channel", GLOBAL_POOL, .expand = expand_average},
    {.name = "GlobalMaxPool", .doc = "The largest element of each channel", GLOBAL_POOL, .expand = expand_max},
    {.name = "GlobalLpPool", .doc = "The p-norm of each channel",
     FV_ATTR_TABLE(global_lp_attrs, pool), GLOBAL_POOL, .expand = expand_lp},
    {.name = "MaxUnpool", .doc = "Puts pooled elements back at their indices, among zeros",
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"I", 0, FV_TYPE(FV_I64)},
                        {"output_shape", FV_PORT_STATIC | FV_PORT_OPTIONAL, INDEX_TYPES}),
     .outputs = FV_PORTS({"output"}), FV_ATTR_TABLE(unpool_attrs, pool),
     .flags = FV_OP_WINDOW | FV_OP_SPREADS, .family = &(const window_family){unpool_form}, .infer = infer_unpool});
/* clang-format on */

fv_tensor *fv_max_pool(fv_graph *graph, fv_tensor *x, const fv_pool_attrs *attrs) {
    return fv_apply(graph, "MaxPool", attrs, FV_INPUTS(x));
}

fv_tensor *fv_average_pool(fv_graph *graph, fv_tensor *x, const fv_pool_attrs *attrs) {
    return fv_apply(graph, "AveragePool", attrs, FV_INPUTS(x));
}

fv_tensor *fv_global_average_pool(fv_graph *graph, fv_tensor *x) {
    return fv_apply(graph, "GlobalAveragePool", NULL, FV_INPUTS(x));
}

fv_tensor *fv_global_max_pool(fv_graph *graph, fv_tensor *x) {
    return fv_apply(graph, "GlobalMaxPool", NULL, FV_INPUTS(x));
}
