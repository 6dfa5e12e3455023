/* Finds the nodes that float16 would spoil. No values are at hand, so it follows where extreme ones come from: squares,
 * sums, quotients, extreme constants and the graph's inputs. They last until a layer or a bounded function. */
#include "passes.h"

#include <math.h>

/* Of a tensor, each worse than the last. */
typedef enum range {
    BOUNDED,  /* about 1 at most */
    ORDINARY, /* as between the layers of a trained network */
    WIDE,     /* it may be tiny or need precision, but a layer can round it */
    LARGE,    /* it may overflow, so the layer that reads it stays in float32 too */
} range;

/* Constants beyond this factor from 1 leave too little of float16's range, which ends near 6e-5 and 6e4. */
static const double EXTREME = 1024;

/* What a node does to the range of its inputs. */
typedef enum effect {
    KEEPS,
    MIXES,
    BOUNDS,
    NORMALIZES,
    SUMS,
    GROWS,
    MULTIPLIES,
    DIVIDES,
    SHRINKS,
    LIMITS,
    SAMPLES,
    LOCATES
} effect;

typedef struct analysis {
    effect marking;
    uint8_t *effects, *ranges; /* by the ids of nodes and of tensors */
} analysis;

bool lower_is_tiny(double value) { return value != 0 && fabs(value) < 1 / EXTREME; }

/* Looks past the nodes that only move a constant. */
static range constant_range(const fv_tensor *x) {
    while (x && !fv_tensor_has_data(x) && !fv_node_has(fv_tensor_node(x), FV_OP_ELEMENTWISE))
        x = fv_node_input(fv_tensor_node(x), 0);
    if (!x || !fv_tensor_has_data(x) || fv_tensor_dtype(x) != FV_F32) return ORDINARY;
    const char *values = fv_blob_bytes(x->value); /* perhaps misaligned */
    float largest = 0, value = 0;
    for (int64_t i = fv_shape_count(fv_tensor_shape(x)); i-- > 0;) {
        memcpy(&value, values + (size_t)i * sizeof value, sizeof value);
        if (isfinite(value) && fabsf(value) > largest) largest = fabsf(value);
    }
    (void)fv_blob_put_down(x->value); /* the plan checks its files once it is made */
    return largest > EXTREME ? LARGE : lower_is_tiny(largest) ? WIDE : ORDINARY;
}

bool lower_is_extreme(const fv_tensor *constant, bool is_term) {
    const range own = constant_range(constant);
    return own == LARGE || (own == WIDE && (!is_term || fv_shape_count(fv_tensor_shape(constant)) == 1));
}

bool lower_may_narrow(const fv_node *node, int port) {
    const uint32_t flags = fv_operator_type_input(fv_node_type(node), port)->flags;
    if (fv_input_dtype(node, port) != FV_F32 || flags & (FV_PORT_STATIC | FV_PORT_SHAPE_ONLY)) return false;
    return !(flags & FV_PORT_PARAMETER) || flags & FV_PORT_LIKE_FIRST || fv_node_has(node, FV_OP_ELEMENTWISE) ||
           !fv_tensor_is_constant(fv_node_input(node, port));
}

bool lower_keeps_type(const fv_node *node, int port) {
    return fv_node_has(node, FV_OP_FUSED) && port == fv_node_find_input(node, "mask");
}

static range input_range(const analysis *a, const fv_node *node, int port) {
    const fv_tensor *x = fv_node_input(node, port);
    if (!lower_may_narrow(node, port) || lower_keeps_type(node, port)) return BOUNDED;
    return fv_tensor_has_data(x) ? constant_range(x) : a->ranges[fv_tensor_id(x)];
}

static range worse(range a, range b) { return a > b ? a : b; }

static bool is_summed(const fv_tensor *x) {
    for (int i = 0; i < fv_tensor_consumer_count(x); i++)
        if (fv_node_has(fv_tensor_consumer(x, i, NULL), FV_OP_REDUCTION | FV_OP_POOL)) return true;
    return false;
}

static bool has_constant(const fv_node *node) {
    return fv_tensor_is_constant(fv_node_input(node, 0)) || fv_tensor_is_constant(fv_node_input(node, 1));
}

/* A square, or a term of a sum of products. */
static bool is_second_order(const analysis *a, const fv_node *node) {
    if (has_constant(node) || input_range(a, node, 0) == BOUNDED || input_range(a, node, 1) == BOUNDED) return false;
    return fv_node_input(node, 0) == fv_node_input(node, 1) || is_summed(fv_node_output(node, 0));
}

static range quotient_range(const analysis *a, const fv_node *node, range worst) {
    if (!fv_tensor_is_constant(fv_node_input(node, 1))) return WIDE;
    const range divisor = input_range(a, node, 1);
    return divisor == WIDE ? LARGE : divisor == LARGE ? WIDE : worst;
}

/* `worst` is that of the inputs. */
static range result_range(const analysis *a, const fv_node *node, range worst) {
    const range usual = worse(worst, ORDINARY);
    switch ((effect)a->effects[fv_node_id(node)]) {
    case KEEPS: return fv_node_has(node, FV_OP_ELEMENTWISE) ? usual : worst;
    case MIXES:
        if (fv_node_has(node, FV_OP_FUSED) && input_range(a, node, FV_FUSED_RESIDUAL) == LARGE) return LARGE;
        return worst == LARGE ? WIDE : ORDINARY;
    case SAMPLES:
    case LOCATES: return input_range(a, node, 0);
    case BOUNDS: return BOUNDED;
    case NORMALIZES: return ORDINARY;
    case SUMS: return worse(worst, WIDE);
    case GROWS: return input_range(a, node, 0) == BOUNDED ? usual : LARGE;
    case MULTIPLIES: return is_second_order(a, node) ? LARGE : usual;
    case DIVIDES: return quotient_range(a, node, usual);
    case SHRINKS: return usual == LARGE ? WIDE : usual;
    case LIMITS: return input_range(a, node, 0) == LARGE ? LARGE : usual == LARGE ? WIDE : usual;
    }
    return usual;
}

