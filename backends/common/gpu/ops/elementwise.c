/* Elementwise operators, all on one kernel. */
#include "ops/walk.h"

#include "kernels/elementwise.h"

#include <fovea/activation.h>
#include <fovea/ops/math.h>
#include <math.h>

typedef struct operand {
    gpu_buffer buffer;
    fv_dtype dtype; /* FV_NO_DTYPE if it is absent */
    const fv_shape *shape;
} operand;

typedef struct formula {
    int operation;
    operand operands[WALK_OPERANDS];
    float alpha, beta;
} formula;

static operand input(const fv_call *call, int port) {
    const fv_node *node = fv_call_node(call);
    return (operand){GPU_INPUT(port), fv_input_dtype(node, port), fv_input_shape(node, port)};
}

static operand output(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return (operand){GPU_OUTPUT(0), fv_output_dtype(node, 0), fv_output_shape(node, 0)};
}

static bool is_real(fv_dtype dtype) { return FV_TYPE(dtype) & GPU_REAL_TYPES; }

static int choose_form(const formula *f, const gpu_walk *walk, fv_dtype result) {
    bool any_real = is_real(result) || f->operation == OPERATION_ERROR_FUNCTION || f->operation == OPERATION_EXCEEDS;
    bool all_real = is_real(result);
    for (int i = 0; i < WALK_OPERANDS; i++) {
        any_real |= is_real(f->operands[i].dtype);
        all_real &= is_real(f->operands[i].dtype) || f->operands[i].dtype == FV_NO_DTYPE;
    }
    if (!any_real) return FORM_INTEGER;
    if (f->operation > LAST_USUAL_OPERATION) return FORM_RARE;
    const bool fours = walk->rank > 0 && walk->axes[walk->rank - 1].extent % 4 == 0;
    return all_real && fours && f->operation <= LAST_WIDE_OPERATION ? FORM_WIDE : FORM_REAL;
}

/* Returns the REPEATED_BIT of each operand that does not move along the innermost axis. */
static unsigned walk_by_fours(gpu_walk *walk) {
    walk_axis *inner = &walk->axes[walk->rank - 1];
    unsigned repeated = 0;
    inner->extent /= 4;
    for (unsigned i = 0; i < WALK_OPERANDS; i++) {
        if (inner->steps[i] == 0) repeated |= (unsigned)REPEATED_BIT << 4 * i;
        inner->steps[i] *= 4;
    }
    return repeated;
}

static fv_status add_formula(fv_call *call, const formula *f, operand y) {
    const operand *x = f->operands;
    gpu_walk walk = gpu_walk_broadcast(y.shape, (const fv_shape *[]){x[0].shape, x[1].shape, x[2].shape});
    const int form = choose_form(f, &walk, y.dtype);

    unsigned types = (unsigned)y.dtype << 4U * WALK_OPERANDS;
    for (unsigned i = 0; i < WALK_OPERANDS; i++) types |= (unsigned)x[i].dtype << 4 * i;
    gpu_program program = {"elementwise", GPU_THREADS, {form}};
    if (form == FORM_WIDE) {
        types |= walk_by_fours(&walk);
        program.constants[1] = gpu_settled(call, f->operation);
        program.constants[2] = gpu_settled(call, (int32_t)types);
        program.constants[3] = walk.rank == 1;
    }
    const elementwise_params params = {.operation = f->operation, .types = (int)types, f->alpha, f->beta};
    return gpu_add_walk(call, &walk, 1,
                        GPU_DISPATCH(program, {x[0].buffer, x[1].buffer, x[2].buffer, y.buffer}, GPU_PARAMS(params),
                                     .takes_parts = true));
}

fv_status gpu_convert(fv_call *call, int64_t count, gpu_buffer source, fv_dtype from, gpu_buffer target, fv_dtype to) {
    const fv_shape *shape = FV_SHAPE(count);
    return add_formula(call, &(formula){OPERATION_CAST, {{source, from, shape}}}, (operand){target, to, shape});
}

