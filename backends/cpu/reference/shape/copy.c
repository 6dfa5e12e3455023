/* Kernels that copy elements in a pattern that shapes alone decide. */
#include "elements.h"

#include <fovea/ops/spatial.h>

static fv_status copy_input(const fv_call *call, const strided_walk *walk, int64_t offset) {
    const size_t size = element_size(call);
    reference_walk_copy(walk, size, (const char *)fv_call_input(call, 0) + offset * size, fv_call_output(call, 0));
    return FV_OK;
}

/* Input 0, seen as `view`, with its axes in `order`. */
static fv_status copy_permuted(const fv_call *call, const fv_shape *view, const int64_t order[]) {
    strided_walk walk = {0};
    for (int64_t i = 0; i < view->rank; i++) reference_walk_add(&walk, view->dims[order[i]], stride_of(view, order[i]));
    return copy_input(call, &walk, 0);
}

static fv_status transpose(const fv_call *call) {
    int64_t order[FV_MAX_RANK];
    fv_node_permutation(fv_call_node(call), order);
    return copy_permuted(call, fv_input_shape(fv_call_node(call), 0), order);
}

static fv_status depth_to_space(const fv_call *call) {
    const fv_depth_to_space_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int64_t *x = fv_input_shape(fv_call_node(call), 0)->dims, block = attrs->blocksize;
    const int64_t channels = x[1] / block / block;
    if (attrs->mode == FV_CRD)
        return copy_permuted(call, FV_SHAPE(x[0], channels, block, block, x[2], x[3]), (int64_t[]){0, 1, 4, 2, 5, 3});
    return copy_permuted(call, FV_SHAPE(x[0], block, block, channels, x[2], x[3]), (int64_t[]){0, 3, 4, 1, 5, 2});
}

static fv_status space_to_depth(const fv_call *call) {
    const int64_t block = ((const fv_space_to_depth_attrs *)fv_node_attrs(fv_call_node(call)))->blocksize;
    const int64_t *x = fv_input_shape(fv_call_node(call), 0)->dims;
    return copy_permuted(call, FV_SHAPE(x[0], x[1], x[2] / block, block, x[3] / block, block),
                         (int64_t[]){0, 3, 5, 1, 2, 4});
}

static fv_status slice(const fv_call *call) {
    const fv_shape *input = fv_input_shape(fv_call_node(call), 0);
    fv_slice_axis axes[FV_MAX_RANK];
    fv_node_slice(fv_call_node(call), axes);
    strided_walk walk = {0};
    int64_t offset = 0;
    for (int64_t i = 0; i < input->rank; i++) {
        reference_walk_add(&walk, axes[i].count, axes[i].step * stride_of(input, i));
        offset += axes[i].start * stride_of(input, i);
    }
    return copy_input(call, &walk, offset);
}

/* Tile, and Expand, which tiles the axes that are 1 long or missing. */
static fv_status repeat(const fv_call *call) {
    const fv_shape *input = fv_input_shape(fv_call_node(call), 0), *output = fv_output_shape(fv_call_node(call), 0);
    const int64_t missing = output->rank - input->rank;
    strided_walk walk = {0};
    reference_walk_add(&walk, fv_shape_product(output, 0, missing), 0);
    for (int64_t i = 0; i < input->rank; i++) {
        reference_walk_add(&walk, output->dims[missing + i] / input->dims[i], 0);
        reference_walk_add(&walk, input->dims[i], stride_of(input, i));
    }
    return copy_input(call, &walk, 0);
}

/* The place of the next part of a Concat or a Split in the whole. */
static void next_part(fv_region *box, int64_t axis, const fv_shape *part) {
    box->spans[axis] = (fv_span){box->spans[axis].end, box->spans[axis].end + part->dims[axis]};
}

static fv_status concat(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *whole = fv_output_shape(node, 0);
    const int64_t axis = input_axis(node, ((const fv_concat_attrs *)fv_node_attrs(node))->axis);
    fv_region box = fv_region_whole(whole);
    box.spans[axis].end = 0;
    for (int i = 0, count = fv_node_input_count(node); i < count; i++) {
        next_part(&box, axis, fv_input_shape(node, i));
        if (!fv_region_empty(&box))
            fv_region_write(fv_call_output(call, 0), whole, element_size(call), &box, fv_call_input(call, i));
    }
    return FV_OK;
}

static fv_status split(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *whole = fv_input_shape(node, 0);
    const int64_t axis = input_axis(node, ((const fv_split_attrs *)fv_node_attrs(node))->axis);
    fv_region box = fv_region_whole(whole);
    box.spans[axis].end = 0;
    for (int i = 0, count = fv_node_output_count(node); i < count; i++) {
        next_part(&box, axis, fv_output_shape(node, i));
        if (!fv_region_empty(&box) && fv_call_output(call, i))
            fv_region_read(fv_call_input(call, 0), whole, element_size(call), &box, fv_call_output(call, i));
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(copy,
    {.op = "Transpose", .run = transpose},
    {.op = "DepthToSpace", .run = depth_to_space},
    {.op = "SpaceToDepth", .run = space_to_depth},
    {.op = "Slice", .run = slice},
    {.op = "Expand", .run = repeat},
    {.op = "Tile", .run = repeat},
    {.op = "Concat", .run = concat},
    {.op = "Split", .run = split});
/* clang-format on */
