/* What the formats of photographs and video frames share. Their axes are "YXC". */
#ifndef FORMATS_PHOTO_H
#define FORMATS_PHOTO_H

#include <fovea/file_format.h>

#include <inttypes.h>
#include <stdlib.h>

enum { PHOTO_ROWS, PHOTO_COLUMNS, PHOTO_CHANNELS };
enum { PHOTO_FLAGS = FV_FORMAT_PICTURES | FV_FORMAT_PHOTOS };

/* Grey or colour, and with an even number of channels alpha. */
void photo_describe(fv_description *description, fv_dtype dtype, int64_t height, int64_t width, int64_t channels);
/* Whole rows, from the top. */
fv_access photo_rows(const fv_description *description);
size_t photo_row_bytes(const fv_description *description);

/* Of an output: refuses more channels and a longer side than the format holds, and any compression. */
fv_status photo_check(const fv_write_request *request, const fv_description *description, int64_t most_channels,
                      int64_t longest_side);

/* Pixels to an inch along X or Y, or 0 if unknown; and the reverse. */
double photo_density(const fv_description *description, fv_axis_kind kind);
void photo_set_density(fv_description *description, fv_axis_kind kind, double per_inch);

/* Some programs put a JPEG's "Exif\0\0" in front in other formats too. */
fv_status photo_set_exif(fv_description *description, const uint8_t *bytes, size_t size);

#endif
