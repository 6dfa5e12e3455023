/* What the direct and the tiled convolution of bytes share. It follows PARAMS and SHARED. */
#include "requantize.h"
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

/* `row` counts through the matrices, and `channel` through the groups. */
FUNCTION void store_result(CONTEXT, int row, int channel, int64_t sum) {
    int plane = (p.flags & INTEGER_PLANAR) != 0 ? p.window.outputs[0] * p.window.outputs[1] * p.window.outputs[2] : 1;
    int image = row / plane;
    int i = (image * p.groups * p.filters + channel) * plane + row - image * plane;
    int bias = (p.flags & INTEGER_HAS_BIAS) != 0 ? I32(BIAS)[channel] : 0;
    if ((p.flags & INTEGER_FIXED_POINT) != 0)
        I8(Y)[i] = TO_I8(fixed_point(sum, IVEC4(bias, p.scale, p.output_bias, p.flags >> 8)));
    else
        I32(Y)[i] = INT(sum);
}
