/* One subgroup multiplies by a block in both the ways of matrix_lanes.h. Each lane says whether its sums agree.
 * The operands are unlike each other, and finite in every type. */
#define AGREES 0
#define PITCH 3
#define SUMS_AT(way) (16 * PITCH + (way)*16 * 4)

STRUCT(no_params) { int unused; };
PARAMS(no_params);
shared uvec4 tile[SUMS_AT(2)];

#include <matrix.h>

#include "matrix_lanes.h"

KERNEL {
    uvec4 words;
    UNROLL for (int i = 0; i < 4; i++) words[i] = PACK_HALVES(1.5f + sin(vec2(THREAD * 8 + 2 * i) + vec2(0, 1)));
    stage_block(0, PITCH, words);
    BARRIER();
    RIGHT_MATRIX adopted;
    ADOPT_RIGHT(adopted, words);
    STORE_SUMS(SUMS_AT(0), multiply_add(LOAD_LEFT(0, PITCH), adopted, NO_SUMS), 4);
    STORE_SUMS(SUMS_AT(1), multiply_add(LOAD_LEFT(0, PITCH), LOAD_RIGHT(0, BY_COLUMNS, PITCH), NO_SUMS), 4);
    BARRIER();
    int own = 2 * THREAD;
    U32(AGREES)
    [THREAD] = uint(tile[SUMS_AT(0) + own] == tile[SUMS_AT(1) + own] &&
                    tile[SUMS_AT(0) + own + 1] == tile[SUMS_AT(1) + own + 1]);
}
