/* PNG, through libpng, which reports errors by longjmp(). */
#ifndef PNG_CODEC_H
#define PNG_CODEC_H

#include "common/appender.h"
#include "common/deflate.h"
#include "common/photo.h"

#include <png.h>

#define METRES_AN_INCH 0.0254
#define XMP_KEYWORD "XML:com.adobe.xmp"
/* Chunks that pass from an input to an output as they are: each is its length, its name and its data. */
#define COLOURS_KEY "png.colours"
#define TEXT_KEY "png.text"

/* One pass of libpng over a file. */
typedef struct codec {
    png_structp png;
    png_infop info;
    int descriptor;
    uint64_t position, size;
} codec;

typedef struct png_file {
    bool writes;
    codec passes[PNG_INTERLACE_ADAM7_PASSES]; /* only an interlaced file that is read has more than the first */
    fv_shape shape;
    size_t row_bytes;
    png_bytep row; /* of one pass */
    const fv_read_request *request;

    /* Rows are filtered and compressed here, and libpng writes what comes before them. `row` is the one above the next.
     */
    png_bytep filtered, coded;
    size_t sample_bytes;
    deflater bits;
    appender output;
} png_file;

typedef fv_status codec_step(codec *pass, png_file *file, void *argument);
/* Starts libpng if need be, and turns its jump into a status. */
fv_status codec_run(codec *pass, png_file *file, codec_step *step, void *argument);

fv_status open_png(const fv_read_request *request, fv_description *description, fv_access *access, void **opened);
fv_status read_png(void *opened, const fv_region *box, void *dense);
fv_status create_png(const fv_write_request *request, const fv_description *description, fv_access *access,
                     void **made);
fv_status write_png(void *made, int level, const fv_region *box, const void *dense);
void close_png(void *opened);

#endif
