/* The inner loop of factored.h, for floats and for pairs of int16. It needs all 32 registers and nearly every slot for
 * instructions, and compilers add moves to it that cost a fifth of its speed, so it is written out. The sums are in
 * zmm0 to zmm19, the right matrix in zmm20 to zmm27, the left one in zmm28 and zmm29, and the factors in the last two.
 */
#pragma once

#include "simd/factored.h"
#include "simd/vector.h"

enum {
    PERIOD = 4,  /* steps of depth. With twice as many loads in the loop, the processor no longer prefetches for them */
    FETCHES = 2, /* cache lines in a period */
};

/* How many of a tile's vectors of columns are factored in the first pair of a period, and in the second. */
#define FIRST_PARTS(parts) ((parts) / 2 + 1)
#define SECOND_PARTS(parts) (2 * (parts) / 3)

/* How many of those two pairs a vector of columns has factored. */
TEMPLATE int factored_pairs(int64_t parts, int64_t part) {
    return (part < FIRST_PARTS(parts)) + (part < SECOND_PARTS(parts));
}

typedef vector tile_sums[CPU_FACTORED_ROWS][PANEL_VECTORS];

typedef struct {
    const float *left[CPU_FACTORED_ROWS];
    const float *right;
    int64_t depth;     /* whole periods, at least one */
    const void *ahead; /* what is fetched, `pace` bytes a period */
    int64_t pace;
} tile_loop;

