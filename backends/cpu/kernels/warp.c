/* GridSample's linear blends, in images and volumes. A block of points finds its pixels once, for all channels. */
#include "kernels/kernels.h"

#include <fovea/ops/spatial.h>

enum { MOST_AXES = 3, MOST_CORNERS = 1 << MOST_AXES, BLOCK = 64, POINT_WORK = 400, CORNER_WORK = 16 };

/* The pixels that a point blends: none of them lies outside. */
typedef struct {
    int count;
    int32_t pixels[MOST_CORNERS];
    float weights[MOST_CORNERS];
} corners;

typedef struct {
    const fv_grid_sample_attrs *attrs;
    const int64_t *extents;
    int64_t axes, channels, pixels, points, blocks; /* the last three of one image */
    const float *input, *grid;
    float *output;
} warp;

static fv_status supports(const fv_node *node) {
    const fv_grid_sample_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t pixels = fv_shape_product(x, 2, x->rank);
    REFUSE_UNLESS(attrs->mode == FV_LINEAR && attrs->padding_mode != FV_SAMPLE_REFLECTION,
                  "it is not linear, or it reflects");
    REFUSE_UNLESS(fv_input_dtype(node, 1) == FV_F32, "its grid is not float32");
    REFUSE_UNLESS(x->rank - 2 <= MOST_AXES && pixels > 0 && pixels <= INT32_MAX, "its image is empty or too large");
    return FV_OK;
}

/* Each corner so far becomes two along the next axis. A NaN lies far before the first pixel. */
static inline void split_corners(const warp *w, float normalised, int64_t extent, corners *all) {
    const float stretched = (normalised + 1) * (float)(extent - w->attrs->align_corners);
    double x = ((double)stretched - !w->attrs->align_corners) / 2;
    x = x > -2 ? (x < (double)extent ? x : (double)extent) : -2;
    const int64_t first = (int64_t)(x + 2) - 2;
    const float fraction = (float)(x - (double)first);
    const corners before = *all;
    all->count = 0;
    for (int side = 0; side < 2; side++) {
        const int64_t index = cpu_min(cpu_max(first + side, 0), extent - 1);
        if (index != first + side && w->attrs->padding_mode == FV_SAMPLE_ZEROS) continue;
        for (int i = 0; i < before.count; i++, all->count++) {
            all->pixels[all->count] = (int32_t)(before.pixels[i] * extent + index);
            all->weights[all->count] = before.weights[i] * (side ? fraction : 1 - fraction);
        }
    }
}

static inline float blend(const float *plane, const corners *around, int count) {
    float sum = 0;
    for (int i = 0; i < count; i++) sum += around->weights[i] * plane[around->pixels[i]];
    return sum;
}

static void sample_blocks(const void *context, int64_t begin, int64_t end, int worker) {
    const warp *w = context;
    corners found[BLOCK];
    (void)worker;
    for (int64_t block = begin; block < end; block++) {
        const int64_t image = block / w->blocks, first = block % w->blocks * BLOCK;
        const int64_t count = cpu_min(BLOCK, w->points - first);
        for (int64_t i = 0; i < count; i++) {
            /* A point lists its coordinates from the last axis to the first. */
            const float *last = w->grid + (image * w->points + first + i + 1) * w->axes - 1;
            found[i] = (corners){1, {0}, {1}};
            for (int64_t axis = 0; axis < w->axes; axis++) split_corners(w, last[-axis], w->extents[axis], &found[i]);
        }
        for (int64_t plane = image * w->channels; plane < (image + 1) * w->channels; plane++) {
            const float *x = w->input + plane * w->pixels;
            float *y = w->output + plane * w->points + first;
            for (int64_t i = 0; i < count; i++)
                y[i] = found[i].count == 4 ? blend(x, &found[i], 4) : blend(x, &found[i], found[i].count);
        }
    }
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    const int64_t points = fv_shape_product(y, 2, y->rank);
    const warp w = {.attrs = fv_node_attrs(node),
                    .extents = x->dims + 2,
                    .axes = x->rank - 2,
                    .channels = x->dims[1],
                    .pixels = fv_shape_product(x, 2, x->rank),
                    .points = points,
                    .blocks = cpu_ceil_div(points, BLOCK),
                    .input = fv_call_input(call, 0),
                    .grid = fv_call_input(call, 1),
                    .output = fv_call_output(call, 0)};
    cpu_for_ranges(cpu_machine_of(call), x->dims[0] * w.blocks,
                   BLOCK * (POINT_WORK + (w.channels << w.axes) * CORNER_WORK), sample_blocks, &w);
    return FV_OK;
}

CPU_KERNELS(warp, {.op = "GridSample", .types = FLOATS, .supports = supports, .run = run});
