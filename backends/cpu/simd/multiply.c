/* The microkernel behind every convolution and matrix product. The left matrix is read where it lies. */
#include "simd/epilogue.h"
#include "simd/tiles.h"

enum {
    STEPS = 4,                                   /* of depth, in one turn of the loop */
    FETCHES = LANES > 8 ? 4 : 2,                 /* of the next panels, in one turn */
    WIDEST_PACE = FETCHES / 2 * CPU_LINE_FLOATS, /* floats of them in one turn of a plain product */
    HAS_SCALES = LANES > 8,                      /* only a set that extends AVX-512 factors products */
    FETCHED_DEPTH = 6 * CPU_LINE_FLOATS,
    LONE_PARTS = 8, /* a single row needs this many sums in flight to hide the latency of each */
};

/* The sums of a tile, and where its next operands lie. */
typedef struct {
    vector sums[MOST_SUMS];
    const float *left[CPU_TILE_ROWS];
    const float *right;
    int64_t panel_size;
} tile;

TEMPLATE void add_outer_product(tile *t, int rows, int parts, int64_t k) {
    vector right[LONE_PARTS];
    UNROLLED for (int part = 0; part < parts; part++) {
        right[part] = load(t->right + part / PANEL_VECTORS * t->panel_size + part % PANEL_VECTORS * LANES);
    }
    t->right += cpu_min(parts, PANEL_VECTORS) * LANES;
    UNROLLED for (int row = 0; row < rows; row++) {
        vector left = splat(t->left[row][k]);
        UNROLLED for (int part = 0; part < parts; part++) {
            vector *sum = &t->sums[row * parts + part];
            *sum = accumulate(left, right[part], *sum);
        }
    }
}

/* Where to prefetch the next `floats` from: `idle`, which is in the cache, once all has been asked for. */
TEMPLATE const float *advance(cpu_lookahead *lookahead, int64_t floats, const float *idle) {
    const float *next = lookahead->next;
    if (next >= lookahead->end) return idle;
    lookahead->next += floats;
    return next;
}

TEMPLATE const float *next_data(cpu_product *p, int64_t floats, const float *idle) {
    if (p->later_data && p->next_data.next >= p->next_data.end && p->later_data->next) p->next_data = *p->later_data++;
    return advance(&p->next_data, floats, idle);
}

TEMPLATE void add_run(tile *t, int rows, int parts, cpu_product *p) {
    const int64_t depth = p->depth, unrolled = depth & -STEPS, pace = p->pace;
    const float *panels = advance(&p->next_panels, unrolled / STEPS * FETCHES * pace, t->right);
    const float *data = next_data(p, unrolled / STEPS * CPU_LINE_FLOATS, t->right);
    int64_t k = 0;
    for (; k < unrolled; k += STEPS) {
        __builtin_prefetch(data + k * (CPU_LINE_FLOATS / STEPS), 0, 2);
        UNROLLED for (int step = 0; step < STEPS; step++) {
            if (step % (STEPS / FETCHES) == 0) {
                __builtin_prefetch(panels, 0, 2);
                panels += pace;
                __asm__("" : "+r"(panels)); /* one register, not one for each step */
            }
            add_outer_product(t, rows, parts, k + step);
        }
    }
    _Pragma("GCC unroll 1") for (; k < depth; k++) add_outer_product(t, rows, parts, k);
}

TEMPLATE void finish_tile(tile *t, int rows, int parts, const cpu_product *p, int64_t column, int64_t end,
                          cpu_target target) {
    if (HAS_SCALES && p->scales) EACH_SUM(row, part) {
            t->sums[row * parts + part] *= load(p->scales + column + part * LANES);
        }
    finish_block(t->sums, rows, parts, rows, end - column, target);
}

TEMPLATE bool is_padding(const tile *t, int rows, const cpu_product *p) {
    UNROLLED for (int row = 0; row < rows; row++) {
        if (__builtin_expect(t->left[row] != p->zeros, 1)) return false;
    }
    return true;
}