/* clang-format off */
#define WHERE(condition, text) ".if " condition "\n" text ".endif\n"
#define PARTS(parts, X, a, b, c, d, ...) \
    X(a, 0, 20, 24, __VA_ARGS__) WHERE(#parts " > 1", X(b, 1, 21, 25, __VA_ARGS__)) \
    WHERE(#parts " > 2", X(c, 2, 22, 26, __VA_ARGS__)) WHERE(#parts " > 3", X(d, 3, 23, 27, __VA_ARGS__))
#define ROW(rows, parts, row, a, b, c, d, X, ...) WHERE(#rows " > " #row, X(row, parts, a, b, c, d, __VA_ARGS__))
#define ROWS(rows, parts, ...) \
    ROW(rows, parts, 0, 0, 1, 2, 3, __VA_ARGS__) ROW(rows, parts, 1, 4, 5, 6, 7, __VA_ARGS__) \
    ROW(rows, parts, 2, 8, 9, 10, 11, __VA_ARGS__) ROW(rows, parts, 3, 12, 13, 14, 15, __VA_ARGS__) \
    ROW(rows, parts, 4, 16, 17, 18, 19, __VA_ARGS__)

#define EACH(row, parts, a, b, c, d, X) PARTS(parts, X, a, b, c, d, )
#define CLEAR(sum, ...) "vpxord %%xmm" #sum ", %%xmm" #sum ", %%xmm" #sum "\n"
#define SAVE(sum, ...) "vmovaps %%zmm" #sum ", 64 * " #sum "(%[sums])\n"

#define LOAD(sum, part, even, odd, parts, k, to) \
    "vmovups 64 * (" #k " * " #parts " + " #part ")(%[right]), %%zmm" #to "\n"
#define LOAD_EVEN(sum, part, even, odd, parts, k) LOAD(sum, part, even, odd, parts, k, even)
#define LOAD_ODD(sum, part, even, odd, parts, k) LOAD(sum, part, even, odd, parts, (k + 1), odd)
#define ADD_EVEN(sum, part, even, odd, first, fuse) \
    WHERE(#part " >= " #first, fuse " %%zmm" #even ", %%zmm28, %%zmm" #sum "\n")
#define ADD_ODD(sum, part, even, odd, first, fuse) \
    WHERE(#part " >= " #first, fuse " %%zmm" #odd ", %%zmm29, %%zmm" #sum "\n")
#define ADD_FACTORS(sum, part, even, odd, end, add, fuse) \
    WHERE(#part " < " #end, add " %%zmm" #odd ", %%zmm28, %%zmm30\n" add " %%zmm" #even ", %%zmm29, %%zmm31\n" \
                            fuse " %%zmm31, %%zmm30, %%zmm" #sum "\n")
#define ADD_ROW(row, parts, a, b, c, d, k, factored, plain, add, fuse) \
    "vbroadcastss 4 * " #k "(%[left" #row "], %[at]), %%zmm28\n" \
    "vbroadcastss 4 * " #k " + 4(%[left" #row "], %[at]), %%zmm29\n" \
    PARTS(parts, ADD_EVEN, a, b, c, d, factored, plain) PARTS(parts, ADD_FACTORS, a, b, c, d, factored, add, fuse) \
    PARTS(parts, ADD_ODD, a, b, c, d, factored, plain)
/* Steps `k` and `k` + 1, for which the first `factored` parts are. */
#define PAIR(rows, parts, k, factored, plain, add, fuse) \
    "prefetcht1 32 * " #k "(%[ahead])\n" \
    PARTS(parts, LOAD_EVEN, , , , , parts, k) PARTS(parts, LOAD_ODD, , , , , parts, k) \
    ROWS(rows, parts, ADD_ROW, k, factored, plain, add, fuse)

/* Sets `to`, a tile_sums. `rows` and `parts` are numerals. The first pair of a period is taken with the instructions
 * `add` and `fuse`, and the second with `add2` and `fuse2`. */
#define SUM_PERIODS(to, loop, rows, parts, add, fuse, add2, fuse2) \
    do { \
        const float *right_ = (loop).right; \
        int64_t at_ = -(loop).depth * (int64_t)sizeof(float); \
        __asm__ volatile( \
            ROWS(rows, parts, EACH, CLEAR) \
            ".p2align 4\n1:\n" \
            PAIR(rows, parts, 0, FIRST_PARTS(parts), fuse, add, fuse) \
            PAIR(rows, parts, 2, SECOND_PARTS(parts), fuse, add2, fuse2) \
            "add %[pace], %[ahead]\nadd $4 * 64 * " #parts ", %[right]\nadd $4 * 4, %[at]\njnz 1b\n" \
            ROWS(rows, parts, EACH, SAVE) \
            : [right] "+&r"(right_), [at] "+&r"(at_), [ahead] "+&r"((loop).ahead) \
            : [left0] "r"((loop).left[0] + (loop).depth), [left1] "r"((loop).left[1] + (loop).depth), \
              [left2] "r"((loop).left[2] + (loop).depth), [left3] "r"((loop).left[3] + (loop).depth), \
              [left4] "r"((loop).left[4] + (loop).depth), [pace] "rm"((loop).pace), [sums] "r"(to) \
            : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8", "xmm9", "xmm10", \
              "xmm11", "xmm12", "xmm13", "xmm14", "xmm15", "xmm16", "xmm17", "xmm18", "xmm19", "xmm20", "xmm21", \
              "xmm22", "xmm23", "xmm24", "xmm25", "xmm26", "xmm27", "xmm28", "xmm29", "xmm30", "xmm31"); \
    } while (0)
/* clang-format on */

#define EACH_SHAPE(X) X(4, 1) X(4, 2) X(4, 3) X(4, 4) X(5, 1) X(5, 2) X(5, 3) X(5, 4)

/* How many of the rows are in tiles of the full height. The others are in tiles of one less, or in one that repeats
 * its last row. */
static inline int64_t taller_rows(int64_t rows) {
    return cpu_max(rows - cpu_ceil_div(rows, CPU_FACTORED_ROWS) * (CPU_FACTORED_ROWS - 1), 0) * CPU_FACTORED_ROWS;
}

/* A loop that fetches `next` evenly over all the tiles of `rows` rows. */
static inline tile_loop loop_of(const float *right, int64_t rows, int64_t depth, cpu_lookahead next) {
    const int64_t periods = cpu_max(1, cpu_ceil_div(rows, CPU_FACTORED_ROWS) * (depth / PERIOD));
    const int64_t floats = cpu_min((int64_t)FETCHES * CPU_LINE_FLOATS, cpu_ceil_div(next.end - next.next, periods));
    return (tile_loop){
        .right = right, depth - depth % PERIOD, floats ? next.next : right, floats * (int64_t)sizeof(float)};
}
