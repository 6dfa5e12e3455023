#include "deflate.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

/* Runs are of whole words, and repeat the word before them, so that elements of any size make them. */
enum { WORD = 8, LONGEST_RUN = 256, WORD_DISTANCE_SYMBOL = 5, WORD_DISTANCE_BITS = 2 };
enum { ZLIB_HEADER = 0x0178, END_OF_BLOCK = 256, SYMBOLS = 285 };
/* Four codes then fit beside the 7 bits that may be waiting. */
enum { LONGEST_CODE = 14 };
/* The code is made from the first so many bytes of every so many. */
enum { SAMPLE = 512, SAMPLE_INTERVAL = 4096 };

typedef struct code {
    uint16_t bits, length;
} code;

/* ---- Huffman's code ---- */

static int compare_keys(const void *a, const void *b) {
    return (*(const uint64_t *)a > *(const uint64_t *)b) - (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Leaves are in the order of their counts, and so are the nodes that join them as they are made. Gives the longest. */
static unsigned find_lengths(const uint64_t keys[SYMBOLS], unsigned shift, code codes[SYMBOLS]) {
    uint64_t weights[2 * SYMBOLS];
    unsigned parents[2 * SYMBOLS], depths[2 * SYMBOLS], leaf = 0, inner = SYMBOLS, root = 2 * SYMBOLS - 2;
    for (unsigned i = 0; i < SYMBOLS; i++) weights[i] = 1 + (keys[i] >> 16 >> shift);
    for (unsigned node = SYMBOLS; node <= root; node++) {
        weights[node] = 0;
        for (int i = 0; i < 2; i++) {
            const unsigned child =
                leaf < SYMBOLS && (inner == node || weights[leaf] <= weights[inner]) ? leaf++ : inner++;
            weights[node] += weights[child];
            parents[child] = node;
        }
    }
    depths[root] = 0;
    for (unsigned node = root; node--;) depths[node] = depths[parents[node]] + 1;
    for (unsigned i = 0; i < SYMBOLS; i++) codes[(uint16_t)keys[i]].length = (uint16_t)depths[i];
    return depths[0];
}

static uint16_t reversed(unsigned bits, unsigned length) {
    unsigned result = 0;
    for (; length--; bits >>= 1) result = result << 1 | (bits & 1);
    return (uint16_t)result;
}

/* Every symbol gets a code, since the counts are of a sample. Flatter counts give shorter codes. */
static void make_codes(const uint64_t counts[SYMBOLS], code codes[SYMBOLS]) {
    uint64_t keys[SYMBOLS];
    for (unsigned i = 0; i < SYMBOLS; i++) keys[i] = counts[i] << 16 | i;
    qsort(keys, SYMBOLS, sizeof *keys, compare_keys);
    for (unsigned shift = 0; find_lengths(keys, shift, codes) > LONGEST_CODE;) shift++;
    for (unsigned length = 1, next = 0; length <= LONGEST_CODE; length++, next *= 2)
        for (unsigned i = 0; i < SYMBOLS; i++)
            if (codes[i].length == length) codes[i].bits = reversed(next++, length);
}

/* ---- Runs ---- */

static inline size_t run_at(const uint8_t *bytes, size_t at, size_t size) {
    size_t length = 0;
    while (at && at + length + WORD <= size && length < LONGEST_RUN &&
           memcmp(bytes + at + length, bytes + at - WORD, WORD) == 0)
        length += WORD;
    return length;
}

/* Four symbols for each number of extra bits. */
static unsigned extra_bits_of(size_t run) { return run < 11 ? 0 : 29 - (unsigned)__builtin_clz((unsigned)run - 3); }
static unsigned symbol_of(size_t run) {
    return 257 + 4 * extra_bits_of(run) + (((unsigned)run - 3) >> extra_bits_of(run));
}

static void count_sample(const uint8_t *bytes, size_t size, uint64_t counts[SYMBOLS]) {
    for (size_t start = 0; start < size; start += SAMPLE_INTERVAL) {
        for (size_t at = start, run; at < start + SAMPLE && at + WORD <= size; at += run ? run : WORD) {
            if ((run = run_at(bytes, at, size))) counts[symbol_of(run)] += SAMPLE_INTERVAL / SAMPLE;
            for (size_t i = 0; !run && i < WORD; i++) counts[bytes[at + i]] += SAMPLE_INTERVAL / SAMPLE;
        }
    }
}

/* ---- Bits ---- */

typedef struct output {
    deflater waiting;
    uint8_t *next;
} output;

static inline void put(output *out, uint64_t bits, unsigned count) {
    out->waiting.bits |= bits << out->waiting.count;
    out->waiting.count += count;
}

static inline void flush(output *out) {
    const uint64_t bits =
        __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? out->waiting.bits : __builtin_bswap64(out->waiting.bits);
    memcpy(out->next, &bits, sizeof bits);
    out->next += out->waiting.count / 8;
    out->waiting.bits >>= out->waiting.count & ~7U;
    out->waiting.count &= 7;
}

static inline void put_now(output *out, uint64_t bits, unsigned count) {
    put(out, bits, count);
    flush(out);
}

static inline void put_four(output *out, const code codes[SYMBOLS], const uint8_t *bytes) {
    for (int i = 0; i < 4; i++) put(out, codes[bytes[i]].bits, codes[bytes[i]].length);
    flush(out);
}

/* Lengths from 0 to 15 have codes of four bits, and there is one distance: a bit for its code, and an extra one. */
static void put_header(output *out, const code codes[SYMBOLS], bool is_last) {
    enum { DYNAMIC = 2, LENGTH_SYMBOLS = 19, REPEATING_SYMBOLS = 3 };
    put_now(out,
            (unsigned)is_last | DYNAMIC << 1 | (SYMBOLS - 257) << 3 | WORD_DISTANCE_SYMBOL << 8 |
                (LENGTH_SYMBOLS - 4) << 13,
            17);
    for (int i = 0; i < LENGTH_SYMBOLS; i++) put_now(out, i < REPEATING_SYMBOLS ? 0 : 4, 3);
    for (int i = 0; i < SYMBOLS; i++) put_now(out, reversed(codes[i].length, 4), 4);
    for (int i = 0; i <= WORD_DISTANCE_SYMBOL; i++) put_now(out, reversed(i == WORD_DISTANCE_SYMBOL, 4), 4);
}

size_t deflate_block(deflater *state, const uint8_t *bytes, size_t size, bool is_last, uint8_t *coded) {
    uint64_t counts[SYMBOLS] = {0};
    code codes[SYMBOLS];
    output out = {*state, coded};
    count_sample(bytes, size, counts);
    make_codes(counts, codes);
    if (!state->has_started) put_now(&out, ZLIB_HEADER, 16);
    out.waiting.checksum = (uint32_t)adler32_z(state->has_started ? state->checksum : 1, bytes, size);
    out.waiting.has_started = true;
    put_header(&out, codes, is_last);
    size_t at = 0;
    for (size_t run; at + WORD <= size; at += run ? run : WORD) {
        if ((run = run_at(bytes, at, size))) {
            put(&out, codes[symbol_of(run)].bits, codes[symbol_of(run)].length);
            put(&out, (run - 3) & ((1U << extra_bits_of(run)) - 1), extra_bits_of(run));
            put_now(&out, WORD_DISTANCE_BITS, 2);
        } else {
            put_four(&out, codes, bytes + at);
            put_four(&out, codes, bytes + at + 4);
        }
    }
    for (; at < size; at++) put_now(&out, codes[bytes[at]].bits, codes[bytes[at]].length);
    put_now(&out, codes[END_OF_BLOCK].bits, codes[END_OF_BLOCK].length);
    if (is_last) put_now(&out, 0, -out.waiting.count & 7);
    if (is_last) put_now(&out, __builtin_bswap32(out.waiting.checksum), 32);
    *state = out.waiting;
    return (size_t)(out.next - coded);
}