/* Sets the range of the node's results, and returns whether it can run in float16. */
static bool analyse(const analysis *a, const fv_node *node) {
    range worst = BOUNDED;
    bool any = false; /* whether it reads a float32 tensor that is computed */
    for (int i = 0; i < fv_node_input_count(node); i++) {
        worst = worse(worst, input_range(a, node, i));
        any |= lower_may_narrow(node, i) && !fv_tensor_is_constant(fv_node_input(node, i));
    }
    const bool constant = fv_tensor_is_constant(fv_node_output(node, 0));
    range result = result_range(a, node, worst);
    /* Weights that are derived with an epsilon are ordinary. Inputs, and integers made real, can be anything. */
    if (constant && result == WIDE && fv_node_has(node, FV_OP_ELEMENTWISE)) result = ORDINARY;
    if (!any && !constant) result = worse(result, WIDE);
    for (int i = 0; i < fv_node_output_count(node); i++) a->ranges[fv_tensor_id(fv_node_output(node, i))] = result;
    return any && result <= ORDINARY && worst <= (a->effects[fv_node_id(node)] == MIXES ? WIDE : ORDINARY);
}

/* Data that is only moved on its way to being rounded may as well be rounded first. */
static bool leads_to_half(const fv_node *node, const bool narrows[]) {
    const fv_tensor *y = fv_node_output(node, 0);
    if (!fv_node_has(node, FV_OP_VIEW | FV_OP_TRANSPOSITION) || fv_tensor_is_output(y) || fv_tensor_is_constant(y))
        return false;
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(y); i++) {
        const fv_node *reader = fv_tensor_consumer(y, i, &port);
        if (!narrows[fv_node_id(reader)] || lower_keeps_type(reader, port)) return false;
    }
    return lower_may_narrow(node, 0);
}

/* Float16 cannot tell the pixels of a large image apart, so coordinates keep float32 from the layer that gives them. */
static bool makes_coordinates(const analysis *a, const fv_node *node) {
    if (a->effects[fv_node_id(node)] == MIXES) return false;
    const fv_tensor *y = fv_node_output(node, 0);
    for (int i = 0, port = 0; i < fv_tensor_consumer_count(y); i++) {
        const effect reader = a->effects[fv_node_id(fv_tensor_consumer(y, i, &port))];
        if (reader == LOCATES || (reader == SAMPLES && port == 1)) return true;
    }
    return false;
}

static fv_status mark(const fv_match *match, void *user) {
    const analysis *a = user;
    a->effects[fv_node_id(fv_match_last(match))] = a->marking;
    return FV_OK;
}

static fv_status mark_effects(fv_graph *graph, analysis *a) {
    static const struct {
        const char *query;
        effect effect;
    } queries[] = {
        {"fused.Gemm|fused.Attention", MIXES},
        {"ReduceMean|ReduceMax|ReduceMin|ArgMax|ArgMin", KEEPS},
        {"Sigmoid|Tanh|HardSigmoid|Softsign|Softmax|Hardmax|Sin|Cos|Erf|Sign", BOUNDS},
        {"CumSum|LpPool|AttentionStep", SUMS},
        {"Pow|Exp|Sinh|Cosh|Tan|ReduceProd", GROWS},
        {"Mul", MULTIPLIES},
        {"Div|Reciprocal", DIVIDES},
        {"Sqrt|Log", SHRINKS},
        {"Clip|Min", LIMITS},
        {"GridSample|MaxRoiPool|RoiAlign", SAMPLES},
    };
    FV_EACH_NODE (node, graph) {
        uint8_t *own = &a->effects[fv_node_id(node)];
        if (fv_node_has(node, FV_OP_CONVOLUTION | FV_OP_PRODUCT | FV_OP_RECURRENT)) *own = MIXES;
        if (fv_node_has(node, FV_OP_REDUCTION) || lower_is_long_product(node)) *own = SUMS;
        if (fv_node_has(node, FV_OP_NORMALIZATION)) *own = NORMALIZES;
    }
    for (size_t i = 0; i < FV_COUNT(queries); i++) {
        a->marking = queries[i].effect;
        FV_TRY(fv_graph_match(graph, queries[i].query, NULL, mark, a));
    }
    return FV_OK;
}

fv_status lower_find_narrow_nodes(fv_graph *graph, bool narrows[]) {
    analysis a = {0};
    FV_TRY(fv_graph_sort(graph));
    FV_TRY(fv_new(a.effects, fv_graph_id_limit(graph)));
    a.ranges = a.effects; /* nodes and tensors have distinct ids */
    const fv_status status = mark_effects(graph, &a);
    for (const fv_node *node = fv_graph_first(graph); node && !status; node = fv_node_next(node))
        narrows[fv_node_id(node)] = analyse(&a, node);
    for (const fv_node *node = fv_graph_last(graph); node; node = fv_node_previous(node)) {
        uint8_t *own = &a.effects[fv_node_id(node)];
        if (makes_coordinates(&a, node)) *own = LOCATES;
        narrows[fv_node_id(node)] =
            *own != SAMPLES && *own != LOCATES && (narrows[fv_node_id(node)] || leads_to_half(node, narrows));
    }
    free(a.effects);
    return status;
}