/* Computes `rows` rows from `first`, in tiles `parts` vectors wide, from `column` up to `end`. */
TEMPLATE void multiply_tiles(cpu_product *p, int rows, int parts, int64_t first, int64_t column, int64_t end) {
    tile t = {.panel_size = PANEL * p->taps * p->depth};
    if (!p->runs) {
        UNROLLED for (int row = 0; row < rows; row++) t.left[row] = p->left + (first + row) * p->left_stride;
    }
    for (; column < end; column += (int64_t)parts * LANES) {
        cpu_target target = p->target;
        target.offset += first * target.stride + column;
        target.column += column;
        prefetch_target(target, rows, parts);
        t.right = p->panels + column * p->taps * p->depth;
        EACH_SUM(row, part) t.sums[row * parts + part] = (vector){0};
        for (int64_t tap = 0; tap < p->taps; tap++) {
            if (p->runs) {
                int64_t at = first * p->taps + tap;
                UNROLLED for (int row = 0; row < rows; row++) {
                    t.left[row] = p->runs[at] + p->run_offset;
                    at = step_by(at, p->taps);
                }
                if (is_padding(&t, rows, p)) {
                    t.right += p->depth * cpu_min(parts, PANEL_VECTORS) * LANES;
                    continue;
                }
            }
            add_run(&t, rows, parts, p);
        }
        finish_tile(&t, rows, parts, p, column, end, target);
    }
}

/* The same for the commonest product, whose tiles may be too shallow to pay for all that setting out. */
TEMPLATE void multiply_plain_tiles(cpu_product *p, int rows, int parts, int64_t first, int64_t column, int64_t end) {
    const int64_t depth = p->depth, width = (int64_t)parts * LANES;
    const int64_t pace = p->next_panels.next < p->next_panels.end ? cpu_min(p->pace * FETCHES, WIDEST_PACE) : 0;
    const float *ahead = pace ? p->next_panels.next : p->panels;
    tile t = {.right = p->panels + column * depth};
    cpu_target target = p->target;
    target.offset += first * target.stride + column;
    target.column += column;
    UNROLLED for (int row = 0; row < rows; row++) t.left[row] =
        p->runs ? p->runs[first + row] + p->run_offset : p->left + (first + row) * p->left_stride;
    for (; column < end; column += width) {
        prefetch_target(target, rows, parts);
        EACH_SUM(row, part) t.sums[row * parts + part] = (vector){0};
        int64_t k = 0;
        for (; k < (depth & -STEPS); k += STEPS, ahead += pace) {
            UNROLLED for (int i = 0; i < WIDEST_PACE; i += CPU_LINE_FLOATS) __builtin_prefetch(ahead + i, 0, 2);
            UNROLLED for (int step = 0; step < STEPS; step++) add_outer_product(&t, rows, parts, k + step);
        }
        _Pragma("GCC unroll 1") for (; k < depth; k++) add_outer_product(&t, rows, parts, k);
        finish_tile(&t, rows, parts, p, column, end, target);
        target.offset = step_by(target.offset, width);
        target.column += width;
    }
    if (pace) p->next_panels.next = ahead;
}

/* Where the columns fill half a vector, each has two lanes: one for even steps of depth and one for odd. */
TEMPLATE void add_paired_run(tile *t, int64_t depth) {
    const integers odd = (lane_numbers() & 1) != 0;
    int64_t k = 0;
    for (; k + 1 < depth; k += 2, t->right += 2 * LANES) {
        const vector right = interleave_halves(load(t->right), load(t->right + LANES));
        UNROLLED for (int row = 0; row < CPU_TILE_ROWS; row++) t->sums[row] =
            accumulate(splat_pair(t->left[row] + k), right, t->sums[row]);
    }
    if (k == depth) return;
    const vector right = interleave_halves(load(t->right), (vector){0});
    UNROLLED for (int row = 0; row < CPU_TILE_ROWS; row++) t->sums[row] =
        multiply_add(choose(odd, (vector){0}, splat(t->left[row][k])), right, t->sums[row]);
    t->right += LANES;
}

/* Rows past the last repeat it. */
static void multiply_paired(cpu_product *p) {
    const integers evens = lane_numbers() * 2 & (LANES - 1);
    cpu_target target = p->target;
    for (int64_t first = 0; first < p->rows; first += CPU_TILE_ROWS, target.offset += CPU_TILE_ROWS * target.stride) {
        tile t = {.right = p->panels};
        for (int64_t tap = 0; tap < p->taps; tap++) {
            UNROLLED for (int row = 0; row < CPU_TILE_ROWS; row++) {
                const int64_t at = cpu_min(first + row, p->rows - 1);
                t.left[row] = p->runs ? p->runs[at * p->taps + tap] + p->run_offset : p->left + at * p->left_stride;
            }
            add_paired_run(&t, p->depth);
        }
        const float *data = next_data(p, 4 * CPU_LINE_FLOATS, p->panels);
        UNROLLED for (int line = 0; line < 4; line++) __builtin_prefetch(data + line * CPU_LINE_FLOATS, 0, 2);
        UNROLLED for (int row = 0; row < CPU_TILE_ROWS; row++) t.sums[row] =
            pick(t.sums[row], evens) + pick(t.sums[row], evens + 1);
        finish_block(t.sums, CPU_TILE_ROWS, 1, cpu_min(p->rows - first, CPU_TILE_ROWS), p->columns, target);
    }
}

