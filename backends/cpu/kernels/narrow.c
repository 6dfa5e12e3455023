/* Products whose weights are 16-bit floats, or integers with scales. They are packed in as few bits. */
#include "compute/narrow.h"
#include "compute/gemm.h"
#include "kernels/kernels.h"

#include <inttypes.h>
#include <stdio.h>

#define INTEGERS (FV_TYPE(FV_I8) | FV_TYPE(FV_U8) | FV_SMALL_INTEGER_TYPES)

typedef struct {
    cpu_machine machine;
    cpu_gemm gemm; /* without the addresses of a run */
} narrow_state;

static const int packed_ports[] = {FV_FUSED_WEIGHTS, FV_FUSED_SCALES, FV_FUSED_ZEROS};

static fv_status supports(const fv_node *node) {
    const uint32_t types = fv_node_input(node, FV_FUSED_SCALES) ? INTEGERS : FV_TYPE(FV_F16) | FV_TYPE(FV_BF16);
    REFUSE_UNLESS(FV_TYPE(fv_input_dtype(node, FV_FUSED_WEIGHTS)) & types, "its weights are not narrow");
    for (size_t i = 0; i < FV_COUNT(packed_ports); i++)
        REFUSE_UNLESS(!fv_node_input(node, packed_ports[i]) || fv_input_has_data(node, packed_ports[i]),
                      "its narrow weights are not constants");
    REFUSE_UNLESS(fv_input_dtype(node, FV_FUSED_X) == FV_F32, "its input is not float32");
    return FV_OK;
}

static void fill(const fv_call *call, void *user, void *packed) {
    const fv_node *node = fv_call_node(call);
    const cpu_gemm *gemm = user;
    const fv_dtype dtype = fv_input_dtype(node, FV_FUSED_WEIGHTS);
    const cpu_narrow_matrix matrix = {.form = gemm->narrow,
                                      .depth = gemm->depth,
                                      .columns = gemm->columns,
                                      .by_columns = ((const fv_fused_gemm_attrs *)fv_node_attrs(node))->transposed,
                                      .data = fv_input_data(node, FV_FUSED_WEIGHTS),
                                      .scales = fv_input_data(node, FV_FUSED_SCALES),
                                      .zeros = fv_input_data(node, FV_FUSED_ZEROS),
                                      .stored_bits = fv_dtype_bits(dtype),
                                      .is_signed = dtype == FV_I8 || dtype == FV_I4 || dtype == FV_I2};
    cpu_pack_narrow(cpu_machine_of(call), &matrix, packed);
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    CREATE_STATE(narrow_state, state, call);
    cpu_machine *machine = &state->machine;
    cpu_gemm *gemm = &state->gemm;
    *state = (narrow_state){cpu_machine_for(call), cpu_gemm_of(node)};
    const fv_dtype dtype = fv_input_dtype(node, FV_FUSED_WEIGHTS);
    gemm->narrow = (cpu_narrow_form){(int)cpu_max(fv_dtype_bits(dtype), 4), attrs->block, dtype == FV_BF16};
    if (cpu_gemm_makes_panels(machine, gemm)) {
        machine->threads = cpu_affordable_threads(machine, gemm->depth * machine->isa->panel);
        cpu_reserve_floats(call, cpu_gemm_scratch_floats(machine, gemm));
    }
    fv_call_set_label(call, gemm->narrow.bits == 4 ? "nibbles" : gemm->narrow.bits == 8 ? "bytes" : "halves");
    fv_call_allow_in_place(call, FV_FUSED_RESIDUAL);
    uint64_t ports = 0;
    for (size_t i = 0; i < FV_COUNT(packed_ports); i++)
        ports |= fv_node_input(node, packed_ports[i]) ? 1U << packed_ports[i] : 0;
    fv_text key;
    snprintf(key.text, sizeof key.text, "narrow %" PRId64 " %" PRId64, attrs->transposed, attrs->block);
    return cpu_pack(call, ports, key.text, cpu_narrow_size(machine->isa, &gemm->narrow, gemm->depth, gemm->columns),
                    fill, gemm, &gemm->panels);
}

static fv_status run(const fv_call *call) {
    const narrow_state *state = fv_call_state(call);
    cpu_gemm gemm = state->gemm;
    gemm.left = fv_call_input(call, FV_FUSED_X);
    gemm.output = fv_call_output(call, 0);
    gemm.scratch = fv_call_scratch(call);
    gemm.epilogue = cpu_epilogue_of(call, &((const fv_fused_gemm_attrs *)fv_node_attrs(fv_call_node(call)))->epilogue);
    cpu_gemm_run(&state->machine, &gemm);
    return FV_OK;
}

CPU_KERNELS(narrow, {.op = "fused.Gemm",
                     .types = FLOATS | FV_TYPE(FV_BF16) | FV_SMALL_INTEGER_TYPES,
                     .supports = supports,
                     .prepare = prepare,
                     .run = run});
