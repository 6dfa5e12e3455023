/* The microkernel of integer products. It keeps to one panel for all the rows, since its scales take a division.
 * A template: the file that includes it defines ACCUMULATE, HAS_BARE_TILES, and MULTIPLY as the routine's name. */
#include "simd/requantize.h"
#include "simd/tiles.h"

enum { FETCHES = 2 }; /* cache lines in a turn of the loop */

typedef float loose_float __attribute__((aligned(1), may_alias));

/* A panel in use. */
typedef struct {
    column_terms terms[PANEL_VECTORS];
    const cpu_product *product;
    const float *right;
    int64_t column;
    const void *ahead; /* what is fetched, `pace` bytes a turn: the next data, or else the next panel */
    int64_t pace;
    bool is_bare;
} panel;

TEMPLATE void prefetch_addend(const uint8_t *addend, cpu_target target, int rows) {
    UNROLLED for (int row = 0; row < rows; row++, target.offset = step_by(target.offset, target.stride))
        __builtin_prefetch(addend + target.offset);
}

/* The commonest tiles take their addend in registers: requantize_block() would spill them, and take twice as long. */
TEMPLATE void finish_with_addend(vector *sums, int rows, int parts, const column_terms *terms, int64_t columns,
                                 cpu_target target) {
    const cpu_requantization how = *target.epilogue->integers;
    const cpu_byte_sum then = *how.then;
    const int64_t count = cpu_min(columns, (int64_t)parts * LANES);
    EACH_SUM(row, part)
    sums[row * parts + part] = in_register(whole_steps(sums[row * parts + part], terms[part], &how));
    UNROLLED for (int row = 0; row < rows; row++, target.offset = step_by(target.offset, target.stride)) {
        uint8_t *to = (uint8_t *)target.base + target.offset;
        if (then.b_is_signed)
            store_byte_sums(to, sums + row * parts, parts, count, how.addend + target.offset, true, &then);
        else
            store_byte_sums(to, sums + row * parts, parts, count, how.addend + target.offset, false, &then);
    }
}

/* False if all the rows' runs for that tap are zeros. */
TEMPLATE bool find_runs(const cpu_product *p, int rows, int64_t first, int64_t tap, const loose_float **left) {
    int64_t at = p->runs ? first * p->taps + tap : first * p->left_stride;
    bool any = !p->runs;
    UNROLLED for (int row = 0; row < rows; row++) {
        left[row] = p->runs ? p->runs[at] + p->run_offset : p->left + at;
        at = step_by(at, p->runs ? p->taps : p->left_stride);
    }
    UNROLLED for (int row = 0; row < rows; row++) any = any || (const float *)left[row] != p->zeros;
    return any;
}

TEMPLATE void add_step(vector *sums, int rows, int parts, const loose_float *const *left, const float *right,
                       int64_t k) {
    vector weights[PANEL_VECTORS];
    UNROLLED for (int part = 0; part < parts; part++) weights[part] = load(right + part * LANES);
    UNROLLED for (int row = 0; row < rows; row++) {
        const vector values = splat(left[row][k]);
        UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] =
            ACCUMULATE(values, weights[part], sums[row * parts + part]);
    }
}

/* Of depth, in one turn of the loop. */
TEMPLATE int steps_a_turn(int64_t rows, int64_t parts) {
    return LANES > 8 && rows >= CPU_TILE_ROWS - 1 && parts <= 2 ? 4 : 2;
}

TEMPLATE void add_run(vector *sums, int rows, int parts, const loose_float *const *left, const float *right,
                      int64_t depth, const void **ahead, int64_t pace) {
    const int steps = steps_a_turn(rows, parts);
    int64_t k = 0;
    for (; k < (depth & -steps); k += steps, right += steps * parts * LANES, *ahead = beyond(*ahead, pace)) {
        UNROLLED for (int i = 0; i < FETCHES; i++)
            __builtin_prefetch((const float *)*ahead + i * CPU_LINE_FLOATS, 0, 2);
        UNROLLED for (int step = 0; step < steps; step++)
            add_step(sums, rows, parts, left, right + step * parts * LANES, k + step);
    }
    _Pragma("GCC unroll 1") for (; k < depth; k++, right += parts * LANES) add_step(sums, rows, parts, left, right, k);
}

