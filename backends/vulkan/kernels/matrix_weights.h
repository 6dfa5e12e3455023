/* How W reaches the matrices of matrix_product.h. NVIDIA's driver would load one from a buffer two bytes at a time. So
 * each subgroup fetches its own blocks, a vector to a thread, AHEAD turns before it multiplies them. */
#include "matrix_lanes.h"

int turn_starts[OWN_ACROSS];
uvec4 next_turns[(AHEAD + 1) * TURN_BLOCKS];

/* The block of zeros. */
int last_block() { return WEIGHT_BLOCKS(p.depth * TAPS) - 1; }

/* The first block of one of the tile's columns of blocks. Those past the last repeat it. */
int column_start(int column) {
    int count = COLUMNS >> 4, first = weights_matrix(PASS, part.batch) * count;
    int blocks = (last_block() + 1) * PIECES;
    return (first + min(part.column_tile * (TILE_COLUMNS / 16) + column, count - 1)) * blocks * BLOCK_OCTETS;
}

/* For a turn of the step from `k`, or of the next. */
void fetch_turn(int k, int turn, int place) {
    UNROLL for (int down = 0; down < TURN_TAPS; down++) {
        int number = turn * TURN_TAPS + down, block = (k >> 4) + number / TAPS * SLICES + MY_SLICE;
        int tap = number % TAPS_Y * TAPS_X + number / TAPS_Y % TAPS_X;
        block = !IN_PATCHES ? min(block, last_block()) : block * 16 < p.depth ? tap_block(block, tap) : last_block();
        UNROLL for (int i = 0; i < TAP_BLOCKS; i++) next_turns[place * TURN_BLOCKS + down * TAP_BLOCKS + i] =
            U32X4(W)[turn_starts[i / PIECES] + (block * PIECES + i % PIECES) * BLOCK_OCTETS];
    }
}

void start_turns() {
    UNROLL for (int j = 0; j < OWN_ACROSS; j++) turn_starts[j] =
        column_start(MY_ACROSS * OWN_ACROSS + j) + SUBGROUP_LANE;
    UNROLL for (int turn = 0; turn <= AHEAD; turn++) fetch_turn(part.begin, turn, turn);
}

void end_turn(int k, int turn) {
    UNROLL for (int i = 0; i < AHEAD * TURN_BLOCKS; i++) next_turns[i] = next_turns[i + TURN_BLOCKS];
    fetch_turn(k, turn + 1 + AHEAD, AHEAD);
}

void stage_turn() {
    SUBGROUP_BARRIER();
    UNROLL for (int i = 0; i < TURN_BLOCKS; i++) stage_block(W_AT(SUBGROUP) + 2 * i, W_PITCH, next_turns[i]);
    SUBGROUP_BARRIER();
}

#define TAKE_TURN(w)                                                                                                   \
    if (IN_LANES != 0) {                                                                                               \
        UNROLL for (int i = 0; i < TURN_BLOCKS; i++) ADOPT_RIGHT(w[i], next_turns[i]);                                 \
    } else {                                                                                                           \
        stage_turn();                                                                                                  \
        UNROLL for (int i = 0; i < TURN_BLOCKS; i++) w[i] = LOAD_RIGHT(W_AT(SUBGROUP) + 2 * i, BY_COLUMNS, W_PITCH);   \
    }