/* A formula that is the whole operator: each thread reads an element before it writes it, so it may work in place. */
static fv_status prepare_formula(fv_call *call, const formula *f) {
    const operand y = output(call);
    for (int i = 0; i < WALK_OPERANDS; i++) {
        const operand *x = &f->operands[i];
        if (x->buffer.source == GPU_FROM_INPUT && x->dtype == y.dtype && fv_shape_equal(x->shape, y.shape))
            gpu_allow_in_place(call, x->buffer.index);
    }
    return add_formula(call, f, y);
}

static fv_status prepare_plain(fv_call *call) {
    return prepare_formula(call, &(formula){gpu_variant(call), {input(call, 0), input(call, 1), input(call, 2)}});
}

static fv_status prepare_unary(fv_call *call, int operation, float alpha, float beta) {
    return prepare_formula(call, &(formula){operation, {input(call, 0)}, alpha, beta});
}

static fv_status prepare_cast(fv_call *call) { return prepare_unary(call, OPERATION_CAST, 0, 0); }

/* Relu also takes integers, which the formulas of activations do not. */
static fv_status prepare_activation(fv_call *call) {
    const fv_activation how = fv_node_activation(fv_call_node(call));
    const bool rectifies = how.kind == FV_ACTIVATION_CLIP && how.alpha == 0 && how.beta == INFINITY;
    return prepare_unary(call, rectifies ? OPERATION_RELU : (int)how.kind, how.alpha, how.beta);
}

static fv_status prepare_clip(fv_call *call) {
    const operand x = input(call, 0);
    const operand low = input(call, 1);
    const operand high = input(call, 2);
    if (low.dtype && high.dtype) return prepare_plain(call);
    if (low.dtype) return prepare_formula(call, &(formula){OPERATION_MAXIMUM, {x, low}});
    return prepare_formula(call, &(formula){high.dtype ? OPERATION_MINIMUM : OPERATION_CAST, {x, high}});
}

static fv_status prepare_binarizer(fv_call *call) {
    const fv_binarizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return prepare_unary(call, OPERATION_EXCEEDS, attrs->threshold, 0);
}

static fv_status prepare_is_inf(fv_call *call) {
    const fv_is_inf_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return prepare_unary(call, OPERATION_IS_INFINITE, (float)attrs->detect_negative, (float)attrs->detect_positive);
}

static fv_status prepare_binary(fv_call *call, int operation) {
    return prepare_formula(call, &(formula){operation, {input(call, 0), input(call, 1)}});
}

static fv_status prepare_mod(fv_call *call) {
    const fv_mod_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return prepare_binary(call, attrs->fmod ? OPERATION_REMAINDER : OPERATION_MODULUS);
}

static fv_status prepare_shift(fv_call *call) {
    const fv_bit_shift_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return prepare_binary(call, attrs->direction == FV_SHIFT_LEFT ? OPERATION_SHIFT_LEFT : OPERATION_SHIFT_RIGHT);
}

static fv_status supports_pair(const fv_node *node) {
    return fv_node_input_count(node) == 2 ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "the kernel takes two inputs");
}

#define ACTIVATION(number, KIND, type, ...)                                                                            \
    {type, (number) == FV_ACTIVATION_CLIP ? 0 : GPU_REAL_TYPES, prepare_activation},

