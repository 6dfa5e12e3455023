/* Elementwise operators, reductions and matrix products. */
#include "maker.h"

#include <fovea/activation.h>
#include <fovea/operator_type.h>

/* float32 first, so that a single round checks that. */
static fv_dtype number_type(maker *m) { return m->round % 4 == 3 ? ONE_OF(m, FV_I32, FV_I64) : FV_F32; }

static void unary_in(maker *m, const void *attrs, double low, double high) {
    const fv_shape shape = any_shape(m, m->round == 0, 5);
    result(m, apply(m, attrs, FV_INPUTS(input_in(m, FV_F32, &shape, low, high))));
}

static void unary(maker *m) { unary_in(m, NULL, -4, 4); }
static void positive(maker *m) { unary_in(m, NULL, 0.125, 8); }
static void rounding(maker *m) {
    m->grid = 0.25;
    unary(m);
}

/* Every other round goes far enough out for an exponential to overflow. The grid keeps clear of steps. */
static void activation(maker *m) {
    const fv_operator_type *type = fv_operator_type_find(m->op);
    const fv_activation_attrs *real =
        FV_SIZED(fv_activation_attrs, .alpha = (float)between(m, 1, 12) / 8, .beta = (float)between(m, 1, 7) / 8);
    const void *chosen = FV_ATTRS(gelu, .approximate = (m->round + m->round / 2) % 2);
    m->grid = 1.0 / 16;
    const double far = m->round % 2 ? 100 : 6;
    unary_in(m, !type->attr_count ? NULL : type->attrs->type == FV_VALUE_FLOAT ? real : chosen, -far, far);
}

static void cast(maker *m) {
    m->grid = 0.25;
    const fv_shape shape = any_shape(m, 1, 4);
    const fv_dtype from = m->round % 2 ? ONE_OF(m, FV_F16, FV_I32, FV_I64, FV_I8, FV_U8, FV_BOOL) : FV_F32;
    const fv_dtype to = from == FV_F32 ? ONE_OF(m, FV_F16, FV_I32, FV_I64, FV_I8, FV_BOOL) : FV_F32;
    fv_tensor *x = input(m, from, &shape);
    result(m, is(m, "Cast") ? fv_cast(m->graph, x, to) : apply(m, NULL, FV_INPUTS(x, input(m, to, FV_SHAPE(2)))));
}

static void logical_not(maker *m) {
    const fv_shape shape = any_shape(m, 1, 5);
    result(m, apply(m, NULL, FV_INPUTS(input(m, FV_BOOL, &shape))));
}

/* Operands that broadcast against one another, of which all but one may be constants. */
static void operands(maker *m, fv_dtype dtype, int count, fv_tensor *made[]) {
    const fv_shape shape = any_shape(m, 1, 5);
    const int64_t whole = between(m, 0, count - 1);
    for (int i = 0; i < count; i++) {
        const fv_shape own = i == whole || !between(m, 0, 3) ? shape : narrower(m, &shape);
        made[i] = i == whole || coin(m) ? input(m, dtype, &own) : constant(m, dtype, &own);
    }
}

static void combine(maker *m, fv_dtype dtype, int count) {
    fv_tensor *inputs[4];
    operands(m, dtype, count, inputs);
    result(m, apply(m, NULL, count, inputs));
}

static void binary(maker *m) { combine(m, number_type(m), 2); }
static void variadic(maker *m) { combine(m, FV_F32, 1 + (m->round + 1) % 4); }
static void logical(maker *m) { combine(m, FV_BOOL, 2); }

static void comparison(maker *m) {
    m->grid = 1;
    binary(m);
}

static void quotient(maker *m) {
    const fv_shape shape = any_shape(m, 1, 5), other = narrower(m, &shape);
    const fv_dtype dtype = number_type(m);
    fv_tensor *x = input(m, dtype, &shape);
    result(m,
           apply(m, NULL,
                 FV_INPUTS(x, m->round % 2 ? input_in(m, dtype, &other, -9, -1) : input_in(m, dtype, &other, 1, 9))));
}

/* Odd rounds raise negative numbers too, to whole powers. */
static void power(maker *m) {
    const fv_shape shape = any_shape(m, 1, 4), other = narrower(m, &shape);
    fv_tensor *x = input_in(m, FV_F32, &shape, m->round % 2 ? -3 : 0.25, 3);
    fv_tensor *exponent = m->round % 2 ? fv_constant_scalar(m->graph, FV_F32, (double)between(m, 2, 3))
                                       : input_in(m, FV_F32, &other, -2, 2);
    result(m, apply(m, NULL, FV_INPUTS(x, exponent)));
}

