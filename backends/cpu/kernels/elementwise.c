#include "compute/loops.h"
#include "kernels/kernels.h"

#include <math.h>

enum { SIMPLE_WORK = 8, FUNCTION_WORK = 32 };

typedef struct {
    const cpu_isa *isa;
    const float *inputs[2];
    float *output;
    cpu_epilogue function;
    cpu_operation operation;
    int exponent;
} elementwise_job;

static void map_piece(const void *context, const cpu_piece *piece) {
    const elementwise_job *job = context;
    int64_t offset = piece->offsets[0];
    job->isa->finish(job->inputs[0] + offset, 0, 1, piece->columns.extent,
                     &(cpu_target){job->output, offset, 0, 0, &job->function});
}

static fv_status map(const fv_call *call, cpu_epilogue function) {
    const cpu_machine *machine = cpu_machine_of(call);
    elementwise_job job = {machine->isa, {fv_call_input(call, 0)}, fv_call_output(call, 0), .function = function};
    cpu_for_pieces(machine, &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX,
                   function.function > CPU_HARD_SWISH ? FUNCTION_WORK : SIMPLE_WORK, map_piece, &job);
    return FV_OK;
}

static fv_status run_function(const fv_call *call) {
    return map(call, *(const cpu_epilogue *)fv_call_kernel(call)->data);
}

static fv_status run_clip(const fv_call *call) {
    const float *low = cpu_optional_input(call, 1), *high = cpu_optional_input(call, 2);
    return map(call,
               (cpu_epilogue){.function = CPU_CLIP, .alpha = low ? *low : -INFINITY, .beta = high ? *high : INFINITY});
}

static fv_status run_activation(const fv_call *call) {
    const fv_activation how = fv_node_activation(fv_call_node(call));
    return map(call, (cpu_epilogue){.function = (cpu_function)how.kind, .alpha = how.alpha, .beta = how.beta});
}

static fv_status supports_pair(const fv_node *node) {
    REFUSE_UNLESS(fv_node_input_count(node) == 2, "it does not have two inputs");
    return FV_OK;
}

static fv_status prepare_pair(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_output_shape(node, 0);
    int64_t strides[CPU_OPERANDS][FV_MAX_RANK];
    CREATE_STATE(cpu_nest, nest, call);
    cpu_dense_strides(shape, strides[0]);
    fv_broadcast_strides(fv_input_shape(node, 0), shape, strides[1]);
    fv_broadcast_strides(fv_input_shape(node, 1), shape, strides[2]);
    for (int64_t axis = 0; axis < shape->rank; axis++)
        cpu_nest_add(nest, (cpu_loop){shape->dims[axis], {strides[0][axis], strides[1][axis], strides[2][axis]}});
    fv_call_allow_in_place(call, fv_shape_count(fv_input_shape(node, 0)) == fv_shape_count(shape) ? 0 : 1);
    return FV_OK;
}

static void combine_piece(const void *context, const cpu_piece *piece) {
    const elementwise_job *job = context;
    cpu_operand sides[2];
    for (int i = 0; i < 2; i++)
        sides[i] = (cpu_operand){job->inputs[i] + piece->offsets[i + 1], piece->rows.strides[i + 1],
                                 !piece->columns.strides[i + 1]};
    job->isa->combine(job->operation, sides[0], sides[1], piece->rows.extent, piece->columns.extent,
                      job->output + piece->offsets[0], piece->rows.strides[0]);
}

static fv_status run_pair(const fv_call *call) {
    const cpu_machine *machine = cpu_machine_of(call);
    elementwise_job job = {machine->isa,
                           {fv_call_input(call, 0), fv_call_input(call, 1)},
                           fv_call_output(call, 0),
                           .operation = *(const cpu_operation *)fv_call_kernel(call)->data};
    cpu_for_pieces(machine, fv_call_state(call), INT64_MAX, SIMPLE_WORK, combine_piece, &job);
    return FV_OK;
}

static double exponent_of(const fv_node *node) {
    const void *exponent = fv_shape_count(fv_input_shape(node, 1)) == 1 ? fv_input_data(node, 1) : NULL;
    return exponent ? fv_load_real(exponent, fv_input_dtype(node, 1), 0) : 0;
}

static fv_status supports_power(const fv_node *node) {
    REFUSE_UNLESS(exponent_of(node) == 2 || exponent_of(node) == 3, "the exponent is not a constant 2 or 3");
    return FV_OK;
}

static fv_status prepare_power(fv_call *call) {
    return exponent_of(fv_call_node(call)) == 2 ? cpu_prepare_in_place(call) : FV_OK;
}

static void raise_piece(const void *context, const cpu_piece *piece) {
    const elementwise_job *job = context;
    float *y = job->output + piece->offsets[0];
    const cpu_operand x = {job->inputs[0] + piece->offsets[0], 0, false};
    for (int power = 2; power <= job->exponent; power++)
        job->isa->combine(CPU_TIMES, x, power > 2 ? (cpu_operand){y, 0, false} : x, 1, piece->columns.extent, y, 0);
}

static fv_status run_power(const fv_call *call) {
    const cpu_machine *machine = cpu_machine_of(call);
    const elementwise_job job = {machine->isa,
                                 {fv_call_input(call, 0)},
                                 fv_call_output(call, 0),
                                 .exponent = (int)exponent_of(fv_call_node(call))};
    cpu_for_pieces(machine, &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX, SIMPLE_WORK,
                   raise_piece, &job);
    return FV_OK;
}

#define UNARY(name, how, ...)                                                                                          \
    { .op = (name), .types = FLOATS, .prepare = cpu_prepare_in_place, .run = (how), __VA_ARGS__ }
#define FUNCTION(...)                                                                                                  \
    .data = &(const cpu_epilogue) { .function = __VA_ARGS__ }
#define ACTIVATION(number, KIND, type, ...) UNARY(type, run_activation, ),
#define BINARY(name, operation)                                                                                        \
    {                                                                                                                  \
        .op = (name), .types = FLOATS, .data = &(const cpu_operation){operation}, .supports = supports_pair,           \
        .prepare = prepare_pair, .run = run_pair                                                                       \
    }

/* clang-format off */
CPU_KERNELS(elementwise,
    UNARY("Abs", run_function, FUNCTION(CPU_ABS)),
    UNARY("Cos", run_function, FUNCTION(CPU_COSINE)),
    UNARY("Erf", run_function, FUNCTION(CPU_ERF)),
    UNARY("Exp", run_function, FUNCTION(CPU_EXP)),
    UNARY("Log", run_function, FUNCTION(CPU_LOG)),
    UNARY("Neg", run_function, FUNCTION(CPU_NEGATE)),
    UNARY("Reciprocal", run_function, FUNCTION(CPU_RECIPROCAL)),
    UNARY("Sin", run_function, FUNCTION(CPU_SINE)),
    UNARY("Sqrt", run_function, FUNCTION(CPU_SQRT)),
    FV_ACTIVATION_OPERATORS(ACTIVATION)
    UNARY("Clip", run_clip, ),
    UNARY("fused.Activation", run_activation, ),
    BINARY("Add", CPU_ADD),
    BINARY("Sub", CPU_SUBTRACT),
    BINARY("Mul", CPU_TIMES),
    BINARY("Div", CPU_DIVIDE),
    BINARY("Max", CPU_LARGER),
    BINARY("Min", CPU_SMALLER),
    BINARY("PRelu", CPU_SLOPED),
    {.op = "Pow", .types = FLOATS, .supports = supports_power, .prepare = prepare_power, .run = run_power});
/* clang-format on */
