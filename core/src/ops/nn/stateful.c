/* Layers of language models that take their past as an input and give it back updated. They run as their expansions. */
#include "ops/math/common.h"
#include "ops/shape/common.h"

#include <fovea/ops/flow.h>
#include <fovea/ops/tokens.h>
#include <inttypes.h>
#include <math.h>

/* ---- TensorScatter ---- */

enum { CACHE, UPDATE, STARTS };

static fv_status expand_scatter(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *cache = fv_input_shape(node, CACHE), *given = fv_input_shape(node, UPDATE);
    int64_t axis = 0;
    FV_TRY(fv_node_axis(node, &axis));
    FV_REQUIRE(axis > 0, "'axis' cannot be that of the batch");
    fv_shape update = *cache;
    if (given->rank == cache->rank) update.dims[axis] = fv_min(given->dims[axis], cache->dims[axis]);
    FV_TRY(fv_check_shape(node, UPDATE, &update));
    FV_TRY(fv_check_shape(node, STARTS, FV_SHAPE(cache->dims[0])));
    const fv_shape each_sample = fv_reduced_shape(cache, fv_axes_from(1, cache->rank), true);
    fv_tensor *places = fv_count_along(graph, update.dims[axis], cache->rank - 1 - axis);
    if (fv_node_input(node, STARTS)) places = fv_add(graph, places, fv_reshape(graph, inputs[STARTS], &each_sample));
    if (((const fv_tensor_scatter_attrs *)fv_node_attrs(node))->mode)
        places = fv_with_scalar(graph, "Mod", places, (double)cache->dims[axis]);
    outputs[0] = fv_apply(graph, "ScatterElements", FV_ATTRS(scatter, .axis = axis),
                          FV_INPUTS(inputs[CACHE], fv_expand(graph, places, &update), inputs[UPDATE]));
    return fv_graph_status(graph);
}

/* ---- CausalConvWithState ---- */

enum { FILTERS = 1, BIAS, HISTORY };

static fv_status expand_conv(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const fv_shape *x = fv_input_shape(node, 0), *w = fv_input_shape(node, FILTERS);
    FV_REQUIRE(x->rank == 3 && w->rank == 3 && w->dims[0] == x->dims[1] && w->dims[2] > 0,
               "an input of %s and filters of %s are not NxCxL and Cx1xK", fv_shape_text(x).text,
               fv_shape_text(w).text);
    const int64_t kept = w->dims[2] - 1;
    FV_TRY(fv_check_shape(node, HISTORY, FV_SHAPE(x->dims[0], x->dims[1], kept)));
    fv_tensor *padded = fv_node_input(node, HISTORY) ? fv_concat(graph, 2, FV_INPUTS(inputs[HISTORY], inputs[0]))
                                                     : fv_pad(graph, inputs[0], FV_AXES(0, 0, kept, 0, 0, 0), NULL);
    fv_tensor *y =
        fv_apply(graph, "Conv", FV_ATTRS(conv, .group = x->dims[1]), FV_INPUTS(padded, inputs[FILTERS], inputs[BIAS]));
    outputs[1] = fv_slice(graph, padded, 2, x->dims[2], INT64_MAX, 1);
    return built(graph, ((const fv_causal_conv_attrs *)fv_node_attrs(node))->activation ? fv_swish(graph, y, NULL) : y,
                 outputs);
}

/* ---- LinearAttention: a step for each token, whose state has a matrix [key size, value size] for each head ---- */

enum { QUERY, KEY, VALUE, STATE, DECAY, RATE };
/* So many steps are spelled out, which any backend runs. More are a Scan. */
enum { MOST_UNROLLED = 64 };

