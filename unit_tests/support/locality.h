/* Trials of one operator at a time: its values, its refusals, and every hook that says where it reads. */
#ifndef TEST_LOCALITY_H
#define TEST_LOCALITY_H

#include "support.h"

#define ELEMENTS(...) (int64_t) FV_COUNT(((double[]){__VA_ARGS__})), ((const double[]){__VA_ARGS__})

/* A constant of the given elements; one of 0, 1, 2 and so on; a list of int64. */
fv_tensor *literal(fv_graph *graph, fv_dtype dtype, const fv_shape *shape, int64_t count, const double elements[]);
fv_tensor *counting(fv_graph *graph, fv_dtype dtype, const fv_shape *shape);
#define int_literal(graph, ...) fv_constant_ints(graph, FV_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

/* For a tensor of a graph that has neither inputs nor outputs, which is left so. Free the data. */
fv_array evaluate_tensor(fv_graph *graph, fv_tensor *y);
void assert_elements(fv_graph *graph, fv_tensor *y, const fv_shape *shape, int64_t count, const double elements[]);
/* Building `y` or running it fails, with `part` in the message. The graph can be used again. */
void assert_rejected(fv_graph *graph, fv_tensor *y, const char *part);

int64_t random_between(uint64_t *seed, int64_t least, int64_t most);

typedef enum field_fit {
    FIELD_COVERS, /* a field holds every input element that matters */
    FIELD_TIGHT,  /* and is the least box that does */
} field_fit;

/* Makes `y` an output, then tries random boxes of it. Their fields are compared with what disturbing each input shows;
 * tiled runs, the tiled graph, and the `expand` and `permute` of its node with the plain run. Destroys the graph. */
void assert_local(fv_graph *graph, fv_tensor *y, field_fit fit, uint64_t *seed);

#endif
