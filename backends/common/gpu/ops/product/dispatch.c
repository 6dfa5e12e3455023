/* The dispatches of a product: perhaps one for its weights, the kernel, and the sum of its splits if it has any. */
#include "product.h"

#include <string.h>

/* As in kernels/product_common.h. */
enum {
    X_TYPE,
    TYPE,
    Y_TYPE,
    ACTIVATION,
    FORM,
    VOLUME,
    ALIGNED_IN,
    ALIGNED_OUT,
    SPLIT,
    TILE,
    RESIDUAL_ORDER = 14,
    PHASES,
    MATRIX_SHAPE = PHASES + 3
};
enum { SLOT_Y = FV_FUSED_SLOPE + 1, SLOT_PARTIAL };
enum { SUM_THREADS = 128 };

static const char kernel_names[][sizeof((gpu_program *)0)->kernel] = {
    [PRODUCT_PLAIN] = "product",         [PRODUCT_WINOGRAD] = "winograd",
    [PRODUCT_MATRIX] = "matrix_product", [PRODUCT_MATRIX_PATCH] = "matrix_product",
    [PRODUCT_DEPTHWISE] = "depthwise",
};

static bool has_volume(const product *problem) {
    const product_axis *z = &problem->params.z;
    return problem->form >= FORM_WINDOW &&
           (z->inputs != 1 || z->outputs != 1 || z->taps != 1 || z->stride != 1 || z->pad != 0);
}

/* What the epilogue depends on. */
static gpu_program finishing_program(const fv_node *node, const product *problem) {
    const int32_t residual = problem->epilogue.residual_last ? RESIDUAL_LAST : RESIDUAL_FIRST;
    return (gpu_program){
        .constants = {[RESIDUAL_ORDER] = fv_node_input(node, FV_FUSED_RESIDUAL) ? residual : NO_RESIDUAL,
                      [TYPE] = problem->type,
                      [Y_TYPE] = fv_output_dtype(node, 0),
                      [ACTIVATION] = (int32_t)problem->epilogue.activation,
                      [FORM] = problem->form,
                      [VOLUME] = has_volume(problem),
                      [PHASES] = problem->weights.z.phases,
                      problem->weights.y.phases,
                      problem->weights.x.phases,
                      [ALIGNED_OUT] = problem->params.filters % 4 == 0}};
}

static int32_t unrolled_edge(const product *problem) {
    const int32_t edge = problem->params.x.taps;
    return !has_volume(problem) && problem->params.y.taps == edge && (edge == 3 || edge == 5) ? edge : 0;
}

static gpu_program main_program(const fv_node *node, const product *problem, const product_tiling *tiling) {
    const product_params *params = &problem->params;
    const product_tile *tile = &tiling->tile;
    gpu_program program = finishing_program(node, problem);
    int32_t *constants = program.constants;
    memcpy(program.kernel, kernel_names[tile->kernel], sizeof program.kernel);
    if (tiling->pieces > 1) strcpy(program.kernel, "matrix_split_product");
    program.threads = tile->threads;
    constants[X_TYPE] = fv_input_dtype(node, FV_FUSED_X);
    constants[ALIGNED_IN] = params->channels % (uses_matrices(tile) ? 8 : 4) == 0;
    if (problem->depthwise) {
        constants[ALIGNED_IN] &= params->channels == params->filters;
        constants[TILE] = unrolled_edge(problem);
        return program;
    }
    const int32_t sizes[] = {tile->rows, tile->columns, tile->depth, tile->own_rows, tile->own_columns};
    memcpy(&constants[TILE], sizes, sizeof sizes);
    if (tiling->pieces) {
        const int32_t slices = tile->threads / 32 / (tile->rows / tile->own_rows * tile->columns / tile->own_columns);
        const int32_t turns = tile->depth / PRODUCT_EDGE / slices * tiling->taps_y * tiling->taps_x;
        const int32_t shape[] = {tiling->taps_y, tiling->taps_x, (int32_t)fv_min(fv_max(tile->ahead, 1), turns),
                                 tiling->fields, tiling->round_lines};
        memcpy(&constants[MATRIX_SHAPE], shape, sizeof shape);
    }
    if (tiling->splits == 1) return program;
    constants[SPLIT] = constants[ALIGNED_OUT] = 1;
    constants[ACTIVATION] = FV_ACTIVATION_NONE;
    constants[RESIDUAL_ORDER] = NO_RESIDUAL;
    return program;
}

