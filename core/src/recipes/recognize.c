/* Operators that exporters spell out in arithmetic. */
#include "recipes.h"

/* ---- Gelu ---- */

static fv_tensor *gelu(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    fv_tensor *x = fv_match_tensor(match, "x");
    static const char *const steps[] = {"half", "one", "scale", "cube", "weight"};
    for (size_t i = 0; i < FV_COUNT(steps); i++)
        if (!keeps_rank(fv_match_node(match, steps[i]), x)) return NULL;
    return fv_gelu(graph, x,
                   FV_ATTRS(gelu, .approximate = fv_match_node(match, "weight") ? FV_GELU_TANH : FV_GELU_EXACT));
}

/* The three orders in which x, a half and 1 + `curve` are multiplied. */
#define GELU_RULES(curve)                                                                                              \
    {"Mul#half{Mul{$x, Add#one{" curve ", 1}}, 0.5}", gelu}, {"Mul{Mul#half{$x, 0.5}, Add#one{" curve ", 1}}", gelu},  \
    {                                                                                                                  \
        "Mul{$x, Mul#half{Add#one{" curve ", 1}, 0.5}}", gelu                                                          \
    }
#define TANH_CURVE(cube) "Tanh(Mul#scale{Add{$x, Mul#weight{" cube ", 0.044715}}, 0.79788456})"

fv_status fv_recognize_gelu(fv_graph *graph) {
    return REWRITE(graph, NULL, GELU_RULES("Erf(Div#scale($x, 1.41421356))"),
                   GELU_RULES("Erf(Mul#scale{$x, 0.70710678})"), GELU_RULES(TANH_CURVE("Pow#cube($x, 3)")),
                   GELU_RULES(TANH_CURVE("Mul{$x, Mul($x, $x)}")));
}

/* ---- LayerNormalization ---- */

/* The first of the trailing axes over which the node takes its mean, keeping them; -1 if it does something else. */
static int64_t first_trailing_axis(const fv_node *mean) {
    const fv_shape *shape = fv_input_shape(mean, 0), *result = fv_output_shape(mean, 0);
    if (!shape || !result || result->rank != shape->rank || !fv_node_reduced_axes(mean)) return -1;
    const int64_t axis = fv_node_reduced_axis(mean);
    return fv_node_reduced_axes(mean) == (1U << (unsigned)shape->rank) - (1U << (unsigned)axis) ? axis : -1;
}

static fv_shape trailing_shape(const fv_shape *shape, int64_t axis) {
    fv_shape trailing = {0};
    for (; axis < shape->rank; axis++) trailing.dims[trailing.rank++] = shape->dims[axis];
    return trailing;
}

/* The scale is the constant 1 until a Mul follows. */
static fv_tensor *layer_norm(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    fv_tensor *x = fv_match_tensor(match, "x");
    const int64_t axis = first_trailing_axis(fv_match_node(match, "mean"));
    double epsilon = 0;
    if (axis < 0 || axis != first_trailing_axis(fv_match_node(match, "variance"))) return NULL;
    const fv_shape *shape = fv_tensor_shape(x), *result = fv_output_shape(fv_match_last(match), 0);
    if (!fv_tensor_scalar(fv_match_tensor(match, "epsilon"), &epsilon) || !result || !fv_shape_equal(shape, result))
        return NULL;
    if (fv_tensor_dtype(x) != FV_F32 && fv_tensor_dtype(x) != FV_F16) return NULL; /* epsilon is a float32 */

    const fv_shape trailing = trailing_shape(shape, axis);
    fv_tensor *ones = fv_expand(graph, fv_constant_scalar(graph, fv_tensor_dtype(x), 1), &trailing);
    return fv_apply(graph, "LayerNormalization", FV_ATTRS(norm, .axis = -trailing.rank, .epsilon = (float)epsilon),
                    FV_INPUTS(x, ones));
}

/* `operand` in the shape of the node's scale, if it has that shape but for leading axes of extent 1. */
static fv_tensor *like_scale(fv_graph *graph, const fv_node *norm, fv_tensor *operand) {
    const fv_shape *shape = fv_tensor_shape(operand), *scale = fv_input_shape(norm, 1), *x = fv_input_shape(norm, 0);
    if (!shape || !scale || !x || shape->rank > x->rank || shape->rank < scale->rank) return NULL;
    const fv_shape trailing = trailing_shape(shape, shape->rank - scale->rank);
    if (!fv_shape_equal(&trailing, scale) || fv_shape_count(shape) != fv_shape_count(scale)) return NULL;
    return fv_reshaped(graph, operand, scale);
}

static fv_tensor *absorb_parameter(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *norm = fv_match_node(match, "norm");
    const bool scales = fv_match_node(match, "ones");
    fv_tensor *x = fv_node_input(norm, 0), *scale = fv_node_input(norm, 1);
    if (fv_node_input(norm, 2) || fv_output_used(norm, 1) || fv_output_used(norm, 2)) return NULL;
    fv_tensor *operand = like_scale(graph, norm, fv_match_tensor(match, "operand"));
    if (!operand) return NULL;
    return fv_apply_like(graph, norm, NULL, FV_INPUTS(x, scales ? operand : scale, scales ? NULL : operand));
}

#define CENTRED "Sub#centred($x, ReduceMean#mean($x))"
#define DEVIATION(square) "Sqrt(Add{ReduceMean#variance(" square "), $epsilon})"

fv_status fv_recognize_layer_norm(fv_graph *graph) {
    return REWRITE(graph, NULL, {"Div(" CENTRED ", " DEVIATION("Pow(#centred, 2)") ")", layer_norm},
                   {"Div(" CENTRED ", " DEVIATION("Mul(#centred, #centred)") ")", layer_norm},
                   {"Div(" CENTRED ", " DEVIATION("Pow(Sub($x, #mean), 2)") ")", layer_norm},
                   {"Mul{" CENTRED ", Reciprocal(" DEVIATION("Pow(#centred, 2)") ")}", layer_norm},
                   {"Mul{" CENTRED ", Reciprocal(" DEVIATION("Mul(#centred, #centred)") ")}", layer_norm},
                   {"Mul{LayerNormalization#norm($, Expand#ones(1)&), $operand[constant]}", absorb_parameter},
                   {"Add{LayerNormalization#norm, $operand[constant]}", absorb_parameter});
}
