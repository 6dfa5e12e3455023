/* The product on cooperative matrices. A workgroup stages TILE_DEPTH of X in shared memory while the next step is in
 * flight; matrix_weights.h brings W.
 *
 * A subgroup has OWN_ROWS x OWN_COLUMNS of the tile; where that leaves subgroups over, slices of them take turns along
 * the depth. Sixteen rows of the tile are a line. Either each row is gathered with all its taps in the depth, or the
 * lines form a patch, whose field is staged once for the taps of two axes: see matrix_patch.h. */
#define JOINED (SOURCE_1 != 0)
#include "product_common.h"

CONSTANT(9, TILE_ROWS);
CONSTANT(10, TILE_COLUMNS);
CONSTANT(11, TILE_DEPTH);
CONSTANT(12, OWN_ROWS);
CONSTANT(13, OWN_COLUMNS);
CONSTANT(18, TAPS_Y); /* of a patch; both are 1 for gathered rows */
CONSTANT(19, TAPS_X);
CONSTANT(20, AHEAD);
CONSTANT(21, STAGING);
CONSTANT(22, ROUND_LINES); /* sums leave through shared memory in rounds, of so many lines from each subgroup */
/* The channels of each source after X, in slots 7 to 10; 0 for an absent one. All are multiples of eight. */
CONSTANT(23, SOURCE_1);
CONSTANT(24, SOURCE_2);
CONSTANT(25, SOURCE_3);
CONSTANT(26, SOURCE_4);
CONSTANT(27, TURN_TAPS); /* 1, or TAPS_Y: then a line of X is done with at once, and few partial sums are held */
CONSTANT(28, IN_LANES);  /* see matrix_lanes.h */
CONSTANT(29, REPAIRS);   /* it computes only the tiles that matrix_pairs.h doubts */
CONSTANT(30, NORM);      /* 0 or NORM_..., for matrix_norm.h */
CONSTANT(31, EPSILON);   /* its bits */

#define OWN_DOWN (OWN_ROWS / 16)
#define OWN_ACROSS (OWN_COLUMNS / 16)
#define OWN_SUMS (OWN_DOWN * OWN_ACROSS)
#define DOWN (TILE_ROWS / OWN_ROWS)
#define ACROSS (TILE_COLUMNS / OWN_COLUMNS)
#define SLICES (THREADS / 32 / (DOWN * ACROSS))
#define MY_ACROSS (SUBGROUP % ACROSS)
#define MY_DOWN (SUBGROUP / ACROSS % DOWN)
#define MY_SLICE (SLICES > 1 ? SUBGROUP / (ACROSS * DOWN) : 0)

#define TAPS (TAPS_Y * TAPS_X)
#define IN_PATCHES (TAPS > 1)
#define LINES (TILE_ROWS / 16)
#define FIELDS (STAGING == STAGING_ONE ? 1 : 2)
#define FIELD_WIDTH (16 + TAPS_X - 1)
#define FIELD_PIXELS ((LINES + TAPS_Y - 1) * FIELD_WIDTH)
#define DEPTH_OCTETS (TILE_DEPTH / 8)
#define PITCH (PIECES * DEPTH_OCTETS + 1) /* odd, so that the rows of a matrix fall in different banks */
#define FIELD_SIZE (FIELD_PIXELS * PITCH)
#define X_LOADS CEIL_DIVIDE(FIELD_PIXELS *DEPTH_OCTETS, THREADS)
#define X_PIXEL(load) (THREAD / DEPTH_OCTETS + (load) * (THREADS / DEPTH_OCTETS))
#define HAS_X(load) (((load) + 1) * THREADS <= FIELD_PIXELS * DEPTH_OCTETS || X_PIXEL(load) < FIELD_PIXELS)

/* In a step, a subgroup takes a turn for each TURN_TAPS taps of each of its blocks of the depth. */
#define TURNS (TILE_DEPTH / 16 / SLICES * TAPS / TURN_TAPS)
#define BLOCK_OCTETS (PRODUCT_EDGE * PRODUCT_EDGE / 8)
#define TAP_BLOCKS (OWN_ACROSS * PIECES)
#define TURN_BLOCKS (TURN_TAPS * TAP_BLOCKS)
#define CHAINED_TURNS (TURN_TAPS > 1 ? 1 : !IN_PATCHES ? 4 : PIECES == 2 ? 9 : 3) /* see matrix_operands.h */
#define W_PITCH (2 * TURN_BLOCKS + 1)
#define W_AT(subgroup) (FIELDS * FIELD_SIZE + (subgroup)*16 * W_PITCH)

