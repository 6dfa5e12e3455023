#include "kernels/kernels.h"

#include "compute/loops.h"

#include <math.h>
#include <stdio.h>

_Static_assert((int)CPU_EXPANDED_FORM == FV_PACKING_EXPANDED && (int)CPU_PLAIN_FORM == FV_PACKING_PLAIN, "the same");
_Static_assert((int)CPU_MOST_LOOPS >= FV_MAX_RANK, "a nest has a loop for each axis");

/* Those of a recent core, not measured, so that a plan is the same every time. Memory is shared, and soon saturated. */
void cpu_state_speeds(const cpu_machine *machine, fv_device_limits *limits) {
    const double threads = (double)machine->threads;
    limits->flops = 1e10 * (double)machine->isa->lanes * threads;
    limits->bandwidth = 1e10 * (1 + fmin(threads, 15));
    limits->latency = threads > 1 ? 4e-7 * (1 + threads) : 5e-7;
    limits->cache = (uint64_t)(machine->threads * machine->cache_floats) * sizeof(float);
}

cpu_machine cpu_machine_for(const fv_call *call) {
    cpu_machine machine = *cpu_machine_of(call);
    machine.scratch_floats = (int64_t)(fv_call_scratch_limit(call) / sizeof(float));
    machine.form = (cpu_weight_form)fv_call_packing(call);
    return machine;
}

const void *cpu_optional_input(const fv_call *call, int index) {
    return fv_node_input(fv_call_node(call), index) ? fv_call_input(call, index) : NULL;
}

fv_status cpu_prepare_in_place(fv_call *call) {
    fv_call_allow_in_place(call, 0);
    return FV_OK;
}

/* The instruction set is all that a pack takes from the machine, so with its name a pack serves any plan. */
static fv_pack pack_of(const fv_call *call, uint64_t inputs, const char *key, int64_t floats, fv_text *full_key) {
    snprintf(full_key->text, sizeof full_key->text, "%s %s", cpu_machine_of(call)->isa->name, key);
    return *FV_PACK(.inputs = inputs, .key = full_key->text, .bytes = (size_t)cpu_max(1, floats) * sizeof(float),
                    .flags = FV_PACK_SHARED);
}

uint64_t cpu_pack_age(const fv_call *call, uint64_t inputs, const char *key, int64_t floats) {
    fv_text full_key;
    const fv_pack pack = pack_of(call, inputs, key, floats, &full_key);
    return fv_call_pack_age(call, &pack);
}

fv_status cpu_pack(fv_call *call, uint64_t inputs, const char *key, int64_t floats,
                   void (*fill)(const fv_call *call, void *user, void *packed), void *user, const float **packed) {
    fv_memory memory;
    fv_text full_key;
    fv_pack pack = pack_of(call, inputs, key, floats, &full_key);
    pack.fill = fill;
    pack.user = user;
    (void)fv_call_is_sizing(call); /* asking says that this kernel can be sized without its packs */
    FV_TRY(fv_call_pack(call, &pack, &memory));
    *packed = memory.buffer ? (const float *)((const char *)memory.buffer + memory.offset) : NULL;
    return FV_OK;
}

cpu_window cpu_window_of(const fv_window *window) {
    cpu_window result = {.batch = window->batch};
    for (int64_t i = 0, from = window->rank - CPU_AXES; i < CPU_AXES; i++, from++) {
        fv_window_axis axis = from < 0 ? (fv_window_axis){1, 1, 1, 1, 1, 0, 0} : window->axes[from];
        result.input[i] = axis.input;
        result.output[i] = axis.output;
        result.kernel[i] = axis.kernel;
        result.stride[i] = axis.stride;
        result.dilation[i] = axis.dilation;
        result.pad[i] = axis.pad_begin;
    }
    return result;
}

cpu_gemm cpu_gemm_of(const fv_node *node) {
    const fv_shape *left = fv_input_shape(node, FV_FUSED_X), *output = fv_output_shape(node, 0);
    return (cpu_gemm){.rows = fv_shape_product(left, 0, left->rank - 1),
                      .columns = output->dims[output->rank - 1],
                      .depth = left->dims[left->rank - 1]};
}

cpu_epilogue cpu_activation_of(const fv_epilogue *fused) {
    return (cpu_epilogue){.function =
                              fused->activation == FV_ACTIVATION_PRELU ? CPU_LEAKY : (cpu_function)fused->activation,
                          .alpha = fused->alpha,
                          .beta = fused->beta,
                          .residual_last = fused->residual_last};
}

cpu_epilogue cpu_epilogue_of(const fv_call *call, const fv_epilogue *fused) {
    cpu_epilogue epilogue = cpu_activation_of(fused);
    epilogue.bias = cpu_optional_input(call, FV_FUSED_BIAS);
    epilogue.residual = cpu_optional_input(call, FV_FUSED_RESIDUAL);
    epilogue.slopes = cpu_optional_input(call, FV_FUSED_SLOPE);
    return epilogue;
}

void cpu_dense_strides(const fv_shape *shape, int64_t strides[]) {
    for (int64_t axis = shape->rank - 1, stride = 1; axis >= 0; stride *= shape->dims[axis--]) strides[axis] = stride;
}
