/* The Reduce operators: for each result, a fold over the elements that go into it. */
#include "functions.h"
#include "lanes.h"

typedef lane (*fold)(lane total, const lane values[], int64_t count);

typedef enum start { FROM_ZERO, FROM_ONE, FROM_LOWEST, FROM_HIGHEST } start;

typedef struct reducer {
    start first;
    fold folds[LANE_KINDS];
    double (*finish)(double total, int64_t count); /* on reals; NULL keeps the total */
} reducer;

#define FOLD(name, member, expression)                                                                                 \
    static lane name(lane total, const lane values[], int64_t count) {                                                 \
        for (const lane *x = values; x < values + count; x++) total.member = (expression);                             \
        return total;                                                                                                  \
    }

/* log(exp(a) + exp(b)), without overflow. */
static double log_add(double a, double b) { return a == b ? a + M_LN2 : larger(a, b) + log1p(exp(-fabs(a - b))); }

/* clang-format off */
FOLD(real_sum, real, total.real + x->real)
FOLD(bits_sum, natural, total.natural + x->natural)
FOLD(real_product, real, total.real * x->real)
FOLD(bits_product, natural, total.natural * x->natural)
FOLD(real_squares, real, total.real + x->real * x->real)
FOLD(bits_squares, natural, total.natural + x->natural * x->natural)
FOLD(real_magnitudes, real, total.real + fabs(x->real))
FOLD(integer_magnitudes, natural, x->integer < 0 ? total.natural - x->natural : total.natural + x->natural)
FOLD(real_max, real, larger(total.real, x->real))
FOLD(integer_max, integer, fv_max(total.integer, x->integer))
FOLD(natural_max, natural, total.natural > x->natural ? total.natural : x->natural)
FOLD(real_min, real, smaller(total.real, x->real))
FOLD(integer_min, integer, fv_min(total.integer, x->integer))
FOLD(natural_min, natural, total.natural < x->natural ? total.natural : x->natural)
FOLD(real_exponentials, real, log_add(total.real, x->real))

static double mean(double total, int64_t count) { return total / (double)count; }
/* clang-format on */

static double root(double total, int64_t count) {
    (void)count;
    return sqrt(total);
}

static lane first_total(start first, fv_dtype dtype) {
    if (first == FROM_LOWEST) return lane_lowest(dtype);
    if (first == FROM_HIGHEST) return lane_highest(dtype);
    return lane_kind_of(dtype) == REAL ? (lane){.real = first == FROM_ONE} : (lane){.natural = first == FROM_ONE};
}

/* A walk over just the axes of `mask`. */
static walk walk_axes(const fv_shape *shape, uint32_t mask, int64_t longest) {
    int64_t strides[FV_MAX_RANK];
    fv_broadcast_strides(shape, shape, strides);
    fv_shape part = *shape;
    for (int64_t axis = 0; axis < shape->rank; axis++)
        if (!(mask >> (unsigned)axis & 1U)) part.dims[axis] = 1;
    return walk_over(&part, longest, 1, (const int64_t *[]){strides});
}

static fv_status run(const fv_call *call) {
    const reducer *how = fv_call_kernel(call)->data;
    const fv_node *node = fv_call_node(call);
    walk results = walk_axes(fv_input_shape(node, 0), ~fv_node_reduced_axes(node), 1);
    walk terms = walk_axes(fv_input_shape(node, 0), fv_node_reduced_axes(node), LANES);
    strand source = strand_of_input(call, 0, 0, terms.steps[0]);
    strand target = strand_of_output(call, 0, 0, 1);
    const lane_kind kind = lane_kind_of(source.dtype);
    const lane first = first_total(how->first, source.dtype);
    do {
        lane total = first;
        do {
            lane values[LANES];
            source.offset = results.offsets[0] + terms.offsets[0];
            lanes_load(values, kind, source, terms.count);
            total = how->folds[kind](total, values, terms.count);
        } while (walk_next(&terms));
        if (how->finish) total.real = how->finish(total.real, fv_shape_count(&terms.shape));
        lanes_store(&total, kind, target, 1);
        target.offset++;
    } while (walk_next(&results));
    return FV_OK;
}

#define REDUCER(...) .run = run, .data = (&(const reducer){__VA_ARGS__})

/* ReduceLogSum, and integers where only reals are listed, run as their expansions. */
/* clang-format off */
KERNELS(reduce,
    {.op = "ReduceSum", REDUCER(FROM_ZERO, {real_sum, bits_sum, bits_sum})},
    {.op = "ReduceProd", REDUCER(FROM_ONE, {real_product, bits_product, bits_product})},
    {.op = "ReduceSumSquare", REDUCER(FROM_ZERO, {real_squares, bits_squares, bits_squares})},
    {.op = "ReduceL1", REDUCER(FROM_ZERO, {real_magnitudes, integer_magnitudes, bits_sum})},
    {.op = "ReduceMax", REDUCER(FROM_LOWEST, {real_max, integer_max, natural_max})},
    {.op = "ReduceMin", REDUCER(FROM_HIGHEST, {real_min, integer_min, natural_min})},
    {.op = "ReduceMean", .types = FV_FLOAT_TYPES, REDUCER(FROM_ZERO, {real_sum}, mean)},
    {.op = "ReduceL2", .types = FV_FLOAT_TYPES, REDUCER(FROM_ZERO, {real_squares}, root)},
    {.op = "ReduceLogSumExp", .types = FV_FLOAT_TYPES, REDUCER(FROM_LOWEST, {real_exponentials})});
/* clang-format on */
