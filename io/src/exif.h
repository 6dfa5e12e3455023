/* The little of Exif and XMP that a change of geometry makes stale. Exif here is a TIFF header and its directories. */
#ifndef IO_EXIF_H
#define IO_EXIF_H

#include "support.h"

/* 0 if it has none. */
int exif_orientation(const uint8_t *exif, size_t size);

/* Edits the "exif" and "xmp" of a description in place, for an image that was turned upright and perhaps resized by
 * these factors: the orientation, the size, the resolution, and the thumbnail, which is unlinked. */
void exif_update(fv_description *description, double x_scale, double y_scale);

#endif
