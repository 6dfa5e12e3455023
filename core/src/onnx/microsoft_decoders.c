/* The rotation and the attention of language models that generate with a cache of keys and values. */
#include "onnx/microsoft.h"

#include <math.h>

/* ---- Rotation ---- */

typedef struct rotation {
    fv_rotary_embedding_attrs attrs;
    fv_tensor *cosines, *sines, *positions;
} rotation;

static fv_tensor *rotate(fv_graph *graph, fv_tensor *x, rotation how, int64_t heads) {
    how.attrs.num_heads = heads;
    return fv_apply(graph, "RotaryEmbedding", &how.attrs, FV_INPUTS(x, how.cosines, how.sines, how.positions));
}

/* Without their number, heads are twice as long as the caches' rows. They are on axis 1, or side by side on the last.
 */
static fv_tensor *rotate_uncounted(fv_graph *graph, fv_tensor *x, rotation how) {
    fv_tensor *size = fv_mul(graph, extent_of(graph, how.cosines, 1), INT_LIST(graph, 2));
    fv_tensor *batch = extent_of(graph, x, 0), *length = extent_of(graph, x, -2), *rest = INT_LIST(graph, -1);
    fv_tensor *abreast = fv_div(graph, extent_of(graph, x, -1), size);
    fv_tensor *apart = reshape_to(graph, x, fv_concat(graph, 0, FV_INPUTS(batch, rest, length, abreast, size)));
    apart = fv_transpose(graph, apart, FV_AXES(0, 1, 3, 2, 4));
    fv_tensor *heads = reshape_to(graph, apart, fv_concat(graph, 0, FV_INPUTS(batch, rest, length, size)));
    fv_tensor *turned = reshape_to(graph, rotate(graph, heads, how, 0), shape_of(graph, apart));
    return reshape_to(graph, fv_transpose(graph, turned, FV_AXES(0, 1, 3, 2, 4)), shape_of(graph, x));
}

/* Positions with one axis are that of the first token. */
static fv_status rotary(fv_onnx_node *node) {
    enum { X, POSITIONS, COSINES, SINES };
    fv_graph *graph = node->graph;
    rotation how = {*FV_ATTRS(rotary_embedding), input(node, COSINES), input(node, SINES), input(node, POSITIONS)};
    int64_t heads = 0;
    FV_TRY(take_int(node, "interleaved", &how.attrs.interleaved));
    FV_TRY(take_int(node, "rotary_embedding_dim", &how.attrs.rotary_embedding_dim));
    FV_TRY(take_int(node, "num_heads", &heads));
    FV_TRY(take_unsupported(node, "is_packed_batching"));
    drop(node, "scale"); /* which ONNX Runtime ignores */
    fv_tensor *x = input(node, X), *steps = count_to(graph, extent_of(graph, x, -2));
    how.positions =
        fv_add(graph, how.positions, fv_where(graph, has_rank(graph, how.positions, 1), steps, INT_LIST(graph, 0)));
    const int64_t pairs = how.attrs.rotary_embedding_dim / 2;
    if (pairs) {
        how.cosines = fv_slice(graph, how.cosines, 1, 0, pairs, 1);
        how.sines = fv_slice(graph, how.sines, 1, 0, pairs, 1);
    }
    return give(node, 0, heads || pairs ? rotate(graph, x, how, heads) : rotate_uncounted(graph, x, how));
}

/* ---- GroupQueryAttention ---- */

enum { QUERY, KEY, VALUE, PARTS, PAST_KEY = PARTS, PAST_VALUE, LASTS, TOTAL, COSINES, SINES, PLACES, BIAS };

static fv_status take_grouping(fv_onnx_node *node, fv_attention_attrs *attrs, int64_t *window) {
    int64_t smooths = 0;
    FV_TRY(take_int(node, "num_heads", &attrs->q_num_heads));
    FV_TRY(take_int(node, "kv_num_heads", &attrs->kv_num_heads));
    FV_TRY(take_float(node, "scale", &attrs->scale));
    FV_TRY(take_float(node, "softcap", &attrs->softcap));
    FV_TRY(take_int(node, "local_window_size", window));
    FV_TRY(take_int(node, "smooth_softmax", &smooths));
    FV_TRY(take_unsupported(node, "qk_output"));
    FV_REQUIRE(attrs->kv_num_heads > 0 && attrs->q_num_heads >= attrs->kv_num_heads && attrs->q_num_heads <= INT32_MAX,
               "kv_num_heads must be positive, and num_heads no less");
    if (smooths > 0) return fv_fail(FV_ERROR_UNSUPPORTED, "attribute 'smooth_softmax' is not supported");
    if (input(node, PAST_KEY) && !wants_output(node, KEY))
        return fv_fail(FV_ERROR_UNSUPPORTED, "a past without a present is not supported");
    for (int port = PLACES; port < node->input_count; port++)
        if (port != BIAS && input(node, port)) return fv_fail(FV_ERROR_UNSUPPORTED, "input %d is not supported", port);
    return FV_OK;
}

