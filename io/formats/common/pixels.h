/* Samples that are not stored as the host has them. All work in place. */
#ifndef FORMATS_PIXELS_H
#define FORMATS_PIXELS_H

#include <fovea/array.h>

static inline bool is_big_endian(void) { return *(const uint8_t *)&(uint16_t){1} == 0; }
/* Reverses each element of `size` bytes. */
void swap_bytes(void *elements, size_t bytes, size_t size);

/* These two take `count` interleaved pixels of 8 or 16 bits. */

/* Four inks become three colours, without a profile. If `inverted`, 0 is full ink. */
void cmyk_to_rgb(void *pixels, fv_dtype dtype, int64_t count, bool inverted);
/* Undoes the multiplication of colours by their alpha, which is the last channel. */
void divide_by_alpha(void *pixels, fv_dtype dtype, int64_t count, int64_t channels);

#endif
