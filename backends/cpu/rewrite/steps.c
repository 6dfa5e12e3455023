#include "rewrite/steps.h"

#include "kernels/kernels.h"

#include <fovea/edit.h>
#include <string.h>

enum { MOST_WORDS = 72 };

typedef struct {
    size_t struct_size;
    fv_ints words, shape;
    int64_t dtype, arithmetic;
} fv_step_attrs;
#define fv_step_defaults

static const fv_attr attributes[] = {FV_ATTR(fv_step_attrs, words, ), FV_ATTR(fv_step_attrs, shape, ),
                                     FV_ATTR(fv_step_attrs, dtype, ), FV_ATTR(fv_step_attrs, arithmetic, )};

static const fv_step_attrs *attrs_of(const fv_node *node) { return fv_node_attrs(node); }

static fv_status infer(fv_node *node) {
    const fv_step_attrs *attrs = attrs_of(node);
    fv_shape shape = {attrs->shape.count, {0}};
    FV_REQUIRE(shape.rank <= FV_MAX_RANK && attrs->words.count == MOST_WORDS, "it was not made by the cpu backend");
    for (int64_t axis = 0; axis < shape.rank; axis++) shape.dims[axis] = attrs->shape.values[axis];
    return fv_set_output(node, 0, (fv_dtype)attrs->dtype, &shape);
}

static double arithmetic(const fv_node *node) { return (double)attrs_of(node)->arithmetic; }

const void *cpu_step_details(const fv_node *node) { return attrs_of(node)->words.values; }

fv_tensor *cpu_apply_step(fv_graph *graph, const cpu_step *step, int count, fv_tensor *const inputs[]) {
    const fv_shape *shape = fv_output_shape(step->last, 0);
    int64_t words[MOST_WORDS] = {0};
    if (step->size > sizeof words)
        return fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "%s has too many details", step->type));
    memcpy(words, step->details, step->size);
    return fv_apply(graph, step->type,
                    FV_ATTRS(step, .words = {MOST_WORDS, words}, .shape = {shape->rank, shape->dims},
                             .dtype = step->dtype,
                             .arithmetic = step->arithmetic ? (int64_t)step->arithmetic : fv_shape_count(shape)),
                    count, inputs);
}

#define OMISSIBLE (FV_PORT_OPTIONAL | FV_PORT_PARAMETER)

#define STEP(type, text, ...)                                                                                          \
    {                                                                                                                  \
        .struct_size = sizeof(fv_operator_type), .name = (type), .doc = (text), .inputs = FV_PORTS(__VA_ARGS__),       \
        .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(attributes, step), .flags = FV_OP_PRIVATE, .infer = infer,           \
        .arithmetic = arithmetic                                                                                       \
    }

static const fv_operator_type types[] = {
    STEP("cpu.IntegerSum", "An 8-bit layer with the sum, or the change of encoding, that follows it", {"x"},
         {"x_scale", OMISSIBLE}, {"x_zero_point", OMISSIBLE}, {"w", FV_PORT_PARAMETER}, {"w_scale", OMISSIBLE},
         {"w_zero_point", OMISSIBLE}, {"y_scale", OMISSIBLE}, {"y_zero_point", OMISSIBLE}, {"B", OMISSIBLE},
         {"addend", FV_PORT_OPTIONAL}),
    STEP("cpu.ByteTotal", "Sums of bytes, less their zero point", {"X"}),
    STEP("cpu.ByteProduct", "The product of quantised tensors", {"A"}, {"B"}),
    STEP("cpu.ByteJoin", "Bytes side by side, in one encoding", {"parts", FV_PORT_VARIADIC}),
    STEP("cpu.Lookup", "A function of each byte", {"X"}),
    STEP("cpu.BfloatConv", "A convolution, some of whose tensors are bfloat16", {"X"}, {"W", FV_PORT_PARAMETER},
         {"B", OMISSIBLE}, {"residual", FV_PORT_OPTIONAL}, {"slope", OMISSIBLE}),
    STEP("cpu.MappedGemm", "A product of rows in another order", {"A"}, {"B", FV_PORT_PARAMETER}, {"bias", OMISSIBLE},
         {"residual", FV_PORT_OPTIONAL}, {"slope", OMISSIBLE}),
    STEP("cpu.Shuffle", "Channels of two tensors in turn", {"A"}, {"B"}),
};

fv_status cpu_register_steps(fv_registrar *registrar) {
    for (size_t i = 0; i < FV_COUNT(types); i++) FV_TRY(fv_register_operator(registrar, &types[i]));
    return FV_OK;
}

/* The rows of a product are samples without spatial axes. */
cpu_integer_layer cpu_integer_layer_of(const fv_node *node) {
    if (!fv_node_has(node, FV_OP_FUSED)) return *(const cpu_integer_layer *)cpu_step_details(node);
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, FV_INTEGER_X);
    const fv_window window = fv_node_has(node, FV_OP_WINDOW)
                                 ? fv_node_window(node)
                                 : (fv_window){.batch = fv_shape_product(x, 0, x->rank - 1)};
    return (cpu_integer_layer){.window = cpu_window_of(&window),
                               .groups = attrs->window.group,
                               .signal_bias = attrs->signal_bias,
                               .filter_bias = attrs->filter_bias,
                               .output_bias = attrs->output_bias,
                               .fixed_point = attrs->fixed_point,
                               .multiplier = attrs->scale,
                               .shift = attrs->bit_shift,
                               .low = attrs->low,
                               .high = attrs->high,
                               .is_signed = attrs->dtype == FV_I8};
}

cpu_byte_addition cpu_byte_addition_of(const fv_node *node) {
    const fv_fused_integer_add_attrs *attrs = fv_node_attrs(node);
    cpu_byte_addition addition = {.low = (int32_t)attrs->low, .high = (int32_t)attrs->high};
    for (int i = 0; i < 3; i++) {
        const fv_dtype dtype = i < 2 ? fv_input_dtype(node, i) : fv_output_dtype(node, 0);
        addition.encodings[i] =
            (cpu_encoding){attrs->scales.values[i], (int32_t)attrs->zeros.values[i], dtype == FV_I8};
    }
    return addition;
}
