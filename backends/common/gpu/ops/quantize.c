/* QuantizeLinear, DequantizeLinear, and a sum between the two. */
#include "ops/walk.h"

#include "kernels/quantize.h"
#include "kernels/requantize.h"

#include <fovea/lower.h>
#include <fovea/ops/nn.h>

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    const fv_quantization layout = fv_node_quantization(node);
    const quantize_params params = {
        .count = (int)fv_shape_count(fv_output_shape(node, 0)),
        .extent = (int)layout.extent,
        .inner = (int)layout.inner,
        .block = (int)fv_min(layout.block, layout.extent),
        .outer_step = (int)layout.outer_step,
        .block_step = (int)layout.block_step,
        .inner_step = (int)layout.inner_step,
        .direction = gpu_variant(call),
        .source_type = fv_input_dtype(node, 0),
        .scale_type = fv_input_dtype(node, 1),
        .zero_type = fv_input_dtype(node, 2),
        .target_type = fv_output_dtype(node, 0),
        .in_half = attrs->precision == FV_F16,
    };
    return gpu_add(call,
                   GPU_DISPATCH({"quantize", GPU_THREADS}, {GPU_INPUT(0), GPU_INPUT(1), GPU_INPUT(2), GPU_OUTPUT(0)},
                                gpu_thread_grid(params.count), GPU_PARAMS(params)));
}

static fv_status prepare_sum(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_integer_add_attrs *attrs = fv_node_attrs(node);
    byte_sum_params params = {(int)fv_call_output_elements(call, 0),
                              (int)BOUNDS(attrs->low, attrs->high),
                              {fv_input_dtype(node, 0), fv_input_dtype(node, 1), fv_output_dtype(node, 0)}};
    for (size_t i = 0; i < FV_COUNT(params.zeros); i++) {
        params.zeros[i] = (int)attrs->zeros.values[i];
        params.scales[i] = attrs->scales.values[i];
    }
    gpu_allow_in_place(call, 0);
    return gpu_add(call, GPU_DISPATCH({"byte_sum", GPU_THREADS}, {GPU_INPUT(0), GPU_INPUT(1), GPU_OUTPUT(0)},
                                      gpu_thread_grid(fv_ceil_div(params.count, 4)), GPU_PARAMS(params)));
}

const gpu_operator gpu_quantize_operators[] = {
    {"DequantizeLinear", .prepare = prepare, .variant = DEQUANTIZE},
    {"QuantizeLinear", .prepare = prepare, .variant = QUANTIZE},
    {"fused.IntegerAdd", GPU_BYTE_TYPES, prepare_sum},
    {NULL},
};