/* The kernel writes partial sums, and product_sum does what `whole` would have done with them. */
static fv_status dispatch_split(fv_call *call, const product *problem, const product_tiling *tiling,
                                const gpu_dispatch *whole) {
    const int64_t count = (int64_t)problem->params.batches * problem->params.rows * tiling->columns;
    gpu_buffer partial;
    FV_TRY(gpu_scratch(call, product_partial_bytes(problem, tiling), &partial));
    gpu_dispatch parts = *whole;
    for (int slot = FV_FUSED_BIAS; slot <= SLOT_Y; slot++) parts.buffers[slot] = GPU_NONE;
    parts.buffers[SLOT_PARTIAL] = partial;
    FV_TRY(gpu_add(call, &parts));

    gpu_dispatch sum = *whole;
    sum.program = finishing_program(fv_call_node(call), problem);
    strcpy(sum.program.kernel, "product_sum");
    sum.program.threads = SUM_THREADS;
    sum.buffers[FV_FUSED_X] = sum.buffers[FV_FUSED_WEIGHTS] = GPU_NONE;
    sum.buffers[SLOT_PARTIAL] = partial;
    sum.work = tiling->splits * GPU_TURN_WORK;
    sum.grid = gpu_flat_grid(fv_ceil_div(count / 4, SUM_THREADS));
    return gpu_add(call, &sum);
}

static void label(fv_call *call, const product_tiling *tiling) {
    const product_tile *tile = &tiling->tile;
    const char *name = tile->kernel == PRODUCT_MATRIX_PATCH ? "matrix_patch" : kernel_names[tile->kernel];
    if (tile->kernel == PRODUCT_DEPTHWISE)
        gpu_label(call, "%s", name);
    else if (tiling->splits == 1)
        gpu_label(call, "%s %dx%dx%d", name, tile->rows, tile->columns, tile->depth);
    else
        gpu_label(call, "%s %dx%dx%d split %d", name, tile->rows, tile->columns, tile->depth, (int)tiling->splits);
}

static int64_t thread_work(const product *problem, const product_tiling *tiling) {
    const product_tile *tile = &tiling->tile;
    if (problem->depthwise) return tiling->depth * GPU_TURN_WORK;
    const int64_t taps = (int64_t)tiling->taps_y * tiling->taps_x;
    return tiling->share * taps * 2 * tile->rows * tile->columns / tile->threads +
           tiling->share / tile->depth * GPU_TURN_WORK;
}

fv_status product_dispatch(fv_call *call, const product *problem) {
    const product_tiling tiling = product_choose_tiling(gpu_device_of(call), problem, fv_call_scratch_limit(call));
    gpu_buffer weights;
    FV_TRY(product_arrange_weights(call, problem, &tiling, &weights));
    label(call, &tiling);

    product_params params = problem->params;
    params.channel_pitch = tiling.channel_pitch;
    params.filter_pitch = tiling.filter_pitch;
    params.depth = (int)tiling.depth;
    params.share = (int)tiling.share;
    const gpu_dispatch whole = {main_program(fv_call_node(call), problem, &tiling),
                                {GPU_INPUT(FV_FUSED_X), weights, GPU_INPUT(FV_FUSED_BIAS), GPU_INPUT(FV_FUSED_RESIDUAL),
                                 GPU_INPUT(FV_FUSED_SLOPE), GPU_PART_OF_OUTPUT(0)},
                                gpu_flat_grid(tiling.tiles * tiling.splits),
                                GPU_PARAMS(params),
                                .work = thread_work(problem, &tiling)};
    return tiling.splits > 1 ? dispatch_split(call, problem, &tiling, &whole) : gpu_add(call, &whole);
}
