/* Operators that only move elements, of any type. */
#include "compute/loops.h"
#include "kernels/kernels.h"
#include "rewrite/steps.h"

#include <fovea/ops/math.h>
#include <fovea/ops/shape.h>

/* A strided part of a tensor. */
typedef struct {
    char *data;
    int64_t size; /* of an element */
    int64_t strides[FV_MAX_RANK];
} view;

static view view_of(const void *data, const fv_tensor *tensor) {
    view result = {(char *)data, (int64_t)fv_dtype_size(fv_tensor_dtype(tensor)), {0}};
    cpu_dense_strides(fv_tensor_shape(tensor), result.strides);
    return result;
}

static view input_view(const fv_call *call, int index) {
    return view_of(fv_call_input(call, index), fv_node_input(fv_call_node(call), index));
}

static view output_view(const fv_call *call, int index) {
    return view_of(fv_call_output(call, index), fv_node_output(fv_call_node(call), index));
}

static view moved(view v, int64_t axis, int64_t positions) {
    v.data += positions * v.strides[axis] * v.size;
    return v;
}

static void copy(const fv_call *call, const fv_shape *shape, view from, view to) {
    cpu_nest nest = {0};
    if (!fv_shape_count(shape)) return;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        cpu_nest_add(&nest, (cpu_loop){shape->dims[axis], {to.strides[axis], from.strides[axis]}});
    cpu_copy(cpu_machine_of(call), &nest, (size_t)to.size, from.data, to.data);
}

static fv_status copy_to_output(const fv_call *call, view from) {
    copy(call, fv_output_shape(fv_call_node(call), 0), from, output_view(call, 0));
    return FV_OK;
}

/* The sweep's copy of the rows that it carries, whose size only the memory tells. */
static fv_status transpose(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    view input = input_view(call, 0), from = input;
    int64_t order[FV_MAX_RANK];
    fv_node_permutation(node, order);
    for (int64_t axis = 0; axis < fv_output_shape(node, 0)->rank; axis++)
        from.strides[axis] = input.strides[order[axis]];
    return copy_to_output(call, from);
}

static fv_status slice(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    view from = input_view(call, 0);
    fv_slice_axis axes[FV_MAX_RANK];
    fv_node_slice(node, axes);
    for (int64_t axis = 0; axis < fv_output_shape(node, 0)->rank; axis++) {
        from = moved(from, axis, axes[axis].start);
        if (axes[axis].count > 1) from.strides[axis] *= axes[axis].step;
    }
    return copy_to_output(call, from);
}

static fv_status expand(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    view from = input_view(call, 0);
    fv_broadcast_strides(fv_input_shape(node, 0), fv_output_shape(node, 0), from.strides);
    return copy_to_output(call, from);
}

static int64_t resolved_axis(const fv_node *node, int64_t axis) {
    return axis < 0 ? axis + fv_input_shape(node, 0)->rank : axis;
}

static fv_status concat(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    int64_t axis = resolved_axis(node, ((const fv_concat_attrs *)fv_node_attrs(node))->axis);
    view to = output_view(call, 0);
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_shape *shape = fv_input_shape(node, i);
        if (!fv_shape_count(shape)) continue;
        copy(call, shape, input_view(call, i), to);
        to = moved(to, axis, shape->dims[axis]);
    }
    return FV_OK;
}

static fv_status split(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    int64_t axis = resolved_axis(node, ((const fv_split_attrs *)fv_node_attrs(node))->axis);
    view from = input_view(call, 0);
    for (int i = 0; i < fv_node_output_count(node); i++) {
        const fv_shape *shape = fv_output_shape(node, i);
        if (fv_call_output(call, i)) copy(call, shape, from, output_view(call, i));
        from = moved(from, axis, shape->dims[axis]);
    }
    return FV_OK;
}

static fv_status supports_pad(const fv_node *node) {
    fv_pad_axis axes[FV_MAX_RANK];
    fv_node_pads(node, axes);
    for (int64_t axis = 0; axis < fv_input_shape(node, 0)->rank; axis++)
        REFUSE_UNLESS(axes[axis].before >= 0 && axes[axis].after >= 0, "it crops");
    return FV_OK;
}

/* Fills positions [begin, end) of one axis of `whole`, which has the extents of `shape` on the others. */
static void pad_border(const fv_call *call, fv_shape shape, view whole, int64_t axis, const fv_pad_axis *pad,
                       fv_span border) {
    static const int64_t zero;
    if (pad->mode == FV_PAD_CONSTANT) {
        const void *value = cpu_optional_input(call, 2);
        shape.dims[axis] = border.end - border.begin;
        copy(call, &shape, (view){(char *)(value ? value : &zero), whole.size, {0}}, moved(whole, axis, border.begin));
        return;
    }
    shape.dims[axis] = 1;
    for (int64_t at = border.begin; at < border.end; at++)
        copy(call, &shape, moved(whole, axis, pad->before + fv_pad_source(pad, at)), moved(whole, axis, at));
}

/* Copies the input, and then widens what is filled by one axis at a time. */
static fv_status pad(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    fv_shape filled = *fv_input_shape(node, 0);
    fv_pad_axis axes[FV_MAX_RANK];
    view to = output_view(call, 0);
    fv_node_pads(node, axes);
    for (int64_t axis = 0; axis < filled.rank; axis++) to = moved(to, axis, axes[axis].before);
    copy(call, &filled, input_view(call, 0), to);
    for (int64_t axis = filled.rank - 1; axis >= 0; axis--) {
        int64_t extent = fv_output_shape(node, 0)->dims[axis];
        to = moved(to, axis, -axes[axis].before);
        pad_border(call, filled, to, axis, &axes[axis], (fv_span){0, axes[axis].before});
        pad_border(call, filled, to, axis, &axes[axis], (fv_span){extent - axes[axis].after, extent});
        filled.dims[axis] = extent;
    }
    return FV_OK;
}

static void shuffle_pixels(const void *context, int64_t begin, int64_t end, int worker) {
    const fv_call *call = context;
    const cpu_shuffle *how = cpu_step_details(fv_call_node(call));
    const float *a = fv_call_input(call, 0), *b = fv_call_input(call, 1);
    const int64_t first = begin * how->channels + how->first;
    (void)worker;
    cpu_machine_of(call)->isa->interleave(a + first, b + first, how->channels, end - begin, how->count,
                                          (float *)fv_call_output(call, 0) + begin * 2 * how->count);
}

static fv_status shuffle(const fv_call *call) {
    enum { PAIR_WORK = 32 };
    const int64_t count = ((const cpu_shuffle *)cpu_step_details(fv_call_node(call)))->count;
    cpu_for_ranges(cpu_machine_of(call), fv_call_output_elements(call, 0) / (2 * count), count * PAIR_WORK,
                   shuffle_pixels, call);
    return FV_OK;
}

CPU_KERNELS(copy, {.op = "Transpose", .run = transpose}, {.op = "Slice", .run = slice}, {.op = "Expand", .run = expand},
            {.op = "Concat", .run = concat}, {.op = "Split", .run = split}, {.op = "cpu.Shuffle", .run = shuffle},
            {.op = "Pad", .supports = supports_pad, .run = pad});