const gpu_operator gpu_elementwise_operators[] = {
    {"Abs", .prepare = prepare_plain, .variant = OPERATION_ABSOLUTE},
    {"Acos", .prepare = prepare_plain, .variant = OPERATION_ARC_COSINE},
    {"Acosh", .prepare = prepare_plain, .variant = OPERATION_AREA_COSINE},
    {"Add", .prepare = prepare_plain, .variant = OPERATION_ADD},
    {"And", .prepare = prepare_plain, .variant = OPERATION_MINIMUM},
    {"Asin", .prepare = prepare_plain, .variant = OPERATION_ARC_SINE},
    {"Asinh", .prepare = prepare_plain, .variant = OPERATION_AREA_SINE},
    {"Atan", .prepare = prepare_plain, .variant = OPERATION_ARC_TANGENT},
    {"Atanh", .prepare = prepare_plain, .variant = OPERATION_AREA_TANGENT},
    {"Binarizer", .prepare = prepare_binarizer},
    {"BitShift", .prepare = prepare_shift},
    {"BitwiseAnd", .prepare = prepare_plain, .variant = OPERATION_AND},
    {"BitwiseNot", .prepare = prepare_plain, .variant = OPERATION_COMPLEMENT},
    {"BitwiseOr", .prepare = prepare_plain, .variant = OPERATION_OR},
    {"BitwiseXor", .prepare = prepare_plain, .variant = OPERATION_XOR},
    {"Cast", .prepare = prepare_cast},
    {"Ceil", .prepare = prepare_plain, .variant = OPERATION_CEIL},
    {"Clip", .prepare = prepare_clip, .variant = OPERATION_CLIP},
    {"Cos", .prepare = prepare_plain, .variant = OPERATION_COSINE},
    {"Cosh", .prepare = prepare_plain, .variant = OPERATION_HYPERBOLIC_COSINE},
    {"Div", .prepare = prepare_plain, .variant = OPERATION_DIVIDE},
    {"Equal", .prepare = prepare_plain, .variant = OPERATION_EQUAL},
    {"Erf", .prepare = prepare_plain, .variant = OPERATION_ERROR_FUNCTION},
    {"Exp", .prepare = prepare_plain, .variant = OPERATION_EXPONENTIAL},
    {"Floor", .prepare = prepare_plain, .variant = OPERATION_FLOOR},
    {"Greater", .prepare = prepare_plain, .variant = OPERATION_GREATER},
    {"GreaterOrEqual", .prepare = prepare_plain, .variant = OPERATION_GREATER_OR_EQUAL},
    {"IsInf", .prepare = prepare_is_inf},
    {"IsNaN", .prepare = prepare_plain, .variant = OPERATION_IS_NAN},
    {"Less", .prepare = prepare_plain, .variant = OPERATION_LESS},
    {"LessOrEqual", .prepare = prepare_plain, .variant = OPERATION_LESS_OR_EQUAL},
    {"Log", .prepare = prepare_plain, .variant = OPERATION_LOGARITHM},
    {"Max", .prepare = prepare_plain, supports_pair, .variant = OPERATION_MAXIMUM},
    {"Min", .prepare = prepare_plain, supports_pair, .variant = OPERATION_MINIMUM},
    {"Mod", .prepare = prepare_mod},
    {"Mul", .prepare = prepare_plain, .variant = OPERATION_MULTIPLY},
    {"Neg", .prepare = prepare_plain, .variant = OPERATION_NEGATE},
    {"Not", .prepare = prepare_plain, .variant = OPERATION_EQUAL}, /* an absent operand is 0 */
    {"Or", .prepare = prepare_plain, .variant = OPERATION_MAXIMUM},
    {"PRelu", .prepare = prepare_plain, .variant = OPERATION_PRELU},
    {"Pow", .prepare = prepare_plain, .variant = OPERATION_POWER},
    {"Reciprocal", .prepare = prepare_plain, .variant = OPERATION_RECIPROCAL},
    {"Round", .prepare = prepare_plain, .variant = OPERATION_ROUND},
    {"Sign", .prepare = prepare_plain, .variant = OPERATION_SIGN},
    {"Sin", .prepare = prepare_plain, .variant = OPERATION_SINE},
    {"Sinh", .prepare = prepare_plain, .variant = OPERATION_HYPERBOLIC_SINE},
    {"Sqrt", .prepare = prepare_plain, .variant = OPERATION_ROOT},
    {"Sub", .prepare = prepare_plain, .variant = OPERATION_SUBTRACT},
    {"Tan", .prepare = prepare_plain, .variant = OPERATION_TANGENT},
    {"Where", .prepare = prepare_plain, .variant = OPERATION_WHERE},
    {"Xor", .prepare = prepare_plain, .variant = OPERATION_XOR},
    {"fused.Activation", GPU_REAL_TYPES, prepare_activation},
    FV_ACTIVATION_OPERATORS(ACTIVATION){NULL},
};
