/* What reading and writing TIFF share: libtiff on a descriptor, and element types. */
#ifndef CLI_TIFF_STREAM_H
#define CLI_TIFF_STREAM_H

#include "file.h"

#include <tiffio.h>

typedef struct tiff_stream {
    TIFF *tiff;
    int descriptor;  /* borrowed */
    int write_error; /* an errno, or 0 */
    void *mapping;
    size_t size;
} tiff_stream;

/* `mode` is TIFFOpen()'s. Close the stream even after a failure. */
fv_status tiff_open(tiff_stream *stream, int descriptor, const char *mode);
void tiff_close(tiff_stream *stream);
/* Fails with libtiff's message unless a call of its `succeeded`, and none has reported lost pixels. */
fv_status tiff_check(const tiff_stream *stream, bool succeeded);
/* libtiff would copy a whole strip to decode a row of it, and a strip can be the whole image. So it reads from a
 * mapping instead, whose pages this drops from resident memory. */
void tiff_release_pages(const tiff_stream *stream);

uint16_t tiff_sample_format(fv_dtype dtype);

fv_status open_tiff(data_file *file);
fv_status decode_tiff(data_file *file);
fv_status encode_tiff(data_file *file);

#endif
