/* Every elementwise operator: one loop that broadcasts, and a formula for each operator and kind of number. */
#include "functions.h"
#include "lanes.h"

#include <string.h>

enum { MOST_INPUTS = WALK_OPERANDS - 1 };

typedef struct piece {
    const fv_node *node;
    int64_t count;
    lane inputs[MOST_INPUTS][LANES], output[LANES];
} piece;

typedef void (*formula)(piece *work);

/* How a node is computed: the kinds in which the formula reads and writes. */
typedef struct method {
    formula apply;
    lane_kind inputs[MOST_INPUTS], output;
} method;

static fv_status map(const fv_call *call, method how) {
    piece work = {fv_call_node(call)};
    const int count = fv_node_input_count(work.node);
    const fv_shape *shape = fv_output_shape(work.node, 0);
    int64_t strides[WALK_OPERANDS][FV_MAX_RANK];
    fv_broadcast_strides(shape, shape, strides[0]);
    for (int i = 0; i < count; i++) {
        const fv_shape *own = fv_input_shape(work.node, i);
        fv_broadcast_strides(own ? own : FV_SCALAR, shape, strides[1 + i]);
    }

    walk path = walk_over(shape, LANES, 1 + count, (const int64_t *[]){strides[0], strides[1], strides[2], strides[3]});
    do {
        work.count = path.count;
        for (int i = 0; i < count; i++)
            lanes_load(work.inputs[i], how.inputs[i], strand_of_input(call, i, path.offsets[1 + i], path.steps[1 + i]),
                       work.count);
        how.apply(&work);
        lanes_store(work.output, how.output, strand_of_output(call, 0, path.offsets[0], path.steps[0]), work.count);
    } while (walk_next(&path));
    return FV_OK;
}

static lane_kind input_kind(const fv_call *call, int index) {
    return lane_kind_of(fv_input_dtype(fv_call_node(call), index));
}

/* The kernel's data is a formula for each kind. Integers that have none are computed as reals. */
static fv_status run(const fv_call *call) {
    const formula *formulas = fv_call_kernel(call)->data;
    const lane_kind kind = formulas[input_kind(call, 0)] ? input_kind(call, 0) : REAL;
    const bool test = fv_output_dtype(fv_call_node(call), 0) == FV_BOOL;
    return map(call, (method){formulas[kind], {kind, kind, kind}, test ? NATURAL : kind});
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_dtype(node, i) == fv_output_dtype(node, 0)) fv_call_allow_in_place(call, i);
    return FV_OK;
}

/* Formulas are expressions in X, Y and Z, the lanes of the inputs. */
#define X work->inputs[0][i]
#define Y work->inputs[1][i]
#define Z work->inputs[2][i]
#define FORMULA(name, member, expression)                                                                              \
    static void name(piece *work) {                                                                                    \
        for (int64_t i = 0; i < work->count; i++) work->output[i].member = (expression);                               \
    }
/* The same, with the node's attributes as `attrs`. */
#define FORMULA_WITH(kind, name, member, expression)                                                                   \
    static void name(piece *work) {                                                                                    \
        const fv_##kind##_attrs *attrs = fv_node_attrs(work->node);                                                    \
        for (int64_t i = 0; i < work->count; i++) work->output[i].member = (expression);                               \
    }
