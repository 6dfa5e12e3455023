/* What the readers and writers of all formats share. */
#ifndef FOVEA_FORMATS_IO_H
#define FOVEA_FORMATS_IO_H

#include <fovea/draft.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are written as they lie in memory");

/* What a file that starts with these bytes is, such as "a Git LFS pointer", if it is often mistaken for a model or an
 * array; otherwise NULL. */
const char *fv_recognize_file(const void *start, size_t size);

/* Files may hold any byte for true; kernels count on 1. */
void fv_normalize_bools(void *data, size_t count);

#endif