/* Without keys, the first input holds all three side by side. */
static void take_parts(const fv_onnx_node *node, const fv_attention_attrs *attrs, fv_tensor *parts[]) {
    fv_graph *graph = node->graph;
    for (int i = 0; i < PARTS; i++) parts[i] = input(node, i);
    if (parts[KEY]) return;
    const int64_t heads = attrs->q_num_heads, groups = attrs->kv_num_heads;
    fv_tensor *size = fv_div(graph, extent_of(graph, parts[QUERY], -1), INT_LIST(graph, heads + 2 * groups));
    fv_tensor *widths = fv_mul(graph, size, INT_LIST(graph, heads, groups, groups));
    fv_apply_many(graph, "Split", FV_ATTRS(split, .axis = -1), FV_INPUTS(input(node, QUERY), widths), PARTS, parts);
}

/* As much of each head turns as the caches have angles for. */
static fv_status turn_parts(fv_onnx_node *node, const fv_attention_attrs *attrs, fv_tensor *positions,
                            fv_tensor *parts[]) {
    rotation how = {*FV_ATTRS(rotary_embedding), input(node, COSINES), input(node, SINES), positions};
    int64_t turns = 0;
    FV_TRY(take_int(node, "do_rotary", &turns));
    FV_TRY(take_int(node, "rotary_interleaved", &how.attrs.interleaved));
    if (!turns) return FV_OK;
    const fv_shape *cache = fv_tensor_shape(fv_onnx_origin(node, COSINES));
    if (cache && cache->rank == 2 && cache->dims[1] <= INT32_MAX) how.attrs.rotary_embedding_dim = 2 * cache->dims[1];
    parts[QUERY] = rotate(node->graph, parts[QUERY], how, attrs->q_num_heads);
    parts[KEY] = rotate(node->graph, parts[KEY], how, attrs->kv_num_heads);
    return FV_OK;
}

/* The past grows to the total length, unless it has room already. Each sample's new rows go in from its `start`. */
static fv_tensor *present(const fv_onnx_node *node, fv_tensor *part, int64_t heads, fv_tensor *past,
                          fv_tensor *starts) {
    fv_graph *graph = node->graph;
    fv_tensor *split = fv_apply(graph, "Reshape", NULL, FV_INPUTS(part, INT_LIST(graph, 0, 0, heads, -1)));
    fv_tensor *rows = fv_transpose(graph, split, FV_AXES(0, 2, 1, 3)), *none = INT_LIST(graph, 0);
    if (!past) return rows;
    fv_tensor *total = fv_reshape(graph, fv_cast(graph, input(node, TOTAL), FV_I64), FV_SHAPE(1));
    fv_tensor *growth = fv_maximum(graph, fv_sub(graph, total, extent_of(graph, past, 2)), none);
    fv_tensor *pads = fv_concat(graph, 0, FV_INPUTS(none, growth));
    fv_tensor *room = fv_apply(graph, "Pad", NULL, FV_INPUTS(past, pads, NULL, INT_LIST(graph, 2)));
    return fv_apply(graph, "TensorScatter", NULL, FV_INPUTS(room, rows, starts));
}

/* `lasts` has the place of each sample's last token. A prompt that is shorter than its row is padded at the end. */
static fv_status grouped_attention(fv_onnx_node *node) {
    fv_graph *graph = node->graph;
    fv_attention_attrs attrs = *FV_ATTRS(attention);
    int64_t window = -1;
    fv_tensor *parts[PARTS];
    FV_TRY(take_grouping(node, &attrs, &window));
    take_parts(node, &attrs, parts);
    fv_tensor *length = extent_of(graph, input(node, QUERY), 1);
    fv_tensor *lasts = fv_reshape(graph, fv_cast(graph, input(node, LASTS), FV_I64), FV_SHAPE(-1));
    fv_tensor *starts =
        fv_maximum(graph, fv_sub(graph, fv_with_integer(graph, "Add", lasts, 1), length), INT_LIST(graph, 0));
    fv_tensor *positions = fv_add(graph, fv_unsqueeze(graph, starts, FV_AXES(1)), count_to(graph, length));
    FV_TRY(turn_parts(node, &attrs, positions, parts));
    for (int i = KEY; i <= VALUE; i++) {
        parts[i] = present(node, parts[i], attrs.kv_num_heads, input(node, PAST_KEY + i - KEY), starts);
        FV_TRY(give(node, i, parts[i]));
    }
    fv_tensor *newest = fv_minimum(graph, positions, fv_unsqueeze(graph, lasts, FV_AXES(1)));
    fv_tensor *ages =
        fv_sub(graph, fv_unsqueeze(graph, newest, FV_AXES(1, 3)), count_to(graph, extent_of(graph, parts[KEY], 2)));
    fv_tensor *hidden = real_like(graph, -INFINITY, parts[QUERY]), *bias = input(node, BIAS);
    bias = fv_where(graph, fv_with_integer(graph, "Less", ages, 0), hidden,
                    bias ? bias : real_like(graph, 0, parts[QUERY]));
    if (window > 0) bias = fv_where(graph, fv_with_integer(graph, "Less", ages, window), bias, hidden);
    return give(node, 0, fv_apply(graph, "Attention", &attrs, FV_INPUTS(parts[QUERY], parts[KEY], parts[VALUE], bias)));
}

const fv_onnx_translation fv_onnx_decoders[] = {
    {ALWAYS, rotary, "RotaryEmbedding", MICROSOFT},
    {ALWAYS, grouped_attention, "GroupQueryAttention", MICROSOFT},
    {0},
};
