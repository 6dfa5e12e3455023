/* Operators that move elements without arithmetic. */
#include "ops/walk.h"

#include "kernels/copy.h"

#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>
#include <string.h>

static int64_t step_of(const fv_shape *shape, int64_t axis) { return fv_shape_product(shape, axis + 1, shape->rank); }

static fv_status copy_through(fv_call *call, gpu_walk walk) {
    return gpu_copy(call, walk, fv_output_dtype(fv_call_node(call), 0), GPU_INPUT(0), GPU_OUTPUT(0));
}

fv_status gpu_copy_input(fv_call *call) {
    const fv_shape *y = fv_output_shape(fv_call_node(call), 0);
    return copy_through(call, gpu_walk_broadcast(y, (const fv_shape *[]){y, y, NULL}));
}

/* A bool must be 0 or 1. */
static fv_status prepare_bit_cast(fv_call *call) {
    if (fv_output_dtype(fv_call_node(call), 0) != FV_BOOL) return gpu_copy_input(call);
    return gpu_convert(call, fv_call_output_elements(call, 0), GPU_INPUT(0), FV_U8, GPU_OUTPUT(0), FV_BOOL);
}

static fv_status prepare_transpose(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_shape *y = fv_output_shape(node, 0);
    int64_t order[FV_MAX_RANK];
    fv_node_permutation(node, order);
    gpu_walk walk = {0};
    for (int64_t i = 0; i < y->rank; i++)
        gpu_walk_append(&walk, (walk_axis){y->dims[i], {step_of(x, order[i]), step_of(y, i)}});
    return copy_through(call, walk);
}

static fv_status prepare_slice(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_shape *y = fv_output_shape(node, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    fv_node_slice(node, axes);
    gpu_walk walk = {0};
    for (int64_t i = 0; i < y->rank; i++) {
        walk.starts[0] += axes[i].start * step_of(x, i);
        if (axes[i].count > 1)
            gpu_walk_append(&walk, (walk_axis){axes[i].count, {axes[i].step * step_of(x, i), step_of(y, i)}});
    }
    return copy_through(call, walk);
}

static fv_status prepare_expand(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *y = fv_output_shape(node, 0);
    return copy_through(call, gpu_walk_broadcast(y, (const fv_shape *[]){fv_input_shape(node, 0), y, NULL}));
}

static fv_status prepare_tile(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_shape *y = fv_output_shape(node, 0);
    gpu_walk walk = {0};
    for (int64_t i = 0; i < y->rank; i++) {
        gpu_walk_append(&walk, (walk_axis){y->dims[i] / x->dims[i], {0, x->dims[i] * step_of(y, i)}});
        gpu_walk_append(&walk, (walk_axis){x->dims[i], {step_of(x, i), step_of(y, i)}});
    }
    return copy_through(call, walk);
}

static fv_status prepare_fill(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_array *value = ((const fv_constant_of_shape_attrs *)fv_node_attrs(node))->value;
    const fv_shape *y = fv_output_shape(node, 0);
    const fv_dtype dtype = fv_output_dtype(node, 0);
    uint64_t bits = 0;
    if (value) memcpy(&bits, value->data, fv_dtype_size(dtype));
    gpu_buffer source;
    FV_TRY(gpu_table(call, &bits, sizeof bits, &source));
    return gpu_copy(call, gpu_walk_broadcast(y, (const fv_shape *[]){NULL, y, NULL}), dtype, source, GPU_OUTPUT(0));
}

/* ---- Concat and Split ---- */

/* Between a part and its place in the whole, which is operand `side` of the walk. */
static gpu_walk walk_part(const fv_shape *whole, const fv_shape *part, int64_t axis, int64_t offset, int side) {
    gpu_walk walk = {0};
    walk.starts[side] = offset * step_of(whole, axis);
    for (int64_t i = 0; i < part->rank; i++) {
        walk_axis along = {part->dims[i], {step_of(part, i), step_of(part, i)}};
        along.steps[side] = step_of(whole, i);
        gpu_walk_append(&walk, along);
    }
    return walk;
}

static fv_status prepare_concat(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *whole = fv_output_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_concat_attrs *)fv_node_attrs(node))->axis, whole->rank, &axis));
    int64_t offset = 0;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_shape *part = fv_input_shape(node, i);
        if (!part || fv_shape_count(part) == 0) continue;
        FV_TRY(gpu_copy(call, walk_part(whole, part, axis, offset, 1), fv_output_dtype(node, 0), GPU_INPUT(i),
                        GPU_PART_OF_OUTPUT(0)));
        offset += part->dims[axis];
    }
    return FV_OK;
}

