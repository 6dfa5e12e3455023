/* Attributes and builders of the operators that move, select or make elements without arithmetic.
 * Unless it says otherwise, each function is a builder, whose ownership, errors and thread safety <fovea/graph.h>
 * gives. `attrs` may be NULL for the defaults, and an optional input NULL. */
#ifndef FOVEA_OPS_SHAPE_H
#define FOVEA_OPS_SHAPE_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* A list as an argument: fv_transpose(graph, x, FV_AXES(0, 2, 3, 1)). */
#define FV_AXES(...) FV_ADDRESS(fv_ints, FV_INTS(__VA_ARGS__))

/* ---- Views ---- */

typedef struct fv_reshape_attrs {
    size_t struct_size;
    int64_t allowzero;
} fv_reshape_attrs;
#define fv_reshape_defaults

typedef struct fv_flatten_attrs {
    size_t struct_size;
    int64_t axis;
} fv_flatten_attrs;
#define fv_flatten_defaults .axis = 1,

typedef struct fv_shape_attrs {
    size_t struct_size;
    int64_t start, end;
} fv_shape_attrs;
#define fv_shape_defaults .end = FV_ABSENT,

FV_API fv_tensor *fv_identity(fv_graph *graph, fv_tensor *x);
/* One extent may be -1, for what is left; an extent of 0 is empty. */
FV_API fv_tensor *fv_reshape(fv_graph *graph, fv_tensor *x, const fv_shape *shape);
FV_API fv_tensor *fv_flatten(fv_graph *graph, fv_tensor *x, int64_t axis);
FV_API fv_tensor *fv_squeeze(fv_graph *graph, fv_tensor *x, const fv_ints *axes);
FV_API fv_tensor *fv_unsqueeze(fv_graph *graph, fv_tensor *x, const fv_ints *axes);

/* ---- Copies ---- */

typedef struct fv_transpose_attrs {
    size_t struct_size;
    fv_ints perm;
} fv_transpose_attrs;
#define fv_transpose_defaults

typedef struct fv_concat_attrs {
    size_t struct_size;
    int64_t axis;
} fv_concat_attrs;
#define fv_concat_defaults .axis = FV_ABSENT,

/* With neither the input `split` nor `num_outputs`, the parts are as many as the node's outputs. */
typedef struct fv_split_attrs {
    size_t struct_size;
    int64_t axis, num_outputs;
} fv_split_attrs;
#define fv_split_defaults

/* NULL reverses the axes. */
FV_API fv_tensor *fv_transpose(fv_graph *graph, fv_tensor *x, const fv_ints *order);
/* From `start` up to `end` on one axis; negative ones count from its end. */
FV_API fv_tensor *fv_slice(fv_graph *graph, fv_tensor *x, int64_t axis, int64_t start, int64_t end, int64_t step);
/* fv_concat(graph, 1, FV_INPUTS(a, b)) */
FV_API fv_tensor *fv_concat(fv_graph *graph, int64_t axis, int count, fv_tensor *const inputs[]);
/* Fills `parts` with a tensor for each of `lengths`, and returns the first. */
FV_API fv_tensor *fv_split(fv_graph *graph, fv_tensor *x, int64_t axis, const fv_ints *lengths, fv_tensor *parts[]);
FV_API fv_tensor *fv_expand(fv_graph *graph, fv_tensor *x, const fv_shape *shape);

/* ---- Indexing. An index out of range fails the run ---- */

/* Gather and GatherElements. */
typedef struct fv_gather_attrs {
    size_t struct_size;
    int64_t axis;
} fv_gather_attrs;
#define fv_gather_defaults

typedef struct fv_gather_nd_attrs {
    size_t struct_size;
    int64_t batch_dims;
} fv_gather_nd_attrs;
#define fv_gather_nd_defaults

enum { FV_SCATTER_NONE, FV_SCATTER_ADD, FV_SCATTER_MUL, FV_SCATTER_MAX, FV_SCATTER_MIN };

/* ScatterElements and ScatterND. */
typedef struct fv_scatter_attrs {
    size_t struct_size;
    int64_t reduction;
    int64_t axis; /* ScatterElements */
} fv_scatter_attrs;
#define fv_scatter_defaults

typedef struct fv_reverse_sequence_attrs {
    size_t struct_size;
    int64_t batch_axis, time_axis;
} fv_reverse_sequence_attrs;
#define fv_reverse_sequence_defaults .batch_axis = 1,

typedef struct fv_trilu_attrs {
    size_t struct_size;
    int64_t upper;
} fv_trilu_attrs;
#define fv_trilu_defaults .upper = 1,

typedef struct fv_compress_attrs {
    size_t struct_size;
    int64_t axis;
} fv_compress_attrs;
#define fv_compress_defaults .axis = FV_ABSENT,

typedef struct fv_unique_attrs {
    size_t struct_size;
    int64_t axis, sorted;
} fv_unique_attrs;
#define fv_unique_defaults .axis = FV_ABSENT, .sorted = 1,

FV_API fv_tensor *fv_gather(fv_graph *graph, fv_tensor *x, fv_tensor *indices, int64_t axis);

/* ---- Generators ---- */

typedef struct fv_constant_of_shape_attrs {
    size_t struct_size;
    const fv_array *value; /* one element; NULL is a float32 0 */
} fv_constant_of_shape_attrs;
#define fv_constant_of_shape_defaults

typedef struct fv_range_attrs {
    size_t struct_size;
    int64_t stash_type; /* accepted for ONNX's sake: floats are always computed in double precision */
} fv_range_attrs;
#define fv_range_defaults .stash_type = FV_F32,

typedef struct fv_eye_like_attrs {
    size_t struct_size;
    int64_t dtype; /* FV_NO_DTYPE: the input's */
    int64_t k;
} fv_eye_like_attrs;
#define fv_eye_like_defaults

typedef struct fv_one_hot_attrs {
    size_t struct_size;
    int64_t axis;
} fv_one_hot_attrs;
#define fv_one_hot_defaults .axis = -1,

FV_END_DECLS
#endif
