/* The embeddings, normalisations and attention that ONNX Runtime's optimiser makes of a transformer. */
#include "onnx/microsoft.h"

/* ---- Normalisations ---- */

static fv_status normalize(fv_onnx_node *node, const char *type, fv_tensor *x, fv_tensor *scale, fv_tensor *bias) {
    float epsilon = 1e-12F;
    FV_TRY(take_float(node, "epsilon", &epsilon));
    return give(node, 0, fv_apply(node->graph, type, FV_ATTRS(norm, .epsilon = epsilon), FV_INPUTS(x, scale, bias)));
}

static fv_status skip_norm(fv_onnx_node *node) {
    enum { SUM = 3 };
    const bool centres = strcmp(node->type, "SkipLayerNormalization") == 0;
    fv_tensor *biased = plus_any(node->graph, input(node, 0), input(node, centres ? 4 : 3));
    fv_tensor *sum = fv_add(node->graph, biased, input(node, 1));
    FV_TRY(give(node, SUM, sum));
    if (!centres) return normalize(node, "RMSNormalization", sum, input(node, 2), NULL);
    FV_TRY(normalize(node, "LayerNormalization", sum, input(node, 2), input(node, 3)));
    for (int i = 1; i < SUM; i++) FV_TRY(give(node, i, fv_node_output(fv_tensor_node(node->outputs[0]), i)));
    return FV_OK;
}

static fv_status rms_norm(fv_onnx_node *node) { return build_as(node, "RMSNormalization", 2, NULL); }

/* Its second output counts the tokens of each sample that the mask keeps. */
static fv_status embed_norm(fv_onnx_node *node) {
    enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };
    enum { LENGTHS = 1, SUM };
    fv_graph *graph = node->graph;
    drop(node, "mask_index_type");
    fv_tensor *ids = input(node, IDS), *places = input(node, POSITION_IDS), *mask = input(node, MASK);
    if (!places) places = count_to(graph, extent_of(graph, ids, 1));
    fv_tensor *words = fv_gather(graph, input(node, WORDS), ids, 0);
    fv_tensor *sum = fv_add(graph, words, fv_gather(graph, input(node, POSITIONS), places, 0));
    if (input(node, SEGMENTS))
        sum = fv_add(graph, sum, fv_gather(graph, input(node, SEGMENTS), input(node, SEGMENT_IDS), 0));
    FV_TRY(give(node, SUM, sum));
    if (wants_output(node, LENGTHS)) {
        fv_tensor *kept = mask ? fv_equal(graph, mask, fv_constant_scalar(graph, FV_I32, 1)) : fv_less(graph, ids, ids);
        FV_TRY(
            give(node, LENGTHS, fv_reduce_over(graph, "ReduceSum", fv_cast(graph, kept, FV_I32), AXIS_BIT(1), false)));
    }
    return normalize(node, "LayerNormalization", sum, input(node, SCALE), input(node, BIAS));
}

/* The tables, the scale and the bias are bytes. Their scales follow the mask, and then their zero points. */
static fv_status quantized_embed_norm(fv_onnx_node *node) {
    enum { FIRST = 2, COUNT = 5, SCALES = 8, ZEROS = SCALES + COUNT };
    for (int i = 0; i < COUNT; i++)
        if (input(node, FIRST + i))
            node->inputs[FIRST + i] = fv_dequantize_linear(node->graph, input(node, FIRST + i), input(node, SCALES + i),
                                                           input(node, ZEROS + i), NULL);
    node->input_count = (int)fv_min(node->input_count, SCALES);
    return embed_norm(node);
}

/* ---- Attention ---- */

enum { QUERY, KEY, VALUE, PARTS };

typedef struct attention {
    fv_tensor *parts[PARTS], *mask, *bias, *past_key, *past_value;
} attention;

/* The mask is [batch] lengths, or [batch, keys] or [batch, queries, keys] of 0 and 1. Each becomes 4 axes, in which a
 * key is seen where the mask exceeds a threshold: the key's index for a length, and otherwise 0. */