/* What follows the blocks in W, and the partial sums. */
#define END_OF_WEIGHTS (p.batches * (COLUMNS >> 4) * WEIGHT_BLOCKS(p.depth * TAPS) * PIECES * BLOCK_OCTETS)
#define OWN_VERDICT ((SPLIT != 0 ? CEIL_DIVIDE(p.depth, p.share) * p.batches * p.rows * COLUMNS : 0) + FLAT_GROUP)

#define COLUMN_QUADS (TILE_COLUMNS / 4)
#define SUM_PITCH (COLUMN_QUADS + 2)
#define ROUND_ROWS (DOWN * ROUND_LINES * 16)

PARAMS(product_params);
VIEWS(8, READ)
VIEWS(9, READ)
VIEWS(10, READ) shared uvec4 tile[LARGER(W_AT(IN_LANES != 0 ? 0 : THREADS / 32), SLICES *ROUND_ROWS *SUM_PITCH)];

#include "matrix_operands.h"
#include "product_gather.h"
#ifdef BYTES
#include "product_bytes.h"
#define SUMS ivec4
#define SUMS_OF ivec4
#else
#include "product_finish.h"
#define SUMS vec4
#define SUMS_OF uintBitsToFloat
#endif

assignment part;
SUM_MATRIX sums[OWN_SUMS];

#include "matrix_patch.h"
#ifdef NORMS
#include "matrix_norm.h"
#endif

#include "matrix_finish.h"
#include "matrix_weights.h"

gather origins[X_LOADS];
octet next_x[X_LOADS];

#ifdef BYTES
uvec4 outside;
#define FETCH_X(fetched, slot, index, count) fetched.halves = (count) > 0 ? U32X4(slot)[(index) >> 3] : outside
#define STAGE_X(at, fetched) tile[at] = fetched.halves ^ FLIP
#else
#define FETCH_X(fetched, slot, index, count) FETCH_OCTET(fetched, slot, X_TYPE, ALIGNED_IN, index, count)
#define STAGE_X(at, fetched) stage_octet(at, DEPTH_OCTETS, fetched, X_TYPE == TYPE_F16 && ALIGNED_IN != 0)
#endif

/* From a source with that step between pixels. */
#define FETCH_FROM(slot, step, channel)                                                                                \
    UNROLL for (int i = 0; i < X_LOADS; i++) {                                                                         \
        int index = (origins[i].index + tap.index) * (step) + (channel);                                               \
        int count = HAS_X(i) ? readable(PASS, origins[i], tap) : 0;                                                    \
        FETCH_X(next_x[i], slot, index, count);                                                                        \
    }

/* Applies such a macro to the source that holds `tap`, whose channels count down through them. */
#define FETCH_BY_SOURCE(FETCH)                                                                                         \
    if (!JOINED) {                                                                                                     \
        FETCH(X, 1, 0)                                                                                                 \
    } else if (SOURCE_4 != 0 && tap.channels <= SOURCE_4) {                                                            \
        FETCH(10, SOURCE_4, SOURCE_4 - tap.channels)                                                                   \
    } else if (SOURCE_3 != 0 && tap.channels <= SOURCE_3 + SOURCE_4) {                                                 \
        FETCH(9, SOURCE_3, SOURCE_3 + SOURCE_4 - tap.channels)                                                         \
    } else if (SOURCE_2 != 0 && tap.channels <= SOURCE_2 + SOURCE_3 + SOURCE_4) {                                      \
        FETCH(8, SOURCE_2, SOURCE_2 + SOURCE_3 + SOURCE_4 - tap.channels)                                              \
    } else if (tap.channels <= SOURCE_1 + SOURCE_2 + SOURCE_3 + SOURCE_4) {                                            \
        FETCH(7, SOURCE_1, SOURCE_1 + SOURCE_2 + SOURCE_3 + SOURCE_4 - tap.channels)                                   \
    } else {                                                                                                           \
        FETCH(X, p.channels - SOURCE_1 - SOURCE_2 - SOURCE_3 - SOURCE_4, p.channels - tap.channels)                    \
    }

void fetch_x(int k) {
    int own = k + THREAD % DEPTH_OCTETS * 8;
    gather tap = IN_PATCHES ? plane_tap(own) : depth_tap(PASS, own, part.end);
    FETCH_BY_SOURCE(FETCH_FROM)
}

void stage(int field) {
    UNROLL for (int i = 0; i < X_LOADS; i++) if (HAS_X(i))
        STAGE_X(field + X_PIXEL(i) * PITCH + THREAD % DEPTH_OCTETS, next_x[i]);
#ifdef NORMS
    UNROLL for (int i = 0; i < X_LOADS; i++) if (NORM != 0) add_moments(i, next_x[i].halves);
#endif
}

