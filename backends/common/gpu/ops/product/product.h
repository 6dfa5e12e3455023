/* Convolutions and matrix products: describe.c describes a node as a product, tiling.c chooses for it one of
 * tiles.c by the times that timing.c gives, weights.c arranges its weights to suit, and dispatch.c puts them together.
 * bytes.c does the first and the last two for 8-bit layers. */
#ifndef FOVEA_GPU_OPS_PRODUCT_H
#define FOVEA_GPU_OPS_PRODUCT_H

#include "gpu.h"
#include "kernels/dialect.h"
#include "kernels/product.h"
#include <fovea/lower.h>
#include <fovea/ops/spatial.h>

/* X is input FV_FUSED_X, W is input FV_FUSED_WEIGHTS, and so on. Pitches and the depth are set once a kernel is chosen.
 */
typedef struct product {
    int32_t form; /* FORM_... */
    bool depthwise;
    fv_dtype
        type; /* of the arithmetic. With FV_I8 the activation is RESULT_..., and on matrices a channel is two bytes */
    fv_dtype x_type, y_type;
    int32_t residual;                  /* NO_RESIDUAL or RESIDUAL_... */
    int32_t sources[GPU_MOST_SOURCES]; /* the channels of each, if there are several; then of none */
    bool in_place;                     /* several are read where they lie, which takes cooperative matrices */
    int32_t norm;                      /* 0 or NORM_..., of the rows of X */
    float epsilon;
    fv_epilogue epilogue;
    product_params params;
    weights_params weights;
    bool constant_weights;
} product;

/* gpu.NormalizedGemm is a fused.Gemm of float16 matrices that first normalises each row, with two more inputs. */
enum { PORT_NORM_SCALE = FV_FUSED_MORE, PORT_NORM_SHIFT };

typedef struct fv_normalized_gemm_attrs {
    size_t struct_size;
    fv_epilogue epilogue;
    int64_t transposed, norm, dtype;
    float epsilon;
    uint32_t reserved;
} fv_normalized_gemm_attrs;
#define fv_normalized_gemm_defaults

extern const fv_operator_type gpu_normalized_gemm_type;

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
    int32_t ahead;  /* on matrices, for how many turns the weights are in flight */
    uint32_t flags; /* TILE_... */
} product_tile;

enum {
    TILE_PAIRS = 1 << 0,   /* float32 as in matrix_pairs.h */
    TILE_COLUMNS = 1 << 1, /* a turn takes a column of taps, if those are few */
    TILE_EARLY = 1 << 2,   /* a step stages the next one's X, if there is room for both */
};

/* In microseconds. A unit holds `resident` workgroups at once, which hide each other's waits but not their work. */
typedef struct tile_times {
    int32_t resident;
    float work, wait;         /* for each step along the depth; of a patch, with 3x3 taps */
    float end_work, end_wait; /* for starting and finishing */
} tile_times;

typedef struct product_candidate {
    product_tile tile;
    tile_times times; /* on an H100 */
    enum {
        FOR_GPUS,
        FOR_ANY_DEVICE, /* few are, since on software each costs seconds to compile */
        FOR_SOFTWARE,   /* where an idle column costs as much as a busy one */
        FOR_HALVES,     /* matrices of float16, or of bytes */
        FOR_FLOATS,     /* float32 on matrices */
    } purpose;
} product_candidate;

enum { MOST_CANDIDATES = 96 };
/* The list ends with a tile of no threads. */
extern const product_candidate product_candidates[];

/* What a device takes for one kind of product. */
typedef struct product_times {
    float launch, element; /* a dispatch with its barrier; and for a unit to write a float and read it again */
    tile_times tiles[MOST_CANDIDATES];
} product_times;

typedef struct product_tiling {
    product_tile tile;
    int32_t pieces;                          /* of an element, on matrices; otherwise 0 */
    int32_t taps_y, taps_x;                  /* that a patch takes outside its depth; otherwise 1 */
    int32_t staging, round_lines, turn_taps; /* as in matrix_product.h */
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

/* On matrices, how many subgroups take turns along the depth. */
static inline int32_t product_slices(const product_tile *tile) {
    return tile->threads / 32 / (tile->rows / tile->own_rows * tile->columns / tile->own_columns);
}

static inline int64_t round_up(int64_t value, int64_t unit) { return fv_ceil_div(value, unit) * unit; }

static inline int64_t product_verdict_bytes(const product_tiling *tiling) {
    return tiling->tile.flags & TILE_PAIRS ? tiling->tiles * tiling->splits * (int64_t)sizeof(int32_t) : 0;
}

/* ---- geometry.c ---- */

/* Axis z, y or x, by its place. */
product_axis *product_axis_at(product *problem, int64_t index);
weights_axis *product_weights_axis(product *problem, int64_t index);
int64_t product_place_of(const fv_window *window, int64_t index);
/* One matrix by another, with axes of extent 1, and with no rows yet. */
product product_of_matrices(int64_t channels, int64_t filters);
/* The same for each group, with a row for each sample. */
product product_of_groups(const fv_window *window, int64_t groups);
bool product_is_depthwise(const fv_window *window);
product product_of_window(const fv_window *window, bool depthwise);

/* ---- layout.c ---- */

/* False if the tile cannot compute the problem on that device. */
bool product_lay_out(const gpu_device *device, const product *problem, const product_tile *tile, int64_t splits,
                     product_tiling *tiling);
/* For a tiling in pairs, the same one on bfloat16. */
bool product_lay_out_repairs(const gpu_device *device, const product *problem, const product_tiling *pairs,
                             product_tiling *repairs);

/* ---- lanes.c, tiles.c and timing.c ---- */

/* Sets the device's `in_lanes`. */
fv_status product_probe_lanes(gpu_device *device);
bool product_suits_device(const gpu_device *device, fv_dtype type, const product_candidate *candidate);
/* Those that the device has shown, or else the H100's. The device keeps them. */
fv_status product_find_times(gpu_device *device, fv_dtype type, const product_times **times);

/* For workgroups of so many steps, of which a unit gets `load`. */
static inline double product_tile_time(const tile_times *times, int64_t load, double steps) {
    const int64_t waves = fv_ceil_div(load, times->resident);
    return (double)load * (steps * times->work + times->end_work) +
           (double)waves * (steps * times->wait + times->end_wait);
}

/* ---- tiling.c, program.c, weights.c and dispatch.c ---- */

fv_status product_choose_tiling(const fv_call *call, const product *problem, product_tiling *best);
/* The kernel's dispatch, without buffers. It points to `params`, which this fills. */
gpu_dispatch product_main_dispatch(const gpu_device *device, const product *problem, const product_tiling *tiling,
                                   product_params *params);
/* The same for the kernel that adds the splits of that one. */
gpu_dispatch product_sum_dispatch(const product *problem, const product_tiling *tiling, const product_params *params);
void product_label(fv_call *call, const product *problem, const product_tiling *tiling);
fv_status product_arrange_weights(fv_call *call, const product *problem, const product_tiling *tiling,
                                  gpu_buffer *weights);
fv_status product_dispatch(fv_call *call, const product *problem);

/* The slots after the ports of a fused layer. */
enum { SLOT_Y = FV_FUSED_SLOPE + 1, SLOT_PARTIAL, SLOT_MORE };
/* The kernel's constants; see kernels/product_common.h and matrix_product.h. */
enum { CONSTANT_SOURCES = 23, CONSTANT_REPAIRS = 29 };

#endif
