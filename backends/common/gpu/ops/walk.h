/* Index spaces over three strided operands, and the copies that are made of them. */
#ifndef FOVEA_GPU_OPS_WALK_H
#define FOVEA_GPU_OPS_WALK_H

#include "gpu.h"
#include "kernels/dialect.h"

enum { GPU_WIDEST_UNIT = 16, WALK_OPERANDS = 3 };

typedef struct walk_axis {
    int64_t extent;
    int64_t steps[WALK_OPERANDS];
} walk_axis;

/* Start from zero. Axes run from the outermost; Tile needs two for each of a tensor's. */
typedef struct gpu_walk {
    int rank;
    walk_axis axes[2 * FV_MAX_RANK];
    int64_t starts[WALK_OPERANDS];
} gpu_walk;

/* Appends an inner axis, merging it with the last where every operand allows. */
void gpu_walk_append(gpu_walk *walk, walk_axis axis);
/* Over `shape`, to which the operands broadcast. An absent operand is NULL. */
gpu_walk gpu_walk_broadcast(const fv_shape *shape, const fv_shape *const operands[WALK_OPERANDS]);
/* Adds a dispatch whose parameters start with walk_params, filling those and the grid. An element of the walk takes
 * `threads` threads. A walk of many axes becomes several dispatches. */
fv_status gpu_add_walk(fv_call *call, const gpu_walk *walk, int64_t threads, const gpu_dispatch *dispatch);

/* The workgroups of GPU_THREADS that give each of `count` elements a thread. */
static inline gpu_grid gpu_thread_grid(int64_t count) { return gpu_flat_grid(fv_ceil_div(count, GPU_THREADS)); }

/* Copies elements of `dtype` from operand 0 of the walk to operand 1. */
fv_status gpu_copy(fv_call *call, gpu_walk walk, fv_dtype dtype, gpu_buffer source, gpu_buffer target);
/* Copies the bytes of input 0 to output 0. */
fv_status gpu_copy_input(fv_call *call);
/* Casts a dense array; from FV_NO_DTYPE, it writes zeros. */
fv_status gpu_convert(fv_call *call, int64_t count, gpu_buffer source, fv_dtype from, gpu_buffer target, fv_dtype to);

typedef struct gpu_gathering {
    const fv_shape *shape;
    fv_dtype dtype;
    int64_t axis, indices;
    fv_dtype index_dtype;
} gpu_gathering;

/* The buffers are the source, the indices, the target and, unless the indices are known to be good, GPU_FAULT. */
fv_status gpu_gather(fv_call *call, const gpu_gathering *gathering, const gpu_buffer buffers[4]);

static inline int64_t gpu_power_of_two_above(int64_t n) {
    int64_t power = 1;
    while (power < n) power *= 2;
    return power;
}

/* The constant for SETTLED(). A GPU runs a lean program faster, whereas on software compiling it costs more. */
static inline int32_t gpu_settled(const fv_call *call, int32_t value) {
    return gpu_device_of(call)->software ? 0 : value + 1;
}

/* The type of an output, or FV_NO_DTYPE if it is not to be written. */
static inline fv_dtype gpu_wanted_dtype(const fv_node *node, int port) {
    return port < fv_node_output_count(node) && fv_output_used(node, port) ? fv_output_dtype(node, port) : FV_NO_DTYPE;
}

/* A slot that its dispatch does not write, which spares the backend a barrier. */
static inline gpu_buffer gpu_read_only(gpu_buffer buffer) {
    buffer.written = false;
    return buffer;
}

#endif
