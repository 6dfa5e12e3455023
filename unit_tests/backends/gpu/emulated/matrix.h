/* backends/vulkan/kernels/matrix.h on plain arithmetic. Each of 32 threads has half a column of the sums, and that
 * column of the right operand. The left one is just its place, and is read when it is multiplied. A lane's
 * vector is thus too little for ADOPT_RIGHT, as the probe must find. */
#define BY_ROWS 0
#define BY_COLUMNS 1

#define LEFT_MATRIX ivec2

#define SUBGROUP (THREAD / 32)
#define SUBGROUP_LANE (THREAD % 32)
#define SUBGROUP_BARRIER() barrier()
#define OWN_COLUMN (THREAD % 16)
#define FIRST_ROW (THREAD / 16 % 2 * 8)

#define LOAD_LEFT(at, pitch) ivec2(at, pitch)
#define PACK_HALVES(pair) packHalf2x16(pair)

#ifdef BYTES
#define RIGHT_MATRIX uvec4[2]
#define SUM_MATRIX int[8]
#define NO_SUMS int[8](0, 0, 0, 0, 0, 0, 0, 0)
#define LOAD_RIGHT(at, order, pitch) uvec4[2](tile[(at) + OWN_COLUMN * (pitch)], tile[(at) + OWN_COLUMN * (pitch) + 1])
#define ADOPT_RIGHT(right, words) right = uvec4[2](words, words)
#define SUM_BITS(sums, i) uint(sums[i])

SUM_MATRIX multiply_add(LEFT_MATRIX left, RIGHT_MATRIX right, SUM_MATRIX sums) {
    [[dont_unroll]] for (int i = 0; i < 8 * 8; i++) {
        int a = int(tile[left.x + (FIRST_ROW + i / 8) * left.y + i / 4 % 2][i % 4]), b = int(right[i / 4 % 2][i % 4]);
        ivec4 shifts = ivec4(0, 8, 16, 24), terms = (ivec4(a) << shifts >> 24) * (ivec4(b) << shifts >> 24);
        sums[i / 8] += terms.x + terms.y + terms.z + terms.w;
    }
    return sums;
}
#else
#define RIGHT_MATRIX mat4
#define SUM_MATRIX mat2x4
#define NO_SUMS mat2x4(0.0f)
#define ADOPT_RIGHT(right, words) right = mat4(pair_of((words).x).x)
#define SCALE_RIGHT(right, factor) ((right) * (factor))
#define SUM_BITS(sums, i) floatBitsToUint(sums[(i) / 4][(i) % 4])

/* A device may flush subnormal operands, products and sums. Those of float16 are normal in float32. */
vec4 flushed(vec4 x) { return PIECES < 3 ? x : mix(x, vec4(0.0f), lessThan(abs(x), vec4(1.17549435e-38f))); }

mat4 flushed(mat4 x) { return mat4(flushed(x[0]), flushed(x[1]), flushed(x[2]), flushed(x[3])); }

SUM_MATRIX add_sums(SUM_MATRIX a, SUM_MATRIX b) { return mat2x4(flushed(a[0] + b[0]), flushed(a[1] + b[1])); }

vec2 pair_of(uint word) {
    return PIECES < 3 ? unpackHalf2x16(word) : uintBitsToFloat(uvec2(word << 16, word >> 16 << 16));
}

mat4 line_at(int at) {
    uvec4 a = tile[at], b = tile[at + 1];
    return mat4(pair_of(a.x), pair_of(a.y), pair_of(a.z), pair_of(a.w), pair_of(b.x), pair_of(b.y), pair_of(b.z),
                pair_of(b.w));
}

RIGHT_MATRIX LOAD_RIGHT(int at, int order, int pitch) {
    if (order == BY_COLUMNS) return line_at(at + OWN_COLUMN * pitch);
    mat4 column;
    [[dont_unroll]] for (int k = 0; k < 16; k++) column[k / 4][k % 4] =
        pair_of(tile[at + k * pitch + OWN_COLUMN / 8][OWN_COLUMN / 2 % 4])[OWN_COLUMN % 2];
    return column;
}

SUM_MATRIX multiply_add(LEFT_MATRIX left, RIGHT_MATRIX right, SUM_MATRIX sums) {
    [[dont_unroll]] for (int i = 0; i < 8; i++) {
        mat4 terms = flushed(matrixCompMult(flushed(line_at(left.x + (FIRST_ROW + i) * left.y)), flushed(right)));
        float sum = sums[0].x + dot(terms[0] + terms[1] + terms[2] + terms[3], vec4(1.0f));
        sums = mat2x4(sums[0].yzw, sums[1].x, sums[1].yzw, sum);
    }
    return sums;
}
#endif

void STORE_SUMS(int at, SUM_MATRIX sums, int pitch) {
    UNROLL for (int i = 0; i < 8; i++) tile[at + (FIRST_ROW + i) * pitch + OWN_COLUMN / 4][OWN_COLUMN % 4] =
        SUM_BITS(sums, i);
}