static void prelu(maker *m) {
    const fv_shape shape = any_shape(m, 1, 5), slope = narrower(m, &shape);
    fv_tensor *x = input(m, FV_F32, &shape);
    result(m, fv_prelu(m->graph, x, constant_in(m, FV_F32, &slope, -1, 1)));
}

static void clip(maker *m) {
    const fv_shape shape = any_shape(m, 1, 5);
    fv_tensor *x = input(m, FV_F32, &shape);
    fv_tensor *low = m->round % 4 == 1 ? NULL : constant_in(m, FV_F32, FV_SCALAR, -3, 0);
    fv_tensor *high = m->round % 4 == 2 ? NULL : (coin(m) ? input_in : constant_in)(m, FV_F32, FV_SCALAR, 0, 3);
    result(m, fv_clip(m->graph, x, low, high));
}

static void where(maker *m) {
    fv_tensor *choices[2];
    operands(m, number_type(m), 2, choices);
    if (!choices[0]) return;
    const fv_shape condition = narrower(m, fv_tensor_shape(choices[0]));
    result(m, fv_where(m->graph, input(m, FV_BOOL, &condition), choices[0], choices[1]));
}

static void reduction(maker *m) {
    const fv_shape shape = any_shape(m, 1, 5);
    int64_t axes[FV_MAX_RANK], count = 0;
    for (int64_t i = 0; i < shape.rank; i++)
        if (coin(m)) axes[count++] = coin(m) ? i : i - shape.rank;
    fv_tensor *x = input(m, FV_F32, &shape), *list = count ? fv_constant_ints(m->graph, count, axes) : NULL;
    fv_reduce_attrs attrs = *FV_ATTRS(reduce, .keepdims = coin(m));
    attrs.noop_with_empty_axes = seldom(m);
    result(m, apply(m, &attrs, FV_INPUTS(x, list)));
}

static void arg_extreme(maker *m) {
    m->grid = 1;
    const fv_shape shape = any_shape(m, 1, 4);
    fv_tensor *x = input(m, FV_F32, &shape);
    const int64_t axis = any_axis(m, &shape);
    result(m, apply(m, FV_ATTRS(arg, .axis = axis, .keepdims = coin(m), .select_last_index = m->round % 2), 1, &x));
}

static void softmax(maker *m) {
    const fv_shape shape = any_shape(m, 1, 4);
    const double middle = m->round % 2 ? 100 : 0;
    m->grid = 0.125;
    fv_tensor *x = input_in(m, FV_F32, &shape, middle - 4, middle + 4);
    result(m, apply(m, FV_ATTRS(softmax, .axis = any_axis(m, &shape)), 1, &x));
}

static fv_shape matrices(maker *m, const fv_shape *batch, int64_t rows, int64_t columns) {
    fv_shape shape = narrower(m, batch);
    shape.dims[shape.rank++] = rows;
    shape.dims[shape.rank++] = columns;
    return shape;
}

static void matmul(maker *m) {
    const int64_t rows = awkward(m), depth = awkward(m), columns = awkward(m);
    const fv_shape *batch = FV_SHAPE(2, 3);
    const fv_shape a = m->round % 5 == 3 ? *FV_SHAPE(depth) : matrices(m, batch, rows, depth);
    const fv_shape b = m->round % 5 == 4 ? *FV_SHAPE(depth) : matrices(m, batch, depth, columns);
    fv_tensor *x = input(m, FV_F32, &a);
    result(m, fv_matmul(m->graph, x, coin(m) ? weights(m, &b, depth) : input_in(m, FV_F32, &b, -1, 1)));
}

static void gemm(maker *m) {
    const int64_t rows = awkward(m), depth = awkward(m), columns = awkward(m), flips = between(m, 0, 3);
    fv_gemm_attrs attrs = *FV_ATTRS(gemm, .transA = flips / 2, .transB = flips % 2);
    attrs.alpha = (float)ONE_OF(m, 2, 2, -1) / 2;
    attrs.beta = (float)ONE_OF(m, 2, 2, 0, 3) / 2;
    const fv_shape b = *(attrs.transB ? FV_SHAPE(columns, depth) : FV_SHAPE(depth, columns));
    const fv_shape c = narrower(m, FV_SHAPE(rows, columns));
    fv_tensor *x = input(m, FV_F32, attrs.transA ? FV_SHAPE(depth, rows) : FV_SHAPE(rows, depth));
    fv_tensor *w = coin(m) ? weights(m, &b, depth) : input_in(m, FV_F32, &b, -1, 1);
    result(m, fv_gemm(m->graph, x, w, m->round % 4 == 3 ? NULL : (coin(m) ? input : constant)(m, FV_F32, &c), &attrs));
}

