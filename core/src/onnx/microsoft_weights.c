/* Weights that ONNX Runtime's quantisers have packed in blocks of a few bits. */
#include "onnx/microsoft.h"

#include <inttypes.h>

/* A matrix of `x`, without what fills up its rows. */
static fv_tensor *rows_of(fv_graph *graph, fv_tensor *x, int64_t rows, int64_t length) {
    return fv_slice(graph, fv_reshape(graph, x, FV_SHAPE(rows, -1)), 1, 0, length, 1);
}

/* ---- Products ---- */

typedef struct blocking {
    int64_t depth, columns, bits, block;
} blocking;

static fv_status take_blocking(fv_onnx_node *node, blocking *form) {
    *form = (blocking){.bits = 4};
    FV_TRY(take_int(node, "K", &form->depth));
    FV_TRY(take_int(node, "N", &form->columns));
    FV_TRY(take_int(node, "bits", &form->bits));
    FV_TRY(take_int(node, "block_size", &form->block));
    FV_TRY(take_unsupported(node, "weight_prepacked"));
    drop(node, "accuracy_level"); /* the least precision that will do */
    FV_REQUIRE(fv_min(form->depth, fv_min(form->columns, form->block)) > 0 &&
                   fv_max(form->depth, fv_max(form->columns, form->block)) <= INT32_MAX,
               "K, N and block_size must be positive 32-bit numbers");
    if (form->bits == 2 || form->bits == 4 || form->bits == 8) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "'bits' is %" PRId64 ", but must be 2, 4 or 8", form->bits);
}

/* B holds each column in blocks, each of which has a scale and a zero point. The latter is packed too, or a float. */
static fv_status low_bit_matmul(fv_onnx_node *node) {
    enum { A, B, SCALES, ZEROS, GROUPS, BIAS };
    fv_graph *graph = node->graph;
    blocking form;
    FV_TRY(take_blocking(node, &form));
    if (input(node, GROUPS)) return fv_fail(FV_ERROR_UNSUPPORTED, "the input 'g_idx' is not supported");
    const int bits = (int)form.bits;
    const int64_t blocks = fv_ceil_div(form.depth, form.block);
    const fv_shape *each_block = FV_SHAPE(form.columns, blocks);
    fv_tensor *scales = fv_reshape(graph, input(node, SCALES), each_block);
    fv_tensor *zeros = input(node, ZEROS), *offsets = NULL;
    if (!zeros) {
        zeros = fv_expand(graph, fv_constant_scalar(graph, bits == 8 ? FV_U8 : FV_U4, 1 << (bits - 1)), each_block);
    } else if (fv_is_float(fv_tensor_declared_dtype(fv_onnx_origin(node, ZEROS)))) {
        offsets = fv_unsqueeze(graph, fv_mul(graph, fv_reshape(graph, zeros, each_block), scales), FV_AXES(2));
        offsets = rows_of(graph, fv_expand(graph, offsets, FV_SHAPE(1, 1, form.block)), form.columns, form.depth);
        zeros = NULL;
    } else {
        zeros = rows_of(graph, fv_unpack(graph, zeros, bits), form.columns, blocks);
    }
    fv_tensor *steps = fv_unpack(graph, input(node, B), bits);
    steps = form.depth % form.block ? rows_of(graph, steps, form.columns, form.depth)
                                    : fv_reshape(graph, steps, FV_SHAPE(form.columns, form.depth));
    fv_tensor *b = fv_dequantize_linear(graph, steps, scales, zeros, FV_ATTRS(quantize, .block_size = form.block));
    if (offsets) b = fv_sub(graph, b, offsets);
    fv_tensor *y = fv_matmul(graph, input(node, A), fv_transpose(graph, b, FV_AXES(1, 0)));
    return give(node, 0, plus_any(graph, y, input(node, BIAS)));
}

