/* Attention and RotaryEmbedding, which run as their expansions. Their data is [batch, heads, sequence, size], or
 * [batch, sequence, heads * size] with the number of heads in an attribute. */
#include "ops/math/common.h"

#include <inttypes.h>
#include <math.h>

enum { BATCH, HEADS, SEQUENCE, SIZE };
enum { QUERY, KEY, VALUE, MASK, PAST_KEY, PAST_VALUE, KEY_LENGTHS };
enum { RESULT, PRESENT_KEY, PRESENT_VALUE, SCORES };
enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX };
enum { COSINES = 1, SINES, POSITIONS };

static const fv_attr attention[] = {
    FV_ATTR(fv_attention_attrs, is_causal, .max = 1, .doc = "Whether a query sees no later key"),
    FV_ATTR(fv_attention_attrs, q_num_heads, .non_negative = true, .doc = "Heads of Q, if it has 3 axes"),
    FV_ATTR(fv_attention_attrs, kv_num_heads, .non_negative = true, .doc = "Heads of K and V, if they have 3 axes"),
    FV_ATTR(fv_attention_attrs, qk_matmul_output_mode, .max = AFTER_SOFTMAX,
            .doc = "The last output is taken after the product (0), softcap (1), mask (2) or softmax (3)"),
    FV_ATTR(fv_attention_attrs, scale, .doc = "Scale of the scores; 0 for one over the root of a head's size"),
    FV_ATTR(fv_attention_attrs, softcap, .doc = "Bound on the scores, by a tanh; 0 for none"),
    FV_ATTR(fv_attention_attrs, softmax_precision, .doc = "Element type of the softmax; 0 for that of Q"),
};

static const fv_attr rotary[] = {
    FV_ATTR(fv_rotary_embedding_attrs, interleaved, .max = 1, .doc = "Whether neighbours pair up rather than halves"),
    FV_ATTR(fv_rotary_embedding_attrs, num_heads, .non_negative = true, .doc = "Heads of X, if it has 3 axes"),
    FV_ATTR(fv_rotary_embedding_attrs, rotary_embedding_dim, .non_negative = true,
            .doc = "Leading elements of a head to rotate; 0 for all"),
};

/* The input's shape as [batch, heads, sequence, size]. */
static fv_status shape_by_head(const fv_node *node, int port, int64_t heads, fv_shape *shape) {
    const char *name = fv_operator_type_input(fv_node_type(node), port)->name;
    const fv_shape *own = fv_input_shape(node, port);
    *shape = *own;
    if (own->rank == 4) return FV_OK;
    FV_REQUIRE(own->rank == 3, "%s has shape %s, but must have 3 or 4 axes", name, fv_shape_text(own).text);
    FV_REQUIRE(heads > 0 && own->dims[2] % heads == 0,
               "%s has shape %s, so it needs a number of heads that divides its last axis, not %" PRId64, name,
               fv_shape_text(own).text, heads);
    *shape = *FV_SHAPE(own->dims[0], heads, own->dims[1], own->dims[2] / heads);
    return FV_OK;
}

static fv_shape with_extent(fv_shape shape, int64_t axis, int64_t extent) {
    shape.dims[axis] = extent;
    return shape;
}

static fv_shape sequence_first(const fv_shape *shape) {
    return *FV_SHAPE(shape->dims[BATCH], shape->dims[SEQUENCE], shape->dims[HEADS], shape->dims[SIZE]);
}

/* ---- Attention ---- */

typedef struct geometry {
    fv_shape of[VALUE + 1], scores;
    int64_t past;
} geometry;

static fv_status check_heads(const geometry *shapes) {
    const fv_shape *q = &shapes->of[QUERY];
    const fv_shape *k = &shapes->of[KEY];
    const fv_shape v_as_k = with_extent(shapes->of[VALUE], SIZE, k->dims[SIZE]);
    FV_REQUIRE(q->dims[BATCH] == k->dims[BATCH] && q->dims[SIZE] == k->dims[SIZE],
               "by heads Q is %s and K is %s, but they must agree in batch and size", fv_shape_text(q).text,
               fv_shape_text(k).text);
    FV_REQUIRE(fv_shape_equal(k, &v_as_k), "by heads K is %s and V is %s, but they may differ only in size",
               fv_shape_text(k).text, fv_shape_text(&shapes->of[VALUE]).text);
    FV_REQUIRE(k->dims[HEADS] > 0 && q->dims[HEADS] % k->dims[HEADS] == 0,
               "Q has %" PRId64 " heads, which is not a multiple of the %" PRId64 " of K", q->dims[HEADS],
               k->dims[HEADS]);
    return FV_OK;
}

