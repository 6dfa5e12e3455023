/* GridSample, RoiAlign, MaxRoiPool, and the part of NonMaxSuppression that compares boxes. */
#include "ops/sliding.h"

#include "kernels/sample.h"

#include <float.h>
#include <math.h>

enum { CARRY = 4 };

static fv_status supports_grid(const fv_node *node) {
    if (fv_input_shape(node, 0)->rank - 2 <= SLIDING_AXES) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel has at most %d spatial axes", SLIDING_AXES);
}

static fv_status prepare_grid(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_grid_sample_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    grid_sample_params params = {.count = (int)fv_shape_count(y),
                                 .channels = (int)y->dims[1],
                                 .points = (int)fv_shape_product(y, 2, y->rank),
                                 .axes = (int)x->rank - 2,
                                 .extents = {1, 1, 1},
                                 .taps = (int[]){[FV_NEAREST] = 1, [FV_LINEAR] = 2, [FV_CUBIC] = 4}[attrs->mode],
                                 .padding = (int)attrs->padding_mode,
                                 .align_corners = attrs->align_corners != 0,
                                 .type = fv_input_dtype(node, 0),
                                 .grid_type = fv_input_dtype(node, 1)};
    for (int back = 1; back <= params.axes; back++) params.extents[SLIDING_AXES - back] = (int)x->dims[x->rank - back];
    return gpu_add(call, GPU_DISPATCH({"grid_sample", GPU_THREADS}, {GPU_INPUT(0), GPU_INPUT(1), GPU_OUTPUT(0)},
                                      gpu_thread_grid(params.count), GPU_PARAMS(params),
                                      .work = (int64_t)pow(params.taps, params.axes) * GPU_TURN_WORK));
}

/* The most that a bin can take. */
static double samples_of_bin(const fv_node *node) {
    const double ratio = (double)((const fv_roi_align_attrs *)fv_node_attrs(node))->sampling_ratio;
    const int64_t *dims = fv_input_shape(node, 0)->dims;
    return ratio > 0 ? ratio * ratio : MOST_SAMPLES_INSIDE((double)dims[2]) * MOST_SAMPLES_INSIDE((double)dims[3]);
}

static fv_status supports_regions(const fv_node *node) {
    const int64_t *dims = fv_input_shape(node, 0)->dims;
    if (samples_of_bin(node) <= GPU_LARGEST_TENSOR && fv_max(dims[2], dims[3]) <= 1 << FLT_MANT_DIG) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "a bin may have more samples than the kernel can count");
}

/* Fills in the shapes. A bin takes at most so many turns. */
static fv_status add_regions(fv_call *call, gpu_program program, int64_t turns, region_params params) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0), *y = fv_output_shape(node, 0);
    params.count = (int)fv_shape_count(y);
    params.images = (int)x->dims[0];
    params.channels = (int)x->dims[1];
    params.type = fv_input_dtype(node, 0);
    for (int i = 0; i < 2; i++) {
        params.extents[i] = (int)x->dims[2 + i];
        params.bins[i] = (int)y->dims[2 + i];
    }
    gpu_dispatch dispatch = {program,
                             {GPU_INPUT(0), GPU_INPUT(1), GPU_INPUT(2), GPU_OUTPUT(0), GPU_NONE, GPU_FAULT},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params)};
    FV_TRY(gpu_spread_turns(call, turns, MOST_TURNS, CARRY, params.count * (int64_t)sizeof(float), &dispatch));
    params.last_launch = (int)dispatch.repeats;
    return gpu_add(call, &dispatch);
}

static fv_status prepare_align(fv_call *call) {
    const fv_roi_align_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return add_regions(call, (gpu_program){"roi_align", GPU_THREADS}, (int64_t)samples_of_bin(fv_call_node(call)),
                       (region_params){.largest = attrs->mode == FV_ROI_MAX,
                                       .half_pixel = attrs->coordinate_transformation_mode == FV_ROI_HALF_PIXEL,
                                       .ratio = (int)fv_max(attrs->sampling_ratio, 0),
                                       .scale = attrs->spatial_scale});
}

static fv_status prepare_pool(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    return add_regions(call, (gpu_program){"roi_pool", GPU_THREADS}, fv_shape_product(fv_input_shape(node, 0), 2, 4),
                       (region_params){.scale = ((const fv_max_roi_pool_attrs *)fv_node_attrs(node))->spatial_scale});
}

static fv_status prepare_survivors(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_non_max_suppression_attrs *attrs = fv_node_attrs(node);
    const int64_t *dims = fv_output_shape(node, 0)->dims, groups = fv_ceil_div(dims[2], GPU_THREADS);
    const survivors_params params = {.count = (int)(dims[0] * dims[1] * groups),
                                     .classes = (int)dims[1],
                                     .boxes = (int)dims[2],
                                     .centred = attrs->center_point_box != 0,
                                     .has_threshold = fv_node_input(node, 3) != NULL};
    return gpu_add(call, GPU_DISPATCH({"survivors", GPU_THREADS},
                                      {GPU_INPUT(0), GPU_INPUT(1), GPU_INPUT(2), GPU_INPUT(3), GPU_OUTPUT(0)},
                                      gpu_flat_grid(params.count), GPU_PARAMS(params),
                                      .work = (int64_t)GPU_THREADS * GPU_TURN_WORK, .repeats = groups - 1));
}

const gpu_operator gpu_sample_operators[] = {
    {"GridSample", GPU_REAL_TYPES, prepare_grid, supports_grid},
    {"MaxRoiPool", GPU_REAL_TYPES, prepare_pool},
    {"RoiAlign", GPU_REAL_TYPES, prepare_align, supports_regions},
    {"part.Survivors", .prepare = prepare_survivors},
    {NULL},
};
