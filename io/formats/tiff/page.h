/* The pixels of one directory: strips or tiles, interleaved or planar. */
#ifndef TIFF_PAGE_H
#define TIFF_PAGE_H

#include "stream.h"

/* How a page is stored, and what it becomes. */
typedef struct page_layout {
    uint32_t width, height, block_width, block_height; /* a block is a tile or a strip */
    uint16_t bits, samples, photometric, compression;
    bool tiled, planar, has_alpha, premultiplied;
    bool inverts, stretches; /* zero is white; under 8 bits become 0 to 255 */
    const uint16_t *palette[3];
    int palette_shift;
    uint64_t row_bytes; /* of a block, as stored */
    uint64_t decoder_bytes;
    fv_dtype dtype;
    int64_t channels;
} page_layout;

/* Starts zeroed. */
typedef struct page_decoder {
    tiff_stream stream;
    bool measures; /* a palette or an inverted scale is only for display, and values stay as they are stored */
    uint64_t directory;
    page_layout layout;
    uint64_t raw_offset; /* if not 0, uncompressed rows start here, in place of the directory's own */
    uint32_t next_strip, next_row;
    uint8_t *block, *pixels; /* a tile or a row as stored, and a row as converted */
    uint64_t bytes_since_release;
} page_decoder;

/* Goes to the directory at that offset, and finds its layout. */
fv_status page_select(page_decoder *self, uint64_t directory);
void page_close(page_decoder *self);

typedef struct page_box {
    fv_span rows, columns;
    uint16_t plane;     /* of a planar page */
    double fill;        /* for blocks that a sparse file leaves out */
    size_t pixel_bytes; /* in `dense`, which may leave room after the page's samples */
    uint8_t *dense;
} page_box;

fv_status page_read(page_decoder *self, const page_box *box);

#endif
