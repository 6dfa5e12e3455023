/* How the threads of a device share the lines of a tensor. */
#ifndef FOVEA_GPU_OPS_LINES_H
#define FOVEA_GPU_OPS_LINES_H

#include "ops/walk.h"

#include "kernels/reduce.h"

/* The most elements for one thread, which keeps within MOST_TURNS. */
enum { LONGEST_SHARE = 4096, CONTIGUOUS_THREADS = 32 };

/* The most threads for one line. */
int64_t gpu_most_lanes(int64_t inner);
/* Each line stays in one workgroup. */
line_params gpu_whole_lines(const fv_call *call, int64_t outer, int64_t extent, int64_t inner);
/* For a pass of a reduction: lines that are few, or long, are cut into parts. */
line_params gpu_cut_lines(const fv_call *call, int64_t outer, int64_t extent, int64_t inner);

/* For a kernel that reads its lines so many times. */
#define OVER_LINES(lines, passes)                                                                                      \
    .grid = gpu_thread_grid((int64_t)(lines).count * (lines).lanes),                                                   \
    .work = (int64_t)(passes) * ((lines).chunk / (lines).lanes + 8) * GPU_TURN_WORK

/* The type of partial results. */
static inline fv_dtype gpu_wide_dtype(fv_dtype dtype) { return FV_TYPE(dtype) & GPU_REAL_TYPES ? FV_F32 : FV_I64; }

/* ---- order.c ---- */

typedef struct gpu_lines {
    int64_t outer, extent, inner;
    fv_dtype dtype;
} gpu_lines;

/* The first `kept` elements of each line in order, with equals as they came. The buffers are the source, the sorted
 * values, and their int64 positions. */
fv_status gpu_sort(fv_call *call, gpu_lines lines, int64_t kept, bool descending, const gpu_buffer buffers[3]);

/* ---- moments.c ---- */

/* Moments of float16 in float32. */
#define GPU_WIDE_MOMENTS "gpu.WideMoments"
const fv_operator_type *gpu_wide_moments_type(void);
/* On float32 [samples, groups, channels of a group]: of means alone, the group's mean; with variances, its variance. */
extern const fv_operator_type gpu_group_moment_type;
fv_status gpu_supports_moments(const fv_node *node);

#endif
