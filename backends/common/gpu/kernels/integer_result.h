/* What the direct and the tiled convolution of bytes share. It follows PARAMS and SHARED. */
#include "types.h"

#define X 0
#define W 1
#define X_ZERO 2
#define W_ZERO 3
#define BIAS 4
#define Y 5

#define TAPS (p.window.taps[0] * p.window.taps[1] * p.window.taps[2])
#define BIAS_OF(slot, operand, i)                                                                                      \
    (operand.bias -                                                                                                    \
     (operand.zero == 0 ? 0 : LOAD_BYTE(slot, operand.zero % ZERO_VARIES, operand.zero / ZERO_VARIES * (i))))

FUNCTION int signed_byte(int word, int index) { return INT(UINT(word) << (24 - 8 * index)) >> 24; }

FUNCTION int fixed_point(CONTEXT, int64_t sum, int channel) {
    int shift = p.flags >> 8;
    int64_t scaled = sum * INT64(p.scale) + INT64((p.flags & INTEGER_HAS_BIAS) != 0 ? I32(BIAS)[channel] : 0);
    int64_t rounded = scaled >> shift;
    /* What was shifted out, as a fraction of 2^64. An odd quotient tips a tie upwards. */
    uint64_t fraction = UINT64(scaled) << (63 - shift) << 1;
    if ((fraction | (UINT64(rounded) & 1u)) > UINT64(1) << 63) rounded += 1;
    int64_t limit = INT64(1) << 40;
    return INT(clamp(clamp(rounded, -limit, limit) + INT64(p.output_bias), INT64(-128), INT64(127)));
}

/* `row` counts through the matrices, and `channel` through the groups. */
FUNCTION void store_result(CONTEXT, int row, int channel, int64_t sum) {
    int plane = (p.flags & INTEGER_PLANAR) != 0 ? p.window.outputs[0] * p.window.outputs[1] * p.window.outputs[2] : 1;
    int image = row / plane;
    int i = (image * p.groups * p.filters + channel) * plane + row - image * plane;
    if ((p.flags & INTEGER_FIXED_POINT) != 0)
        I8(Y)[i] = TO_I8(fixed_point(PASS, sum, channel));
    else
        I32(Y)[i] = INT(sum);
}
