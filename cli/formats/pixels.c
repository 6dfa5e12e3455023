#include "pixels.h"

enum { ORIENTATION_TAG = 0x112, ENTRY_BYTES = 12 };

/* What lies past the end reads as 0. */
static uint64_t exif_number(const uint8_t *exif, uint64_t size, uint64_t offset, unsigned bytes) {
    uint64_t value = 0;
    for (unsigned i = 0; i < bytes && offset + bytes <= size; i++)
        value = value << 8 | exif[offset + (exif[0] == 'M' ? i : bytes - 1 - i)];
    return value;
}

int exif_orientation(const uint8_t *exif, size_t size) {
    const uint64_t directory = exif_number(exif, size, 4, 4);
    for (uint64_t i = 0; i < exif_number(exif, size, directory, 2); i++) {
        const uint64_t entry = directory + 2 + i * ENTRY_BYTES;
        if (exif_number(exif, size, entry, 2) == ORIENTATION_TAG) return (int)exif_number(exif, size, entry + 8, 2);
    }
    return 0;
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
