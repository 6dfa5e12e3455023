/* Folding a node into the layer beside it. None of these needs the shapes of activations. */
#include "folding/fold.h"
#include "recipes.h"

#include <math.h>
#include <string.h>

/* It needs no shapes. */
static bool has_channels_last(const fv_node *window) {
    for (size_t i = 0; i < fv_node_type(window)->attr_count; i++)
        if (strcmp(fv_node_type(window)->attrs[i].name, "layout") == 0)
            return ((const fv_conv_attrs *)fv_node_attrs(window))->layout != FV_NCHW;
    return false;
}

/* ---- BatchNormalization ---- */

/* The axis of the weights that runs over output channels, or -1 if there is none. */
static int64_t filter_axis(const fv_node *layer) {
    if (has_channels_last(layer)) return -1;
    if (fv_node_has(layer, FV_OP_SPREADS) && ((const fv_conv_transpose_attrs *)fv_node_attrs(layer))->group > 1)
        return -1;
    return fv_node_type(layer)->filter_axis ? fv_node_type(layer)->filter_axis(layer) : 0;
}

static fv_tensor *as_type(fv_graph *graph, fv_tensor *x, fv_dtype dtype) {
    return fv_tensor_dtype(x) == dtype ? x : fv_cast(graph, x, dtype);
}

static bool has_constant_parameters(const fv_node *node) {
    for (int i = 1; i < fv_node_input_count(node); i++) {
        const fv_tensor *parameter = fv_node_input(node, i);
        if (parameter && (!fv_tensor_shape(parameter) || !fv_tensor_is_constant(parameter))) return false;
    }
    return true;
}

static fv_tensor *fold_batch_norm(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *layer = fv_match_node(match, "layer"), *norm = fv_match_last(match);
    const fv_batch_norm_attrs *attrs = fv_node_attrs(norm);
    const int64_t axis = filter_axis(layer);
    if (axis < 0 || attrs->training_mode || !has_constant_parameters(layer) || !has_constant_parameters(norm))
        return NULL;
    if (fv_is_stored_narrower(fv_node_input(layer, 1))) return NULL;

    const fv_dtype dtype = fv_input_dtype(layer, 1), wide = dtype == FV_F64 ? FV_F64 : FV_F32;
    enum { SCALE = 1, BIAS, MEAN, VARIANCE };
    fv_tensor *given[VARIANCE + 1];
    for (int i = SCALE; i <= VARIANCE; i++) given[i] = as_type(graph, fv_node_input(norm, i), wide);
    fv_tensor *variance = fv_add(graph, given[VARIANCE], fv_constant_scalar(graph, wide, attrs->epsilon));
    fv_tensor *gain = fv_div(graph, given[SCALE], fv_sqrt(graph, variance));
    fv_tensor *bias = fv_sub(graph, given[BIAS], fv_mul(graph, given[MEAN], gain));

    const bool is_gemm = fv_node_has(layer, FV_OP_PRODUCT);
    fv_gemm_attrs gemm = *(is_gemm ? (const fv_gemm_attrs *)fv_node_attrs(layer) : FV_ATTRS(gemm));
    if (fv_node_input(layer, 2) && gemm.beta != 0) {
        fv_tensor *factor = fv_mul(graph, gain, fv_constant_scalar(graph, wide, gemm.beta));
        bias = fv_add(graph, bias, fv_mul(graph, as_type(graph, fv_node_input(layer, 2), wide), factor));
    }
    gemm.beta = 1;

    fv_shape along = *fv_input_shape(layer, 1);
    for (int64_t i = 0; i < along.rank; i++) along.dims[i] = i == axis ? -1 : 1;
    fv_tensor *weights = fv_mul(graph, as_type(graph, fv_node_input(layer, 1), wide), fv_reshape(graph, gain, &along));
    weights = as_type(graph, weights, dtype);
    bias = as_type(graph, bias, dtype);
    return fv_apply_like(graph, layer, is_gemm ? &gemm : NULL, FV_INPUTS(fv_node_input(layer, 0), weights, bias));
}

fv_status fv_fold_batch_norm(fv_graph *graph) {
    FV_TRY(REWRITE(graph, NULL, {"BatchNormalization(Conv|ConvDepthWise|ConvTranspose|Gemm#layer)", fold_batch_norm}));
    return fv_fold_constants(graph);
}

/* ---- MatMul and Add ---- */

static fv_tensor *fuse_matmul_add(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    fv_tensor *a = fv_node_input(fv_match_node(match, "product"), 0), *b = fv_match_tensor(match, "b"),
              *c = fv_match_tensor(match, "c");
    const fv_shape *weights = fv_tensor_shape(b), *term = fv_tensor_shape(c);
    const bool is_matrix = rank_of(a) == 2 || fv_match_node(match, "matrix");
    if (!is_matrix || !weights || weights->rank != 2 || !term || term->rank > 2) return NULL;
    if (!(FV_TYPE(fv_tensor_dtype(b)) & FV_FLOAT_TYPES) || c == fv_match_tensor(match, "product")) return NULL;
    const int64_t columns = term->rank ? term->dims[term->rank - 1] : 1, rows = term->rank == 2 ? term->dims[0] : 1;
    const bool rows_fit = rows == 1 || (fv_tensor_shape(a) && fv_tensor_shape(a)->dims[0] == rows);
    return rows_fit && (columns == 1 || columns == weights->dims[1]) ? fv_gemm(graph, a, b, c, NULL) : NULL;
}

