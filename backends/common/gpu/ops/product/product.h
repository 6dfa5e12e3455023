/* Convolutions and matrix products: describe.c describes a node as a product, tiling.c chooses a kernel for it,
 * weights.c arranges its weights to suit, and dispatch.c puts the three together. */
#ifndef FOVEA_GPU_OPS_PRODUCT_H
#define FOVEA_GPU_OPS_PRODUCT_H

#include "gpu.h"
#include "kernels/dialect.h"
#include "kernels/product.h"
#include <fovea/lower.h>

/* X is input FV_FUSED_X, W is input FV_FUSED_WEIGHTS, and so on. Pitches and the depth are set once a kernel is chosen.
 */
typedef struct product {
    int32_t form; /* FORM_... */
    bool depthwise;
    fv_dtype type;
    int32_t sources[GPU_MOST_SOURCES]; /* the channels of each, if there are several; then of none */
    bool in_place;                     /* several are read where they lie, which takes cooperative matrices */
    bool narrows;                      /* X is float32, though `type` is float16 */
    fv_epilogue epilogue;
    product_params params;
    weights_params weights;
    bool constant_weights;
} product;

typedef enum product_kernel {
    PRODUCT_PLAIN,
    PRODUCT_WINOGRAD,
    PRODUCT_MATRIX,
    PRODUCT_MATRIX_PATCH,
    PRODUCT_DEPTHWISE,
} product_kernel;

/* The constants of a kernel: what a workgroup computes, and what each of its threads or subgroups does. */
typedef struct product_tile {
    product_kernel kernel;
    int32_t threads;
    int32_t rows, columns, depth;
    int32_t own_rows, own_columns;
    int32_t ahead; /* on matrices, for how many turns the weights are in flight */
} product_tile;

typedef struct product_tiling {
    product_tile tile;
    int32_t pieces;              /* as gpu_matrix_pieces(); 0 on plain arithmetic */
    int32_t taps_y, taps_x;      /* that a patch takes outside its depth; otherwise 1 */
    int32_t fields, round_lines; /* as in matrix_product.h */
    int32_t channel_pitch, filter_pitch;
    int64_t depth, columns;
    int64_t tiles;         /* over all the batches */
    int64_t splits, share; /* workgroups along the depth, and how much of it each takes */
} product_tiling;

static inline int64_t product_partial_bytes(const product *problem, const product_tiling *tiling) {
    return tiling->splits * tiling->columns * problem->params.batches * problem->params.rows * (int64_t)sizeof(float);
}

static inline int product_source_port(int source) { return source ? FV_FUSED_MORE + source - 1 : FV_FUSED_X; }

static inline int64_t product_taps(const product *problem) {
    return (int64_t)problem->weights.z.taps * problem->weights.y.taps * problem->weights.x.taps;
}

static inline int64_t product_phases(const product *problem) {
    return (int64_t)problem->weights.z.phases * problem->weights.y.phases * problem->weights.x.phases;
}

static inline int64_t product_rows_along(const product *problem, const product_axis *axis) {
    return problem->form == FORM_SCATTER ? fv_ceil_div(axis->outputs + axis->crop, axis->stride) : axis->outputs;
}

static inline bool uses_matrices(const product_tile *tile) {
    return tile->kernel == PRODUCT_MATRIX || tile->kernel == PRODUCT_MATRIX_PATCH;
}

static inline int64_t round_up(int64_t value, int64_t unit) { return fv_ceil_div(value, unit) * unit; }

/* False if the tile cannot compute the problem on that device. */
bool product_lay_out(const gpu_device *device, const product *problem, const product_tile *tile, int64_t splits,
                     product_tiling *tiling);
product_tiling product_choose_tiling(const fv_call *call, const product *problem);
fv_status product_arrange_weights(fv_call *call, const product *problem, const product_tiling *tiling,
                                  gpu_buffer *weights);
fv_status product_dispatch(fv_call *call, const product *problem);

#endif
