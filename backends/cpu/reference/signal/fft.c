#include "fft.h"

#include <math.h>
#include <string.h>

enum { LARGEST_RADIX = 61 };

static phasor times(phasor a, phasor b) { return (phasor){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re}; }
static phasor conjugate(phasor a) { return (phasor){a.re, -a.im}; }

/* exp(-2 pi i k / n) */
static phasor root(int64_t k, int64_t n) {
    const double angle = -2 * M_PI * (double)k / (double)n;
    return (phasor){cos(angle), sin(angle)};
}

/* 0 if there is no small one. */
static int64_t radix_of(int64_t n) {
    for (int64_t radix = 2; radix <= LARGEST_RADIX; radix++)
        if (n % radix == 0) return radix;
    return 0;
}

static int64_t size_for(int64_t length) {
    int64_t rest = length, size = 1;
    while (radix_of(rest)) rest /= radix_of(rest);
    if (rest == 1) return length;
    while (size < 2 * length - 1) size *= 2;
    return size;
}

/* Splits each of `count` interleaved transforms of x into `radix` shorter ones in y. */
static void split(const fourier *plan, const phasor *x, phasor *y, int64_t count, int64_t radix) {
    const int64_t part = plan->size / radix;
    for (int64_t first = 0; first < part; first += count) {
        for (int64_t k = 0; k < radix; k++) {
            const phasor twiddle = plan->roots[first * k];
            for (int64_t i = 0; i < count; i++) {
                phasor sum = x[first + i];
                for (int64_t r = 1, turn = k; r < radix; r++, turn += turn + k < radix ? k : k - radix) {
                    const phasor term = times(x[first + i + r * part], plan->roots[turn * part]);
                    sum = (phasor){sum.re + term.re, sum.im + term.im};
                }
                y[first * radix + k * count + i] = times(sum, twiddle);
            }
        }
    }
}

/* Stockham's ordering, which needs no reversal of digits. */
static void transform(const fourier *plan, phasor *values) {
    phasor *x = values, *y = plan->spare;
    for (int64_t count = 1, radix = 0; count < plan->size; count *= radix) {
        phasor *const done = y;
        radix = radix_of(plan->size / count);
        split(plan, x, y, count, radix);
        y = x;
        x = done;
    }
    if (x != values) memcpy(values, x, (size_t)plan->size * sizeof *x);
}

size_t reference_fourier_bytes(int64_t length) {
    const int64_t size = size_for(length);
    return (size_t)(size == length ? 3 * size : 4 * size + length) * sizeof(phasor);
}

fourier reference_fourier_create(int64_t length, void *memory) {
    const int64_t size = size_for(length);
    phasor *first = memory;
    fourier plan = {length, first, size, .spare = first + size, .roots = first + 2 * size};
    for (int64_t k = 0; k < size; k++) plan.roots[k] = root(k, size);
    if (size == length) return plan;
    plan.filter = memset(first + 3 * size, 0, (size_t)size * sizeof *first);
    plan.chirp = first + 4 * size;
    for (int64_t k = 0; k < length; k++) {
        plan.chirp[k] = root(k * k % (2 * length), 2 * length);
        plan.filter[k] = plan.filter[k ? size - k : 0] = times(conjugate(plan.chirp[k]), (phasor){1 / (double)size, 0});
    }
    transform(&plan, plan.filter);
    return plan;
}

/* Bluestein's convolution. Its inverse transform is a forward one between conjugates. */
static void convolve(const fourier *plan) {
    phasor *line = plan->line;
    for (int64_t k = 0; k < plan->size; k++) line[k] = k < plan->length ? times(line[k], plan->chirp[k]) : (phasor){0};
    transform(plan, line);
    for (int64_t k = 0; k < plan->size; k++) line[k] = conjugate(times(line[k], plan->filter[k]));
    transform(plan, line);
    for (int64_t k = 0; k < plan->length; k++) line[k] = times(conjugate(line[k]), plan->chirp[k]);
}

void reference_fourier_run(const fourier *plan) {
    if (plan->chirp)
        convolve(plan);
    else
        transform(plan, plan->line);
}
