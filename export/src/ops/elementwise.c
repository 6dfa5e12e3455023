/* Operators that broadcast. Each becomes a function of its own, for the types that it is used on. */
#include "ops/built_in.h"

#include <math.h>

enum { MOST_INPUTS = 3 };

/* The formula is of a, b and c. */
typedef struct function {
    const char *name, *formula;
} function;

/* Other types than float32 go into the name. */
static const char *name_for(fv_emitter *out, const fv_node *node, const char *name) {
    text whole = {0};
    bool only_floats = true;
    for (int i = 0; i < fv_node_input_count(node); i++) only_floats &= fv_input_dtype(node, i) == FV_F32;
    put(&whole, "model_%s", name);
    for (int i = 0; !only_floats && i < fv_node_input_count(node); i++)
        put(&whole, "_%s", fv_dtype_name(fv_input_dtype(node, i)));
    return keep_text(out, &whole);
}

static void define(fv_emitter *out, const fv_node *node, const char *name, const char *formula) {
    const int inputs = fv_node_input_count(node);
    text head = {0}, declaration = {0}, body = {0};
    put(&head, "void %s(const model_axis *axes", name);
    for (int i = 0; i < inputs; i++) put(&head, ", const void *all_%c", 'a' + i);
    put(&head, ", void *output)");
    const char *signature = keep_text(out, &head);
    put(&declaration, "%s;", signature);
    put(&body,
        "%s {\n    const model_axis inner = *innermost(axes);\n    %s *y = output;\n"
        "    for (int32_t line = 0, at[3]; find_line(axes, line, at); line++) {\n"
        "        for (int32_t i = 0; i < inner.extent; i++) {\n",
        signature, c_type(fv_output_dtype(node, 0)));
    for (int i = 0; i < inputs; i++) {
        const char *type = c_type(fv_input_dtype(node, i));
        put(&body, "            const %s %c = ((const %s *)all_%c)[at[%d] + i * inner.steps[%d]];\n", type, 'a' + i,
            type, 'a' + i, i, i);
    }
    put(&body, "            *y++ = (%s)(%s);\n        }\n    }\n}", c_type(fv_output_dtype(node, 0)), formula);
    use_file(out, "walk.h");
    fv_emit_source(out, keep_text(out, &declaration), keep_text(out, &body));
}

static fv_status emit(fv_emitter *out, const fv_node *node, const void *data) {
    static const char *const operands[] = {"", "$x0", "$x0, $x1", "$x0, $x1, $x2"};
    const function *f = data;
    const fv_shape *shape = fv_output_shape(node, 0);
    const char *name = name_for(out, node, f->name);
    int64_t steps[MOST_INPUTS][FV_MAX_RANK] = {{0}};
    walk w = {0};
    for (int i = 0; i < fv_node_input_count(node); i++) fv_broadcast_strides(fv_input_shape(node, i), shape, steps[i]);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        add_axis(&w, shape->dims[axis], steps[0][axis], steps[1][axis], steps[2][axis]);
    define(out, node, name, f->formula);
    fv_emit_statement(out, "%s(%s, %s, $y0);", name, emit_walk(out, &w), operands[fv_node_input_count(node)]);
    return FV_OK;
}

static fv_status has_c_types(const fv_node *node) {
    for (int i = 0; i < fv_node_input_count(node); i++)
        REFUSE_UNLESS(c_type(fv_input_dtype(node, i)), "C has no %s", fv_dtype_name(fv_input_dtype(node, i)));
    REFUSE_UNLESS(c_type(fv_output_dtype(node, 0)), "C has no %s", fv_dtype_name(fv_output_dtype(node, 0)));
    return FV_OK;
}

static fv_status has_two_inputs(const fv_node *node) {
    REFUSE_UNLESS(fv_node_input_count(node) == 2, "it has not two inputs");
    return has_c_types(node);
}

