/* cpu.BfloatConv. */
#include "kernels/kernels.h"
#include "rewrite/rewrite.h"
#include "rewrite/steps.h"

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const cpu_machine machine = cpu_machine_for(call);
    cpu_conv conv = cpu_conv_of(cpu_step_details(node));
    conv.bfloats = (cpu_bfloat_tensors){.input = fv_input_dtype(node, FV_FUSED_X) == FV_BF16,
                                        .residual = fv_input_dtype(node, FV_FUSED_RESIDUAL) == FV_BF16,
                                        .output = fv_output_dtype(node, 0) == FV_BF16};
    cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){&cpu_conv_amx, NULL});
    FV_REQUIRE(conv.method, "it was made for another machine");
    return cpu_prepare_conv(call, conv);
}

static fv_status run(const fv_call *call) {
    const cpu_stage *stage = cpu_step_details(fv_call_node(call));
    return cpu_run_conv(call, cpu_epilogue_of(call, &stage->epilogue));
}

CPU_KERNELS(bfloat, {.op = "cpu.BfloatConv", .types = FLOATS | FV_TYPE(FV_BF16), .prepare = prepare, .run = run});