static fv_status measure(const fv_node *node, geometry *shapes) {
    const fv_attention_attrs *attrs = fv_node_attrs(node);
    for (int i = QUERY; i <= VALUE; i++)
        FV_TRY(shape_by_head(node, i, i == QUERY ? attrs->q_num_heads : attrs->kv_num_heads, &shapes->of[i]));
    FV_TRY(check_heads(shapes));
    const fv_shape *past = fv_input_shape(node, PAST_KEY);
    FV_REQUIRE(!past == !fv_input_shape(node, PAST_VALUE), "past_key and past_value must be given together");
    shapes->past = past && past->rank > SEQUENCE ? past->dims[SEQUENCE] : 0;
    int64_t keys = 0;
    FV_REQUIRE(!__builtin_add_overflow(shapes->past, shapes->of[KEY].dims[SEQUENCE], &keys), "there are too many keys");
    shapes->scores = with_extent(shapes->of[QUERY], SIZE, keys);
    return FV_OK;
}

/* A mask may stop short of the last keys, which are then hidden. */
static fv_status check_mask(const fv_node *node, const geometry *shapes) {
    const fv_shape *mask = fv_input_shape(node, MASK);
    if (!mask) return FV_OK;
    const fv_dtype dtype = fv_input_dtype(node, MASK);
    FV_REQUIRE(mask->rank > 0, "attn_mask is a %s scalar, but needs an axis for the keys", fv_dtype_name(dtype));
    const int64_t keys = fv_min(mask->dims[mask->rank - 1], shapes->scores.dims[SIZE]);
    const fv_shape covered = with_extent(shapes->scores, SIZE, keys);
    return fv_check_broadcasts_to(node, MASK, &covered);
}

static fv_status infer_cache(fv_node *node, const geometry *shapes, int port) {
    const int past_port = PAST_KEY + port - KEY;
    const fv_shape past = with_extent(shapes->of[port], SEQUENCE, shapes->past);
    const fv_shape present = with_extent(past, SEQUENCE, shapes->scores.dims[SIZE]);
    FV_TRY(fv_check_shape(node, past_port, &past));
    FV_REQUIRE(!fv_node_input(node, past_port) || fv_input_dtype(node, past_port) == fv_input_dtype(node, port),
               "a past is %s, but must be %s like its present", fv_dtype_name(fv_input_dtype(node, past_port)),
               fv_dtype_name(fv_input_dtype(node, port)));
    return fv_set_output(node, PRESENT_KEY + port - KEY, fv_input_dtype(node, port), &present);
}

static fv_status infer_attention(fv_node *node) {
    const fv_attention_attrs *attrs = fv_node_attrs(node);
    geometry shapes;
    FV_TRY(measure(node, &shapes));
    FV_TRY(check_mask(node, &shapes));
    FV_TRY(fv_check_shape(node, KEY_LENGTHS, FV_SHAPE(shapes.scores.dims[BATCH])));
    if (attrs->softmax_precision)
        FV_TRY(fv_check_dtype_attr("softmax_precision", attrs->softmax_precision, FV_FLOAT_TYPES));
    FV_TRY(infer_cache(node, &shapes, KEY));
    FV_TRY(infer_cache(node, &shapes, VALUE));
    fv_shape y = with_extent(shapes.of[QUERY], SIZE, shapes.of[VALUE].dims[SIZE]);
    FV_TRY(
        fv_set_output(node, RESULT, fv_input_dtype(node, QUERY), &y)); /* so that the product below cannot overflow */
    if (fv_input_shape(node, QUERY)->rank == 3)
        y = *FV_SHAPE(y.dims[BATCH], y.dims[SEQUENCE], y.dims[HEADS] * y.dims[SIZE]);
    FV_TRY(fv_set_output(node, RESULT, fv_input_dtype(node, QUERY), &y));
    return fv_set_output(node, SCORES, fv_input_dtype(node, QUERY), &shapes.scores);
}

static double attention_arithmetic(const fv_node *node) {
    geometry shapes;
    if (measure(node, &shapes) != FV_OK) return 0;
    return 2 * (double)fv_shape_count(&shapes.scores) *
           (double)(shapes.of[KEY].dims[SIZE] + shapes.of[VALUE].dims[SIZE]);
}