static fv_status check_linear(const fv_node *node) {
    const fv_linear_attention_attrs *attrs = fv_node_attrs(node);
    const fv_shape *q = fv_input_shape(node, QUERY), *v = fv_input_shape(node, VALUE);
    const int64_t heads = attrs->kv_num_heads;
    FV_REQUIRE(attrs->q_num_heads % heads == 0, "q_num_heads must be a multiple of kv_num_heads");
    FV_REQUIRE(!fv_node_input(node, DECAY) == !(attrs->update_rule & FV_UPDATE_GATED) &&
                   !fv_node_input(node, RATE) == !(attrs->update_rule & FV_UPDATE_DELTA),
               "a gated rule takes 'decay', a delta rule takes 'beta', and no other takes either");
    FV_REQUIRE(q->rank == 3 && v->rank == 3 && q->dims[2] % attrs->q_num_heads == 0 && v->dims[2] % heads == 0,
               "a query of %s and a value of %s are not batches of tokens with whole heads", fv_shape_text(q).text,
               fv_shape_text(v).text);
    const int64_t size = q->dims[2] / attrs->q_num_heads;
    FV_TRY(fv_check_shape(node, KEY, FV_SHAPE(q->dims[0], q->dims[1], heads * size)));
    FV_TRY(fv_check_shape(node, VALUE, FV_SHAPE(q->dims[0], q->dims[1], v->dims[2])));
    return fv_check_shape(node, STATE, FV_SHAPE(q->dims[0], heads, size, v->dims[2] / heads));
}

/* Each port has a matrix for each head, or NULL. Updates the state, and gives what the query reads of it. */
static fv_tensor *take_token(fv_graph *graph, fv_tensor *token[]) {
    fv_tensor *value = token[VALUE], *state = token[STATE];
    if (token[DECAY]) state = fv_mul(graph, state, fv_exp(graph, token[DECAY]));
    if (token[RATE]) value = fv_mul(graph, token[RATE], fv_sub(graph, value, fv_matmul(graph, token[KEY], state)));
    token[STATE] = fv_add(graph, state, fv_mul(graph, fv_transpose(graph, token[KEY], FV_AXES(0, 1, 3, 2)), value));
    return fv_matmul(graph, token[QUERY], token[STATE]);
}

/* These two do the same for all the tokens, which lie along axis 1. */
static fv_tensor *unroll_tokens(fv_graph *graph, fv_tensor *all[], int64_t count) {
    fv_tensor *token[RATE + 1] = {[STATE] = all[STATE]}, *reads[MOST_UNROLLED];
    for (int64_t i = 0; i < count; i++) {
        for (int port = QUERY; port <= RATE; port++)
            if (port != STATE && all[port])
                token[port] = fv_squeeze(graph, fv_slice(graph, all[port], 1, i, i + 1, 1), FV_AXES(1));
        reads[i] = fv_unsqueeze(graph, take_token(graph, token), FV_AXES(1));
    }
    all[STATE] = token[STATE];
    return fv_concat(graph, 1, (int)count, reads);
}

static fv_tensor *scan_tokens(fv_graph *graph, fv_tensor *all[]) {
    fv_graph *body = fv_graph_create();
    fv_tensor *token[RATE + 1] = {[STATE] = fv_input(body, NULL, FV_NO_DTYPE, NULL)};
    fv_tensor *scanned[RATE + 1] = {all[STATE]}, *results[2];
    int count = 1;
    for (int port = QUERY; port <= RATE; port++) {
        if (port == STATE || !all[port]) continue;
        token[port] = fv_input(body, NULL, FV_NO_DTYPE, NULL);
        scanned[count++] = all[port];
    }
    fv_tensor *read = take_token(body, token);
    fv_output(body, "state", token[STATE]);
    fv_output(body, "read", read);
    fv_graph_fail(graph, fv_graph_status(body));
    const fv_ints along_tokens = {count - 1, (const int64_t[]){1, 1, 1, 1, 1}};
    fv_apply_many(graph, "Scan",
                  FV_ATTRS(scan, .body = body, .num_scan_inputs = count - 1, .scan_input_axes = along_tokens,
                           .scan_output_axes = FV_INTS(1)),
                  count, scanned, 2, results);
    fv_graph_destroy(body);
    all[STATE] = results[0];
    return results[1];
}

