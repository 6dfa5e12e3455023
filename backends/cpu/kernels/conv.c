#include "kernels/kernels.h"
#include "rewrite/rewrite.h"

#include <inttypes.h>
#include <stdio.h>

enum { LEAST_REUSED = 1 << 16 }; /* fewer weights are soon packed again */

/* The weights of one convolution of a step. */
typedef struct {
    const cpu_conv *conv;
    int port;
    const float *packed;    /* NULL where they are computed: each run then packs them into scratch */
    int64_t scratch_offset; /* of that place */
} filters;

static void fill(const fv_call *call, void *user, void *packed) {
    const filters *weights = user;
    cpu_conv_pack(cpu_machine_of(call), weights->conv, fv_input_data(fv_call_node(call), weights->port), packed);
}

static fv_text packing_key(const cpu_conv *conv) {
    fv_text key;
    int length =
        snprintf(key.text, sizeof key.text, "%s %d %" PRId64, conv->method->packing, conv->transposed, conv->groups);
    for (int axis = 0; axis < CPU_AXES; axis++) {
        length += snprintf(key.text + length, sizeof key.text - (size_t)length, " %" PRId64 "/%" PRId64,
                           conv->window.stride[axis], conv->window.dilation[axis]);
    }
    return key;
}

/* May add to the floats of scratch. */
static fv_status prepare_filters(fv_call *call, filters *weights, int64_t *scratch_floats) {
    const cpu_conv *conv = weights->conv;
    if (fv_input_has_data(fv_call_node(call), weights->port))
        return cpu_pack(call, 1U << weights->port, packing_key(conv).text, cpu_conv_pack_size(conv), fill, weights,
                        &weights->packed);
    weights->scratch_offset = *scratch_floats;
    *scratch_floats += cpu_round_up(cpu_conv_pack_size(conv), CPU_LINE_FLOATS);
    return FV_OK;
}

static const float *unpacked_weights(const void *call, int port) {
    const fv_node *node = fv_call_node(call);
    return fv_input_has_data(node, port) ? fv_input_data(node, port) : fv_call_input(call, port);
}

/* With the two forms of the weights set. */
static cpu_conv_data data_with(const fv_call *call, const filters *weights, cpu_epilogue epilogue) {
    cpu_conv_data data = {.weights = unpacked_weights, call, weights->port, weights->packed, .epilogue = epilogue};
    if (weights->packed) return data;
    float *packed = (float *)fv_call_scratch(call) + weights->scratch_offset;
    cpu_conv_pack(cpu_machine_of(call), weights->conv, fv_call_input(call, weights->port), packed);
    data.packed = packed;
    return data;
}

/* A method whose pack the plan has from another size is worth this much more time than the fastest. */
static const double TOLERATED = 1.15;

static void prefer_packed(const fv_call *call, const cpu_machine *machine, cpu_conv *conv) {
    const cpu_conv fastest = *conv;
    uint64_t oldest = 0;
    if (machine->form != CPU_ANY_FORM || !fastest.cycles || cpu_conv_weight_count(conv) < LEAST_REUSED) return;
    for (const cpu_conv_method *const *method = cpu_conv_methods; *method; method++) {
        cpu_conv trial = fastest;
        cpu_conv_choose(machine, &trial, (const cpu_conv_method *[]){*method, NULL});
        if (!trial.method || trial.cycles > TOLERATED * fastest.cycles) continue;
        const uint64_t age =
            cpu_pack_age(call, 1U << FV_FUSED_WEIGHTS, packing_key(&trial).text, cpu_conv_pack_size(&trial));
        if (age < oldest || (age == oldest && trial.cycles >= conv->cycles)) continue;
        oldest = age;
        *conv = trial;
    }
}

typedef struct {
    cpu_conv conv;
    filters weights;
} conv_state;

static const bool TRANSPOSED = true;

fv_status cpu_prepare_conv(fv_call *call, cpu_conv conv) {
    CREATE_STATE(conv_state, state, call);
    *state = (conv_state){conv, {.conv = &state->conv, .port = FV_FUSED_WEIGHTS}};
    fv_call_set_label(call, conv.method->packing);
    fv_call_allow_in_place(call, FV_FUSED_RESIDUAL);
    FV_TRY(prepare_filters(call, &state->weights, &conv.scratch_floats));
    cpu_reserve_floats(call, conv.scratch_floats);
    return FV_OK;
}

