/* What the shape and spatial operators share: lists of integers, lists of axes, and spans. */
#ifndef FOVEA_OPS_SHAPE_COMMON_H
#define FOVEA_OPS_SHAPE_COMMON_H

#include "ops/ops.h"

#define INDEX_TYPES (FV_TYPE(FV_I32) | FV_TYPE(FV_I64))

typedef struct int_list {
    int64_t count;
    int64_t values[2 * FV_MAX_RANK];
} int_list;

/* The values of a static input, which are none if it is omitted. */
fv_status fv_static_list(const fv_node *node, int port, int_list *list);
/* The same as extents, which are not checked. */
fv_status fv_static_shape(const fv_node *node, int port, fv_shape *shape);
/* Counts negative axes from the end, and refuses one that is out of range or repeats. */
fv_status fv_distinct_axes(const int64_t *values, int64_t count, int64_t rank, int_list *axes);
/* The same, but an empty list stands for every axis. */
fv_status fv_axes_or_all(const int64_t *values, int64_t count, int64_t rank, int_list *axes);
/* Refuses an input that is connected and does not hold exactly one element. */
fv_status fv_require_single(const fv_node *node, int port);
/* Refuses a result with too many axes, and otherwise adds axes [first, last) of `from` to the end of `shape`. */
fv_status fv_append_axes(fv_shape *shape, const fv_shape *from, int64_t first, int64_t last);

/* Where the node's `axis` lies in data whose axes are in `order`. */
int64_t fv_permuted_axis(const int64_t order[], int64_t axis);

/* fv_apply() for a type whose last output repeats. Fills `outputs`, with NULLs after a failure. */
fv_tensor *fv_apply_many(fv_graph *graph, const char *type, const void *attrs, int count, fv_tensor *const inputs[],
                         int output_count, fv_tensor *outputs[]);

/* The first value of a static input that has one, or `otherwise` if it is omitted. */
static inline int64_t fv_static_integer(const fv_node *node, int port, int64_t otherwise) {
    if (!fv_node_input(node, port)) return otherwise;
    return fv_load_integer(fv_input_data(node, port), fv_input_dtype(node, port), 0);
}

/* Ends a hook that builds one tensor. */
static inline fv_status built(const fv_graph *graph, fv_tensor *result, fv_tensor *outputs[]) {
    outputs[0] = result;
    return fv_graph_status(graph);
}

/* For an axis that inference has checked. */
static inline int64_t absolute_axis(int64_t axis, int64_t rank) { return axis < 0 ? axis + rank : axis; }

static inline int64_t clamp(int64_t value, int64_t least, int64_t most) { return fv_min(fv_max(value, least), most); }
static inline int64_t span_length(fv_span span) { return span.end - span.begin; }
static inline fv_span span_shifted(fv_span span, int64_t by) { return (fv_span){span.begin + by, span.end + by}; }

/* For positions, which can lie far past a tensor when the core measures strides: it saturates, and leaves room to add.
 */
static inline int64_t scaled(int64_t position, int64_t by) {
    const int64_t farthest = (int64_t)1 << 60;
    int64_t product = 0;
    if (__builtin_mul_overflow(position, by, &product)) return (position < 0) == (by < 0) ? farthest : -farthest;
    return clamp(product, -farthest, farthest);
}

static inline fv_span span_scaled(fv_span span, int64_t by) {
    return (fv_span){scaled(span.begin, by), scaled(span.end, by)};
}

/* The blocks of `size` elements that a span touches. */
static inline fv_span span_blocks(fv_span span, int64_t size) {
    return (fv_span){fv_floor_div(span.begin, size), fv_ceil_div(span.end, size)};
}

/* The positions that a span takes within its block, or all of them if it touches several blocks. */
static inline fv_span span_within_block(fv_span span, int64_t size) {
    const fv_span blocks = span_blocks(span, size);
    return span_length(blocks) == 1 ? span_shifted(span, -blocks.begin * size) : (fv_span){0, size};
}

static inline fv_span span_hull(fv_span a, fv_span b) {
    if (span_length(a) <= 0) return b;
    if (span_length(b) <= 0) return a;
    return (fv_span){fv_min(a.begin, b.begin), fv_max(a.end, b.end)};
}

/* False for the spans with which the core measures strides, to which borders do not apply. */
static inline bool span_inside(fv_span span, int64_t extent) { return span.begin >= 0 && span.end <= extent; }

#endif
