/* A float32 as the exact sum of three bfloat16, or as a pair of float16. */
#ifndef FOVEA_GPU_PIECES_H
#define FOVEA_GPU_PIECES_H

/* A device may flush subnormal pieces and products, and the last piece can be 2^-23 of its number. So all are
 * PIECE_SCALE times their share. A sum that overflows for that is not finite, and is done again in plain arithmetic. */
#define FLOAT_PIECES 3
#define PIECE_SCALE 16777216.0F
#define PRODUCT_UNIT (1.0F / PIECE_SCALE / PIECE_SCALE)
#define UPPER_HALF 0xffff0000U
#define NAN_PIECE 0x7fc00000U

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
#endif

/* Piece 0, 1 or 2, in the upper half of the result. */
SHARED_FUNCTION uint piece_of(float x, int piece) {
    EXACT float scaled = x * PIECE_SCALE;
    uint first = FLOAT_BITS(scaled) & UPPER_HALF;
    EXACT float rest = scaled - BITS_FLOAT(first);
    uint second = FLOAT_BITS(rest) & UPPER_HALF;
    EXACT float last = rest - BITS_FLOAT(second);
    return piece == 0 ? first : piece == 1 ? second : FLOAT_BITS(last);
}

/* Weights are kept in no other form, so one that cannot be scaled is a NaN and then the two halves of its bits. */
SHARED_FUNCTION uint piece_of_weight(float weight, int piece) {
    uint bits = FLOAT_BITS(weight);
    if (bits << 1 <= FLOAT_BITS(3.4028235e38F / PIECE_SCALE) << 1) return piece_of(weight, piece);
    return piece == 0 ? NAN_PIECE : piece == 1 ? bits : bits << 16;
}

#endif
