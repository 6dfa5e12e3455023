#include "base.h"

/* The input is [outer][extent][bytes], and the output [outer][count][bytes]. */
typedef struct model_gathering {
    int32_t outer, extent, count, bytes;
    int32_t index_size; /* 4 or 8 */
} model_gathering;

/* Returns 1 for an index that is out of range. */
int model_gather(const model_gathering *how, const void *input, const void *indices, void *output);

/* ---- Definitions ---- */

int model_gather(const model_gathering *how, const void *input, const void *indices, void *output) {
    uint8_t *y = output;
    for (int32_t outer = 0; outer < how->outer; outer++) {
        for (int32_t i = 0; i < how->count; i++, y += how->bytes) {
            const int64_t index = how->index_size == 4 ? ((const int32_t *)indices)[i] : ((const int64_t *)indices)[i];
            if (index < -how->extent || index >= how->extent) return 1;
            const int32_t source = outer * how->extent + (int32_t)index + (index < 0 ? how->extent : 0);
            memcpy(y, (const uint8_t *)input + source * how->bytes, (size_t)how->bytes);
        }
    }
    return 0;
}
