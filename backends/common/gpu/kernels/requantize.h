/* How a sum of products of bytes becomes a result. Each filter has four terms for that. */
#ifndef FOVEA_GPU_REQUANTIZE_H
#define FOVEA_GPU_REQUANTIZE_H

#define RESULT_SUMS 0        /* as it is, in int32 */
#define RESULT_SCALED 1      /* the bias, the bits of the factor, the zero point, and BOUNDS() */
#define RESULT_FIXED_POINT 2 /* the bias, the scale, the output's bias, and the shift */

#define BOUNDS(low, high) (((low) + 128) * 512 + (high) + 128)

#ifdef KERNEL
FUNCTION int signed_byte(int word, int index) { return INT(UINT(word) << (24 - 8 * index)) >> 24; }

FUNCTION ivec4 bytes_in(int word, int type) {
    ivec4 bytes = IVEC4(signed_byte(word, 0), signed_byte(word, 1), signed_byte(word, 2), signed_byte(word, 3));
    return bytes & (type == TYPE_U8 ? 255 : -1);
}

FUNCTION uint word_of(ivec4 bytes) {
    return (UINT(bytes.x) & 255u) | (UINT(bytes.y) & 255u) << 8 | (UINT(bytes.z) & 255u) << 16 | UINT(bytes.w) << 24;
}

/* The first `count` of four, from `index` on. `aligned` promises that they are a whole word. */
#define STORE_BYTES(slot, aligned, index, count, bytes)                                                                \
    do {                                                                                                               \
        uint word = word_of(bytes);                                                                                    \
        if (aligned) U32(slot)[(index) >> 2] = word;                                                                   \
        UNROLL for (int place = 0; place < 4; place++) if (!(aligned) && place < (count)) U8(slot)[(index) + place] =  \
            TO_U8(word >> 8 * place & 255u);                                                                           \
    } while (false)

FUNCTION int round_to_byte(float x, int zero, int bounds) {
    return INT(clamp(rint(x) + FLOAT(zero), FLOAT((bounds >> 9) - 128), FLOAT((bounds & 511) - 128)));
}

FUNCTION int fixed_point(int64_t sum, ivec4 terms) {
    int64_t scaled = sum * INT64(terms.y) + INT64(terms.x);
    int64_t rounded = scaled >> terms.w;
    /* What was shifted out, as a fraction of 2^64. An odd quotient tips a tie upwards. */
    uint64_t fraction = UINT64(scaled) << (63 - terms.w) << 1;
    if ((fraction | (UINT64(rounded) & 1u)) > UINT64(1) << 63) rounded += 1;
    int64_t limit = INT64(1) << 40;
    return INT(clamp(clamp(rounded, -limit, limit) + INT64(terms.z), INT64(-128), INT64(127)));
}

FUNCTION int requantize(int result, int sum, ivec4 terms) {
    if (result == RESULT_SUMS) return sum;
    if (result == RESULT_FIXED_POINT) return fixed_point(INT64(sum), terms);
    return round_to_byte(FLOAT(INT(UINT(sum) + UINT(terms.x))) * BITS_FLOAT(UINT(terms.y)), terms.z, terms.w);
}
#endif

#endif