/* The pieces of a line of X, counting from `at`. */
#define LOAD_LINE(x, at, line)                                                                                         \
    UNROLL for (int piece = 0; piece < PIECES; piece++) x[(line)*PIECES + piece] =                                     \
        LOAD_LEFT((at) + (line)*FIELD_WIDTH * PITCH + piece * DEPTH_OCTETS, PITCH)

/* The taps down a column read the same lines, each one further than the last. */
void multiply(int k, int field) {
    LEFT_MATRIX x[(OWN_DOWN + TAPS_Y - 1) * PIECES];
    SUM_MATRIX terms[OWN_SUMS];
    UNROLL for (int i = 0; i < OWN_SUMS; i++) terms[i] = NO_SUMS;
    UNROLL for (int turn = 0; turn < TURNS; turn++) {
        int tap = turn * TURN_TAPS, top = tap % TAPS_Y, block = (tap / TAPS * SLICES + MY_SLICE) * 2;
        RIGHT_MATRIX w[TURN_BLOCKS];
        if (STAGING == STAGING_EARLY && turn == TURNS / 2) {
            stage(FIELD_SIZE - field);
            fetch_x(k + 2 * TILE_DEPTH);
        }
        TAKE_TURN(w)
        int at = field + (MY_DOWN * OWN_DOWN * FIELD_WIDTH + tap / TAPS_Y % TAPS_X) * PITCH + block;
        UNROLL for (int i = 0; i < OWN_DOWN + TURN_TAPS - 1; i++) {
            if (top == 0 || i == OWN_DOWN - 1) LOAD_LINE(x, at, top + i);
            UNROLL for (int j = 0; j < TURN_TAPS * OWN_ACROSS; j++) {
                int down = j / OWN_ACROSS, own = (i - down) * OWN_ACROSS + j % OWN_ACROSS;
                if (i < down || own >= OWN_SUMS) continue;
                ADD_PRODUCT(CHAIN(sums, terms)[own], x, (top + i) * PIECES, w, j * PIECES);
#if PIECES > 1
                if (down == TURN_TAPS - 1 && (turn % CHAINED_TURNS == CHAINED_TURNS - 1 || turn == TURNS - 1)) {
                    sums[own] = add_sums(sums[own], terms[own]);
                    terms[own] = NO_SUMS;
                }
#endif
            }
        }
        end_turn(k, turn);
    }
}

/* A fetch past the last step reads nothing. Behind a branch, it would have NVIDIA's compiler wait for the weights. */
void multiply_steps() {
    int field = 0;
    if (STAGING == STAGING_EARLY) {
        stage(field);
        fetch_x(part.begin + TILE_DEPTH);
    }
    for (int k = part.begin; k < part.end; k += TILE_DEPTH) {
        if (STAGING != STAGING_EARLY) stage(field);
        BARRIER();
        if (STAGING != STAGING_EARLY) fetch_x(k + TILE_DEPTH);
        multiply(k, field);
        if (FIELDS == 1) BARRIER();
        if (FIELDS == 2) field = FIELD_SIZE - field;
    }
}

#if PIECES == 3
#include "matrix_overflow.h"
#endif

KERNEL {
    int row_tiles = IN_PATCHES ? count_patches() : CEIL_DIVIDE(p.rows, TILE_ROWS);
    part = assign(p, FLAT_GROUP, row_tiles, CEIL_DIVIDE(COLUMNS, TILE_COLUMNS));
    if (part.idle || (REPAIRS != 0 && U32(PARTIAL)[OWN_VERDICT] == 0u)) return;
#ifdef BYTES
    outside = uvec4(padding_word(PASS));
#elif PIECES == 2
    start_verdict();
#elif defined NORMS
    start_moments();
#endif
    start_turns();
    if (IN_PATCHES) place_patch();
    UNROLL for (int i = 0; i < X_LOADS; i++) origins[i] =
        IN_PATCHES ? field_origin(X_PIXEL(i)) : row_origin(PASS, part.batch, part.row_tile * TILE_ROWS + X_PIXEL(i));
    fetch_x(part.begin);
    column_quad quad;
    if (OWN_SUMS <= 4) quad = open_own_columns(); /* small tiles can spare the registers, but not the wait */
    UNROLL for (int i = 0; i < OWN_SUMS; i++) sums[i] = NO_SUMS;
    multiply_steps();
    if (OWN_SUMS > 4) quad = open_own_columns();
#ifdef NORMS
    if (NORM != 0) find_row_statistics();
#endif
#if PIECES == 2
    share_largest();
    finish_tile(quad);
    give_verdict(OWN_VERDICT);
#elif PIECES == 3
    finish_tile(quad);
    redo_overflowed(quad);
#else
    finish_tile(quad);
#endif
}
