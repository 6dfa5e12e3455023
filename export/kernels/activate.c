#include "activation.h"

void model_activate(const model_activation *activation, int32_t count, const void *input, void *output);

/* ---- Definitions ---- */

void model_activate(const model_activation *activation, int32_t count, const void *input, void *output) {
    for (int32_t i = 0; i < count; i++) ((float *)output)[i] = activated(activation, ((const float *)input)[i]);
}
