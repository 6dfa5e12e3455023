/* What the image decoders share: Exif, and colours that are not stored as plain RGB. */
#ifndef CLI_PIXELS_H
#define CLI_PIXELS_H

#include "program.h"

/* The orientation in Exif data, which is a TIFF header and directory; 0 if it has none. */
int exif_orientation(const uint8_t *exif, size_t size);

/* Both work in place on `count` interleaved pixels of 8 or 16 bits. */

/* Four inks become three colours, without a profile. If `inverted`, 0 is full ink. */
void cmyk_to_rgb(void *pixels, fv_dtype dtype, int64_t count, bool inverted);
/* Undoes the multiplication of colours by their alpha, which is the last channel. */
void divide_by_alpha(void *pixels, fv_dtype dtype, int64_t count, int64_t channels);

#endif
