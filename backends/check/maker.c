#include "maker.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int64_t between(maker *m, int64_t low, int64_t high) {
    m->state = m->state * 6364136223846793005U + 1442695040888963407U;
    return low + (int64_t)(m->state >> 33U) % (high - low + 1);
}

bool coin(maker *m) { return between(m, 0, 1); }

bool seldom(maker *m) { return m->round >= 4 && !between(m, 0, 3); }

int64_t awkward(maker *m) { return ONE_OF(m, 1, 2, 3, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 47, 64, 65, 67); }

fv_shape any_shape(maker *m, int64_t least_rank, int64_t most_rank) {
    fv_shape shape = {.rank = between(m, least_rank, most_rank)};
    for (int64_t i = 0; i < shape.rank; i++) shape.dims[i] = between(m, 1, 5);
    const int64_t axis = between(m, 0, fv_max(shape.rank - 1, 0)), length = awkward(m);
    if (shape.rank) shape.dims[axis] = shape.rank < 3 && coin(m) ? length + 256 : length;
    return shape;
}

fv_shape narrower(maker *m, const fv_shape *shape) {
    fv_shape narrow = {0};
    for (int64_t i = between(m, 0, shape->rank); i < shape->rank; i++)
        narrow.dims[narrow.rank++] = between(m, 0, 2) ? shape->dims[i] : 1;
    return narrow;
}

fv_shape with_channels_last(const fv_shape *shape) {
    fv_shape moved = *shape;
    for (int64_t i = 1; i < shape->rank; i++) moved.dims[i] = shape->dims[i + 1 < shape->rank ? i + 1 : 1];
    return moved;
}

int64_t any_axis(maker *m, const fv_shape *shape) { return between(m, -shape->rank, shape->rank - 1); }

static fv_tensor *random_producer(maker *m, fv_graph *graph, const char *name, const fv_array *like, double low,
                                  double high) {
    enum { STEPS = 1 << 22 };
    fv_tensor *producer = fv_producer(graph, name, like->dtype, &like->shape);
    if (!producer) return NULL;
    fv_array array = *like;
    const int64_t count = fv_shape_count(&array.shape);
    const double grid = FV_TYPE(array.dtype) & FV_FLOAT_TYPES ? m->grid : 1;
    array.data = calloc((size_t)count + 1, fv_dtype_size(array.dtype));
    if (!array.data) return fv_graph_fail(graph, fv_out_of_memory());
    for (int64_t i = 0; i < count; i++) {
        const double value = low + (high - low) * (double)between(m, 0, STEPS - 1) / STEPS;
        fv_store_real(array.data, array.dtype, i, grid != 0 ? floor(value / grid) * grid : value);
    }
    const fv_status status = fv_tensor_borrow_data(producer, &array, free, array.data);
    return status ? fv_graph_fail(graph, status) : producer;
}

fv_tensor *input_in(maker *m, fv_dtype dtype, const fv_shape *shape, double low, double high) {
    char name[32];
    (void)snprintf(name, sizeof name, "x%d", fv_graph_input_count(m->graph));
    random_producer(m, m->values, name, FV_ARRAY(dtype, shape, NULL), low, high);
    return fv_input(m->graph, name, dtype, shape);
}

fv_tensor *constant_in(maker *m, fv_dtype dtype, const fv_shape *shape, double low, double high) {
    return random_producer(m, m->graph, NULL, FV_ARRAY(dtype, shape, NULL), low, high);
}

static fv_span usual_range(fv_dtype dtype) {
    switch (dtype) {
    case FV_BOOL: return (fv_span){0, 2};
    case FV_U8: return (fv_span){0, 256};
    case FV_I8: return (fv_span){-128, 128};
    default: return FV_TYPE(dtype) & FV_FLOAT_TYPES ? (fv_span){-4, 4} : (fv_span){-50, 50};
    }
}

fv_tensor *input(maker *m, fv_dtype dtype, const fv_shape *shape) {
    return input_in(m, dtype, shape, (double)usual_range(dtype).begin, (double)usual_range(dtype).end);
}

fv_tensor *constant(maker *m, fv_dtype dtype, const fv_shape *shape) {
    return constant_in(m, dtype, shape, (double)usual_range(dtype).begin, (double)usual_range(dtype).end);
}

fv_tensor *weights(maker *m, const fv_shape *shape, int64_t terms) {
    const double bound = sqrt(3 / (double)terms);
    return constant_in(m, FV_F32, shape, -bound, bound);
}

bool is(const maker *m, const char *op) { return strcmp(m->op, op) == 0; }

fv_tensor *apply(maker *m, const void *attrs, int count, fv_tensor *const inputs[]) {
    return fv_apply(m->graph, m->op, attrs, count, inputs);
}

void result(maker *m, fv_tensor *tensor) {
    char name[32];
    (void)snprintf(name, sizeof name, "y%d", fv_graph_output_count(m->graph));
    fv_output(m->graph, name, m->finish ? m->finish(m, tensor) : tensor);
}

void results(maker *m, const fv_tensor *first) {
    const fv_node *node = fv_tensor_node(first);
    for (int i = 0; node && i < fv_node_output_count(node); i++) result(m, fv_node_output(node, i));
}