/* Gives what follows the batch and the sequence new extents, in a way that holds for any of those two. */
static fv_tensor *regroup(fv_graph *graph, fv_tensor *x, const fv_shape *shape) {
    if (!fv_shape_count(shape)) return fv_reshape(graph, x, shape);
    const fv_shape kept = with_extent(with_extent(*shape, 0, 0), 1, 0);
    return fv_apply(graph, "Reshape", NULL, FV_INPUTS(x, fv_constant_ints(graph, kept.rank, kept.dims)));
}

/* Q, K or V by heads, after its past. */
static fv_tensor *operand(const fv_node *node, const geometry *shapes, int port, fv_graph *graph,
                          fv_tensor *const inputs[]) {
    const int past = PAST_KEY + port - KEY;
    const fv_shape split = sequence_first(&shapes->of[port]);
    fv_tensor *x = inputs[port];
    if (fv_input_shape(node, port)->rank == 3) x = fv_transpose(graph, regroup(graph, x, &split), FV_AXES(0, 2, 1, 3));
    return port != QUERY && fv_node_input(node, past) ? fv_concat(graph, SEQUENCE, FV_INPUTS(inputs[past], x)) : x;
}

/* a b, where each head of b serves several heads of a: those become further rows, so nothing is repeated. */
static fv_tensor *grouped_product(fv_graph *graph, const geometry *shapes, fv_tensor *a, fv_tensor *b, int64_t depth,
                                  int64_t columns) {
    const int64_t *q = shapes->of[QUERY].dims;
    const int64_t groups = shapes->of[KEY].dims[HEADS];
    fv_tensor *rows = fv_shaped(graph, a, FV_SHAPE(q[BATCH], groups, q[HEADS] / groups * q[SEQUENCE], depth));
    return fv_shaped(graph, fv_matmul(graph, rows, b), FV_SHAPE(q[BATCH], q[HEADS], q[SEQUENCE], columns));
}

static fv_tensor *range(fv_graph *graph, int64_t first, int64_t count) {
    fv_tensor *start = fv_constant_scalar(graph, FV_I64, (double)first);
    fv_tensor *limit = fv_constant_scalar(graph, FV_I64, (double)first + (double)count);
    return fv_apply(graph, "Range", NULL, FV_INPUTS(start, limit, fv_constant_scalar(graph, FV_I64, 1)));
}

/* What is added to scores to hide those that are not `visible`. */
static fv_tensor *penalty(fv_graph *graph, fv_tensor *visible, fv_dtype dtype) {
    return fv_where_else(graph, visible, fv_constant_scalar(graph, dtype, 0), -INFINITY);
}

static fv_tensor *mask_bias(const fv_node *node, fv_graph *graph, fv_tensor *mask, int64_t keys) {
    const fv_dtype dtype = fv_input_dtype(node, QUERY);
    const fv_shape *shape = fv_input_shape(node, MASK);
    const int64_t missing = keys - shape->dims[shape->rank - 1];
    fv_tensor *bias = fv_input_dtype(node, MASK) == FV_BOOL ? penalty(graph, mask, dtype) : fv_as(graph, mask, dtype);
    if (missing == 0) return bias;
    const fv_shape rest = with_extent(*shape, shape->rank - 1, missing);
    return fv_concat(graph, -1, FV_INPUTS(bias, fv_expand(graph, fv_constant_scalar(graph, dtype, -INFINITY), &rest)));
}

static fv_tensor *add_bias(fv_graph *graph, fv_tensor *sum, fv_tensor *bias) {
    return sum ? fv_add(graph, sum, bias) : bias;
}

/* All that is added to the scores, or NULL. */
static fv_tensor *score_bias(const fv_node *node, const geometry *shapes, fv_graph *graph, fv_tensor *const inputs[]) {
    const fv_dtype dtype = fv_input_dtype(node, QUERY);
    const int64_t *scores = shapes->scores.dims;
    fv_tensor *bias = fv_node_input(node, MASK) ? mask_bias(node, graph, inputs[MASK], scores[SIZE]) : NULL;
    if (((const fv_attention_attrs *)fv_node_attrs(node))->is_causal) {
        fv_tensor *ends =
            fv_reshape(graph, range(graph, shapes->past + 1, scores[SEQUENCE]), FV_SHAPE(scores[SEQUENCE], 1));
        bias = add_bias(graph, bias, penalty(graph, fv_less(graph, range(graph, 0, scores[SIZE]), ends), dtype));
    }
    if (fv_node_input(node, KEY_LENGTHS)) {
        fv_tensor *ends = fv_reshape(graph, inputs[KEY_LENGTHS], FV_SHAPE(scores[BATCH], 1, 1, 1));
        bias = add_bias(graph, bias, penalty(graph, fv_less(graph, range(graph, 0, scores[SIZE]), ends), dtype));
    }
    return bias;
}

