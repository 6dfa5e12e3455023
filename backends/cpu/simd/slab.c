/* A part of the depth of one panel of a product. Each sum takes its terms in the order of `multiply`. */
#include "simd/epilogue.h"
#include "simd/tiles.h"

#include <string.h>

enum { STEPS = 8 }; /* of depth, between fetches: a long burst of those would be dropped */
enum { ROWS_AHEAD = 2 * CPU_TILE_ROWS };

TEMPLATE void fetch_runs(cpu_runs *runs, int64_t most) {
    for (; most > 0 && runs->count > 0; most--, runs->count--, runs->data = beyond(runs->data, runs->stride * 4)) {
        for (int64_t i = 0; i < runs->length; i += CPU_LINE_FLOATS) __builtin_prefetch(runs->data + i, 0, 2);
        __builtin_prefetch(runs->data + runs->length - 1, 0, 2);
    }
}

TEMPLATE void multiply_tile(cpu_slab *slab, int rows, bool copies, int64_t first, int64_t pace) {
    const int parts = PANEL_VECTORS;
    const float *left = slab->left + first * CPU_SLAB_DEPTH, *from = slab->right;
    const int64_t depth = slab->depth, stride = slab->stride;
    float *place = slab->sums + first * PANEL, *copy = slab->copy;
    cpu_runs next = slab->next;
    vector sums[MOST_SUMS];
    EACH_SUM(row, part)
    sums[row * parts + part] = slab->resumes ? load(place + row * PANEL + part * LANES) : (vector){0};
    for (int64_t k = 0; k < depth;) {
        fetch_runs(&next, pace);
        for (const int64_t end = cpu_min(k + STEPS, depth); k < end; k++, from += stride) {
            vector right[PANEL_VECTORS];
            UNROLLED for (int part = 0; part < parts; part++) {
                right[part] = load(from + part * LANES);
                if (copies) store(copy + k * PANEL + part * LANES, right[part]);
            }
            UNROLLED for (int row = 0; row < rows; row++) {
                const vector factor = splat(left[row * CPU_SLAB_DEPTH + k]);
                UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] =
                    accumulate(factor, right[part], sums[row * parts + part]);
            }
        }
    }
    slab->next = next;
    EACH_SUM(row, part) store(place + row * PANEL + part * LANES, sums[row * parts + part]);
}

typedef void tile_routine(cpu_slab *slab, int64_t first, int64_t pace);

#define DEFINE_TILE(rows, copies)                                                                                      \
    static void tile_##rows##_##copies(cpu_slab *slab, int64_t first, int64_t pace) {                                  \
        multiply_tile(slab, rows, copies, first, pace);                                                                \
    }
#define LIST_TILE(rows, copies) [(rows)-1][copies] = tile_##rows##_##copies,
#define EACH_TILE(X) EACH_HEIGHT(X, 0) X(3, 1) X(4, 1) X(5, 1) X(6, 1)

EACH_TILE(DEFINE_TILE)

/* Copies a tile's rows of the left matrix, and asks for those that are some tiles further on. */
static void take_left(const cpu_slab *slab, int64_t first, int64_t end) {
    const cpu_runs *rows = &slab->new_left;
    for (int64_t row = first; row < end; row++) {
        const float *from = rows->data + row * rows->stride;
        float *to = slab->left + row * CPU_SLAB_DEPTH;
        if (row + ROWS_AHEAD < rows->count)
            fetch_runs(&(cpu_runs){from + ROWS_AHEAD * rows->stride, 1, 0, rows->length}, 1);
        if (rows->length < CPU_SLAB_DEPTH)
            memcpy(to, from, (size_t)rows->length * sizeof *to);
        else
            UNROLLED for (int i = 0; i < CPU_SLAB_DEPTH; i += LANES) store(to + i, load(from + i));
    }
}

void SIMD(multiply_slab)(const cpu_slab *given) {
    static tile_routine *const shapes[CPU_TILE_ROWS][2] = {EACH_TILE(LIST_TILE)};
    cpu_slab slab = *given;
    const int tiles = (int)cpu_ceil_div(slab.rows, CPU_TILE_ROWS), least = (int)slab.rows / tiles;
    const int longer = (int)slab.rows % tiles, pace = (int)slab.next.count * STEPS / (tiles * CPU_SLAB_DEPTH + 1) + 1;
    for (int tile = 0, row = 0; tile < tiles; tile++) {
        const int height = least + (tile < longer);
        const bool copies = tiles > 1 && slab.right != slab.copy;
        if (slab.new_left.count) take_left(&slab, row, row + height);
        /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): one of several tiles has three to six rows */
        shapes[height - 1][copies](&slab, row, pace);
        row += height;
        if (!copies) continue;
        slab.right = slab.copy;
        slab.stride = PANEL;
    }
}
