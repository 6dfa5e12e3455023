#include "exif.h"

#include <math.h>

enum { ENTRY_BYTES = 12, SHORT_TYPE = 3, LONG_TYPE = 4, RATIONAL_TYPE = 5 };
enum {
    WIDTH_TAG = 0x100,
    HEIGHT_TAG = 0x101,
    ORIENTATION_TAG = 0x112,
    X_RESOLUTION_TAG = 0x11A,
    Y_RESOLUTION_TAG = 0x11B,
    CAMERA_DIRECTORY_TAG = 0x8769,
    PIXEL_WIDTH_TAG = 0xA002,
    PIXEL_HEIGHT_TAG = 0xA003,
};

typedef struct tags {
    uint8_t *bytes;
    uint64_t size;
} tags;

/* What lies past the end reads as 0, and is not written. */
static uint64_t number_at(tags exif, uint64_t offset, unsigned size) {
    uint64_t value = 0;
    for (unsigned i = 0; i < size && offset + size <= exif.size; i++)
        value = value << 8 | exif.bytes[offset + (exif.bytes[0] == 'M' ? i : size - 1 - i)];
    return value;
}

static void put_number(tags exif, uint64_t offset, unsigned size, uint64_t value) {
    for (unsigned i = 0; i < size && offset >= 8 && offset + size <= exif.size; i++, value >>= 8)
        exif.bytes[offset + (exif.bytes[0] == 'M' ? size - 1 - i : i)] = (uint8_t)value;
}

/* Its offset, or 0. */
static uint64_t find_entry(tags exif, uint64_t directory, unsigned tag) {
    for (uint64_t i = 0, count = directory ? number_at(exif, directory, 2) : 0; i < count; i++)
        if (number_at(exif, directory + 2 + i * ENTRY_BYTES, 2) == tag) return directory + 2 + i * ENTRY_BYTES;
    return 0;
}

static uint64_t integer_of(tags exif, uint64_t directory, unsigned tag) {
    const uint64_t entry = find_entry(exif, directory, tag);
    return entry ? number_at(exif, entry + 8, number_at(exif, entry + 2, 2) == SHORT_TYPE ? 2 : 4) : 0;
}

static void set_integer(tags exif, uint64_t directory, unsigned tag, int64_t value) {
    const uint64_t entry = find_entry(exif, directory, tag);
    const bool is_short = value <= UINT16_MAX;
    if (!entry) return;
    put_number(exif, entry + 2, 2, is_short ? SHORT_TYPE : LONG_TYPE);
    put_number(exif, entry + 8, 4, 0);
    put_number(exif, entry + 8, is_short ? 2 : 4, (uint64_t)value);
}

static void scale_rational(tags exif, uint64_t directory, unsigned tag, double factor) {
    enum { DENOMINATOR = 1000 };
    const uint64_t entry = find_entry(exif, directory, tag), at = number_at(exif, entry + 8, 4);
    if (!entry || factor == 1 || number_at(exif, entry + 2, 2) != RATIONAL_TYPE || !number_at(exif, at + 4, 4)) return;
    const double value = (double)number_at(exif, at, 4) / (double)number_at(exif, at + 4, 4) * factor;
    put_number(exif, at, 4, (uint64_t)fmin(round(value * DENOMINATOR), UINT32_MAX));
    put_number(exif, at + 4, 4, DENOMINATOR);
}

int exif_orientation(const uint8_t *exif, size_t size) {
    const tags view = {(uint8_t *)exif, size};
    const uint64_t orientation = integer_of(view, number_at(view, 4, 4), ORIENTATION_TAG);
    return orientation <= 8 ? (int)orientation : 0;
}

/* The value follows the name, as an attribute's or as an element's. */
static void reset_xmp_orientation(char *xmp) {
    static const char name[] = "tiff:Orientation";
    while ((xmp = strstr(xmp, name))) {
        xmp += strlen(name);
        xmp += strspn(xmp, "=\"'>");
        if (*xmp >= '2' && *xmp <= '8') *xmp = '1';
    }
}

void exif_update(fv_description *description, double x_scale, double y_scale) {
    const fv_metadata *xmp = fv_metadata_find(description, "xmp"), *item = fv_metadata_find(description, "exif");
    if (xmp) reset_xmp_orientation((char *)xmp->data);
    if (!item) return;
    const tags exif = {(uint8_t *)item->data, item->size};
    const uint64_t first = number_at(exif, 4, 4), camera = integer_of(exif, first, CAMERA_DIRECTORY_TAG);
    const int64_t width = fv_axis_extent(description, FV_AXIS_X), height = fv_axis_extent(description, FV_AXIS_Y);
    set_integer(exif, first, ORIENTATION_TAG, 1);
    set_integer(exif, first, WIDTH_TAG, width);
    set_integer(exif, first, HEIGHT_TAG, height);
    set_integer(exif, camera, PIXEL_WIDTH_TAG, width);
    set_integer(exif, camera, PIXEL_HEIGHT_TAG, height);
    scale_rational(exif, first, X_RESOLUTION_TAG, x_scale);
    scale_rational(exif, first, Y_RESOLUTION_TAG, y_scale);
    if (first) put_number(exif, first + 2 + number_at(exif, first, 2) * ENTRY_BYTES, 4, 0);
}
