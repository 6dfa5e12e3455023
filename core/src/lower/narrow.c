/* Lets products read their weights as they are stored: in 16 bits, or as integers with scales. */
#include "encodings.h"
#include "lower.h"

enum { BLOCK_UNIT = 8, MOST_STEPS = 3 };

static bool widens_halves(const fv_node *node) {
    return fv_node_has(node, FV_OP_CAST) && FV_TYPE(fv_input_dtype(node, 0)) & (FV_TYPE(FV_F16) | FV_TYPE(FV_BF16)) &&
           fv_output_dtype(node, 0) == FV_F32;
}

static bool is_narrow_source(const fv_node *node) {
    const fv_shape *shape = fv_output_shape(node, 0);
    const bool dequantizes = fv_node_has(node, FV_OP_DEQUANTIZES) && fv_dtype_size(fv_input_dtype(node, VALUES)) == 1 &&
                             !(FV_TYPE(fv_input_dtype(node, VALUES)) & FV_SMALL_FLOAT_TYPES);
    return shape && shape->rank == 2 && (widens_halves(node) || dequantizes);
}

bool fv_makes_narrow_weights(const fv_node *node) {
    if (!is_narrow_source(node)) return false;
    for (int step = 0, port = 0; step < MOST_STEPS; step++) {
        node = fv_tensor_consumer(fv_node_output(node, 0), 0, &port);
        if (!fv_node_has(node, FV_OP_TRANSPOSITION | FV_OP_CAST)) return port == 1 && fv_node_has(node, FV_OP_PRODUCT);
    }
    return false;
}

bool lower_keeps_narrow(const lowering *how, const fv_tensor *weights) {
    return lower_fuses(how, FV_FUSE_NARROW_WEIGHTS) && is_narrow_source(fv_tensor_node(weights)) &&
           fv_tensor_is_constant(weights);
}

/* How many weights along the depth share a scale, or 0 if they do not share them so. */
static int64_t block_along(const fv_node *source, int64_t depth_axis) {
    const int64_t depth = fv_input_shape(source, VALUES)->dims[depth_axis];
    const int64_t block = ((const fv_quantize_attrs *)fv_node_attrs(source))->block_size;
    if (count_of(fv_node_input(source, SCALE)) == 1) return depth;
    if (fv_node_reduced_axis(source) != depth_axis) return block ? 0 : depth;
    return block >= depth ? depth : block % BLOCK_UNIT ? 0 : block;
}

static fv_tensor *for_each_block(fv_graph *graph, fv_tensor *values, const fv_shape *blocks) {
    if (!values) return NULL;
    return count_of(values) == 1 ? fv_expand(graph, values, blocks) : fv_reshaped(graph, values, blocks);
}

static fv_tensor *narrow_product(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *product = fv_match_last(match), *source = fv_tensor_node(fv_node_input(product, FV_FUSED_WEIGHTS));
    if (fv_input_dtype(product, FV_FUSED_X) != FV_F32 || !lower_keeps_narrow(how, fv_node_output(source, 0)))
        return NULL;
    fv_fused_gemm_attrs attrs = *(const fv_fused_gemm_attrs *)fv_node_attrs(product);
    fv_tensor *inputs[FV_FUSED_ZEROS + 1] = {0};
    for (int i = 0; i < FV_FUSED_MORE; i++) inputs[i] = fv_node_input(product, i);
    const fv_node *below = fv_tensor_node(fv_node_input(source, VALUES));
    if (widens_halves(source) && is_narrow_source(below) && block_along(below, attrs.transposed)) source = below;
    inputs[FV_FUSED_WEIGHTS] = fv_node_input(source, VALUES);
    if (widens_halves(source)) return fv_apply_like(graph, product, NULL, FV_FUSED_MORE, inputs);

    attrs.block = block_along(source, attrs.transposed);
    if (!attrs.block) return NULL;
    fv_shape blocks = *fv_input_shape(source, VALUES);
    blocks.dims[attrs.transposed] = fv_ceil_div(blocks.dims[attrs.transposed], attrs.block);
    fv_tensor *scales = fv_node_input(source, SCALE);
    if (fv_tensor_dtype(scales) != FV_F32) scales = fv_cast(graph, scales, FV_F32);
    inputs[FV_FUSED_SCALES] = for_each_block(graph, scales, &blocks);
    inputs[FV_FUSED_ZEROS] = for_each_block(graph, fv_node_input(source, ZERO), &blocks);
    return fv_apply_like(graph, product, &attrs, FV_COUNT(inputs), inputs);
}

fv_status lower_narrow_weights(fv_graph *graph, const lowering *how) {
    static const fv_rule rules[] = {{"fused.Gemm", narrow_product}, {NULL, NULL}};
    return lower_fuses(how, FV_FUSE_NARROW_WEIGHTS) ? fv_graph_rewrite(graph, rules, NULL, (void *)how) : FV_OK;
}
