#include "bytes.h"

typedef struct model_byte_sum {
    model_encoding a, b, sum;
    float low, high; /* bounds on the sum, less its zero */
} model_byte_sum;

void model_add_bytes(const model_byte_sum *how, int32_t count, const void *a, const void *b, void *sum);

/* ---- Definitions ---- */

void model_add_bytes(const model_byte_sum *how, int32_t count, const void *a, const void *b, void *sum) {
    for (int32_t i = 0; i < count; i++) {
        /* Volatile, since a compiler that fused a product with the sum would change the last bit. */
        const volatile float first = decoded(((const uint8_t *)a)[i], &how->a);
        const volatile float second = decoded(((const uint8_t *)b)[i], &how->b);
        const int32_t value = rounded_within((first + second) / how->sum.scale, how->low, how->high);
        ((uint8_t *)sum)[i] = (uint8_t)((value + how->sum.zero) ^ how->sum.flip);
    }
}
