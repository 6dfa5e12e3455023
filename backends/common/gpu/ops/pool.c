/* Pools, channels first as given or channels last as lowered. */
#include "ops/sliding.h"
#include <fovea/lower.h>

#include "kernels/pool.h"

enum { LARGEST_SQUARE = 3, CARRY = 3 };
enum { LARGEST, AVERAGE, NORM };
static const int64_t CARRIED_BYTES = 32;

static fv_status add_pool(fv_call *call, const fv_window *window, pool_params params) {
    const fv_node *node = fv_call_node(call);
    const int fours = params.inner % 4 == 0 ? 4 : 1;
    params.window = gpu_sliding(window);
    for (int i = 0; i < SLIDING_AXES; i++) {
        const int64_t index = i - SLIDING_AXES + window->rank;
        params.ends[i] = params.window.inputs[i] + (index < 0 ? 0 : (int)window->axes[index].pad_end);
    }
    params.count = (int)fv_shape_count(fv_output_shape(node, 0)) / fours;
    params.inner /= fours;
    params.type = fv_input_dtype(node, 0);
    params.averages = gpu_variant(call) != LARGEST;
    const int *taps = params.window.taps;
    const int square = fours > 1 && taps[0] == 1 && taps[1] == taps[2] && taps[2] <= LARGEST_SQUARE ? taps[2] : 0;
    const gpu_program program = {"pool",
                                 GPU_THREADS,
                                 {fours > 1, gpu_settled(call, params.type), gpu_settled(call, params.averages), square,
                                  gpu_variant(call) == NORM, fv_dtype_size(fv_input_dtype(node, 0)) == 1}};
    gpu_dispatch dispatch = {program,
                             {GPU_INPUT(0), GPU_OUTPUT(0), GPU_OUTPUT(1)},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params),
                             .takes_parts = true};
    FV_TRY(gpu_spread_turns(call, gpu_volume(taps), MOST_TURNS, CARRY, params.count * CARRIED_BYTES, &dispatch));
    return gpu_add(call, &dispatch);
}

static fv_status prepare_planar(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_pool_attrs *attrs = fv_node_attrs(node);
    const fv_window window = fv_node_window(node);
    return add_pool(call, &window,
                    (pool_params){.inner = 1,
                                  .counts_padding = attrs->count_include_pad != 0,
                                  .has_indices = gpu_wanted_dtype(node, 1) != FV_NO_DTYPE,
                                  .column_major = attrs->storage_order != 0,
                                  .order = (float)attrs->p});
}

static fv_status prepare_fused(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_window_attrs *attrs = fv_node_attrs(node);
    const fv_window window = fv_node_window(node);
    return add_pool(
        call, &window,
        (pool_params){.inner = (int)window.input_channels, .counts_padding = attrs->count_include_pad != 0});
}

const gpu_operator gpu_pool_operators[] = {
    {"AveragePool", GPU_REAL_TYPES, prepare_planar, gpu_supports_window, AVERAGE},
    {"LpPool", GPU_REAL_TYPES, prepare_planar, gpu_supports_window, NORM},
    {"MaxPool", GPU_REAL_TYPES | GPU_BYTE_TYPES, prepare_planar, gpu_supports_window, LARGEST},
    {"fused.AveragePool", GPU_REAL_TYPES, prepare_fused, .variant = AVERAGE},
    {"fused.MaxPool", GPU_REAL_TYPES | GPU_BYTE_TYPES, prepare_fused, .variant = LARGEST},
    {NULL},
};
