/* What takes the place of product_finish.h on bytes. With a and b the biases of the signed operands,
 *     sum (x + a)(w + b) = sum x w + a sum w + b sum (x + a),
 * where padding stands in as x = -a. W ends with the sums of four columns, then their b, and so on. The residual holds
 * the last sum, for each row, unless every b is 0, or is part of w, as it is off matrices. BIAS has requantize.h's
 * terms, and SLOPE the zero point of X. */
#include "requantize.h"
#include "types.h"

#define RESULT ACTIVATION
#define FLIP (X_TYPE == TYPE_U8 ? 0x80808080u : 0u) /* makes a word of X signed */

FUNCTION int signal_bias(CONTEXT) {
    int zero_type = p.flags & (PRODUCT_SIGNAL_BIAS - 1);
    return (p.flags - zero_type) / PRODUCT_SIGNAL_BIAS - (zero_type == 0 ? 0 : LOAD_BYTE(SLOPE, zero_type, 0));
}

/* As it would lie in X. */
FUNCTION uint padding_word(CONTEXT) { return (UINT(-signal_bias(PASS)) & 255u) * 0x01010101u ^ FLIP; }

/* The four bytes of X from `index` on, of which `count` exist. */
FUNCTION uint load_word(CONTEXT, int index, int count) {
    uint word = ALIGNED_IN != 0 ? U32(X)[index >> 2] : 0u;
    UNROLL for (int i = 0; i < 4; i++) if (ALIGNED_IN == 0 && i < count) word |= UINT(U8(X)[index + i]) << 8 * i;
    return word;
}

STRUCT(column_quad) {
    int channel;
    int count;
    ivec4 start;
    ivec4 weight_bias;
    ivec4 terms[4];
};

FUNCTION column_quad open_columns(CONTEXT, int batch, int column) {
    int at = END_OF_WEIGHTS + (batch * COLUMNS + min(column, COLUMNS - 4)) / 2;
    column_quad quad;
    quad.channel = batch * p.filters + column;
    quad.count = p.filters - column;
    quad.start = I32X4(W)[at] * signal_bias(PASS);
    quad.weight_bias = I32X4(W)[at + 1];
    UNROLL for (int i = 0; i < 4; i++) quad.terms[i] =
        RESULT != RESULT_SUMS && i < quad.count ? I32X4(BIAS)[quad.channel + i] : IVEC4(0, 0, 0, 0);
    return quad;
}

FUNCTION int target_index(CONTEXT, int split, int batch, int row, column_quad quad) {
    return row < p.rows && quad.count > 0 ? row * p.batches * p.filters + quad.channel : -1;
}

FUNCTION ivec4 load_residual(CONTEXT, int index, column_quad quad) {
    int sum = RESIDUAL_ORDER != NO_RESIDUAL && index >= 0 ? I32(RESIDUAL)[QUOTIENT(index, p.filters)] : 0;
    return IVEC4(sum, sum, sum, sum);
}

FUNCTION void store_result(CONTEXT, int index, column_quad quad, ivec4 products, ivec4 row_sum) {
    if (index < 0) return;
    ivec4 y = products + quad.start + quad.weight_bias * row_sum;
    y = IVEC4(requantize(RESULT, y.x, quad.terms[0]), requantize(RESULT, y.y, quad.terms[1]),
              requantize(RESULT, y.z, quad.terms[2]), requantize(RESULT, y.w, quad.terms[3]));
    if (RESULT != RESULT_SUMS) {
        STORE_BYTES(Y, ALIGNED_OUT != 0, index, quad.count, y);
    } else if (ALIGNED_OUT != 0) {
        I32X4(Y)[index >> 2] = y;
    } else {
        UNROLL for (int i = 0; i < 4; i++) if (i < quad.count) I32(Y)[index + i] = COMPONENT(y, i);
    }
}