static fv_tensor *capped(fv_graph *graph, fv_tensor *x, float cap) {
    return cap > 0 ? fv_with_scalar(graph, "Mul", fv_tanh(graph, fv_with_scalar(graph, "Div", x, cap)), cap) : x;
}

static fv_status expand_attention(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const fv_attention_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, QUERY);
    geometry shapes;
    FV_TRY(measure(node, &shapes));
    const int64_t size = shapes.of[KEY].dims[SIZE];
    const int64_t keys = shapes.scores.dims[SIZE];
    const double scale = attrs->scale != 0 ? attrs->scale : 1 / sqrt((double)size);
    fv_tensor *q = fv_with_scalar(graph, "Mul", operand(node, &shapes, QUERY, graph, inputs), scale);
    fv_tensor *k = operand(node, &shapes, KEY, graph, inputs);
    fv_tensor *v = operand(node, &shapes, VALUE, graph, inputs);
    fv_tensor *bias = score_bias(node, &shapes, graph, inputs);

    fv_tensor *scores[AFTER_SOFTMAX + 1];
    scores[AFTER_PRODUCT] = grouped_product(graph, &shapes, q, fv_transpose(graph, k, FV_AXES(0, 1, 3, 2)), size, keys);
    scores[AFTER_SOFTCAP] = capped(graph, scores[AFTER_PRODUCT], attrs->softcap);
    scores[AFTER_MASK] = bias ? fv_add(graph, scores[AFTER_SOFTCAP], bias) : scores[AFTER_SOFTCAP];
    fv_tensor *precise =
        fv_as(graph, scores[AFTER_MASK], attrs->softmax_precision ? (fv_dtype)attrs->softmax_precision : dtype);
    scores[AFTER_SOFTMAX] = fv_as(graph, fv_softmax(graph, precise, NULL), dtype);

    fv_tensor *y = grouped_product(graph, &shapes, scores[AFTER_SOFTMAX], fv_as(graph, v, dtype), keys,
                                   shapes.of[VALUE].dims[SIZE]);
    if (fv_input_shape(node, QUERY)->rank == 3)
        y = regroup(graph, fv_transpose(graph, y, FV_AXES(0, 2, 1, 3)), fv_output_shape(node, RESULT));
    outputs[RESULT] = y;
    if (fv_output_used(node, PRESENT_KEY)) outputs[PRESENT_KEY] = fv_identity(graph, k);
    if (fv_output_used(node, PRESENT_VALUE)) outputs[PRESENT_VALUE] = fv_identity(graph, v);
    if (fv_output_used(node, SCORES)) outputs[SCORES] = scores[attrs->qk_matmul_output_mode];
    return fv_graph_status(graph);
}

/* ---- RotaryEmbedding ---- */

static fv_status measure_rotation(const fv_node *node, fv_shape *x, int64_t *pairs) {
    const fv_rotary_embedding_attrs *attrs = fv_node_attrs(node);
    FV_TRY(shape_by_head(node, 0, attrs->num_heads, x));
    const int64_t rotated = attrs->rotary_embedding_dim ? attrs->rotary_embedding_dim : x->dims[SIZE];
    FV_REQUIRE(rotated % 2 == 0 && rotated <= x->dims[SIZE],
               "%" PRId64 " elements are to rotate, but that must be even and at most the head's %" PRId64, rotated,
               x->dims[SIZE]);
    *pairs = rotated / 2;
    return FV_OK;
}

static fv_status infer_rotary(fv_node *node) {
    fv_shape x;
    int64_t pairs = 0;
    FV_TRY(measure_rotation(node, &x, &pairs));
    const fv_shape *given = fv_input_shape(node, COSINES);
    const fv_shape *cache = fv_node_input(node, POSITIONS) ? FV_SHAPE(given->rank ? given->dims[0] : 1, pairs)
                                                           : FV_SHAPE(x.dims[BATCH], x.dims[SEQUENCE], pairs);
    FV_TRY(fv_check_shape(node, COSINES, cache));
    FV_TRY(fv_check_shape(node, SINES, cache));
    FV_TRY(fv_check_broadcasts_to(node, POSITIONS, FV_SHAPE(x.dims[BATCH], x.dims[SEQUENCE])));
    return fv_infer_like_input(node);
}

