/* A product so deep that one panel overflows a core's cache. All its rows take a stretch of the depth at a time. */
#include "compute/panels.h"

#include <string.h>

enum {
    MOST_ROWS = 16 * CPU_TILE_ROWS,
    SKIPPED_ROWS = 3, /* fewer in the padding cost less than to stop for them */
};

static bool is_padding(const cpu_product *whole, int64_t row, int64_t tap) {
    return whole->runs && whole->runs[row * whole->taps + tap] + whole->run_offset == whole->zeros;
}

/* The first tap from `tap` on that some row reads. */
static int64_t find_tap(const cpu_product *whole, int64_t tap) {
    for (; tap < whole->taps; tap++)
        for (int64_t row = 0; row < whole->rows; row++)
            if (!is_padding(whole, row, tap)) return tap;
    return tap;
}

/* `part` has the stretch of the panel, which begins at `k` of the tap's depth. */
static void add_stretch(const cpu_isa *isa, const cpu_product *whole, int64_t tap, int64_t k, cpu_product *part) {
    const float *rows[MOST_ROWS];
    for (int64_t row = 0; row < whole->rows; row++)
        rows[row] = k + (whole->runs ? whole->runs[row * whole->taps + tap] + whole->run_offset
                                     : whole->left + row * whole->left_stride);
    for (int64_t first = 0, end = 0; first < whole->rows; first = cpu_max(end, first + 1)) {
        if (is_padding(whole, first, tap)) continue;
        for (int64_t row = end = first; row < whole->rows && row < end + SKIPPED_ROWS; row++)
            if (!is_padding(whole, row, tap)) end = row + 1;
        part->rows = end - first;
        part->runs = rows + first;
        part->target.offset = first * part->target.stride;
        isa->multiply(part);
    }
}

/* Of one panel, and up to MOST_ROWS. */
static void multiply_panel(const cpu_machine *machine, const cpu_product *whole) {
    const int64_t width = cpu_round_up(whole->columns, machine->isa->lanes), depth = whole->depth;
    const int64_t step = cpu_ceil_div(depth, cpu_ceil_div(depth * width, machine->cache_floats / 8));
    _Alignas(CPU_LINE_FLOATS * sizeof(float)) float sums[MOST_ROWS * CPU_WIDEST_PANEL];
    const cpu_epilogue adding = {.residual = sums};
    cpu_product part = {.columns = width, .taps = 1, .target = {sums, 0, 0, width, &adding}, .scales = whole->scales};
    memset(sums, 0, (size_t)(whole->rows * width) * sizeof *sums);
    for (int64_t tap = find_tap(whole, 0), next = 0; tap < whole->taps; tap = next) {
        next = find_tap(whole, tap + 1);
        for (int64_t k = 0; k < depth; k += step) {
            const int64_t ahead = k + step < depth ? tap * depth + k + step : next * depth;
            part.depth = cpu_min(step, depth - k);
            part.panels = whole->panels + (tap * depth + k) * width;
            part.next_panels = ahead < whole->taps * depth
                                   ? (cpu_lookahead){whole->panels + ahead * width,
                                                     whole->panels + cpu_min(ahead + step, whole->taps * depth) * width}
                                   : whole->next_panels;
            part.next_panels.end = part.next_panels.end - part.next_panels.next > step * width
                                       ? part.next_panels.next + step * width
                                       : part.next_panels.end;
            add_stretch(machine->isa, whole, tap, k, &part);
        }
    }
    machine->isa->finish(sums, width, whole->rows, whole->columns, &whole->target);
}

void cpu_multiply(const cpu_machine *machine, cpu_product *product) {
    const int64_t panel = machine->isa->panel, depth = product->taps * product->depth;
    if (product->rows <= CPU_TILE_ROWS || product->depth < panel ||
        depth * cpu_min(panel, product->columns) <= machine->cache_floats / 4 * 3) {
        machine->isa->multiply(product);
        return;
    }
    const int64_t step = cpu_ceil_div(product->rows, cpu_ceil_div(product->rows, MOST_ROWS));
    for (int64_t column = 0; column < product->columns; column += panel) {
        for (int64_t row = 0; row < product->rows; row += step) {
            cpu_product part = *product;
            part.rows = cpu_min(step, product->rows - row);
            part.columns = cpu_min(panel, product->columns - column);
            part.panels += column * depth;
            part.target.offset += row * part.target.stride + column;
            part.target.column += column;
            if (part.scales) part.scales += column;
            if (part.runs)
                part.runs += row * part.taps;
            else
                part.left += row * part.left_stride;
            multiply_panel(machine, &part);
        }
    }
}