/* The sixteen values of FP4, and those of NF4, which are quantiles of the normal distribution. */
static const float levels[2][16] = {{0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, 0, -1.0F / 192,
                                     -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
                                    {-1, -0.6961928F, -0.52507305F, -0.3949175F, -0.28444138F, -0.18477343F,
                                     -0.091050036F, 0, 0.0795803F, 0.1609302F, 0.2461123F, 0.33791524F, 0.44070983F,
                                     0.562617F, 0.72295684F, 1}};

/* As bitsandbytes has it: the blocks run on from column to column, and a byte's high half comes first. */
static fv_status tabulated_matmul(fv_onnx_node *node) {
    enum { A, B, SCALES };
    fv_graph *graph = node->graph;
    blocking form;
    int64_t kind = 1, transposed = 1;
    FV_TRY(take_blocking(node, &form));
    FV_TRY(take_int(node, "quant_type", &kind));
    FV_TRY(take_int(node, "transB", &transposed));
    drop(node, "training_mode");
    if (!transposed) return fv_fail(FV_ERROR_UNSUPPORTED, "a 'transB' of 0, which is for training, is not supported");
    FV_REQUIRE(kind == 0 || kind == 1, "quant_type is %" PRId64 ", but must be 0 for FP4 or 1 for NF4", kind);
    float pairs[UINT8_MAX + 1][2];
    for (int byte = 0; byte <= UINT8_MAX; byte++) {
        pairs[byte][0] = levels[kind][byte / 16];
        pairs[byte][1] = levels[kind][byte % 16];
    }
    fv_tensor *table = fv_constant(graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(UINT8_MAX + 1, 2), pairs));
    fv_tensor *steps =
        fv_gather(graph, cast_like(graph, table, input(node, SCALES)), fv_cast(graph, input(node, B), FV_I32), 0);
    fv_tensor *scales =
        fv_expand(graph, fv_reshape(graph, input(node, SCALES), FV_SHAPE(-1, 1)), FV_SHAPE(1, form.block));
    const int64_t count = form.columns * form.depth;
    fv_tensor *b = fv_mul(graph, rows_of(graph, steps, 1, count), rows_of(graph, scales, 1, count));
    b = fv_reshape(graph, b, FV_SHAPE(form.columns, form.depth));
    return give(node, 0, fv_matmul(graph, input(node, A), fv_transpose(graph, b, FV_AXES(1, 0))));
}

/* ---- Tables ---- */

static fv_tensor *unpack_last_axis(fv_graph *graph, fv_tensor *packed, int bits) {
    fv_tensor *factor = INT_LIST(graph, 8 / bits),
              *outer = fv_apply(graph, "Shape", FV_ATTRS(shape, .end = -1), 1, &packed);
    fv_tensor *shape = fv_concat(graph, 0, FV_INPUTS(outer, fv_mul(graph, extent_of(graph, packed, -1), factor)));
    return reshape_to(graph, fv_unpack(graph, packed, bits), shape);
}

/* The table stays packed: what is wanted is gathered, with its scales and zero points, and only then widened. */
static fv_status low_bit_gather(fv_onnx_node *node) {
    enum { DATA, INDICES, SCALES, ZEROS };
    fv_graph *graph = node->graph;
    const fv_tensor *table = fv_onnx_origin(node, DATA);
    int64_t bits = 4, block = 128, axis = 0, blocked = 1;
    FV_TRY(take_int(node, "bits", &bits));
    FV_TRY(take_int(node, "block_size", &block));
    FV_TRY(take_int(node, "gather_axis", &axis));
    FV_TRY(take_int(node, "quantize_axis", &blocked));
    if (table) FV_TRY(fv_node_infer(table->node)); /* it may be a Reshape of the last layer's weights */
    FV_REQUIRE(table && fv_tensor_shape(table), "its table must be a constant");
    FV_REQUIRE(bits == 2 || bits == 4 || bits == 8, "'bits' is %" PRId64 ", but must be 2, 4 or 8", bits);
    const int64_t rank = table->shape.rank;
    FV_REQUIRE(fv_min(axis, blocked) >= -rank && fv_max(axis, blocked) < rank,
               "an axis is outside its table, of shape %s", fv_shape_text(&table->shape).text);
    axis = (axis + rank) % rank;
    blocked = (blocked + rank) % rank;
    fv_tensor *data = input(node, DATA), *scales = input(node, SCALES), *zeros = input(node, ZEROS);
    fv_tensor *indices = input(node, INDICES);
    if (axis != blocked) {
        data = fv_gather(graph, data, indices, axis);
        scales = fv_gather(graph, scales, indices, axis);
        zeros = zeros ? fv_gather(graph, zeros, indices, axis) : NULL;
    }
    if (table->dtype == FV_U8) {
        data = unpack_last_axis(graph, data, (int)bits);
        fv_tensor *middle = fv_constant_scalar(graph, bits == 8 ? FV_U8 : FV_U4, 1 << (bits - 1));
        zeros = zeros ? fv_apply(graph, "Slice", NULL,
                                 FV_INPUTS(unpack_last_axis(graph, zeros, (int)bits), INT_LIST(graph, 0),
                                           extent_of(graph, scales, -1), INT_LIST(graph, -1)))
                      : fv_apply(graph, "Expand", NULL, FV_INPUTS(middle, shape_of(graph, scales)));
    }
    const fv_quantize_attrs *attrs =
        FV_ATTRS(quantize, .axis = blocked > axis ? blocked - rank : blocked, .block_size = block);
    fv_tensor *y = fv_dequantize_linear(graph, data, scales, zeros, attrs);
    return give(node, 0, axis == blocked ? fv_gather(graph, y, indices, axis) : y);
}

const fv_onnx_translation fv_onnx_weights[] = {
    {ALWAYS, low_bit_matmul, "MatMulNBits", MICROSOFT},
    {ALWAYS, tabulated_matmul, "MatMulBnb4", MICROSOFT},
    {ALWAYS, low_bit_gather, "GatherBlockQuantized", MICROSOFT},
    {0},
};
