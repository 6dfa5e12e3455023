/* The dispatches of a product: perhaps one for its weights, the kernel, another for the tiles that pairs of float16
 * could not hold, and the sum of its splits if it has any. */
#include "ops/walk.h"
#include "product.h"

#include <string.h>

/* Gives the kernel its further sources, or else a copy of them all, side by side. */
static fv_status join_sources(fv_call *call, const product *problem, gpu_dispatch *whole) {
    const int32_t *sources = problem->sources;
    for (int i = 1; problem->in_place && i < GPU_MOST_SOURCES && sources[i]; i++) {
        whole->program.constants[CONSTANT_SOURCES + i - 1] = sources[i];
        whole->buffers[SLOT_MORE + i - 1] = GPU_INPUT(product_source_port(i));
    }
    if (problem->in_place || !sources[0]) return FV_OK;

    const int64_t channels = problem->params.channels;
    const int64_t pixels = fv_shape_count(fv_input_shape(fv_call_node(call), FV_FUSED_X)) / sources[0];
    gpu_buffer joined;
    FV_TRY(gpu_scratch(call, pixels * channels * (int64_t)fv_dtype_size(problem->type), &joined));
    whole->buffers[FV_FUSED_X] = gpu_read_only(joined);
    joined.in_part = true;
    for (int i = 0, first = 0; i < GPU_MOST_SOURCES && sources[i]; first += sources[i++]) {
        gpu_walk walk = {.starts = {0, first}};
        gpu_walk_append(&walk, (walk_axis){pixels, {sources[i], channels}});
        gpu_walk_append(&walk, (walk_axis){sources[i], {1, 1}});
        FV_TRY(gpu_copy(call, walk, problem->type, GPU_INPUT(product_source_port(i)), joined));
    }
    return FV_OK;
}

static fv_status add_repairs(fv_call *call, const product *problem, const product_tiling *pairs,
                             const gpu_dispatch *first) {
    product_tiling tiling;
    product_params params;
    (void)product_lay_out_repairs(gpu_device_of(call), problem, pairs, &tiling);
    gpu_dispatch again = product_main_dispatch(gpu_device_of(call), problem, &tiling, &params);
    memcpy(again.buffers, first->buffers, sizeof again.buffers);
    memcpy(&again.program.constants[CONSTANT_SOURCES], &first->program.constants[CONSTANT_SOURCES],
           (GPU_MOST_SOURCES - 1) * sizeof(int32_t));
    again.program.constants[CONSTANT_REPAIRS] = 1;
    FV_TRY(product_arrange_weights(call, problem, &tiling, &again.buffers[FV_FUSED_WEIGHTS]));
    return gpu_add(call, &again);
}

fv_status product_dispatch(fv_call *call, const product *problem) {
    product_tiling tiling;
    product_params params;
    FV_TRY(product_choose_tiling(call, problem, &tiling));
    product_label(call, problem, &tiling);
    gpu_dispatch kernel = product_main_dispatch(gpu_device_of(call), problem, &tiling, &params);
    gpu_dispatch sum = product_sum_dispatch(problem, &tiling, &params);
    const bool split = tiling.splits > 1;

    gpu_buffer *ending = split ? sum.buffers : kernel.buffers;
    for (int port = FV_FUSED_BIAS; port <= FV_FUSED_SLOPE; port++) ending[port] = GPU_INPUT(port);
    ending[SLOT_Y] = GPU_PART_OF_OUTPUT(0);
    kernel.buffers[FV_FUSED_X] = GPU_INPUT(FV_FUSED_X);
    FV_TRY(product_arrange_weights(call, problem, &tiling, &kernel.buffers[FV_FUSED_WEIGHTS]));
    FV_TRY(join_sources(call, problem, &kernel));
    const int64_t scratch = (split ? product_partial_bytes(problem, &tiling) : 0) + product_verdict_bytes(&tiling);
    if (scratch) FV_TRY(gpu_scratch(call, scratch, &kernel.buffers[SLOT_PARTIAL]));
    sum.buffers[SLOT_PARTIAL] = kernel.buffers[SLOT_PARTIAL];

    FV_TRY(gpu_add(call, &kernel));
    if (tiling.tile.flags & TILE_PAIRS) FV_TRY(add_repairs(call, problem, &tiling, &kernel));
    return split ? gpu_add(call, &sum) : FV_OK;
}
