#include "../shape/elements.h"

#include <math.h>

static int64_t order_of(const fv_call *call) {
    const fv_shape *x = fv_input_shape(fv_call_node(call), 0);
    return x->dims[x->rank - 1];
}

static fv_status prepare(fv_call *call) {
    fv_call_reserve_scratch(call, (size_t)(order_of(call) * order_of(call)) * sizeof(double));
    return FV_OK;
}

/* Gaussian elimination, with the largest pivot of each column. It overwrites the matrix. */
static double eliminate(double *a, int64_t n) {
    double product = 1;
    for (int64_t k = 0; k < n; k++) {
        int64_t pivot = k;
        for (int64_t row = k + 1; row < n; row++)
            if (fabs(a[row * n + k]) > fabs(a[pivot * n + k])) pivot = row;
        for (int64_t column = k; column < n; column++) {
            const double held = a[k * n + column];
            a[k * n + column] = a[pivot * n + column];
            a[pivot * n + column] = held;
        }
        product *= pivot == k ? a[k * n + k] : -a[k * n + k];
        if (a[k * n + k] == 0) return product;
        for (int64_t row = k + 1; row < n; row++) {
            const double factor = a[row * n + k] / a[k * n + k];
            for (int64_t column = k + 1; column < n; column++) a[row * n + column] -= factor * a[k * n + column];
        }
    }
    return product;
}

static fv_status run(const fv_call *call) {
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), 0);
    const int64_t n = order_of(call);
    double *matrix = fv_call_scratch(call);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) {
        for (int64_t j = 0; j < n * n; j++) matrix[j] = read_real(fv_call_input(call, 0), dtype, i * n * n + j);
        write_real(fv_call_output(call, 0), dtype, i, eliminate(matrix, n));
    }
    return FV_OK;
}

KERNELS(determinant, {.op = "Det", .prepare = prepare, .run = run});
