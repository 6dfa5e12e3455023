#include "deflate.h"
#include "wide.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Runs are of whole words, and repeat the word before them, so that elements of any size make them. */
enum { WORD = 8, LONGEST_RUN = 256, WORD_DISTANCE_SYMBOL = 5, WORD_DISTANCE_BITS = 2 };
enum { ZLIB_HEADER = 0x0178, LITERALS = 256, END_OF_BLOCK = 256, SYMBOLS = 285 };
/* Four codes then fit beside the 7 bits that may be waiting. */
enum { LONGEST_CODE = 14 };
/* The code is made from the first so many bytes of every so many. */
enum { SAMPLE = 256, SAMPLE_INTERVAL = 17 * SAMPLE };

/* Bytes that would not lose a sixth, as reals with noise in their last places, are stored: that is many times quicker.
 */
enum { LEAST_SAVING = 6, LONGEST_STORED = 0xFFFF };

typedef struct code {
    uint32_t bits, length;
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
    for (unsigned i = 0; i < SYMBOLS; i++) codes[(uint16_t)keys[i]].length = depths[i];
    return depths[0];
}

static unsigned reversed(unsigned bits, unsigned length) {
    bits = (bits & 0x5555) << 1 | (bits >> 1 & 0x5555);
    bits = (bits & 0x3333) << 2 | (bits >> 2 & 0x3333);
    bits = (bits & 0x0F0F) << 4 | (bits >> 4 & 0x0F0F);
    return (unsigned)__builtin_bswap16((uint16_t)bits) >> (16 - length);
}

/* Every symbol gets a code, since the counts are of a sample. Flatter counts give shorter codes. */
static void make_codes(const uint64_t counts[SYMBOLS], code codes[SYMBOLS]) {
    uint64_t keys[SYMBOLS];
    for (unsigned i = 0; i < SYMBOLS; i++) keys[i] = counts[i] << 16 | i;
    qsort(keys, SYMBOLS, sizeof *keys, compare_keys);
    for (unsigned shift = 0; find_lengths(keys, shift, codes) > LONGEST_CODE;) shift++;
    unsigned next[LONGEST_CODE + 2] = {0};
    for (unsigned i = 0; i < SYMBOLS; i++) next[codes[i].length + 1]++;
    for (unsigned length = 1; length <= LONGEST_CODE; length++) next[length] = 2 * (next[length - 1] + next[length]);
    for (unsigned i = 0; i < SYMBOLS; i++) codes[i].bits = reversed(next[codes[i].length]++, codes[i].length);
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

/* Gives the number of bytes that the counts stand for. */
static uint64_t count_sample(const uint8_t *bytes, size_t size, uint64_t counts[SYMBOLS]) {
    enum { WEIGHT = SAMPLE_INTERVAL / SAMPLE };
    uint64_t sampled = 0;
    for (size_t start = 0; start < size; start += SAMPLE_INTERVAL) {
        size_t at = start;
        for (size_t run; at < start + SAMPLE && at + WORD <= size; at += run ? run : WORD) {
            if ((run = run_at(bytes, at, size))) counts[symbol_of(run)] += WEIGHT;
            for (size_t i = 0; !run && i < WORD; i++) counts[bytes[at + i]] += WEIGHT;
        }
        sampled += WEIGHT * (at - start);
    }
    return sampled;
}

/* By the entropy of the symbols. */
static bool is_worth_coding(const uint64_t counts[SYMBOLS], uint64_t sampled) {
    float total = 0, bits = 0;
    for (unsigned i = 0; i < SYMBOLS; i++) total += (float)counts[i];
    for (unsigned i = 0; i < SYMBOLS; i++) bits += counts[i] ? (float)counts[i] * log2f(total / (float)counts[i]) : 0;
    return (uint64_t)(bits / 8) < sampled - sampled / LEAST_SAVING;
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

/* Four codes as one, which does not wait for those before it. A literal has its code in its highest bits and its length
 * in its lowest, so it is added by one shift and one OR. */
static inline uint64_t join_four(const uint64_t literals[LITERALS], const uint8_t *bytes, unsigned *length) {
    uint64_t bits = literals[bytes[0]], sum = bits;
#pragma GCC unroll 3
    for (int i = 1; i < 4; i++) {
        const uint64_t literal = literals[bytes[i]];
        bits = bits >> literal % 64 | literal;
        sum += literal;
    }
    *length = (unsigned)sum;
    return bits >> -sum % 64;
}

static inline void put_word(output *out, const uint64_t literals[LITERALS], const uint8_t *bytes) {
    unsigned first_length, second_length;
    const uint64_t first = join_four(literals, bytes, &first_length),
                   second = join_four(literals, bytes + 4, &second_length);
    if (first_length + second_length <= 4 * LONGEST_CODE) {
        put_now(out, first | second << first_length, first_length + second_length);
        return;
    }
    put_now(out, first, first_length);
    put_now(out, second, second_length);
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

static inline void put_coded(output *result, const code codes[SYMBOLS], const uint8_t *bytes, size_t size) {
    output out = *result;
    uint64_t literals[LITERALS];
    for (int i = 0; i < LITERALS; i++)
        literals[i] = (uint64_t)codes[i].bits << (64 - codes[i].length) | codes[i].length;
    size_t at = 0;
    for (size_t run; at + WORD <= size; at += run ? run : WORD) {
        if ((run = run_at(bytes, at, size))) {
            put(&out, codes[symbol_of(run)].bits, codes[symbol_of(run)].length);
            put(&out, (run - 3) & ((1U << extra_bits_of(run)) - 1), extra_bits_of(run));
            put_now(&out, WORD_DISTANCE_BITS, 2);
        } else {
            put_word(&out, literals, bytes + at);
        }
    }
    for (; at < size; at++) put_now(&out, codes[bytes[at]].bits, codes[bytes[at]].length);
    put_now(&out, codes[END_OF_BLOCK].bits, codes[END_OF_BLOCK].length);
    *result = out;
}

WIDE(put_coded, (output * out, const code codes[SYMBOLS], const uint8_t *bytes, size_t size), (out, codes, bytes, size))

static void end_byte(output *out) { put_now(out, 0, -out->waiting.count & 7); }

static void put_stored(output *out, const uint8_t *bytes, size_t size, bool is_last) {
    do {
        const size_t count = size < LONGEST_STORED ? size : LONGEST_STORED;
        put(out, is_last && count == size, 3);
        end_byte(out);
        put_now(out, count | (count ^ LONGEST_STORED) << 16, 32);
        out->next = (uint8_t *)memcpy(out->next, bytes, count) + count;
        bytes += count;
        size -= count;
    } while (size);
}

size_t deflate_block(deflater *state, const uint8_t *bytes, size_t size, bool is_last, uint8_t *coded) {
    uint64_t counts[SYMBOLS] = {0};
    code codes[SYMBOLS];
    output out = {*state, coded};
    const uint64_t sampled = count_sample(bytes, size, counts);
    if (!state->has_started) put_now(&out, ZLIB_HEADER, 16);
    out.waiting.has_started = true;
    if (is_worth_coding(counts, sampled)) {
        make_codes(counts, codes);
        put_header(&out, codes, is_last);
        wide_put_coded(&out, codes, bytes, size);
    } else {
        put_stored(&out, bytes, size, is_last);
    }
    if (is_last) end_byte(&out);
    if (is_last) put_now(&out, __builtin_bswap32(state->checksum), 32);
    *state = out.waiting;
    return (size_t)(out.next - coded);
}
