#include "pixels.h"

void swap_bytes(void *elements, size_t bytes, size_t size) {
    for (uint8_t *element = elements; size > 1 && element < (uint8_t *)elements + bytes; element += size)
        for (size_t i = 0; i < size / 2; i++) {
            const uint8_t byte = element[i];
            element[i] = element[size - 1 - i];
            element[size - 1 - i] = byte;
        }
}

static uint32_t largest(fv_dtype dtype) { return dtype == FV_U8 ? UINT8_MAX : UINT16_MAX; }

static uint32_t load(const void *pixels, fv_dtype dtype, int64_t index) {
    return dtype == FV_U8 ? ((const uint8_t *)pixels)[index] : ((const uint16_t *)pixels)[index];
}

static void store(void *pixels, fv_dtype dtype, int64_t index, uint32_t value) {
    if (dtype == FV_U8)
        ((uint8_t *)pixels)[index] = (uint8_t)value;
    else
        ((uint16_t *)pixels)[index] = (uint16_t)value;
}

void cmyk_to_rgb(void *pixels, fv_dtype dtype, int64_t count, bool inverted) {
    const uint32_t white = largest(dtype), flip = inverted ? 0 : white;
    for (int64_t x = 0; x < count; x++) {
        const uint32_t light = load(pixels, dtype, 4 * x + 3) ^ flip;
        for (int64_t c = 0; c < 3; c++)
            store(pixels, dtype, 3 * x + c, ((load(pixels, dtype, 4 * x + c) ^ flip) * light + white / 2) / white);
    }
}

void divide_by_alpha(void *pixels, fv_dtype dtype, int64_t count, int64_t channels) {
    const uint32_t white = largest(dtype);
    for (int64_t first = 0; first < count * channels; first += channels) {
        const uint32_t alpha = load(pixels, dtype, first + channels - 1);
        for (int64_t at = first; alpha && at < first + channels - 1; at++)
            store(pixels, dtype, at, (uint32_t)fv_min(white, (load(pixels, dtype, at) * white + alpha / 2) / alpha));
    }
}
