/* Tensors that lie inside others, so that Split, Slice and Concat copy nothing. gpu.Part is a view of some of its
 * input, and gpu.Join one of its inputs side by side, which their kernels write there. gpu.Copy brings in one that
 * cannot. */
#ifndef FOVEA_GPU_OPS_PARTS_H
#define FOVEA_GPU_OPS_PARTS_H

#include "gpu.h"

/* Runs of bytes in `whole`, with gaps between. A tensor with memory of its own has no `whole`. */
typedef struct gpu_part {
    const fv_tensor *whole;
    int64_t start, runs, width, gap;
} gpu_part;

typedef struct fv_part_attrs {
    size_t struct_size;
    int64_t axis, begin, end; /* a join has only the first */
} fv_part_attrs;
#define fv_part_defaults

extern const fv_operator_type gpu_part_type, gpu_join_type, gpu_copy_type;

static inline bool gpu_node_is(const fv_node *node, const fv_operator_type *type) {
    return fv_node_type(node) == fv_operator_type_find(type->name);
}

/* A range of one axis of `whole`. */
gpu_part gpu_cut(const fv_tensor *whole, int64_t axis, int64_t begin, int64_t end);
/* Where a join, or a Concat, has that input. */
gpu_part gpu_joined_part(const fv_node *join, int64_t axis, int port);
/* Moves a part to where its whole lies. False if the result would have runs of more than one length or spacing. */
bool gpu_nest_part(gpu_part *part, gpu_part outer);

gpu_part gpu_part_of(const fv_tensor *tensor);
gpu_part gpu_part_in(const fv_call *call, const gpu_buffer *buffer);

/* The most bytes that can be moved as one: a power of two. */
static inline int64_t gpu_part_unit(gpu_part part) {
    const uint64_t bits = (uint64_t)part.start | (uint64_t)part.gap | (uint64_t)part.width | GPU_ALIGNMENT;
    return (int64_t)(bits & -bits);
}

#endif
