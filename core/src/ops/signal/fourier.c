#include "fourier.h"

#include "ops/math/common.h"

#include <math.h>

enum { LARGEST_RADIX = 64 };

/* The cosine and the sine of so many parts of a turn. */
static void turned(fv_graph *graph, fv_tensor *parts, int64_t whole, fv_tensor **cosine, fv_tensor **sine) {
    fv_tensor *rest = fv_cast(graph, fv_with_integer(graph, "Mod", parts, whole), FV_F64);
    fv_tensor *angle = fv_with_scalar(graph, "Mul", rest, 2 * M_PI / (double)whole);
    *cosine = fv_apply(graph, "Cos", NULL, 1, &angle);
    *sine = fv_apply(graph, "Sin", NULL, 1, &angle);
}

fv_tensor *fv_fourier_filters(fv_graph *graph, int64_t bins, int64_t parts, int64_t length) {
    fv_tensor *cosine = NULL, *sine = NULL;
    turned(graph, fv_mul(graph, fv_count_along(graph, bins, 3), fv_count_along(graph, length, 0)), length, &cosine,
           &sine);
    fv_tensor *filters = fv_concat(graph, 1, FV_INPUTS(cosine, fv_neg(graph, sine)));
    if (parts == 2) filters = fv_concat(graph, 2, FV_INPUTS(filters, fv_concat(graph, 1, FV_INPUTS(sine, cosine))));
    return fv_reshape(graph, filters, FV_SHAPE(2 * bins, parts, length));
}

fv_tensor *fv_conjugate(fv_graph *graph, fv_tensor *z, double factor) {
    fv_tensor *factors = fv_constant(graph, NULL, FV_ARRAY(FV_F64, FV_SHAPE(2), ((double[]){factor, -factor})));
    return fv_mul(graph, z, fv_as(graph, factors, fv_tensor_dtype(z)));
}

/* exp(-2 pi i parts / whole), where `parts` ends with an axis of 1. */
static fv_tensor *roots(fv_graph *graph, fv_tensor *parts, int64_t whole) {
    fv_tensor *cosine = NULL, *sine = NULL;
    turned(graph, parts, whole, &cosine, &sine);
    return fv_concat(graph, -1, FV_INPUTS(cosine, fv_neg(graph, sine)));
}

/* z times a float64 constant. */
static fv_tensor *times(fv_graph *graph, fv_tensor *z, fv_tensor *w) {
    fv_tensor *real = fv_as(graph, fv_slice(graph, w, -1, 0, 1, 1), fv_tensor_dtype(z));
    fv_tensor *crossed = fv_as(graph, fv_conjugate(graph, fv_slice(graph, w, -1, 1, 2, 1), -1), fv_tensor_dtype(z));
    return fv_add(graph, fv_mul(graph, z, real), fv_mul(graph, fv_slice(graph, z, -1, 1, INT64_MIN, -1), crossed));
}

static fv_tensor *directly(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t length) {
    fv_tensor *matrix = fv_transpose(graph, fv_fourier_filters(graph, length, 2, length), NULL);
    matrix = fv_as(graph, fv_reshape(graph, matrix, FV_SHAPE(2 * length, 2 * length)), fv_tensor_dtype(z));
    fv_tensor *rows = fv_reshape(graph, z, FV_SHAPE(lines, 2 * length));
    return fv_reshape(graph, fv_matmul(graph, rows, matrix), FV_SHAPE(lines, length, 2));
}

/* Each line as a matrix, transposed. */
static fv_tensor *turn_over(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t rows, int64_t columns) {
    return fv_transpose(graph, fv_reshape(graph, z, FV_SHAPE(lines, rows, columns, 2)), FV_AXES(0, 2, 1, 3));
}

/* Cooley and Tukey's split: down the columns of each line as a matrix, and then along its rows. */
static fv_tensor *in_two_steps(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t rows, int64_t columns) {
    fv_tensor *parts = fv_mul(graph, fv_count_along(graph, rows, 2), fv_count_along(graph, columns, 1));
    z = directly(graph, turn_over(graph, z, lines, rows, columns), lines * columns, rows);
    z = times(graph, turn_over(graph, z, lines, columns, rows), roots(graph, parts, rows * columns));
    z = fv_fourier(graph, fv_reshape(graph, z, FV_SHAPE(lines * rows, columns, 2)), lines * rows, columns);
    return fv_reshape(graph, turn_over(graph, z, lines, rows, columns), FV_SHAPE(lines, rows * columns, 2));
}

/* Bluestein's convolution with a chirp, over a power of two. */
static fv_tensor *by_convolution(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t length) {
    int64_t size = 1;
    while (size < 2 * length - 1) size *= 2;
    fv_tensor *index = fv_count_along(graph, size, 1);
    fv_tensor *distance = fv_minimum(graph, index, fv_neg(graph, fv_with_integer(graph, "Sub", index, size)));
    fv_tensor *circle = roots(graph, fv_mul(graph, distance, distance), 2 * length);
    fv_tensor *chirp = fv_slice(graph, circle, 0, 0, length, 1);
    fv_tensor *filter = fv_apply(graph, "DFT", NULL, FV_INPUTS(fv_conjugate(graph, circle, 1 / (double)size)));
    z = fv_pad(graph, times(graph, z, chirp), FV_AXES(0, 0, 0, 0, size - length, 0), NULL);
    z = fv_conjugate(graph, times(graph, fv_fourier(graph, z, lines, size), filter), 1);
    z = fv_slice(graph, fv_fourier(graph, z, lines, size), 1, 0, length, 1);
    return times(graph, fv_conjugate(graph, z, 1), chirp);
}

fv_tensor *fv_fourier(fv_graph *graph, fv_tensor *z, int64_t lines, int64_t length) {
    if (length <= LARGEST_RADIX) return directly(graph, z, lines, length);
    for (int64_t radix = LARGEST_RADIX; radix > 1; radix--)
        if (length % radix == 0) return in_two_steps(graph, z, lines, radix, length / radix);
    return by_convolution(graph, z, lines, length);
}