static fv_tensor *mask_bias(fv_graph *graph, const attention *operands, float hidden) {
    fv_tensor *q = operands->parts[QUERY], *one = INT_LIST(graph, 1);
    fv_tensor *keys = extent_of(graph, operands->parts[KEY], -2), *queries = extent_of(graph, q, 1);
    if (operands->past_key) keys = fv_add(graph, keys, extent_of(graph, operands->past_key, -2));
    fv_tensor *is_lengths = has_rank(graph, operands->mask, 1);
    fv_tensor *rows = fv_where(graph, has_rank(graph, operands->mask, 3), queries, one);
    fv_tensor *columns = fv_where(graph, is_lengths, one, INT_LIST(graph, -1));
    fv_tensor *shape = fv_concat(graph, 0, FV_INPUTS(extent_of(graph, q, 0), one, rows, columns));
    fv_tensor *mask = fv_apply(graph, "Reshape", NULL, FV_INPUTS(operands->mask, shape));
    fv_tensor *threshold =
        fv_cast(graph, fv_where(graph, is_lengths, count_to(graph, keys), INT_LIST(graph, 0)), FV_I32);
    fv_tensor *shown = real_like(graph, 0, q);
    fv_tensor *bias = fv_where(graph, fv_greater(graph, mask, threshold), shown, real_like(graph, hidden, q));
    /* ONNX Runtime's standard Attention, which may get this in an export, wants a row for each query. */
    return fv_apply(graph, "Expand", NULL, FV_INPUTS(bias, fv_concat(graph, 0, FV_INPUTS(queries, one))));
}

/* Gives the result, the present keys and the present values. */
static fv_status attend(fv_onnx_node *node, const attention *operands, fv_tensor *outputs[]) {
    fv_graph *graph = node->graph;
    fv_attention_attrs attrs = *FV_ATTRS(attention);
    float hidden = -10000;
    FV_TRY(take_int(node, "num_heads", &attrs.q_num_heads));
    FV_TRY(take_int(node, "unidirectional", &attrs.is_causal));
    FV_TRY(take_float(node, "scale", &attrs.scale));
    FV_TRY(take_float(node, "mask_filter_value", &hidden));
    attrs.kv_num_heads = attrs.q_num_heads;
    fv_tensor *const *parts = operands->parts;
    fv_tensor *bias =
        operands->mask ? plus_any(graph, mask_bias(graph, operands, hidden), operands->bias) : operands->bias;
    const fv_tensor *y =
        fv_apply(graph, "Attention", &attrs,
                 FV_INPUTS(parts[QUERY], parts[KEY], parts[VALUE], bias, operands->past_key, operands->past_value));
    return fv_take_outputs(graph, y, PARTS, outputs);
}

/* From [batch, positions, heads, parts, size]. */
static fv_tensor *unstack(fv_graph *graph, fv_tensor *packed, int part) {
    fv_tensor *heads = fv_gather(graph, packed, fv_constant_scalar(graph, FV_I64, part), 3);
    return fv_apply(graph, "Reshape", NULL, FV_INPUTS(heads, INT_LIST(graph, 0, 0, -1)));
}

/* The last of the queries, keys and values that is given may hold those after it too. */
static fv_status multi_head(fv_onnx_node *node) {
    enum { BIAS = PARTS, MASK, SCORE_BIAS, PAST_KEY, PAST_VALUE, PAST_LENGTH, INDIRECTION };
    fv_graph *graph = node->graph;
    if (input(node, PAST_LENGTH) || input(node, INDIRECTION))
        return fv_fail(FV_ERROR_UNSUPPORTED, "a shared cache is not supported");
    attention operands = {{input(node, QUERY), input(node, KEY), input(node, VALUE)},
                          input(node, MASK),
                          input(node, SCORE_BIAS),
                          input(node, PAST_KEY),
                          input(node, PAST_VALUE)};
    const int last = input(node, VALUE) ? VALUE : input(node, KEY) ? KEY : QUERY;
    for (int i = last; last < VALUE && i < PARTS; i++) operands.parts[i] = unstack(graph, input(node, last), i - last);
    fv_tensor *widths[PARTS], *biases[PARTS], *outputs[PARTS];
    if (input(node, BIAS)) {
        for (int i = 0; i < PARTS; i++) widths[i] = extent_of(graph, operands.parts[i], -1);
        fv_apply_many(graph, "Split", NULL, FV_INPUTS(input(node, BIAS), fv_concat(graph, 0, PARTS, widths)), PARTS,
                      biases);
        for (int i = 0; i < PARTS; i++) operands.parts[i] = fv_add(graph, operands.parts[i], biases[i]);
    }
    FV_TRY(attend(node, &operands, outputs));
    for (int i = 0; i < PARTS; i++) FV_TRY(give(node, i, outputs[i]));
    return FV_OK;
}

