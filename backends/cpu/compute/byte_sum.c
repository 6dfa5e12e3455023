#include "compute/byte_sum.h"

#include <math.h>
#include <string.h>

enum { VALUES = 256, LEAST_COUNT = 4096, NUDGES = 5 };

/* Tries the values of `b` from `*first` on, and leaves there the one that fails: it is the likeliest to fail again. */
static bool is_exact(const cpu_isa *isa, const cpu_byte_addition *addition, const cpu_byte_sum *sum, int *first) {
    const bool has_b = addition->encodings[1].scale != 0;
    uint8_t a[VALUES], b[VALUES], want[VALUES], got[VALUES];
    for (int i = 0; i < VALUES; i++) a[i] = (uint8_t)i;
    for (int i = 0; i < (has_b ? VALUES : 1); i++, ++*first) {
        memset(b, *first % VALUES, sizeof b);
        isa->add_bytes(a, b, VALUES, addition->encodings, addition->low, addition->high, want);
        isa->sum_bytes(a, addition->encodings[0], has_b ? b : NULL, VALUES, sum, got);
        if (memcmp(want, got, VALUES) != 0) return false;
    }
    return true;
}

/* Moves a value by 0, 1, -1, 2 or -2 units. */
static float nudged(double value, int choice, double unit) {
    const int units = choice % 2 ? (choice + 1) / 2 : -choice / 2;
    return (float)(value + units * unit);
}

bool cpu_fit_byte_sum(const cpu_isa *isa, const cpu_byte_addition *addition, int64_t count, cpu_byte_sum *sum) {
    const cpu_encoding a = addition->encodings[0], b = addition->encodings[1], y = addition->encodings[2];
    const double first = (double)a.scale / y.scale, second = (double)b.scale / y.scale;
    int failed = 0;
    *sum = (cpu_byte_sum){.b_is_signed = b.is_signed, .zero = y.zero, .low = addition->low, .high = addition->high};
    for (int trial = 0; count >= LEAST_COUNT && trial < NUDGES * NUDGES * NUDGES; trial++) {
        sum->first = nudged(first, trial % NUDGES, first * 0x1p-24);
        sum->second = nudged(second, trial / NUDGES % NUDGES, second * 0x1p-24);
        sum->constant = nudged(-(double)sum->second * b.zero, trial / NUDGES / NUDGES, 0x1p-18);
        if (is_exact(isa, addition, sum, &failed)) return true;
    }
    return false;
}
