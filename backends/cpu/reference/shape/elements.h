/* Moving elements of any type, for the shape and spatial kernels. */
#ifndef FOVEA_CPU_REFERENCE_ELEMENTS_H
#define FOVEA_CPU_REFERENCE_ELEMENTS_H

#include "../reference.h"
#include <fovea/ops/shape.h>
#include <string.h>

/* A path through an array: a count and a stride, in elements, for each nested loop. */
typedef struct strided_walk {
    int64_t rank, counts[2 * FV_MAX_RANK], strides[2 * FV_MAX_RANK];
} strided_walk;

/* Adds an innermost loop. Loops that continue one another become one. */
void reference_walk_add(strided_walk *walk, int64_t count, int64_t stride);
/* Copies the elements on the path to a dense array. */
void reference_walk_copy(const strided_walk *walk, size_t size, const void *source, void *target);

/* Sets `count` elements to the one at `value`, or to zero if that is NULL. */
void reference_fill(void *target, int64_t count, size_t size, const void *value);

/* Element `index` of some data. */
typedef struct element_ref {
    const void *data;
    fv_dtype dtype;
    int64_t index;
} element_ref;

/* Orders two strings, two reals or two integers, as strcmp() does. NaNs are equal to one another, and come last. */
int reference_compare(element_ref a, element_ref b);

static inline const char *read_text(const void *data, int64_t index) {
    const char *text = ((const char *const *)data)[index];
    return text ? text : "";
}

static inline void copy_element(void *target, const void *source, size_t size) {
    switch (size) {
    case 1: memcpy(target, source, 1); break;
    case 2: memcpy(target, source, 2); break;
    case 4: memcpy(target, source, 4); break;
    case 8: memcpy(target, source, 8); break;
    default: memcpy(target, source, size);
    }
}

/* fv_load_real() and fv_store_real(), without a call for the commonest types. */
static inline double read_real(const void *data, fv_dtype dtype, int64_t index) {
    if (dtype == FV_F32) return ((const float *)data)[index];
    return dtype == FV_F64 ? ((const double *)data)[index] : fv_load_real(data, dtype, index);
}

static inline void write_real(void *data, fv_dtype dtype, int64_t index, double value) {
    if (dtype == FV_F32) {
        ((float *)data)[index] = (float)value;
    } else {
        fv_store_real(data, dtype, index, value);
    }
}

static inline int64_t stride_of(const fv_shape *shape, int64_t axis) {
    return fv_shape_product(shape, axis + 1, shape->rank);
}

static inline size_t element_size(const fv_call *call) { return fv_dtype_size(fv_output_dtype(fv_call_node(call), 0)); }

/* An axis attribute of an inferred node, on input 0. */
static inline int64_t input_axis(const fv_node *node, int64_t axis) {
    return axis < 0 ? axis + fv_input_shape(node, 0)->rank : axis;
}

/* Steps `position` through the first `rank` extents in row-major order. Returns false, with zeros, after the last. */
static inline bool next_position(int64_t position[], const int64_t extents[], int64_t rank) {
    for (int64_t i = rank - 1; i >= 0; i--) {
        if (++position[i] < extents[i]) return true;
        position[i] = 0;
    }
    return false;
}

#endif
