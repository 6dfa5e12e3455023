/* The header of an .npy file: a magic string, a version, a length and a Python dictionary. */
#ifndef FOVEA_FORMATS_NPY_HEADER_H
#define FOVEA_FORMATS_NPY_HEADER_H

#include <fovea/array.h>

enum { FV_NPY_HEADER_LIMIT = 16384 };

typedef struct fv_npy_header {
    fv_dtype dtype;
    fv_shape shape;
    bool big_endian, fortran_order;
    size_t size; /* the data follows */
} fv_npy_header;

/* `start` holds the file's first `size` bytes and has room for one more; it is overwritten. */
fv_status fv_npy_parse_header(char *start, size_t size, fv_npy_header *header);
/* Writes a header of format 1 for a valid type and shape, and returns its size. */
size_t fv_npy_print_header(fv_dtype dtype, const fv_shape *shape, char text[FV_NPY_HEADER_LIMIT]);

#endif
