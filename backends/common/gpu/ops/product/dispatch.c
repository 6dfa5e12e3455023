/* The dispatches of a product: perhaps one for its weights, the kernel, and the sum of its splits if it has any. */
#include "ops/walk.h"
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
    MATRIX_SHAPE = PHASES + 3,
    FIRST_APART = MATRIX_SHAPE,
    MORE_SOURCES = MATRIX_SHAPE + 5
};
enum { SLOT_Y = FV_FUSED_SLOPE + 1, SLOT_PARTIAL, SLOT_MORE };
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
    for (int slot = SLOT_MORE; slot < GPU_BUFFERS; slot++) sum.buffers[slot] = GPU_NONE;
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

/* Gives the kernel its further sources, or else a copy of them all, side by side. */
static fv_status join_sources(fv_call *call, const product *problem, gpu_dispatch *whole) {
    const int32_t *sources = problem->sources;
    for (int i = 1; problem->in_place && i < GPU_MOST_SOURCES && sources[i]; i++) {
        whole->program.constants[MORE_SOURCES + i - 1] = sources[i];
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

fv_status product_dispatch(fv_call *call, const product *problem) {
    const product_tiling tiling = product_choose_tiling(call, problem);
    gpu_buffer weights;
    FV_TRY(product_arrange_weights(call, problem, &tiling, &weights));
    label(call, &tiling);

    product_params params = problem->params;
    params.channel_pitch = tiling.channel_pitch;
    params.filter_pitch = tiling.filter_pitch;
    params.depth = (int)tiling.depth;
    params.share = (int)tiling.share;
    gpu_dispatch whole = {main_program(fv_call_node(call), problem, &tiling),
                          {GPU_INPUT(FV_FUSED_X), weights, GPU_INPUT(FV_FUSED_BIAS), GPU_INPUT(FV_FUSED_RESIDUAL),
                           GPU_INPUT(FV_FUSED_SLOPE), GPU_PART_OF_OUTPUT(0)},
                          gpu_flat_grid(tiling.tiles * tiling.splits),
                          GPU_PARAMS(params),
                          .work = thread_work(problem, &tiling)};
    if (tiling.tile.kernel == PRODUCT_WINOGRAD) whole.program.constants[FIRST_APART] = !gpu_device_of(call)->software;
    FV_TRY(join_sources(call, problem, &whole));
    return tiling.splits > 1 ? dispatch_split(call, problem, &tiling, &whole) : gpu_add(call, &whole);
}
