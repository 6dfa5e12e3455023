/* Whole reads and writes at an offset. `path` is for messages. */
#ifndef FOVEA_FORMATS_IO_H
#define FOVEA_FORMATS_IO_H

#include "draft.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "arrays are written as they lie in memory");

/* Refuses anything but a regular file, without waiting on a pipe. */
fv_status fv_open_regular(const char *path, int *descriptor, uint64_t *size);
fv_status fv_read_at(int descriptor, const char *path, void *data, size_t bytes, uint64_t offset);
fv_status fv_write_at(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset);

/* What a file that starts with these bytes is, such as "a Git LFS pointer", if it is often mistaken for a model or an
 * array; otherwise NULL. */
const char *fv_recognize_file(const void *start, size_t size);

/* Files may hold any byte for true; kernels count on 1. */
void fv_normalize_bools(void *data, size_t count);

#endif
