/* The microkernel of integer products. It keeps to one panel for all the rows, since its scales take a division.
 * A template: the file that includes it defines ACCUMULATE, and MULTIPLY as the routine's name. */
#include "simd/requantize.h"
#include "simd/tiles.h"

typedef float loose_float __attribute__((aligned(1), may_alias));

/* A panel in use. */
typedef struct {
    column_terms terms[PANEL_VECTORS];
    const cpu_product *product;
    const float *right;
    int64_t column;
    const void *ahead; /* what is fetched, `pace` bytes a step: the next data, or else the next panel */
    int64_t pace;
} panel;

TEMPLATE void multiply_tiles(panel *at, int rows, int parts, int64_t first, int64_t end) {
    const cpu_product *p = at->product;
    const int64_t depth = p->depth, stride = p->left_stride;
    const int64_t pace = at->pace;
    const void *ahead = at->ahead;
    for (; first < end; first += rows) {
        const loose_float *left[CPU_TILE_ROWS];
        const float *right = at->right;
        vector sums[MOST_SUMS];
        UNROLLED for (int row = 0; row < rows; row++) left[row] = p->left + (first + row) * stride;
        EACH_SUM(row, part) sums[row * parts + part] = at->terms[part].start;
        _Pragma("GCC unroll 2") for (int64_t k = 0; k < depth;
                                     k++, right += parts * LANES, ahead = beyond(ahead, pace)) {
            vector weights[PANEL_VECTORS];
            __builtin_prefetch(ahead, 0, 2);
            UNROLLED for (int part = 0; part < parts; part++) weights[part] = load(right + part * LANES);
            UNROLLED for (int row = 0; row < rows; row++) {
                const vector values = splat(left[row][k]);
                UNROLLED for (int part = 0; part < parts; part++) sums[row * parts + part] =
                    ACCUMULATE(values, weights[part], sums[row * parts + part]);
            }
        }
        cpu_target target = p->target;
        target.offset += first * target.stride + at->column;
        target.column += at->column;
        requantize_block(sums, rows, parts, at->terms, rows, p->columns - at->column, target);
    }
    at->ahead = ahead;
}

typedef void tiles_routine(panel *at, int64_t first, int64_t end);

#define DEFINE_TILES(rows, parts)                                                                                      \
    static void tiles_##rows##_##parts(panel *at, int64_t first, int64_t end) {                                        \
        multiply_tiles(at, rows, parts, first, end);                                                                   \
    }
#define LIST_TILES(rows, parts) [(rows)-1][(parts)-1] = tiles_##rows##_##parts,

EACH_SHAPE(DEFINE_TILES)

void MULTIPLY(cpu_product *product) {
    static tiles_routine *const shapes[CPU_TILE_ROWS][PANEL_VECTORS] = {EACH_SHAPE(LIST_TILES)};
    const int64_t rows = product->rows, tiles = cpu_ceil_div(rows, CPU_TILE_ROWS);
    if (!rows) return;
    const int64_t height = cpu_ceil_div(rows, tiles), taller = (rows - (height - 1) * tiles) * height;
    for (int64_t column = 0; column < product->columns; column += PANEL) {
        const int64_t parts = cpu_min(cpu_ceil_div(product->columns - column, LANES), PANEL_VECTORS);
        panel at;
        at.product = product;
        at.column = column;
        at.right = product->panels + column * product->depth;
        const int64_t size = parts * LANES * product->depth,
                      data = column ? 0 : product->next_data.end - product->next_data.next;
        at.ahead = data ? product->next_data.next : at.right + size;
        at.pace = cpu_min(CPU_LINE_FLOATS, cpu_ceil_div(data ? data : size, cpu_max(1, tiles * product->depth))) *
                  (int64_t)sizeof(float);
        for (int64_t part = 0, i = column; part < parts; part++, i += LANES)
            at.terms[part] =
                terms_of(product->target.epilogue->integers, product->target.column + i, product->columns - i);
        shapes[height - 1][parts - 1](&at, 0, taller);
        if (taller < rows) shapes[height - 2][parts - 1](&at, taller, rows);
    }
}
