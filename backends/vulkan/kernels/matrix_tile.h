/* What the kernels on cooperative matrices share. A subgroup has OWN_ROWS x OWN_COLUMNS of the tile; where that leaves
 * subgroups over, slices of them take turns along the depth. */
#include "matrix.h"
#include "product_common.h"

CONSTANT(9, TILE_ROWS);
CONSTANT(10, TILE_COLUMNS);
CONSTANT(11, TILE_DEPTH);
CONSTANT(12, OWN_ROWS);
CONSTANT(13, OWN_COLUMNS);

#define OWN_DOWN (OWN_ROWS / 16)
#define OWN_ACROSS (OWN_COLUMNS / 16)
#define DOWN (TILE_ROWS / OWN_ROWS)
#define ACROSS (TILE_COLUMNS / OWN_COLUMNS)
#define SLICES (THREADS / 32 / (DOWN * ACROSS))
#define MY_ACROSS (SUBGROUP % ACROSS)
#define MY_DOWN (SUBGROUP / ACROSS % DOWN)
#define MY_SLICE (SLICES > 1 ? SUBGROUP / (ACROSS * DOWN) : 0)

#define DEPTH_OCTETS (TILE_DEPTH / 8)
#define X_PITCH (DEPTH_OCTETS + 1) /* odd, so that the rows of a matrix fall in different banks */

/* Sums leave through shared memory in rounds, of 16 rows from each subgroup. */
#define COLUMN_QUADS (TILE_COLUMNS / 4)
#define SUM_PITCH (COLUMN_QUADS + 2)
#define ROUND_ROWS (DOWN * 16)
#define ROUND_SIZE (SLICES * ROUND_ROWS * SUM_PITCH)
#define ROUND_RESULTS CEIL_DIVIDE(ROUND_ROWS *COLUMN_QUADS, THREADS)
#define ROUND_ROW(result) (THREAD / COLUMN_QUADS + (result) * (THREADS / COLUMN_QUADS))

PARAMS(product_params);

uvec4 pack_octet(vec4 low, vec4 high) {
    return uvec4(packFloat2x16(f16vec2(low.xy)), packFloat2x16(f16vec2(low.zw)), packFloat2x16(f16vec2(high.xy)),
                 packFloat2x16(f16vec2(high.zw)));
}

/* Of the eight channels from `index` on, of which `count` exist, the first four or the last. */
vec4 load_low(int index, int count) { return LOAD_QUAD(X, X_TYPE, ALIGNED_IN, index, count); }
vec4 load_high(int index, int count) { return load_low(index + 4, ALIGNED_IN != 0 ? count : count - 4); }

/* All eight, as float16. */
uvec4 load_octet(int index, int count) {
    if (X_TYPE == TYPE_F16 && ALIGNED_IN != 0) return count > 0 ? U32X4(X)[index >> 3] : uvec4(0);
    return pack_octet(load_low(index, count), load_high(index, count));
}

/* Where a column of blocks starts in W, in octets. Those past the last repeat it. */
#define BLOCK_OCTETS (PRODUCT_EDGE * PRODUCT_EDGE / 8)
int column_start(int matrix, int column_block, int depth) {
    int count = COLUMNS / PRODUCT_EDGE;
    return (matrix * count + min(column_block, count - 1)) * WEIGHT_BLOCKS(depth) * BLOCK_OCTETS;
}

SUM_MATRIX sums[OWN_DOWN * OWN_ACROSS];

void clear_sums() { UNROLL for (int i = 0; i < OWN_DOWN * OWN_ACROSS; i++) sums[i] = equal_sums(0.0f); }
