/* A quick encoder of DEFLATE blocks (RFC 1951) for filtered rows, which have runs and skewed bytes but few other
 * matches. zlib, at its quickest, takes a large part of the time that a small network does. */
#ifndef PNG_DEFLATE_H
#define PNG_DEFLATE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The bits that do not yet fill a byte. Starts from zeros. */
typedef struct deflater {
    uint64_t bits;
    unsigned count;
} deflater;

static inline size_t deflate_bound(size_t size) { return 2 * size + 256; }
/* Gives the number of bytes that it wrote. The last block ends on a whole one. */
size_t deflate_block(deflater *state, const uint8_t *bytes, size_t size, bool is_last, uint8_t *coded);

#endif
