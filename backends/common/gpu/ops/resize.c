/* Resize, an axis at a time, by tables of taps that the host works out exactly. */
#include "ops/walk.h"

#include "kernels/resample.h"

#include <fovea/ops/spatial.h>
#include <stdlib.h>

enum { CARRY = 4 };

typedef struct tap_tables {
    gpu_buffer indices, weights;
} tap_tables;

/* The tensor between two passes. */
typedef struct stage {
    fv_shape shape;
    fv_dtype dtype;
    gpu_buffer buffer;
} stage;

static bool only_copies(const fv_resize_attrs *attrs) {
    return attrs->mode == FV_NEAREST && attrs->coordinate_transformation_mode != FV_TF_CROP_AND_RESIZE;
}

static fv_status supports(const fv_node *node) {
    const fv_dtype dtype = fv_input_dtype(node, 0);
    if (only_copies(fv_node_attrs(node)) || (dtype != FV_I32 && dtype != FV_I64)) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel blends in float32, which cannot hold every %s",
                   fv_dtype_name(dtype));
}

static fv_status fill_tables(const fv_resize_axis *axis, int32_t indices[], float weights[]) {
    int64_t *wide_indices = calloc((size_t)axis->taps, sizeof *wide_indices);
    double *wide_weights = calloc((size_t)axis->taps, sizeof *wide_weights);
    const bool allocated = wide_indices && wide_weights;
    for (int64_t position = 0; allocated && position < axis->output; position++) {
        const bool inside = fv_resize_taps(axis, position, wide_indices, wide_weights);
        for (int64_t tap = 0; tap < axis->taps; tap++) {
            indices[position * axis->taps + tap] = inside ? (int32_t)wide_indices[tap] : -1;
            weights[position * axis->taps + tap] = inside ? (float)wide_weights[tap] : 0;
        }
    }
    free(wide_indices);
    free(wide_weights);
    return allocated ? FV_OK : fv_out_of_memory();
}

static fv_status upload_tables(fv_call *call, const fv_resize_axis *axis, tap_tables *tables) {
    const size_t count = (size_t)(axis->output * axis->taps);
    int32_t *indices = calloc(count, sizeof *indices);
    float *weights = calloc(count, sizeof *weights);
    fv_status status = indices && weights ? fill_tables(axis, indices, weights) : fv_out_of_memory();
    if (status == FV_OK) status = gpu_table(call, indices, count * sizeof *indices, &tables->indices);
    if (status == FV_OK && !only_copies(axis->attrs))
        status = gpu_table(call, weights, count * sizeof *weights, &tables->weights);
    free(indices);
    free(weights);
    return status;
}

static fv_status add_pass(fv_call *call, int64_t index, const stage *from, const stage *to) {
    const fv_resize_axis axis = fv_node_resize_axis(fv_call_node(call), index);
    const gpu_buffer source = gpu_read_only(from->buffer);
    tap_tables tables = {0};
    FV_TRY(upload_tables(call, &axis, &tables));
    if (only_copies(axis.attrs))
        return gpu_gather(call, &(gpu_gathering){&from->shape, from->dtype, index, axis.output, FV_I32},
                          (gpu_buffer[]){source, tables.indices, to->buffer, GPU_NONE});
    const resample_params params = {.count = (int)fv_shape_count(&to->shape),
                                    .extent = (int)axis.input,
                                    .outputs = (int)axis.output,
                                    .inner = (int)fv_shape_product(&to->shape, index + 1, to->shape.rank),
                                    .taps = (int)axis.taps,
                                    .source_type = from->dtype,
                                    .target_type = to->dtype,
                                    .outside = axis.attrs->extrapolation_value};
    gpu_dispatch dispatch = {{"resample", GPU_THREADS},
                             {source, tables.indices, tables.weights, to->buffer},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params)};
    FV_TRY(gpu_spread_turns(call, axis.taps, MOST_TURNS, CARRY, params.count * (int64_t)sizeof(float), &dispatch));
    return gpu_add(call, &dispatch);
}

/* Axes that shrink go first, so that no stage is larger than both ends, and then the inner ones, which cost most. */
static int order_passes(const fv_node *node, int64_t order[]) {
    int count = 0;
    for (int grows = 0; grows < 2; grows++)
        for (int64_t index = fv_input_shape(node, 0)->rank - 1; index >= 0; index--) {
            const fv_resize_axis axis = fv_node_resize_axis(node, index);
            if (!axis.unchanged && (axis.output > axis.input) == grows) order[count++] = index;
        }
    return count;
}

static fv_status prepare(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const stage last = {*fv_output_shape(node, 0), fv_output_dtype(node, 0), GPU_OUTPUT(0)};
    stage from = {*fv_input_shape(node, 0), last.dtype, GPU_INPUT(0)};
    int64_t order[FV_MAX_RANK];
    const int passes = order_passes(node, order);
    if (passes == 0)
        return gpu_convert(call, fv_shape_count(&last.shape), from.buffer, from.dtype, last.buffer, last.dtype);
    for (int i = 0; i < passes - 1; i++) {
        stage to = {from.shape, only_copies(fv_node_attrs(node)) ? last.dtype : FV_F32};
        to.shape.dims[order[i]] = last.shape.dims[order[i]];
        FV_TRY(gpu_scratch(call, fv_shape_count(&to.shape) * (int64_t)fv_dtype_size(to.dtype), &to.buffer));
        FV_TRY(add_pass(call, order[i], &from, &to));
        from = to;
    }
    return add_pass(call, order[passes - 1], &from, &last);
}

const gpu_operator gpu_resize_operators[] = {
    {"Resize", .prepare = prepare, supports},
    {NULL},
};
