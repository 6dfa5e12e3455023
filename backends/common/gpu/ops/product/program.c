/* The programs, grids and parameters of a product's kernels. */
#include "product.h"

#include "kernels/pieces.h"

#include <stdio.h>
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
    TURN_TAPS = 27,
    IN_LANES,
    NORM = CONSTANT_REPAIRS + 1,
    EPSILON
};
enum { SUM_THREADS = 128 };

static const char *kernel_name(const product *problem, const product_tiling *tiling) {
    static const char *const on_matrices[] = {
        [1] = "matrix_product", [PAIR_PIECES] = "matrix_pair_product", [FLOAT_PIECES] = "matrix_split_product"};
    if (problem->type == FV_I8)
        return problem->depthwise ? "byte_depthwise" : tiling->pieces ? "matrix_byte_product" : "byte_product";
    if (tiling->pieces) return on_matrices[tiling->pieces];
    return problem->depthwise ? "depthwise" : tiling->tile.kernel == PRODUCT_WINOGRAD ? "winograd" : "product";
}

static bool has_volume(const product *problem) {
    const product_axis *z = &problem->params.z;
    return problem->form >= FORM_WINDOW &&
           (z->inputs != 1 || z->outputs != 1 || z->taps != 1 || z->stride != 1 || z->pad != 0);
}

/* What the epilogue depends on. */
static gpu_program finishing_program(const product *problem) {
    return (gpu_program){.constants = {[RESIDUAL_ORDER] = problem->residual,
                                       [TYPE] = problem->type,
                                       [Y_TYPE] = problem->y_type,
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

static gpu_program main_program(const gpu_device *device, const product *problem, const product_tiling *tiling) {
    const product_params *params = &problem->params;
    const product_tile *tile = &tiling->tile;
    gpu_program program = finishing_program(problem);
    int32_t *constants = program.constants;
    (void)snprintf(program.kernel, sizeof program.kernel, "%s", kernel_name(problem, tiling));
    program.threads = tile->threads;
    constants[X_TYPE] = problem->x_type;
    constants[ALIGNED_IN] = params->channels % (uses_matrices(tile) ? 8 : 4) == 0;
    if (problem->depthwise) {
        constants[ALIGNED_IN] &= params->channels == params->filters;
        constants[TILE] = unrolled_edge(problem);
        return program;
    }
    const int32_t sizes[] = {tile->rows, tile->columns, tile->depth, tile->own_rows, tile->own_columns};
    memcpy(&constants[TILE], sizes, sizeof sizes);
    if (tile->kernel == PRODUCT_WINOGRAD) constants[FIRST_APART] = !device->software;
    if (tiling->pieces) {
        const int32_t turns =
            tile->depth / PRODUCT_EDGE / product_slices(tile) * tiling->taps_y * tiling->taps_x / tiling->turn_taps;
        const int32_t ahead = (int32_t)fv_min(tile->ahead, turns - 1);
        const int32_t shape[] = {tiling->taps_y, tiling->taps_x, ahead, tiling->staging, tiling->round_lines};
        memcpy(&constants[MATRIX_SHAPE], shape, sizeof shape);
        constants[TURN_TAPS] = tiling->turn_taps;
        constants[IN_LANES] = device->in_lanes;
        constants[NORM] = problem->norm;
        memcpy(&constants[EPSILON], &problem->epsilon, sizeof problem->epsilon);
    }
    if (tiling->splits == 1) return program;
    constants[SPLIT] = constants[ALIGNED_OUT] = 1;
    constants[ACTIVATION] = FV_ACTIVATION_NONE;
    constants[RESIDUAL_ORDER] = NO_RESIDUAL;
    return program;
}

static int64_t thread_work(const product *problem, const product_tiling *tiling) {
    const product_tile *tile = &tiling->tile;
    if (problem->depthwise) return tiling->depth * GPU_TURN_WORK;
    const int64_t taps = (int64_t)tiling->taps_y * tiling->taps_x;
    return tiling->share * taps * 2 * tile->rows * tile->columns / tile->threads +
           tiling->share / tile->depth * GPU_TURN_WORK;
}

gpu_dispatch product_main_dispatch(const gpu_device *device, const product *problem, const product_tiling *tiling,
                                   product_params *params) {
    *params = problem->params;
    params->channel_pitch = tiling->channel_pitch;
    params->filter_pitch = tiling->filter_pitch;
    params->depth = (int)tiling->depth;
    params->share = (int)tiling->share;
    return (gpu_dispatch){main_program(device, problem, tiling), .grid = gpu_flat_grid(tiling->tiles * tiling->splits),
                          GPU_PARAMS(*params), .work = thread_work(problem, tiling),
                          .takes_parts = problem->type != FV_I8};
}

gpu_dispatch product_sum_dispatch(const product *problem, const product_tiling *tiling, const product_params *params) {
    const int64_t count = (int64_t)params->batches * params->rows * tiling->columns;
    gpu_dispatch sum = {finishing_program(problem), .grid = gpu_flat_grid(fv_ceil_div(count / 4, SUM_THREADS)),
                        GPU_PARAMS(*params), .work = tiling->splits * GPU_TURN_WORK, .takes_parts = true};
    strcpy(sum.program.kernel, "product_sum");
    sum.program.threads = SUM_THREADS;
    return sum;
}

void product_label(fv_call *call, const product *problem, const product_tiling *tiling) {
    const product_tile *tile = &tiling->tile;
    const char *name = tile->kernel == PRODUCT_MATRIX_PATCH ? "matrix_patch"
                       : tiling->pieces                     ? "matrix_product"
                                                            : kernel_name(problem, tiling);
    const char *operands = problem->type == FV_I8 && tiling->pieces ? " of bytes"
                           : tile->flags & TILE_PAIRS               ? " of pairs"
                                                                    : "";
    if (problem->depthwise)
        gpu_label(call, "%s", name);
    else if (tiling->splits == 1)
        gpu_label(call, "%s %dx%dx%d%s", name, tile->rows, tile->columns, tile->depth, operands);
    else
        gpu_label(call, "%s %dx%dx%d%s split %d", name, tile->rows, tile->columns, tile->depth, operands,
                  (int)tiling->splits);
}
