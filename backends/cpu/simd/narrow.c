/* Products whose right matrix stays in fewer bits than a float's. A few rows take its weights as they are widened in
 * registers; for more, a block is widened into the panels that `multiply` reads. */
#include "simd/epilogue.h"

/* Set in the low bits of 2^23, an integer is a float already. */
TEMPLATE vector raised_field(vector word, int bits, int field) {
    return (vector)((((words)word >> field * bits) & ((1U << bits) - 1)) | (words)splat(CPU_RAISED));
}

/* Where the weights of one panel go: with no rows to `wide`, and otherwise into the sums. */
typedef struct {
    vector sums[CPU_NARROW_ROWS * PANEL_VECTORS];
    const float *left;
    int64_t depth;
    float *wide;
    int64_t parts; /* vectors in a row of `wide` */
} taker;

TEMPLATE void take(taker *to, int rows, int64_t k, int part, vector weights) {
    if (!rows && part < to->parts) store(to->wide + (k * to->parts + part) * LANES, weights);
    UNROLLED for (int row = 0; row < rows; row++) {
        vector *sum = &to->sums[row * PANEL_VECTORS + part];
        *sum = multiply_add(splat(to->left[row * to->depth + k]), weights, *sum);
    }
}

#define EACH_PART(part) UNROLLED for (int part = 0; part < PANEL_VECTORS; part++)

enum { AHEAD = 2048 }; /* bytes */

TEMPLATE vector load_bfloat16(const uint16_t *from) {
    uint16_t __attribute__((vector_size(2 * LANES))) bits;
    memcpy(&bits, from, sizeof bits);
    return (vector)(__builtin_convertvector(bits, words) << 16);
}

TEMPLATE void take_halves(taker *to, int rows, bool is_bfloat, const float *panel) {
    const uint16_t *from = (const uint16_t *)panel;
    for (int64_t k = 0; k < to->depth; k++, from += PANEL) {
        EACH_PART(part) {
            if (part % 2 == 0) __builtin_prefetch(beyond(from + part * LANES, AHEAD));
            take(to, rows, k, part, is_bfloat ? load_bfloat16(from + part * LANES) : load_float16(from + part * LANES));
        }
    }
}

TEMPLATE void take_integers(taker *to, int rows, int bits, int64_t block, const float *from) {
    const int fields = 32 / bits;
    for (int64_t first = 0; first < to->depth; first += block) {
        const float *scales = from, *zeros = from + PANEL;
        const int64_t end = cpu_min(first + block, to->depth);
        from += 2 * PANEL;
        for (int64_t k = first; k < end; k += fields, from += PANEL) {
            EACH_PART(part) __builtin_prefetch(beyond(from + part * LANES, AHEAD));
            UNROLLED for (int field = 0; field < fields; field++) {
                if (k + field == end) break;
                EACH_PART(part) {
                    const vector steps =
                        raised_field(load(from + part * LANES), bits, field) - load(zeros + part * LANES);
                    take(to, rows, k + field, part, steps * load(scales + part * LANES));
                }
            }
        }
    }
}

TEMPLATE void take_panel(taker *to, int rows, const cpu_narrow_form *form, const float *panel) {
    switch (form->bits) {
    case 4: take_integers(to, rows, 4, form->block, panel); break;
    case 8: take_integers(to, rows, 8, form->block, panel); break;
    default: take_halves(to, rows, form->is_bfloat, panel);
    }
}

void SIMD(widen_panels)(const cpu_narrow_form *form, const float *panels, int64_t depth, int64_t columns, float *wide) {
    const int64_t size = PANEL * cpu_narrow_words(form, depth);
    for (int64_t column = 0; column < columns; column += PANEL, panels += size) {
        taker to = {.depth = depth, .wide = wide + column * depth, .parts = cpu_ceil_div(columns - column, LANES)};
        to.parts = cpu_min(to.parts, PANEL_VECTORS);
        take_panel(&to, 0, form, panels);
    }
}

TEMPLATE void multiply_rows(const cpu_narrow_form *form, const cpu_product *p, int rows) {
    const int64_t size = PANEL * cpu_narrow_words(form, p->depth);
    for (int64_t column = 0; column < p->columns; column += PANEL) {
        taker to = {.left = p->left, .depth = p->depth};
        take_panel(&to, rows, form, p->panels + column / PANEL * size);
        cpu_target target = p->target;
        target.offset += column;
        target.column += column;
        finish_slowly(SIMD(finish), to.sums, rows, PANEL_VECTORS, rows, p->columns - column, target);
    }
}

void SIMD(multiply_narrow)(const cpu_narrow_form *form, const cpu_product *product) {
    switch (product->rows) {
    case 1: multiply_rows(form, product, 1); break;
    case 2: multiply_rows(form, product, 2); break;
    case 3: multiply_rows(form, product, 3); break;
    default: multiply_rows(form, product, CPU_NARROW_ROWS);
    }
}