/* The cosine or sine of each token's angles, as `shape`. */
static fv_tensor *angles(const fv_node *node, int port, const fv_shape *x, const fv_shape *shape, fv_graph *graph,
                         fv_tensor *const inputs[]) {
    if (!fv_node_input(node, POSITIONS)) return fv_reshape(graph, inputs[port], shape);
    fv_tensor *positions = fv_expand(graph, inputs[POSITIONS], FV_SHAPE(x->dims[BATCH], x->dims[SEQUENCE]));
    return fv_reshape(graph, fv_gather(graph, inputs[port], positions, 0), shape);
}

/* The rotated part of a head gets two axes, one of which runs over the two members of a pair. */
static fv_status expand_rotary(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    const bool packed = fv_input_shape(node, 0)->rank == 3;
    const int64_t member = ((const fv_rotary_embedding_attrs *)fv_node_attrs(node))->interleaved ? SIZE + 1 : SIZE;
    fv_shape x;
    int64_t pairs = 0;
    FV_TRY(measure_rotation(node, &x, &pairs));
    const fv_shape stored = packed ? sequence_first(&x) : x;
    const fv_shape rotated = with_extent(stored, SIZE, 2 * pairs);
    const fv_shape paired =
        with_extent(*FV_SHAPE(stored.dims[0], stored.dims[1], stored.dims[2], pairs, pairs), member, 2);
    const fv_shape turn = with_extent(with_extent(paired, member, 1), packed ? 2 : 1, 1);

    fv_tensor *heads = fv_shaped(graph, inputs[0], &stored);
    fv_tensor *both = fv_reshape(graph, fv_slice(graph, heads, SIZE, 0, 2 * pairs, 1), &paired);
    fv_tensor *first = fv_slice(graph, both, member, 0, 1, 1);
    fv_tensor *second = fv_slice(graph, both, member, 1, 2, 1);
    fv_tensor *cosine = angles(node, COSINES, &x, &turn, graph, inputs);
    fv_tensor *sine = angles(node, SINES, &x, &turn, graph, inputs);
    fv_tensor *real = fv_sub(graph, fv_mul(graph, first, cosine), fv_mul(graph, second, sine));
    fv_tensor *imaginary = fv_add(graph, fv_mul(graph, first, sine), fv_mul(graph, second, cosine));
    fv_tensor *y = fv_reshape(graph, fv_concat(graph, member, FV_INPUTS(real, imaginary)), &rotated);
    if (2 * pairs < x.dims[SIZE])
        y = fv_concat(graph, SIZE, FV_INPUTS(y, fv_slice(graph, heads, SIZE, 2 * pairs, INT64_MAX, 1)));
    outputs[0] = fv_shaped(graph, y, fv_output_shape(node, 0));
    return fv_graph_status(graph);
}

/* clang-format off */
OPERATORS(attention,
    {.name = "Attention", .doc = "Scaled dot-product attention", FV_ATTR_TABLE(attention, attention),
     .inputs = FV_PORTS({"Q", 0, FV_FLOAT_TYPES}, {"K", FV_PORT_LIKE_FIRST}, {"V", 0, FV_FLOAT_TYPES},
                        {"attn_mask", FV_PORT_OPTIONAL}, {"past_key", FV_PORT_OPTIONAL},
                        {"past_value", FV_PORT_OPTIONAL}, {"nonpad_kv_seqlen", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"Y"}, {"present_key", FV_PORT_OPTIONAL}, {"present_value", FV_PORT_OPTIONAL},
                         {"qk_matmul_output", FV_PORT_OPTIONAL}),
     .infer = infer_attention, .expand = expand_attention, .arithmetic = attention_arithmetic},
    {.name = "RotaryEmbedding", .doc = "Rotates pairs of elements by the position of their token",
     FV_ATTR_TABLE(rotary, rotary_embedding),
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"cos_cache", FV_PORT_LIKE_FIRST}, {"sin_cache", FV_PORT_LIKE_FIRST},
                        {"position_ids", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"Y"}), .infer = infer_rotary, .expand = expand_rotary});
/* clang-format on */