static fv_status prepare_split(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *whole = fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_split_attrs *)fv_node_attrs(node))->axis, whole->rank, &axis));
    int64_t offset = 0;
    for (int i = 0; i < fv_node_output_count(node); i++) {
        const fv_shape *part = fv_output_shape(node, i);
        if (fv_output_used(node, i))
            FV_TRY(gpu_copy(call, walk_part(whole, part, axis, offset, 0), fv_input_dtype(node, 0), GPU_INPUT(0),
                            GPU_OUTPUT(i)));
        offset += part->dims[axis];
    }
    return FV_OK;
}

/* ---- Gather ---- */

static fv_status prepare_gather(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *x = fv_input_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_gather_attrs *)fv_node_attrs(node))->axis, x->rank, &axis));
    const gpu_gathering gathering = {x, fv_input_dtype(node, 0), axis, fv_shape_count(fv_input_shape(node, 1)),
                                     fv_input_dtype(node, 1)};
    return gpu_gather(call, &gathering, (gpu_buffer[]){GPU_INPUT(0), GPU_INPUT(1), GPU_OUTPUT(0), GPU_FAULT});
}

fv_status gpu_gather(fv_call *call, const gpu_gathering *gathering, const gpu_buffer buffers[4]) {
    gather_params params = {.extent = (int)gathering->shape->dims[gathering->axis],
                            .indices = (int)gathering->indices,
                            .inner = (int)step_of(gathering->shape, gathering->axis),
                            .unit = (int)fv_dtype_size(gathering->dtype),
                            .index_type = gathering->index_dtype};
    for (; params.unit < GPU_WIDEST_UNIT && params.inner % 2 == 0; params.unit *= 2) params.inner /= 2;
    params.count = (int)fv_shape_product(gathering->shape, 0, gathering->axis) * params.indices * params.inner;
    return gpu_add(call, GPU_DISPATCH({"gather", GPU_THREADS}, {buffers[0], buffers[1], buffers[2], buffers[3]},
                                      gpu_thread_grid(params.count), GPU_PARAMS(params)));
}

/* ---- Pad ---- */

/* Neighbouring axes that stay as they are count as one. */
static fv_status describe_pad(const fv_node *node, pad_params *params) {
    const fv_shape *x = fv_input_shape(node, 0);
    const fv_shape *y = fv_output_shape(node, 0);
    fv_pad_axis axes[FV_MAX_RANK];
    fv_node_pads(node, axes);
    *params = (pad_params){.count = (int)fv_shape_count(y),
                           .mode = (int)((const fv_pad_attrs *)fv_node_attrs(node))->mode,
                           .unit = (int)fv_dtype_size(fv_output_dtype(node, 0)),
                           .has_value = fv_node_input(node, 2) && fv_shape_count(fv_input_shape(node, 2)) > 0};
    int used = 0;
    bool follows_plain = false;
    for (int64_t i = x->rank - 1; i >= 0; i--) {
        const bool plain = axes[i].before == 0 && axes[i].after == 0;
        if (plain && follows_plain) {
            params->kept[used - 1] = params->extents[used - 1] = (int)(params->extents[used - 1] * y->dims[i]);
            continue;
        }
        if (used == PAD_AXES) return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel pads at most %d axes", PAD_AXES);
        const int64_t cropped = fv_max(0, -axes[i].before);
        params->start = (int)(params->start + cropped * step_of(x, i));
        params->extents[used] = (int)y->dims[i];
        params->kept[used] = (int)fv_max(0, x->dims[i] - cropped + fv_min(0, axes[i].after));
        params->before[used] = (int)fv_max(0, axes[i].before);
        params->steps[used++] = (int)step_of(x, i);
        follows_plain = plain;
    }
    return FV_OK;
}

static fv_status supports_pad(const fv_node *node) { return describe_pad(node, &(pad_params){0}); }

static fv_status prepare_pad(fv_call *call) {
    pad_params params;
    FV_TRY(describe_pad(fv_call_node(call), &params));
    return gpu_add(call, GPU_DISPATCH({"pad", GPU_THREADS}, {GPU_INPUT(0), GPU_INPUT(2), GPU_OUTPUT(0)},
                                      gpu_thread_grid(params.count), GPU_PARAMS(params)));
}

const gpu_operator gpu_copy_operators[] = {
    {"BitCast", .prepare = prepare_bit_cast},
    {"Concat", .prepare = prepare_concat},
    {"ConstantOfShape", .prepare = prepare_fill},
    {"Expand", .prepare = prepare_expand},
    {"Gather", .prepare = prepare_gather},
    {"Pad", .prepare = prepare_pad, supports_pad},
    {"Slice", .prepare = prepare_slice},
    {"Split", .prepare = prepare_split},
    {"Tile", .prepare = prepare_tile},
    {"Transpose", .prepare = prepare_transpose},
    {"gpu.Copy", .prepare = gpu_copy_input},
    {NULL},
};