typedef void tiles_routine(cpu_product *p, int64_t first, int64_t column, int64_t end);

/* Each form is a function of its own, so that it has all the registers. */
#define DEFINE_TILES(rows, parts)                                                                                      \
    static void tiles_##rows##_##parts(cpu_product *p, int64_t first, int64_t column, int64_t end) {                   \
        multiply_tiles(p, rows, parts, first, column, end);                                                            \
    }                                                                                                                  \
    static void plain_tiles_##rows##_##parts(cpu_product *p, int64_t first, int64_t column, int64_t end) {             \
        if ((rows) < CPU_TILE_ROWS - 1)                                                                                \
            tiles_##rows##_##parts(p, first, column, end);                                                             \
        else                                                                                                           \
            multiply_plain_tiles(p, rows, parts, first, column, end);                                                  \
    }
#define LIST_TILES(rows, parts) [(rows)-1][(parts)-1] = {tiles_##rows##_##parts, plain_tiles_##rows##_##parts},

EACH_SHAPE(DEFINE_TILES)

__attribute__((noinline)) static void lone_tiles(cpu_product *p, int64_t end) {
    multiply_tiles(p, 1, LONE_PARTS, 0, 0, end);
}

/* Spreads the fetching of the next panels over the whole product: in a burst it would hold up the arithmetic. */
static int64_t even_pace(const cpu_product *p) {
    int64_t floats = p->next_panels.end - p->next_panels.next;
    if (floats <= 0) return 0;
    int64_t tiles = cpu_ceil_div(p->rows, CPU_TILE_ROWS) * cpu_ceil_div(p->columns, PANEL);
    return cpu_min(CPU_LINE_FLOATS, floats / cpu_max(1, tiles * p->taps * (p->depth / STEPS) * FETCHES) + 1);
}

/* The beginnings of a tile's rows, where those are scattered. */
static void prefetch_rows(const cpu_product *p, int64_t first) {
    for (int64_t row = first; row < cpu_min(first + CPU_TILE_ROWS, p->rows); row++) {
        for (int64_t k = 0; k < cpu_min(p->depth, FETCHED_DEPTH); k += CPU_LINE_FLOATS)
            __builtin_prefetch(p->runs[row] + p->run_offset + k);
    }
}

void SIMD(multiply)(cpu_product *product) {
    static tiles_routine *const shapes[CPU_TILE_ROWS][PANEL_VECTORS][2] = {EACH_SHAPE(LIST_TILES)};
    int64_t columns = product->columns, begin = 0;
    int64_t last_parts = cpu_ceil_div(columns, LANES) % PANEL_VECTORS;
    int64_t whole = last_parts ? columns - columns % PANEL : columns;
    /* With few rows a product waits for its panels, and needs the faster fetching of the general form. */
    const bool fetches =
        product->next_data.next < product->next_data.end || (product->later_data && product->later_data->next);
    const bool plain =
        product->taps == 1 && !(product->runs && product->zeros) && !fetches && product->rows / CPU_TILE_ROWS >= 3;
    if (LANES > 8 && columns <= LANES / 2 && !product->target.column && product->depth >= STEPS) {
        multiply_paired(product);
        return;
    }
    product->pace = even_pace(product);
    if (product->rows == 1) {
        begin = whole - whole % ((int64_t)LONE_PARTS * LANES);
        lone_tiles(product, begin);
    }
    for (int64_t row = 0, height = 0; row < product->rows; row += height) {
        height = next_height(product->rows - row);
        if (plain && product->runs) prefetch_rows(product, row + height);
        shapes[height - 1][PANEL_VECTORS - 1][plain](product, row, begin, whole);
        if (last_parts) shapes[height - 1][last_parts - 1][plain](product, row, whole, columns);
    }
}
