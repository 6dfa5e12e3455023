/* The sums of matrix_product.h that came out of three pieces as infinities or NaNs, again in plain arithmetic: those
 * beyond 2^80, and those with an operand beyond 2^104 or not finite. Each thread does its own, after all else. */

/* The reverse of piece_of_weight(), for pieces in the upper halves. */
vec4 weights_of(uvec4 first, uvec4 second, uvec4 last) {
    vec4 sum = uintBitsToFloat(last & UPPER_HALF) + uintBitsToFloat(second & UPPER_HALF);
    sum += uintBitsToFloat(first & UPPER_HALF);
    return mix(sum / PIECE_SCALE, uintBitsToFloat(second & UPPER_HALF | last >> 16), isnan(sum));
}

/* Eight along the depth lie in one word of each of four lanes. */
uvec4 octet_at(int at, int word) {
    return uvec4(U32X4(W)[at][word], U32X4(W)[at + 1][word], U32X4(W)[at + 2][word], U32X4(W)[at + 3][word]);
}

float times_weights(octet x, int at, int word) {
    uvec4 first = octet_at(at, word), second = octet_at(at + BLOCK_OCTETS, word);
    uvec4 last = octet_at(at + 2 * BLOCK_OCTETS, word);
    return dot(vec4(x.low.xz, x.high.xz), weights_of(first << 16, second << 16, last << 16)) +
           dot(vec4(x.low.yw, x.high.yw), weights_of(first, second, last));
}

#define FETCH_ONE(slot, step, channel) FETCH_X(x, slot, (origin.index + tap.index) * (step) + (channel), count);

vec4 plain_sums(int row) {
    gather origin = row_origin(PASS, part.batch, row);
    int column = THREAD % COLUMN_QUADS * 4, start = column_start(column / 16) + column % 8 * 4;
    vec4 sum = vec4(0.0f);
    [[dont_unroll]] for (int i = part.begin / 8 * TAPS; i < part.end / 8 * TAPS && !all(isnan(sum)); i++) {
        int block = IN_PATCHES ? tap_block(i / TAPS / 2, i % TAPS) : i / 2, octet_in_block = i / TAPS % 2;
        gather tap = depth_tap(PASS, block * 16 + octet_in_block * 8, p.depth * TAPS);
        int count = readable(PASS, origin, tap), at = start + block * PIECES * BLOCK_OCTETS;
        int word = column % 16 / 8 * 2 + octet_in_block;
        octet x;
        FETCH_BY_SOURCE(FETCH_ONE)
        [[dont_unroll]] for (int j = 0; j < 4; j++) sum = vec4(sum.yzw, sum.x + times_weights(x, at + 4 * j, word));
    }
    return sum;
}

void redo_overflowed(column_quad quad) {
    [[dont_unroll]] for (; overflowed != 0u; overflowed &= overflowed - 1u) {
        int bit = findLSB(overflowed),
            row = product_row(RESULT_ROW(bit / ROUND_RESULTS * ROUND_LINES, bit % ROUND_RESULTS));
        int index = target_index(PASS, part.split, part.batch, row, quad);
        store_result(PASS, index, quad, plain_sums(row), load_residual(PASS, index, quad));
    }
}