fv_status cpu_run_conv(const fv_call *call, cpu_epilogue epilogue) {
    const conv_state *state = fv_call_state(call);
    cpu_conv_data data = data_with(call, &state->weights, epilogue);
    data.output = fv_call_output(call, 0);
    data.scratch = fv_call_scratch(call);
    if (state->weights.packed) data.ample_floats = (int64_t)(fv_call_scratch_memory(call).size / sizeof(float));
    for (int i = 0; i < state->conv.sources; i++)
        data.sources[i] = fv_call_input(call, i ? FV_FUSED_MORE + i - 1 : FV_FUSED_X);
    cpu_conv_run(cpu_machine_of(call), &state->conv, &data);
    return FV_OK;
}

static fv_status prepare_conv(fv_call *call) {
    cpu_conv conv = cpu_conv_of_node(fv_call_node(call));
    conv.transposed = fv_call_kernel(call)->data == &TRANSPOSED;
    const cpu_machine machine = cpu_machine_for(call);
    cpu_conv_plan(&machine, &conv);
    prefer_packed(call, &machine, &conv);
    return cpu_prepare_conv(call, conv);
}

static fv_status run_conv(const fv_call *call) {
    const fv_fused_window_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return cpu_run_conv(call, cpu_epilogue_of(call, &attrs->epilogue));
}

static cpu_epilogue stage_epilogue(const fv_call *call, int stage, bool last) {
    cpu_epilogue epilogue = cpu_activation_of(&cpu_stages_of(fv_call_node(call))[stage].epilogue);
    epilogue.bias = cpu_optional_input(call, GROUP_BIASES + stage);
    epilogue.slopes = cpu_optional_input(call, GROUP_SLOPES + stage);
    epilogue.residual = last ? cpu_optional_input(call, GROUP_RESIDUAL) : NULL;
    return epilogue;
}

typedef struct {
    cpu_separable chain;
    filters weights[CPU_STAGES];
} separable_state;

static fv_status prepare_separable(fv_call *call) {
    const cpu_machine machine = cpu_machine_for(call);
    CREATE_STATE(separable_state, state, call);
    for (int i = 0; i < CPU_STAGES; i++) state->chain.stages[i] = cpu_conv_of(&cpu_stages_of(fv_call_node(call))[i]);
    FV_REQUIRE(cpu_separable_plan(&machine, &state->chain), "it was made for another machine");
    int64_t scratch_floats = state->chain.threads * state->chain.worker_floats;
    for (int i = 0; i < CPU_STAGES; i++) {
        state->weights[i] = (filters){.conv = &state->chain.stages[i], .port = GROUP_WEIGHTS + i};
        if (state->chain.stages[i].outputs) FV_TRY(prepare_filters(call, &state->weights[i], &scratch_floats));
    }
    cpu_reserve_floats(call, scratch_floats);
    return FV_OK;
}

static fv_status run_separable(const fv_call *call) {
    const separable_state *state = fv_call_state(call);
    const int last = state->chain.stages[CPU_PROJECT].outputs ? CPU_PROJECT : CPU_FILTER;
    cpu_conv_data stages[CPU_STAGES] = {0};
    for (int i = 0; i <= last; i++) {
        if (state->chain.stages[i].outputs)
            stages[i] = data_with(call, &state->weights[i], stage_epilogue(call, i, i == last));
    }
    cpu_separable_run(cpu_machine_of(call), &state->chain, stages, fv_call_input(call, 0), fv_call_output(call, 0),
                      fv_call_scratch(call));
    return FV_OK;
}

CPU_KERNELS(
    conv, {.op = "fused.Conv", .types = FLOATS, .prepare = prepare_conv, .run = run_conv},
    {.op = "fused.ConvTranspose", .types = FLOATS, .data = &TRANSPOSED, .prepare = prepare_conv, .run = run_conv},
    {.op = "cpu.Separable", .prepare = prepare_separable, .run = run_separable});