#define LIBRARY(function) FORMULA(real_##function, real, function(X.real))
#define COMPARISON(name, relation)                                                                                     \
    FORMULA(real_##name, natural, X.real relation Y.real)                                                              \
    FORMULA(integer_##name, natural, X.integer relation Y.integer)                                                     \
    FORMULA(natural_##name, natural, X.natural relation Y.natural)
/* Unsigned arithmetic wraps, and gives the right bits for signed numbers too. */
#define RING(name, sign)                                                                                               \
    FORMULA(real_##name, real, X.real sign Y.real)                                                                     \
    FORMULA(bits_##name, natural, X.natural sign Y.natural)

static double sign_of(double x) { return x == 0 || isnan(x) ? x : copysign(1, x); }

static void real_activation(piece *work) {
    const fv_activation how = fv_node_activation(work->node);
    for (int64_t i = 0; i < work->count; i++) work->output[i].real = activation(how.kind, X.real, how.alpha, how.beta);
}

/* Division by 0 and of the least integer by -1 would trap. */
static int64_t quotient(int64_t a, int64_t b) {
    if (b == -1) return (int64_t)(0 - (uint64_t)a);
    return b == 0 ? 0 : a / b;
}

static int64_t integer_remainder(int64_t a, int64_t b, bool like_dividend) {
    const int64_t rest = b == 0 || b == -1 ? 0 : a % b;
    return like_dividend || rest == 0 || (rest < 0) == (b < 0) ? rest : rest + b;
}

static double real_remainder(double a, double b, bool like_dividend) {
    const double rest = fmod(a, b);
    return like_dividend || rest == 0 || (rest < 0) == (b < 0) ? rest : rest + b;
}

static uint64_t shifted(uint64_t x, uint64_t places, int64_t direction) {
    if (places >= 64) return 0;
    return direction == FV_SHIFT_LEFT ? x << places : x >> places;
}

static uint64_t power(uint64_t base, uint64_t exponent) {
    uint64_t result = 1;
    for (; exponent; exponent >>= 1U, base *= base)
        if (exponent & 1U) result *= base;
    return result;
}

/* A negative power truncates to 0 unless the base is 1 or -1. */
static uint64_t signed_power(lane base, lane exponent) {
    return exponent.integer >= 0 || base.integer == 1 || base.integer == -1 ? power(base.natural, exponent.natural) : 0;
}

/* clang-format off */
LIBRARY(fabs) LIBRARY(ceil) LIBRARY(floor) LIBRARY(nearbyint) LIBRARY(sqrt) LIBRARY(exp) LIBRARY(log) LIBRARY(erf)
LIBRARY(sin) LIBRARY(cos) LIBRARY(tan) LIBRARY(asin) LIBRARY(acos) LIBRARY(atan)
LIBRARY(sinh) LIBRARY(cosh) LIBRARY(asinh) LIBRARY(acosh) LIBRARY(atanh)
LIBRARY(sign_of)

FORMULA(same, natural, X.natural)
FORMULA(integer_abs, natural, X.integer < 0 ? 0 - X.natural : X.natural)
FORMULA(real_neg, real, -X.real)
FORMULA(bits_neg, natural, 0 - X.natural)
FORMULA(integer_sign, integer, (X.integer > 0) - (X.integer < 0))
FORMULA(natural_sign, natural, X.natural > 0)
FORMULA(real_reciprocal, real, 1 / X.real)
FORMULA(logical_not, natural, !X.natural)
FORMULA(bits_not, natural, ~X.natural)
FORMULA(real_is_nan, natural, isnan(X.real) != 0)
FORMULA_WITH(is_inf, real_is_inf, natural,
             isinf(X.real) && (X.real < 0 ? attrs->detect_negative : attrs->detect_positive))

FORMULA(integer_relu, integer, fv_max(X.integer, 0))
FORMULA_WITH(binarizer, real_binarizer, real, X.real > attrs->threshold)

RING(add, +) RING(sub, -) RING(mul, *)
COMPARISON(equal, ==) COMPARISON(less, <) COMPARISON(at_most, <=) COMPARISON(greater, >) COMPARISON(at_least, >=)

FORMULA(real_div, real, X.real / Y.real)
FORMULA(integer_div, integer, quotient(X.integer, Y.integer))
FORMULA(natural_div, natural, Y.natural ? X.natural / Y.natural : 0)
FORMULA_WITH(mod, real_mod, real, real_remainder(X.real, Y.real, attrs->fmod))
FORMULA_WITH(mod, integer_mod, integer, integer_remainder(X.integer, Y.integer, attrs->fmod))
FORMULA(natural_mod, natural, Y.natural ? X.natural % Y.natural : 0)
FORMULA(real_max, real, larger(X.real, Y.real))
FORMULA(integer_max, integer, fv_max(X.integer, Y.integer))
FORMULA(natural_max, natural, X.natural > Y.natural ? X.natural : Y.natural)
FORMULA(real_min, real, smaller(X.real, Y.real))
FORMULA(integer_min, integer, fv_min(X.integer, Y.integer))
FORMULA(natural_min, natural, X.natural < Y.natural ? X.natural : Y.natural)
FORMULA(real_prelu, real, leaky(X.real, Y.real))
FORMULA(integer_prelu, natural, X.integer < 0 ? X.natural * Y.natural : X.natural)
FORMULA(bits_and, natural, X.natural & Y.natural)
FORMULA(bits_or, natural, X.natural | Y.natural)
FORMULA(bits_xor, natural, X.natural ^ Y.natural)
FORMULA_WITH(bit_shift, bits_shift, natural, shifted(X.natural, Y.natural, attrs->direction))
FORMULA(real_pow, real, Y.real == 2 ? X.real * X.real : pow(X.real, Y.real))
FORMULA(integer_pow, natural, signed_power(X, Y))
FORMULA(natural_pow, natural, power(X.natural, Y.natural))
FORMULA(bits_where, natural, X.natural ? Y.natural : Z.natural)
    /* clang-format on */

    /* The larger of x and min, and then the smaller of that and max. */
    static void clip(piece *work) {
    static const formula bounds[][LANE_KINDS] = {{real_max, integer_max, natural_max},
                                                 {real_min, integer_min, natural_min}};
    const lane_kind kind = lane_kind_of(fv_input_dtype(work->node, 0));
    const size_t bytes = (size_t)work->count * sizeof(lane);
    for (int side = 0; side < 2; side++) {
        if (!fv_node_input(work->node, 1 + side)) continue;
        memmove(work->inputs[1], work->inputs[1 + side], bytes);
        bounds[side][kind](work);
        memcpy(work->inputs[0], work->output, bytes);
    }
    same(work);
}

/* Storing rounds to the nearest. */
static double to_power(double x, const fv_cast_attrs *attrs) {
    const double least = 1 / fv_dtype_largest(FV_F8_E8M0);
    if (fabs(x) < least) return attrs->saturate ? least : NAN;
    if (!isfinite(x) || attrs->round_mode == FV_SCALE_NEAREST) return fabs(x);
    const double below = ldexp(1, ilogb(x));
    return attrs->round_mode == FV_SCALE_UP && fabs(x) > below ? 2 * below : below;
}

static void to_small_float(piece *work) {
    const fv_cast_attrs *attrs = fv_node_attrs(work->node);
    for (int64_t i = 0; i < work->count; i++)
        work->output[i].real = attrs->to == FV_F8_E8M0 ? to_power(X.real, attrs) : X.real;
    if (attrs->saturate) lanes_saturate(work->output, (fv_dtype)attrs->to, work->count);
}

/* ONNX has these rounded, and then keep their low bits. */
FORMULA(to_small_integer, integer, isfinite(X.real) ? (int64_t)fmod(nearbyint(X.real), 256) : 0)

static fv_status run_cast(const fv_call *call) {
    const uint32_t to = FV_TYPE(fv_output_dtype(fv_call_node(call), 0));
    if (to & FV_SMALL_FLOAT_TYPES) return map(call, (method){to_small_float, {REAL}, REAL});
    if (to & FV_SMALL_INTEGER_TYPES && input_kind(call, 0) == REAL)
        return map(call, (method){to_small_integer, {REAL}, INTEGER});
    return map(call, (method){same, {input_kind(call, 0)}, input_kind(call, 0)});
}

static fv_status run_where(const fv_call *call) {
    const lane_kind kind = input_kind(call, 1);
    return map(call, (method){bits_where, {NATURAL, kind, kind}, kind});
}

static fv_status run_pow(const fv_call *call) {
    const lane_kind base = input_kind(call, 0);
    const lane_kind exponent = input_kind(call, 1);
    if (base == REAL || exponent == REAL) return map(call, (method){real_pow, {REAL, REAL}, REAL});
    return map(call, (method){exponent == INTEGER ? integer_pow : natural_pow, {base, exponent}, base});
}

static fv_status supports_pair(const fv_node *node) {
    return fv_node_input_count(node) == 2 ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "it takes two inputs");
}

#define FORMULAS(...) .prepare = prepare, .run = run, .data = ((const formula[LANE_KINDS]){__VA_ARGS__})
#define EVERY_KIND(name) FORMULAS(real_##name, integer_##name, natural_##name)
#define ACTIVATION(number, KIND, type, ...)                                                                            \
    {.op = (type), FORMULAS(real_activation, (number) == FV_ACTIVATION_CLIP ? integer_relu : NULL)},
#define BITS(name) FORMULAS(NULL, name, name)

/* clang-format off */
KERNELS(elementwise,
    {.op = "Abs", FORMULAS(real_fabs, integer_abs, same)},
    {.op = "Neg", FORMULAS(real_neg, bits_neg)},
    {.op = "Sign", FORMULAS(real_sign_of, integer_sign, natural_sign)},
    {.op = "Ceil", FORMULAS(real_ceil)},
    {.op = "Floor", FORMULAS(real_floor)},
    {.op = "Round", FORMULAS(real_nearbyint)},
    {.op = "Reciprocal", FORMULAS(real_reciprocal)},
    {.op = "Sqrt", FORMULAS(real_sqrt)},
    {.op = "Exp", FORMULAS(real_exp)},
    {.op = "Log", FORMULAS(real_log)},
    {.op = "Erf", FORMULAS(real_erf)},
    {.op = "Sin", FORMULAS(real_sin)},
    {.op = "Cos", FORMULAS(real_cos)},
    {.op = "Tan", FORMULAS(real_tan)},
    {.op = "Asin", FORMULAS(real_asin)},
    {.op = "Acos", FORMULAS(real_acos)},
    {.op = "Atan", FORMULAS(real_atan)},
    {.op = "Sinh", FORMULAS(real_sinh)},
    {.op = "Cosh", FORMULAS(real_cosh)},
    {.op = "Asinh", FORMULAS(real_asinh)},
    {.op = "Acosh", FORMULAS(real_acosh)},
    {.op = "Atanh", FORMULAS(real_atanh)},
    {.op = "Not", BITS(logical_not)},
    {.op = "BitwiseNot", BITS(bits_not)},
    {.op = "IsNaN", FORMULAS(real_is_nan)},
    {.op = "IsInf", FORMULAS(real_is_inf)},
    FV_ACTIVATION_OPERATORS(ACTIVATION)
    {.op = "Binarizer", FORMULAS(real_binarizer)},
    {.op = "Add", FORMULAS(real_add, bits_add, bits_add)},
    {.op = "Sub", FORMULAS(real_sub, bits_sub, bits_sub)},
    {.op = "Mul", FORMULAS(real_mul, bits_mul, bits_mul)},
    {.op = "Div", EVERY_KIND(div)},
    {.op = "Mod", EVERY_KIND(mod)},
    {.op = "Max", EVERY_KIND(max), .supports = supports_pair},
    {.op = "Min", EVERY_KIND(min), .supports = supports_pair},
    {.op = "Equal", .types = FV_ALL_TYPES, EVERY_KIND(equal)},
    {.op = "Less", EVERY_KIND(less)},
    {.op = "LessOrEqual", EVERY_KIND(at_most)},
    {.op = "Greater", EVERY_KIND(greater)},
    {.op = "GreaterOrEqual", EVERY_KIND(at_least)},
    {.op = "And", BITS(bits_and)},
    {.op = "Or", BITS(bits_or)},
    {.op = "Xor", BITS(bits_xor)},
    {.op = "BitwiseAnd", BITS(bits_and)},
    {.op = "BitwiseOr", BITS(bits_or)},
    {.op = "BitwiseXor", BITS(bits_xor)},
    {.op = "BitShift", BITS(bits_shift)},
    {.op = "PRelu", FORMULAS(real_prelu, integer_prelu, same)},
    {.op = "Clip", FORMULAS(clip, clip, clip)},
    {.op = "Pow", .prepare = prepare, .run = run_pow},
    {.op = "Where", .prepare = prepare, .run = run_where},
    {.op = "Cast", .types = FV_ALL_TYPES | FV_SMALL_TYPES, .prepare = prepare, .run = run_cast});
/* clang-format on */
