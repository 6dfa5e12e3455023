/* A float32 as the exact sum of three bfloat16, which have its range; or as a pair of float16, which have not. */
#ifndef FOVEA_GPU_PIECES_H
#define FOVEA_GPU_PIECES_H

#define FLOAT_PIECES 3

/* Of pairs: see matrix_pairs.h. */
#define PAIR_PIECES 2
#define REST_SCALE 2048.0F
#define LEAST_HALF (1.0F / 16777216.0F)
#define WEIGHT_EXPONENT 15

#ifndef KERNEL
typedef union float_bits {
    float real;
    uint bits;
} float_bits;
#define FLOAT_BITS(x) ((float_bits){.real = (x)}.bits)
#define BITS_FLOAT(x) ((float_bits){.bits = (x)}.real)
#define EXACT
static inline float clamp(float x, float low, float high) { return x < low ? low : x > high ? high : x; }
#endif

/* Piece 0, 1 or 2, in the upper half of the result. The last alone holds an infinity or a NaN: it meets only the other
 * operand's first piece, whereas a later piece may be zero in a number that is not. */
SHARED_FUNCTION uint piece_of(float x, int piece) {
    float finite = clamp(x, -3.4028235e38F, 3.4028235e38F);
    uint first = FLOAT_BITS(finite) & 0xffff0000U;
    uint second = FLOAT_BITS(finite - BITS_FLOAT(first)) & 0xffff0000U;
    EXACT float last = x - BITS_FLOAT(first) - BITS_FLOAT(second);
    return piece == 0 ? first : piece == 1 ? second : FLOAT_BITS(last);
}

#endif