static void einsum(maker *m) {
    static const char *const equations[] = {"bij,bjk->bik", "bik,bjk->bji", "ij,jk",
                                            "iij->ji",      "bi,ij,bj->b",  "bij->j"};
    const char *equation = equations[(size_t)m->round % FV_COUNT(equations)];
    int64_t extents['k' - 'b' + 1];
    for (size_t i = 0; i < FV_COUNT(extents); i++) extents[i] = i ? 1 + awkward(m) / 2 : between(m, 1, 3);
    fv_tensor *inputs[3];
    int count = 0;
    for (const char *at = equation; at == equation || at[-1] == ','; at++) {
        fv_shape shape = {0};
        for (; *at >= 'b'; at++) shape.dims[shape.rank++] = extents[*at - 'b'];
        inputs[count++] = input_in(m, FV_F32, &shape, -1, 1);
    }
    result(m, fv_einsum(m->graph, equation, count, inputs));
}

static void integer_matmul(maker *m) {
    const int64_t rows = awkward(m), depth = awkward(m), columns = awkward(m);
    const fv_dtype left = coin(m) ? FV_U8 : FV_I8, right = coin(m) ? FV_U8 : FV_I8;
    const fv_shape shape = matrices(m, FV_SHAPE(2), rows, depth), *each = m->round % 2 ? FV_SHAPE(columns) : FV_SCALAR;
    fv_tensor *a = input(m, left, &shape), *a_zero = constant(m, left, FV_SCALAR);
    fv_tensor *b = constant(m, right, FV_SHAPE(depth, columns)), *b_zero = constant(m, right, each);
    if (is(m, "MatMulInteger")) {
        result(m, apply(m, NULL, FV_INPUTS(a, b, a_zero, b_zero)));
        return;
    }
    m->slack = 1;
    fv_tensor *a_scale = constant_in(m, FV_F32, FV_SCALAR, 0.02, 0.04),
              *b_scale = constant_in(m, FV_F32, each, 0.02, 0.04);
    fv_tensor *scale = constant_in(m, FV_F32, FV_SCALAR, 1, 2), *zero = constant(m, left, FV_SCALAR);
    result(m, apply(m, NULL, FV_INPUTS(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero)));
}

#define ACTIVATION(number, KIND, type, ...) {type, activation},

/* clang-format off */
const check math_checks[] = {
    {"Abs", unary}, {"Neg", unary}, {"Exp", unary}, {"Erf", unary}, {"Sin", unary}, {"Cos", unary},
    {"Identity", unary}, {"Dropout", unary},
    {"Log", positive}, {"Sqrt", positive}, {"Reciprocal", positive},
    {"Ceil", rounding}, {"Floor", rounding}, {"Round", rounding}, {"Sign", rounding},
    FV_ACTIVATION_OPERATORS(ACTIVATION)
    {"Cast", cast}, {"CastLike", cast}, {"Not", logical_not}, {"And", logical}, {"Or", logical},
    {"Add", binary}, {"Sub", binary}, {"Mul", binary}, {"Div", quotient}, {"Pow", power},
    {"Max", variadic}, {"Min", variadic}, {"Sum", variadic}, {"Mean", variadic},
    {"Equal", comparison}, {"Greater", comparison}, {"GreaterOrEqual", comparison}, {"Less", comparison},
    {"LessOrEqual", comparison}, {"PRelu", prelu}, {"Clip", clip}, {"Where", where},
    {"ReduceSum", reduction}, {"ReduceMean", reduction}, {"ReduceMax", reduction}, {"ReduceMin", reduction},
    {"ReduceL2", reduction}, {"ArgMax", arg_extreme}, {"ArgMin", arg_extreme},
    {"Softmax", softmax}, {"LogSoftmax", softmax},
    {"MatMul", matmul}, {"Gemm", gemm}, {"Einsum", einsum},
    {"MatMulInteger", integer_matmul}, {"QLinearMatMul", integer_matmul},
    {NULL, NULL},
};
/* clang-format on */
