#include "photo.h"

enum { CHUNK_BYTES = 1 << 18 };

void photo_describe(fv_description *description, fv_dtype dtype, int64_t height, int64_t width, int64_t channels) {
    fv_describe_axes(description, "YXC", FV_SHAPE(height, width, channels));
    description->dtype = dtype;
    description->content = FV_PICTURE;
    description->has_alpha = channels % 2 == 0;
    description->white = dtype == FV_U8 ? UINT8_MAX : UINT16_MAX;
}

size_t photo_row_bytes(const fv_description *description) {
    return (size_t)fv_shape_product(&description->shape, PHOTO_COLUMNS, 3) * fv_dtype_size(description->dtype);
}

fv_access photo_rows(const fv_description *description) {
    fv_access access = {.chunk = description->shape, .in_order = true};
    access.chunk.dims[PHOTO_ROWS] = fv_max(1, CHUNK_BYTES / fv_max(1, (int64_t)photo_row_bytes(description)));
    return access;
}

fv_status photo_check(const fv_write_request *request, const fv_description *description, int64_t most_channels,
                      int64_t longest_side) {
    const int64_t *extents = description->shape.dims;
    FV_REQUIRE(!request->compression, "the format has no choice of compression, so none called '%s'",
               request->compression);
    FV_REQUIRE(extents[PHOTO_CHANNELS] <= most_channels,
               "it would have %" PRId64 " channels, and the format holds %" PRId64 "; use --argmax, .tif or .npy",
               extents[PHOTO_CHANNELS], most_channels);
    FV_REQUIRE(fv_max(extents[PHOTO_ROWS], extents[PHOTO_COLUMNS]) <= longest_side,
               "%" PRId64 "x%" PRId64 " is too large: the format holds %" PRId64 " pixels a side; use .tif",
               extents[PHOTO_COLUMNS], extents[PHOTO_ROWS], longest_side);
    return FV_OK;
}

double photo_density(const fv_description *description, fv_axis_kind kind) {
    static const struct {
        const char *name;
        double per_inch;
    } units[] = {{"inch", 1}, {"centimeter", 2.54}, {"millimeter", 25.4}, {"micrometer", 25400}, {"meter", 0.0254}};
    const fv_axis *axis = &description->axes[fv_find_axis(description, kind)];
    for (size_t i = 0; i < FV_COUNT(units) && axis->spacing > 0; i++)
        if (strcmp(axis->unit, units[i].name) == 0) return units[i].per_inch / axis->spacing;
    return 0;
}

void photo_set_density(fv_description *description, fv_axis_kind kind, double per_inch) {
    if (per_inch > 0)
        description->axes[fv_find_axis(description, kind)] = (fv_axis){kind, 1 / per_inch, .unit = "inch"};
}

fv_status photo_set_exif(fv_description *description, const uint8_t *bytes, size_t size) {
    static const char prefix[6] = "Exif";
    const size_t skipped = size >= sizeof prefix && memcmp(bytes, prefix, sizeof prefix) == 0 ? sizeof prefix : 0;
    return fv_metadata_set(description, "exif", bytes + skipped, size - skipped);
}
