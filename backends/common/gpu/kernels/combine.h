/* The REDUCE_ operations of reduce.h, on two numbers. */
#ifndef FOVEA_GPU_COMBINE_H
#define FOVEA_GPU_COMBINE_H

#include "types.h"

FUNCTION float combine(int operation, float a, float b) {
    if (operation == REDUCE_PRODUCT) return a * b;
    return operation == REDUCE_SUM ? a + b : operation == REDUCE_MAXIMUM ? larger(a, b) : smaller(a, b);
}

/* Arithmetic is unsigned, so that it wraps. */
FUNCTION int64_t combine_integers(int operation, int64_t a, int64_t b) {
    if (operation == REDUCE_PRODUCT) return INT64(UINT64(a) * UINT64(b));
    return operation == REDUCE_SUM ? INT64(UINT64(a) + UINT64(b)) : (a > b) == (operation == REDUCE_MAXIMUM) ? a : b;
}

/* A number of either kind, for kernels that serve both. Only the member that suits its type has a meaning. */
STRUCT(quantity) {
    float real;
    int64_t whole;
};

FUNCTION quantity quantity_of(float real, int64_t whole) {
    quantity result;
    result.real = real;
    result.whole = whole;
    return result;
}

FUNCTION quantity combine_quantities(int operation, quantity a, quantity b) {
    return quantity_of(combine(operation, a.real, b.real), combine_integers(operation, a.whole, b.whole));
}

#define LOAD_QUANTITY(slot, type, i)                                                                                   \
    (IS_REAL(type) ? quantity_of(LOAD(slot, type, i), INT64(0)) : quantity_of(0.0f, LOAD_INTEGER(slot, type, i)))
#define STORE_QUANTITY(slot, type, i, x)                                                                               \
    do {                                                                                                               \
        quantity either = (x);                                                                                         \
        if (IS_REAL(type)) STORE(slot, type, i, either.real);                                                          \
        if (!IS_REAL(type)) STORE_INTEGER(slot, type, i, either.whole);                                                \
    } while (false)

#endif
