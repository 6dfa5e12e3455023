/* Seeded parts from which the checks build their graphs. */
#ifndef FOVEA_CHECK_MAKER_H
#define FOVEA_CHECK_MAKER_H

#include <fovea/fovea.h>
#include <fovea/operator_type.h>

typedef struct maker {
    fv_graph *graph;
    fv_graph *values; /* a producer for each input of `graph`, under its name */
    const char *op;   /* the name of the check */
    int round;
    uint64_t state;
    double grid; /* if not 0, reals are its multiples: it makes ties, and keeps rounding from deciding a result */
    int slack;   /* by how much an integer result may differ */
    fv_tensor *(*finish)(struct maker *m, fv_tensor *y); /* if not NULL, what result() puts after a tensor */
} maker;

/* Lists of checks end with a NULL name. A builder adds its graph's outputs with result(). */
typedef struct check {
    const char *name;
    void (*build)(maker *m);
    const char *unused; /* attributes in its type's table that the type never has, between spaces */
} check;

extern const check math_checks[], shape_checks[], window_checks[], network_checks[], chain_checks[], fused_checks[];

/* In [low, high]. */
int64_t between(maker *m, int64_t low, int64_t high);
bool coin(maker *m);
/* For what few models use. Never in the first rounds, which any backend with the operator should take. */
bool seldom(maker *m);
#define ONE_OF(m, ...) (((const int64_t[]){__VA_ARGS__})[between(m, 0, FV_COUNT(((int64_t[]){__VA_ARGS__})) - 1)])
/* A length near the widths of vectors and tiles. */
int64_t awkward(maker *m);
/* Short axes, one of them awkward. */
fv_shape any_shape(maker *m, int64_t least_rank, int64_t most_rank);
/* A shape that broadcasts to `shape`. */
fv_shape narrower(maker *m, const fv_shape *shape);
/* With axis 1 moved to the end. */
fv_shape with_channels_last(const fv_shape *shape);
/* An axis of `shape`, counted from either end. */
int64_t any_axis(maker *m, const fv_shape *shape);

/* A graph input, and a producer, with values in [low, high). */
fv_tensor *input_in(maker *m, fv_dtype dtype, const fv_shape *shape, double low, double high);
fv_tensor *constant_in(maker *m, fv_dtype dtype, const fv_shape *shape, double low, double high);
/* The same, with reals around 0, or small integers. */
fv_tensor *input(maker *m, fv_dtype dtype, const fv_shape *shape);
fv_tensor *constant(maker *m, fv_dtype dtype, const fv_shape *shape);
/* Weights for sums of `terms` products. */
fv_tensor *weights(maker *m, const fv_shape *shape, int64_t terms);

bool is(const maker *m, const char *op);
/* The operator that is being checked. */
fv_tensor *apply(maker *m, const void *attrs, int count, fv_tensor *const inputs[]);
void result(maker *m, fv_tensor *tensor);
/* Every output of the node that makes `first`. */
void results(maker *m, const fv_tensor *first);

#endif
