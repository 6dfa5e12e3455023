/* A quick encoder of zlib streams (RFC 1950 and 1951) for images, whose differences have runs and skewed bytes but few
 * other matches. docs/performance.md compares it with the libraries. */
#ifndef FORMATS_DEFLATE_H
#define FORMATS_DEFLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Starts from zeros. */
typedef struct deflater {
    bool has_started;
    uint32_t checksum; /* Adler-32, which the caller brings up to the end of each block before it is coded */
    uint64_t bits;     /* that do not yet fill a byte */
    unsigned count;
} deflater;

static inline size_t deflate_bound(size_t size) { return 2 * size + 256; }
/* Codes the next part of a stream, and gives the number of bytes that it wrote. */
size_t deflate_block(deflater *state, const uint8_t *bytes, size_t size, bool is_last, uint8_t *coded);

#endif
