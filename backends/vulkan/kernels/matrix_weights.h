/* How W reaches shared memory, in matrix_product.h. NVIDIA's driver would load a matrix from a buffer two bytes at a
 * time. Each subgroup fetches whole blocks, a vector to a thread. */

/* The block of zeros. */
int last_block() { return WEIGHT_BLOCKS(p.depth * TAPS) - 1; }

/* The thread's vector in the first block of one of the tile's columns of blocks. Those past the last repeat it. */
int column_start(int column) {
    int count = COLUMNS >> 4, first = weights_matrix(PASS, part.batch) * count;
    int blocks = (last_block() + 1) * PIECES;
    return (first + min(part.column_tile * (TILE_COLUMNS / 16) + column, count - 1)) * blocks * BLOCK_OCTETS +
           SUBGROUP_LANE;
}

/* ---- With gathered rows, a step's weights follow X, a column to a line ---- */

#define COLUMN_BLOCKS (TILE_DEPTH / 16 * PIECES)
#define STEP_BLOCKS (TILE_COLUMNS / 16 * COLUMN_BLOCKS)
#define W_LOADS CEIL_DIVIDE(STEP_BLOCKS, THREADS / 32)
#define W_BLOCK(load) (SUBGROUP + (load) * (THREADS / 32))
#define HAS_W(load) (((load) + 1) * (THREADS / 32) <= STEP_BLOCKS || W_BLOCK(load) < STEP_BLOCKS)

int step_starts[W_LOADS];
uvec4 next_step[W_LOADS];

void fetch_step(int k) {
    UNROLL for (int i = 0; i < W_LOADS; i++) {
        int block = min((k >> 4) + W_BLOCK(i) % COLUMN_BLOCKS / PIECES, last_block());
        next_step[i] = HAS_W(i) ? U32X4(W)[step_starts[i] + block * PIECES * BLOCK_OCTETS] : uvec4(0);
    }
}

void start_steps() {
    UNROLL for (int i = 0; i < W_LOADS; i++) step_starts[i] =
        column_start(W_BLOCK(i) / COLUMN_BLOCKS) + W_BLOCK(i) % PIECES * BLOCK_OCTETS;
    fetch_step(part.begin);
}

void stage_step(int field) {
    UNROLL for (int i = 0; i < W_LOADS; i++) {
        int line = TILE_ROWS + W_BLOCK(i) / COLUMN_BLOCKS * 16 + SUBGROUP_LANE % 16;
        int octet = W_BLOCK(i) % PIECES * DEPTH_OCTETS + W_BLOCK(i) % COLUMN_BLOCKS / PIECES * 2 + SUBGROUP_LANE / 16;
        if (HAS_W(i)) tile[field + line * PITCH + octet] = next_step[i];
    }
}

/* Where one of the blocks of the subgroup's first turn then lies. */
int staged_block(int i) {
    return (TILE_ROWS + MY_ACROSS * OWN_COLUMNS + i / PIECES * 16) * PITCH + i % PIECES * DEPTH_OCTETS;
}

/* ---- A patch's are too many, so each subgroup stages its own a turn at a time, and fetches AHEAD turns before that
 * ---- */

int turn_starts[OWN_ACROSS];
uvec4 next_turns[(AHEAD + 1) * TURN_BLOCKS];

/* For a turn of the step from `k`, or of the next. */
void fetch_turn(int k, int turn, int place) {
    UNROLL for (int down = 0; down < TURN_TAPS; down++) {
        int number = turn * TURN_TAPS + down, block = (k >> 4) + number / TAPS * SLICES + MY_SLICE;
        int tap = number % TAPS_Y * TAPS_X + number / TAPS_Y % TAPS_X;
        block = block * 16 < p.depth ? tap_block(block, tap) : last_block();
        UNROLL for (int i = 0; i < TAP_BLOCKS; i++) next_turns[place * TURN_BLOCKS + down * TAP_BLOCKS + i] =
            U32X4(W)[turn_starts[i / PIECES] + (block * PIECES + i % PIECES) * BLOCK_OCTETS];
    }
}

void start_turns() {
    UNROLL for (int j = 0; j < OWN_ACROSS; j++) turn_starts[j] = column_start(MY_ACROSS * OWN_ACROSS + j);
    UNROLL for (int turn = 0; turn <= AHEAD; turn++) fetch_turn(part.begin, turn, turn);
}

void stage_turn() {
    int at = W_AT(SUBGROUP) + SUBGROUP_LANE % 16 * W_PITCH + SUBGROUP_LANE / 16;
    UNROLL for (int i = 0; i < TURN_BLOCKS; i++) tile[at + 2 * i] = next_turns[i];
    UNROLL for (int i = 0; i < AHEAD * TURN_BLOCKS; i++) next_turns[i] = next_turns[i + TURN_BLOCKS];
}