fv_status fv_fuse_matmul_add(fv_graph *graph) {
    return REWRITE(graph, NULL, {"Add{MatMul#product($, $b), $c}", fuse_matmul_add},
                   {"Add{MatMul#product(Flatten|Gemm#matrix&, $b), $c}", fuse_matmul_add});
}

/* ---- Pad ---- */

typedef union window_attrs {
    fv_conv_attrs conv; /* whose window fields the others share */
    fv_conv_depthwise_attrs depthwise;
    fv_pool_attrs pool;
} window_attrs;

/* The spatial pads of a Pad that fills with `value` and crops nothing; returns their number, or 0. */
static int64_t spatial_pads(const fv_node *pad, double value, int64_t pads[]) {
    double fill = 0;
    if (((const fv_pad_attrs *)fv_node_attrs(pad))->mode != FV_PAD_CONSTANT || !fv_input_data(pad, 1)) return 0;
    if ((fv_node_input(pad, 2) && !fv_tensor_scalar(fv_node_input(pad, 2), &fill)) || fill != value) return 0;

    fv_pad_axis axes[FV_MAX_RANK] = {0};
    const fv_shape *shape = fv_output_shape(pad, 0);
    const int64_t rank = shape ? shape->rank : fv_shape_count(fv_input_shape(pad, 1)) / 2;
    if (rank < 3 || rank > FV_MAX_RANK || (!shape && fv_node_input(pad, 3))) return 0;
    if (shape) fv_node_pads(pad, axes);
    for (int64_t i = 0; i < rank; i++) {
        if (!shape) axes[i].before = fv_load_integer(fv_input_data(pad, 1), fv_input_dtype(pad, 1), i);
        if (!shape) axes[i].after = fv_load_integer(fv_input_data(pad, 1), fv_input_dtype(pad, 1), rank + i);
        const int64_t most = i < 2 ? 0 : INT32_MAX / 2;
        if (fv_min(axes[i].before, axes[i].after) < 0 || fv_max(axes[i].before, axes[i].after) > most) return 0;
        if (i < 2) continue;
        pads[i - 2] = axes[i].before;
        pads[rank + i - 4] = axes[i].after;
    }
    return 2 * (rank - 2);
}

/* A pool's windows must each hold an element, and it must treat its own padding as it does the new. */
static bool pool_takes(const fv_node *node, bool is_average, const fv_pool_attrs *pool, int64_t count,
                       const int64_t pads[]) {
    if (pool->ceil_mode || fv_output_used(node, 1) || 2 * pool->kernel_shape.count != count) return false;
    for (int64_t i = 0; i < pool->dilations.count; i++)
        if (pool->dilations.values[i] != 1) return false;
    for (int64_t i = 0; i < count; i++) {
        const bool own = pool->pads.count && pool->pads.values[i];
        if (pads[i] >= pool->kernel_shape.values[i % (count / 2)]) return false;
        if (own && is_average && !pool->count_include_pad) return false;
    }
    return true;
}

static fv_tensor *fold_pad(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *pad = fv_match_node(match, "pad"), *node = fv_match_last(match);
    const bool is_max = fv_match_node(match, "max"), is_average = !is_max && fv_node_has(node, FV_OP_POOL);
    window_attrs attrs = {0};
    memcpy(&attrs, fv_node_attrs(node), *(const size_t *)fv_node_attrs(node));
    int64_t pads[2 * FV_MAX_RANK] = {0};
    const int64_t count = spatial_pads(pad, is_max ? -INFINITY : 0, pads);
    const fv_ints own = attrs.conv.pads;
    if (!count || (own.count && own.count != count)) return NULL;
    if (attrs.conv.auto_pad != FV_NOTSET && (attrs.conv.auto_pad != FV_VALID || own.count)) return NULL;
    if (has_channels_last(node)) return NULL;
    for (int64_t i = 0; i < own.count; i++)
        if (__builtin_add_overflow(pads[i], own.values[i], &pads[i])) return NULL;
    if ((is_max || is_average) && !pool_takes(node, is_average, &attrs.pool, count, pads)) return NULL;

    if (is_average) attrs.pool.count_include_pad = 1;
    attrs.conv.auto_pad = FV_NOTSET;
    attrs.conv.pads = (fv_ints){count, pads};
    return fv_apply_like(graph, node, &attrs,
                         FV_INPUTS(fv_node_input(pad, 0), fv_node_input(node, 1), fv_node_input(node, 2)));
}

fv_status fv_fold_pad(fv_graph *graph) {
    return REWRITE(graph, NULL, {"Conv|ConvDepthWise|AveragePool(Pad#pad&)", fold_pad},
                   {"MaxPool#max(Pad#pad&)", fold_pad});
}