/* `x` has the columns of queries, keys and values side by side. */
static fv_status split_columns(const fv_onnx_node *node, fv_tensor *x, fv_tensor *parts[]) {
    fv_graph *graph = node->graph;
    fv_value widths = {.type = FV_VALUE_INTS};
    FV_TRY(get(node, "qkv_hidden_sizes", &widths));
    fv_tensor *lengths = widths.ints.count ? fv_constant_ints(graph, widths.ints.count, widths.ints.values) : NULL;
    fv_apply_many(graph, "Split", FV_ATTRS(split, .axis = -1), FV_INPUTS(x, lengths), PARTS, parts);
    return fv_graph_status(graph);
}

/* The past and the present stack keys on values. */
static fv_status self_attend(fv_onnx_node *node, attention operands, fv_tensor *past) {
    fv_graph *graph = node->graph;
    drop(node, "qkv_hidden_sizes");
    FV_TRY(take_unsupported(node, "do_rotary"));
    FV_TRY(take_unsupported(node, "past_present_share_buffer"));
    drop(node, "rotary_embedding_dim");
    if (past) {
        operands.past_key = fv_gather(graph, past, fv_constant_scalar(graph, FV_I64, 0), 0);
        operands.past_value = fv_gather(graph, past, fv_constant_scalar(graph, FV_I64, 1), 0);
    }
    fv_tensor *outputs[PARTS];
    FV_TRY(attend(node, &operands, outputs));
    if (!wants_output(node, 1)) return give(node, 0, outputs[0]);
    for (int i = KEY; i <= VALUE; i++) outputs[i] = fv_unsqueeze(graph, outputs[i], FV_AXES(0));
    FV_TRY(give(node, 1, fv_concat(graph, 0, 2, &outputs[KEY])));
    return give(node, 0, outputs[0]);
}

static fv_status float_attention(fv_onnx_node *node) {
    enum { X, WEIGHTS, BIAS, MASK, PAST, SCORE_BIAS };
    attention operands = {.mask = input(node, MASK), .bias = input(node, SCORE_BIAS)};
    fv_tensor *weights[PARTS] = {0}, *biases[PARTS] = {0};
    FV_TRY(split_columns(node, input(node, WEIGHTS), weights));
    if (input(node, BIAS)) FV_TRY(split_columns(node, input(node, BIAS), biases));
    for (int i = 0; i < PARTS; i++)
        operands.parts[i] = plus_any(node->graph, fv_matmul(node->graph, input(node, X), weights[i]), biases[i]);
    return self_attend(node, operands, input(node, PAST));
}

static fv_status quantized_attention(fv_onnx_node *node) {
    enum { X, WEIGHTS, BIAS, X_SCALE, WEIGHT_SCALE, MASK, X_ZERO, WEIGHT_ZERO, PAST };
    const integer_product product = {
        input(node, X),      input(node, WEIGHTS),     input(node, X_SCALE), input(node, WEIGHT_SCALE),
        input(node, X_ZERO), input(node, WEIGHT_ZERO), input(node, BIAS)};
    attention operands = {.mask = input(node, MASK)};
    FV_TRY(split_columns(node, fv_onnx_integer_product(node->graph, &product), operands.parts));
    return self_attend(node, operands, input(node, PAST));
}

const fv_onnx_translation fv_onnx_transformers[] = {
    {ALWAYS, skip_norm, "SkipLayerNormalization SkipSimplifiedLayerNormalization", MICROSOFT},
    {ALWAYS, rms_norm, "SimplifiedLayerNormalization"}, /* which it writes in the standard domain */
    {ALWAYS, embed_norm, "EmbedLayerNormalization", MICROSOFT},
    {ALWAYS, quantized_embed_norm, "QEmbedLayerNormalization", MICROSOFT},
    {ALWAYS, multi_head, "MultiHeadAttention", MICROSOFT},
    {ALWAYS, float_attention, "Attention", MICROSOFT},
    {ALWAYS, quantized_attention, "QAttention", MICROSOFT},
    {0},
};
