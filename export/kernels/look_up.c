#include "base.h"

void model_look_up(const uint8_t table[256], int32_t count, const void *input, void *output);

/* ---- Definitions ---- */

void model_look_up(const uint8_t table[256], int32_t count, const void *input, void *output) {
    for (int32_t i = 0; i < count; i++) ((uint8_t *)output)[i] = table[((const uint8_t *)input)[i]];
}