static fv_status expand_linear(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    FV_TRY(check_linear(node));
    const fv_linear_attention_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, QUERY), wide = fv_sum_dtype(dtype);
    const int64_t *q = fv_input_shape(node, QUERY)->dims, heads = attrs->kv_num_heads;
    const int64_t size = q[2] / attrs->q_num_heads, value_size = fv_input_shape(node, VALUE)->dims[2] / heads;
    const int64_t matrices[][3] = {[QUERY] = {heads, attrs->q_num_heads / heads, size},
                                   [KEY] = {heads, 1, size},
                                   [VALUE] = {heads, 1, value_size},
                                   [DECAY] = {heads, -1, 1},
                                   [RATE] = {-1, 1, 1}};
    const bool continues = fv_node_input(node, STATE);
    fv_tensor *all[RATE + 1] = {0};
    all[STATE] = continues
                     ? fv_as(graph, inputs[STATE], wide)
                     : fv_expand(graph, fv_constant_scalar(graph, wide, 0), FV_SHAPE(q[0], heads, size, value_size));
    for (int port = QUERY; port <= RATE; port++) {
        const fv_shape *shape = FV_SHAPE(q[0], q[1], matrices[port][0], matrices[port][1], matrices[port][2]);
        if (port != STATE && fv_node_input(node, port))
            all[port] = fv_reshape(graph, fv_as(graph, inputs[port], wide), shape);
    }
    fv_tensor *reads = q[1] && q[1] <= MOST_UNROLLED ? unroll_tokens(graph, all, q[1]) : scan_tokens(graph, all);
    fv_tensor *scale = fv_constant_scalar(graph, wide, attrs->scale != 0 ? attrs->scale : 1 / sqrt((double)size));
    fv_tensor *y = fv_reshape(graph, reads, FV_SHAPE(q[0], q[1], scaled(attrs->q_num_heads, value_size)));
    outputs[1] = fv_as(graph, all[STATE], continues ? fv_input_dtype(node, STATE) : dtype);
    return built(graph, fv_as(graph, fv_mul(graph, y, scale), dtype), outputs);
}

static const fv_attr scatter[] = {
    FV_ATTR(fv_tensor_scatter_attrs, axis, .doc = "The axis of the tokens"),
    FV_ATTR(fv_tensor_scatter_attrs, mode, FV_CHOICES("linear", "circular"), .doc = "Whether places wrap around"),
};

static const fv_attr conv[] = {
    FV_ATTR(fv_causal_conv_attrs, activation, FV_CHOICES("none", "silu", "swish"), .doc = "What follows"),
};

static const fv_attr linear[] = {
    FV_ATTR(fv_linear_attention_attrs, q_num_heads, .required = true, .min = 1, .doc = "Heads of the query"),
    FV_ATTR(fv_linear_attention_attrs, kv_num_heads, .required = true, .min = 1,
            .doc = "Heads of the key and the value"),
    FV_ATTR(fv_linear_attention_attrs, update_rule, FV_CHOICES("linear", "gated", "delta", "gated_delta"),
            .doc = "How a token changes the state"),
    FV_ATTR(fv_linear_attention_attrs, scale, .doc = "Scale of the result; 0 for one over the root of a head's size"),
    FV_ATTR(fv_linear_attention_attrs, chunk_size, .doc = "A hint, which is ignored"),
};

#define OMISSIBLE (FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST)

/* clang-format off */
OPERATORS(stateful,
    {.name = "TensorScatter", .doc = "Writes new tokens into a cache", FV_ATTR_TABLE(scatter, tensor_scatter),
     .inputs = FV_PORTS({"past_cache"}, {"update", FV_PORT_LIKE_FIRST},
                        {"write_indices", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"present_cache"}), .expand = expand_scatter},
    {.name = "CausalConvWithState", .doc = "Depthwise convolution over the past", FV_ATTR_TABLE(conv, causal_conv),
     .inputs = FV_PORTS({"input", 0, FV_FLOAT_TYPES}, {"weight", FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST},
                        {"bias", FV_PORT_PARAMETER | OMISSIBLE}, {"past_state", OMISSIBLE}),
     .outputs = FV_PORTS({"output"}, {"present_state"}), .expand = expand_conv},
    {.name = "LinearAttention", .doc = "Attention by a recurrent state; a Scan beyond 64 tokens", FV_ATTR_TABLE(linear, linear_attention),
     .inputs = FV_PORTS({"query", 0, FV_FLOAT_TYPES}, {"key", FV_PORT_LIKE_FIRST}, {"value", FV_PORT_LIKE_FIRST},
                        {"past_state", FV_PORT_OPTIONAL, FV_FLOAT_TYPES}, {"decay", OMISSIBLE}, {"beta", OMISSIBLE}),
     .outputs = FV_PORTS({"output"}, {"present_state"}), .expand = expand_linear});
/* clang-format on */