/* Whole vectors of bare sums, from evenly spaced rows. Winograd's are too shallow to pay for more setting out. */
TEMPLATE void multiply_bare_tiles(panel *at, int rows, int parts, int64_t first, int64_t end) {
    const cpu_product *p = at->product;
    const int64_t depth = p->depth, pace = at->pace, left_stride = p->left_stride, stride = p->target.stride;
    const float *const right = at->right, *const all_left = p->left;
    float *const target = p->target.base + p->target.offset + at->column;
    const void *ahead = at->ahead;
    for (int64_t from = first * left_stride, to = first * stride; first < end; first += rows) {
        const loose_float *left[CPU_TILE_ROWS];
        vector sums[MOST_SUMS];
        UNROLLED for (int row = 0; row < rows; row++, from = step_by(from, left_stride)) left[row] = all_left + from;
        EACH_SUM(row, part) sums[row * parts + part] = (vector){0};
        add_run(sums, rows, parts, left, right, depth, &ahead, pace);
        UNROLLED for (int row = 0; row < rows; row++, to = step_by(to, stride)) {
            UNROLLED for (int part = 0; part < parts; part++)
                store(target + to + part * LANES, sums[row * parts + part]);
        }
    }
    at->ahead = ahead;
}

TEMPLATE void multiply_tiles(panel *at, int rows, int parts, int64_t first, int64_t end) {
    const cpu_product *p = at->product;
    const int64_t depth = p->depth, pace = at->pace;
    const cpu_requantization *how = p->target.epilogue->integers;
    const uint8_t *addend = rows >= CPU_TILE_ROWS - 1 && parts % 2 == 0 && how ? how->addend : NULL;
    const void *ahead = at->ahead;
    for (; first < end; first += rows) {
        const float *right = at->right;
        cpu_target target = p->target;
        target.offset += first * target.stride + at->column;
        target.column += at->column;
        if (addend) prefetch_addend(addend, target, rows);
        vector sums[MOST_SUMS];
        EACH_SUM(row, part) sums[row * parts + part] = at->terms[part].start;
        for (int64_t tap = 0; tap < p->taps; tap++, right += depth * parts * LANES) {
            const loose_float *left[CPU_TILE_ROWS];
            if (find_runs(p, rows, first, tap, left)) add_run(sums, rows, parts, left, right, depth, &ahead, pace);
        }
        if (addend)
            finish_with_addend(sums, rows, parts, at->terms, p->columns - at->column, target);
        else
            requantize_block(sums, rows, parts, at->terms, rows, p->columns - at->column, target);
    }
    at->ahead = ahead;
}

typedef void tiles_routine(panel *at, int64_t first, int64_t end);

#define DEFINE_TILES(rows, parts)                                                                                      \
    static void tiles_##rows##_##parts(panel *at, int64_t first, int64_t end) {                                        \
        if (HAS_BARE_TILES && (rows) >= CPU_TILE_ROWS - 1 && at->is_bare)                                              \
            multiply_bare_tiles(at, rows, parts, first, end);                                                          \
        else                                                                                                           \
            multiply_tiles(at, rows, parts, first, end);                                                               \
    }
#define LIST_TILES(rows, parts) [(rows)-1][(parts)-1] = tiles_##rows##_##parts,

EACH_SHAPE(DEFINE_TILES)

void MULTIPLY(cpu_product *product) {
    static tiles_routine *const shapes[CPU_TILE_ROWS][PANEL_VECTORS] = {EACH_SHAPE(LIST_TILES)};
    const int64_t rows = product->rows, tiles = cpu_ceil_div(rows, CPU_TILE_ROWS);
    const int64_t depth = product->taps * product->depth;
    if (!rows) return;
    const int64_t height = cpu_ceil_div(rows, tiles), taller = (rows - (height - 1) * tiles) * height;
    for (int64_t column = 0; column < product->columns; column += PANEL) {
        const int64_t parts = cpu_min(cpu_ceil_div(product->columns - column, LANES), PANEL_VECTORS);
        panel at;
        at.product = product;
        at.column = column;
        at.is_bare =
            !product->target.epilogue->integers && !product->runs && column + parts * LANES <= product->columns;
        at.right = product->panels + column * depth;
        const float *const next = at.right + parts * LANES * depth;
        cpu_lookahead wanted = {next, beyond(next, parts * LANES * depth * (int64_t)sizeof(float))};
        if (column + PANEL >= product->columns && product->next_panels.next) wanted = product->next_panels;
        if (!column && product->next_data.next < product->next_data.end) wanted = product->next_data;
        at.ahead = wanted.next;
        const int64_t turns = cpu_max(1, tiles * product->taps * (product->depth / steps_a_turn(height, parts)));
        at.pace = cpu_min((int64_t)FETCHES * CPU_LINE_FLOATS, cpu_ceil_div(wanted.end - wanted.next, turns)) *
                  (int64_t)sizeof(float);
        for (int64_t part = 0, i = column; part < parts; part++, i += LANES)
            at.terms[part] =
                terms_of(product->target.epilogue->integers, product->target.column + i, product->columns - i);
        shapes[height - 1][parts - 1](&at, 0, taller);
        if (taller < rows) shapes[height - 2][parts - 1](&at, taller, rows);
    }
}