/* A real becomes an integer by truncating and saturating, and NaN becomes 0. */
static fv_status emit_cast(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_dtype from = fv_input_dtype(node, 0), to = fv_output_dtype(node, 0);
    const bool is_signed = FV_TYPE(to) & FV_SIGNED_TYPES;
    const int bits = 8 * (int)fv_dtype_size(to);
    text name = {0}, formula = {0};
    put(&name, "%s_from", fv_dtype_name(to));
    if (from == FV_F32) put(&name, "_float32");
    if (FV_TYPE(from) & FV_FLOAT_TYPES && FV_TYPE(to) & FV_INTEGER_TYPES) {
        const char *limit = fv_emit_float(out, ldexpf(1, bits - is_signed));
        put(&formula, "isnan(a) ? 0 : a >= %s ? %sINT%d_MAX : ", limit, is_signed ? "" : "U", bits);
        put(&formula, is_signed ? "a <= -%s ? INT%d_MIN : " : "a <= 0 ? 0 : ", limit, bits);
        put(&formula, "(%s)", c_type(to));
    }
    put(&formula, "%s", to == FV_BOOL ? "a != 0" : "a");
    return emit(out, node, &(function){keep_text(out, &name), keep_text(out, &formula)});
}

#define FUNCTION(type, name, formula, ...)                                                                             \
    { .op = (type), .data = &(const function){name, formula}, .emit = emit, __VA_ARGS__ }
#define UNARY(type, name, formula) FUNCTION(type, name, formula, .types = FLOATS, .in_place = 1)
#define BINARY(type, name, formula)                                                                                    \
    FUNCTION(type, name, formula, .types = FLOATS, .in_place = 3, .supports = has_two_inputs)
#define ON_ANY(type, name, formula) FUNCTION(type, name, formula, .supports = has_c_types)
/* Integers wrap. */
#define WRAPPING(type, name, sign) FUNCTION(type, name, "(uint64_t)a " sign " (uint64_t)b", .types = FV_INTEGER_TYPES)

const fv_export_kernel elementwise_kernels[] = {
    UNARY("Abs", "abs", "fabsf(a)"),
    UNARY("Neg", "negate", "-a"),
    UNARY("Reciprocal", "reciprocal", "1 / a"),
    UNARY("Sqrt", "sqrt", "sqrtf(a)"),
    UNARY("Exp", "exp", "expf(a)"),
    UNARY("Log", "log", "logf(a)"),
    UNARY("Erf", "erf", "erff(a)"),
    UNARY("Sin", "sin", "sinf(a)"),
    UNARY("Cos", "cos", "cosf(a)"),
    UNARY("Floor", "floor", "floorf(a)"),
    UNARY("Ceil", "ceil", "ceilf(a)"),
    UNARY("Round", "round", "nearbyintf(a)"),
    UNARY("Sign", "sign", "a > 0 ? 1 : a < 0 ? -1 : a"),
    BINARY("Add", "add", "a + b"),
    BINARY("Sub", "subtract", "a - b"),
    BINARY("Mul", "multiply", "a * b"),
    BINARY("Div", "divide", "a / b"),
    BINARY("Max", "maximum", "a > b || isnan(a) ? a : b"),
    BINARY("Min", "minimum", "a < b || isnan(a) ? a : b"),
    BINARY("PRelu", "prelu", "a < 0 ? a * b : a"),
    FUNCTION("Pow", "power", "powf(a, (float)b)", .types = FLOATS, .supports = has_c_types),
    WRAPPING("Add", "add", "+"),
    WRAPPING("Sub", "subtract", "-"),
    WRAPPING("Mul", "multiply", "*"),
    FUNCTION("Max", "maximum", "a > b ? a : b", .types = FV_INTEGER_TYPES, .supports = has_two_inputs),
    FUNCTION("Min", "minimum", "a < b ? a : b", .types = FV_INTEGER_TYPES, .supports = has_two_inputs),
    ON_ANY("Equal", "equal", "a == b"),
    ON_ANY("Less", "less", "a < b"),
    ON_ANY("LessOrEqual", "at_most", "a <= b"),
    ON_ANY("Greater", "greater", "a > b"),
    ON_ANY("GreaterOrEqual", "at_least", "a >= b"),
    ON_ANY("And", "and", "a && b"),
    ON_ANY("Or", "or", "a || b"),
    ON_ANY("Not", "not", "!a"),
    ON_ANY("Where", "where", "a ? b : c"),
    {.op = "Cast", .supports = has_c_types, .emit = emit_cast},
    {0},
};
