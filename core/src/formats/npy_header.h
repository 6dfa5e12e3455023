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
    /* Each string takes so many characters of so many bytes, 1 or 4, and is filled up with zeros. */
    size_t text_length, character_size;
} fv_npy_header;

/* Bytes of an element in the file. */
static inline size_t fv_npy_element_size(const fv_npy_header *header) {
    return header->dtype == FV_STRING ? header->text_length * header->character_size : fv_dtype_size(header->dtype);
}

/* `start` holds the file's first `size` bytes and has room for one more; it is overwritten. */
fv_status fv_npy_parse_header(char *start, size_t size, fv_npy_header *header);
/* Writes a header of format 1 for a valid shape and a type that NumPy has, and sets its size. */
void fv_npy_print_header(fv_npy_header *header, char text[FV_NPY_HEADER_LIMIT]);

#endif
