/* The codecs from bytes to bytes. */
#ifndef ZARR_CODECS_H
#define ZARR_CODECS_H

#include <fovea/array.h>

typedef struct buffer {
    uint8_t *data;
    size_t size, capacity;
} buffer;

/* Both fill `to`, and return false if the bytes are damaged or the result does not fit. */
typedef struct codec {
    const char *name;
    bool (*decode)(const buffer *from, buffer *to);
    bool (*encode)(const buffer *from, size_t element_size, buffer *to); /* NULL if it is only read */
} codec;

/* As in zarr-python 2. Zstandard takes seven times as long on a photograph, to save a tenth. */
#define BLOSC_CODEC "lz4"
/* LZ4 speeds up as it finds no matches, so it passes over noise a third quicker in these than in Blosc's own. */
enum { BLOSC_BLOCK_BYTES = 1 << 17 };
enum { COMPRESSION_LEVEL = 1, CHECKSUM_BYTES = 4 };

/* Takes NULL. Fails on one that is not known. */
fv_status find_codec(const char *name, const codec **found);
uint32_t crc32c(const uint8_t *bytes, size_t size);

/* Of `size` bytes, the least first. */
uint64_t load_little(const uint8_t *bytes, size_t size);
void store_little(uint8_t *bytes, size_t size, uint64_t value);

#endif
