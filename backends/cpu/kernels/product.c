#include "compute/slabs.h"
#include "kernels/kernels.h"
#include "rewrite/steps.h"

#include <fovea/ops/math.h>

typedef struct {
    cpu_machine machine;
    cpu_gemm gemm; /* without the addresses of a run */
    cpu_nest batch;
    cpu_row_map map;
    cpu_factored factored;
    cpu_slabs slabs; /* if it has rows */
} product_state;

static void fill(const fv_call *call, void *user, void *packed) {
    cpu_matrix right = ((const product_state *)fv_call_state(call))->gemm.right;
    right.data = fv_input_data(fv_call_node(call), 1);
    cpu_pack_matrix(cpu_machine_of(call), &right, packed);
    cpu_factor_panels(cpu_machine_of(call), user, packed);
}

enum { LEAST_UNPACKED = 1 << 16 }; /* fewer weights will find room for their pack */

static bool goes_by_slabs(const fv_call *call, product_state *state) {
    cpu_slabs slabs;
    const bool wanted =
        fv_call_streams_weights(call) && !state->gemm.map && state->gemm.depth * state->gemm.columns >= LEAST_UNPACKED;
    if (wanted && cpu_slabs_plan(&state->machine, &state->gemm, &slabs)) state->slabs = slabs;
    return state->slabs.rows;
}

/* Packs a single constant right matrix once, unless it would not stay; any other is packed as it is used. */
static fv_status prepare_right(fv_call *call, product_state *state, bool transposed) {
    cpu_machine *machine = &state->machine;
    cpu_gemm *gemm = &state->gemm;
    *machine = cpu_machine_for(call);
    gemm->right = cpu_plain_matrix(NULL, gemm->depth, transposed ? 1 : gemm->columns, gemm->columns,
                                   transposed ? gemm->depth : 1);
    if (!gemm->batch && fv_input_has_data(fv_call_node(call), 1)) {
        if (goes_by_slabs(call, state)) {
            fv_call_set_label(call, "slabs");
            cpu_reserve_floats(call, machine->threads * state->slabs.worker_floats);
            return FV_OK;
        }
        cpu_right_form form = cpu_right_form_of(machine->isa, 1, gemm->depth, gemm->columns);
        state->factored = cpu_plan_factored(machine, &form, gemm->rows, 0);
        gemm->factored = &state->factored;
        cpu_reserve_floats(call, machine->threads * state->factored.worker_floats);
        return cpu_pack(call, 1U << 1, transposed ? "transposed panels" : "panels", cpu_right_size(machine->isa, &form),
                        fill, &state->factored.form, &gemm->panels);
    }
    machine->threads = cpu_affordable_threads(
        machine, cpu_panels_size(machine->isa, gemm->depth, cpu_min(gemm->columns, machine->isa->panel)));
    cpu_reserve_floats(call, cpu_gemm_scratch_floats(machine, gemm));
    return FV_OK;
}

/* As a convolution of one tap, whose samples are the rows. */
static fv_status prepare_in_bfloats(fv_call *call, cpu_gemm gemm, bool transposed) {
    const cpu_machine machine = cpu_machine_for(call);
    cpu_conv conv = {.window = cpu_window_of(&(fv_window){.batch = gemm.rows}),
                     .transposed = !transposed,
                     .inputs = gemm.depth,
                     .outputs = gemm.columns,
                     .groups = 1,
                     .sources = 1,
                     .source_channels = {gemm.depth}};
    cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){&cpu_conv_bfloat, &cpu_conv_amx, NULL});
    return cpu_prepare_conv(call, conv);
}

static fv_status supports_gemm(const fv_node *node) {
    REFUSE_UNLESS(fv_input_dtype(node, FV_FUSED_WEIGHTS) == FV_F32, "its weights are not float32");
    return FV_OK;
}

static fv_status prepare_gemm(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(node);
    if (cpu_machine_of(call)->bfloats) return prepare_in_bfloats(call, cpu_gemm_of(node), attrs->transposed);
    CREATE_STATE(product_state, state, call);
    state->gemm = cpu_gemm_of(node);
    fv_call_allow_in_place(call, FV_FUSED_RESIDUAL);
    return prepare_right(call, state, attrs->transposed);
}

static fv_status prepare_mapped(fv_call *call) {
    const cpu_mapped_gemm *how = cpu_step_details(fv_call_node(call));
    CREATE_STATE(product_state, state, call);
    state->map = how->map;
    state->gemm = (cpu_gemm){.rows = how->rows, .columns = how->columns, .depth = how->depth, .map = &state->map};
    fv_call_allow_in_place(call, FV_FUSED_RESIDUAL);
    return prepare_right(call, state, how->transposed);
}

static fv_status prepare_matmul(fv_call *call) {
    fv_product product = fv_node_product(fv_call_node(call));
    CREATE_STATE(product_state, state, call);
    int64_t strides[FV_MAX_RANK], size = product.rows * product.columns;
    cpu_dense_strides(&product.batch, strides);
    for (int64_t axis = 0; axis < product.batch.rank; axis++) {
        cpu_nest_add(&state->batch, (cpu_loop){product.batch.dims[axis],
                                               {strides[axis] * size, product.a_batch[axis], product.b_batch[axis]}});
    }
    state->gemm = (cpu_gemm){.rows = product.rows,
                             .columns = product.columns,
                             .depth = product.depth,
                             .batch = state->batch.count ? &state->batch : NULL};
    return prepare_right(call, state, false);
}

static fv_status multiply(const fv_call *call, cpu_epilogue epilogue) {
    const product_state *state = fv_call_state(call);
    cpu_gemm gemm = state->gemm;
    gemm.left = fv_call_input(call, 0);
    gemm.right.data = fv_call_input(call, 1);
    gemm.output = fv_call_output(call, 0);
    gemm.scratch = fv_call_scratch(call);
    gemm.epilogue = epilogue;
    if (state->slabs.rows)
        cpu_slabs_run(&state->machine, &gemm, &state->slabs);
    else
        cpu_gemm_run(&state->machine, &gemm);
    return FV_OK;
}

static fv_status run_gemm(const fv_call *call) {
    const fv_fused_gemm_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const cpu_epilogue epilogue = cpu_epilogue_of(call, &attrs->epilogue);
    return cpu_machine_of(call)->bfloats ? cpu_run_conv(call, epilogue) : multiply(call, epilogue);
}

static fv_status run_mapped(const fv_call *call) {
    const cpu_mapped_gemm *how = cpu_step_details(fv_call_node(call));
    return multiply(call, cpu_epilogue_of(call, &how->epilogue));
}

static fv_status run_matmul(const fv_call *call) { return multiply(call, (cpu_epilogue){0}); }

CPU_KERNELS(product,
            {.op = "fused.Gemm", .types = FLOATS, .supports = supports_gemm, .prepare = prepare_gemm, .run = run_gemm},
            {.op = "cpu.MappedGemm", .prepare = prepare_mapped, .run = run_mapped},
            {.op = "MatMul", .types = FLOATS, .prepare = prepare_matmul, .run = run_matmul});
