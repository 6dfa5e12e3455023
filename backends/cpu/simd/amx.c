/* Products in AMX's tiles: four of sums, two of the left matrix and two of the right. The sums of a block go to a
 * buffer, and vectors finish them a few rows at a time between the tile instructions of the next block, so that both
 * units work at once. */
#include "simd/amx.h"

#include "simd/amx_tiles.h"
#include "simd/requantize.h"

#include <stdalign.h>

enum {
    SIDE = CPU_AMX_SIDE,
    BLOCK = CPU_AMX_BLOCK,
    LINE = 64,               /* bytes, in a cache line and in a row of a tile */
    CACHED_FLOATS = 6 << 10, /* of panels that can stay in the first-level cache */
    LEAST_FINISHED_ROWS = 8,
    MOST_FETCHED_LINES = 32, /* in a step, which reads as many of its panel */
};

TEMPLATE uint64_t first_lanes(int64_t count) {
    return count >= 64 ? UINT64_MAX : count > 0 ? (UINT64_C(1) << count) - 1 : 0;
}

TEMPLATE vector load_bfloats(const uint16_t *from, uint64_t lanes) {
    return (vector)((words)_mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16((__mmask16)lanes, from)) << 16);
}

/* ---- Finishing ---- */

/* Rows of PANEL sums that are yet to reach the target. */
typedef struct backlog {
    column_terms terms[PANEL_VECTORS]; /* of floats, the start is the bias */
    const cpu_amx_product *product;
    void (*finish)(const struct backlog *rest, int64_t rows); /* the next rows, which are in one line */
    const vector *sums;
    int64_t rows, columns;
    int64_t x;         /* of the next row, in its line */
    cpu_target target; /* likewise */
    int64_t ahead;     /* elements to where the block after this one goes */
} backlog;

TEMPLATE vector started(vector sum, column_terms terms) { return (vector)((words)sum + (words)terms.start); }

TEMPLATE void finish_bytes_as(const backlog *rest, int64_t rows, int parts, int64_t count, bool sums_again) {
    const cpu_requantization how = *rest->target.epilogue->integers;
    const cpu_byte_sum then = sums_again ? *how.then : (cpu_byte_sum){0};
    const int64_t stride = rest->target.stride, ahead = rest->ahead;
    const vector *sums = rest->sums;
    uint8_t *const base = (uint8_t *)rest->target.base;
    column_terms terms[PANEL_VECTORS];
    UNROLLED for (int part = 0; part < parts; part++) terms[part] = rest->terms[part];
    for (int64_t at = rest->target.offset; rows; rows--, at += stride, sums += PANEL_VECTORS) {
        vector values[PANEL_VECTORS];
        __builtin_prefetch(beyond(base + at, ahead), 1);
        UNROLLED for (int part = 0; part < parts; part++) {
            const vector sum = started(sums[part], terms[part]);
            values[part] = sums_again ? whole_steps(sum, terms[part], &how) : scaled(sum, terms[part]);
        }
        if (!sums_again) {
            store_rounded(base + at, values, parts, count, (int32_t)how.zero, how.low, how.high);
        } else if (!how.addend) {
            store_byte_sums(base + at, values, parts, count, NULL, false, &then);
        } else {
            __builtin_prefetch(beyond(how.addend + at, ahead));
            if (then.b_is_signed) store_byte_sums(base + at, values, parts, count, how.addend + at, true, &then);
            if (!then.b_is_signed) store_byte_sums(base + at, values, parts, count, how.addend + at, false, &then);
        }
    }
}

static void finish_bytes(const backlog *rest, int64_t rows) { finish_bytes_as(rest, rows, 4, PANEL, false); }
static void finish_byte_sums(const backlog *rest, int64_t rows) { finish_bytes_as(rest, rows, 4, PANEL, true); }
static void finish_few_bytes(const backlog *rest, int64_t rows) {
    finish_bytes_as(rest, rows, 2, rest->columns, false);
}

static void finish_any_integers(const backlog *rest, int64_t rows) {
    enum { ROWS = 8 };
    for (int64_t first = 0; first < rows; first += ROWS) {
        const int64_t count = cpu_min(rows - first, ROWS);
        for (int64_t part = 0, column = 0; column < rest->columns; part++, column += LANES) {
            vector sums[ROWS];
            UNROLLED for (int row = 0; row < ROWS; row++) sums[row] =
                started(rest->sums[(first + cpu_min(row, count - 1)) * PANEL_VECTORS + part], rest->terms[part]);
            cpu_target target = rest->target;
            target.offset += first * target.stride + column;
            target.column += column;
            requantize_block(sums, ROWS, 1, &rest->terms[part], count, rest->columns - column, target);
        }
    }
}

#define EACH_PART(part) UNROLLED for (int part = 0; part < PANEL_VECTORS; part++)

TEMPLATE void prefetch_row(const void *row, int64_t ahead, int size, bool to_write) {
    UNROLLED for (int i = 0; i < PANEL * size; i += LINE) {
        if (to_write) __builtin_prefetch(beyond(row, ahead * size + i), 1);
        if (!to_write) __builtin_prefetch(beyond(row, ahead * size + i));
    }
}

TEMPLATE void add_row(vector *values, const void *residual, bool is_bfloat, int64_t at, int64_t ahead, uint64_t lanes) {
    if (is_bfloat) {
        const uint16_t *row = (const uint16_t *)residual + at;
        prefetch_row(row, ahead, sizeof *row, false);
        EACH_PART(part) values[part] += load_bfloats(beyond(row, part * LINE / 2), lanes >> part * LANES);
    } else {
        const float *row = (const float *)residual + at;
        prefetch_row(row, ahead, sizeof *row, false);
        EACH_PART(part) values[part] += load_masked(beyond(row, part * LINE), (uint32_t)(lanes >> part * LANES));
    }
}

TEMPLATE void store_row(const vector *values, void *base, bool is_bfloat, int64_t at, int64_t ahead, uint64_t lanes) {
    if (is_bfloat) {
        uint16_t *row = (uint16_t *)base + at;
        prefetch_row(row, ahead, sizeof *row, true);
        UNROLLED for (int part = 0; part < PANEL_VECTORS; part += 2)
            _mm512_mask_storeu_epi16((void *)beyond(row, part * LINE / 2), (__mmask32)(lanes >> part * LANES),
                                     (__m512i)join_bfloats(values[part], values[part + 1]));
    } else {
        float *row = (float *)base + at;
        prefetch_row(row, ahead, sizeof *row, true);
        EACH_PART(part)
        store_masked((float *)beyond(row, part * LINE), values[part], (uint32_t)(lanes >> part * LANES));
    }
}

/* With `plain`, the function is at most a clip, and comes last. */
TEMPLATE void finish_floats_as(const backlog *rest, int64_t rows, uint64_t lanes, bool plain) {
    const cpu_epilogue how = *rest->target.epilogue;
    const cpu_target target = rest->target;
    const bool bfloat_target = rest->product->bfloat_target, bfloat_residual = rest->product->bfloat_residual;
    const int64_t ahead = rest->ahead;
    const vector *sums = rest->sums;
    vector biases[PANEL_VECTORS];
    EACH_PART(part) biases[part] = rest->terms[part].start;
    for (int64_t at = target.offset; rows; rows--, at += target.stride, sums += PANEL_VECTORS) {
        vector values[PANEL_VECTORS];
        EACH_PART(part) values[part] = sums[part] + biases[part];
        if (how.residual && (plain || !how.residual_last))
            add_row(values, how.residual, bfloat_residual, at, ahead, lanes);
        if (how.function == CPU_CLIP) {
            EACH_PART(part) values[part] = clamp(values[part], how.alpha, how.beta);
        } else if (!plain && how.function == CPU_LEAKY) {
            EACH_PART(part) values[part] = leaky(values[part], rest->terms[part].scale);
        } else if (!plain && how.function != CPU_IDENTITY) {
            SIMD(activate)(values, PANEL_VECTORS, target.epilogue);
        }
        if (!plain && how.residual && how.residual_last)
            add_row(values, how.residual, bfloat_residual, at, ahead, lanes);
        store_row(values, target.base, bfloat_target, at, ahead, lanes);
    }
}

static void finish_floats(const backlog *rest, int64_t rows) { finish_floats_as(rest, rows, UINT64_MAX, true); }

static void finish_any_floats(const backlog *rest, int64_t rows) {
    finish_floats_as(rest, rows, first_lanes(rest->columns), false);
}

/* Sets what is the same for all the rows of up to PANEL columns. */
static void take_columns(backlog *rest, int64_t first) {
    const cpu_amx_product *p = rest->product;
    const cpu_epilogue *how = p->target.epilogue;
    const int64_t columns = rest->columns = cpu_min(p->columns - first, PANEL);
    rest->target.column = p->target.column + first;
    for (int64_t part = 0, i = 0; part < PANEL_VECTORS; part++, i += LANES) {
        column_terms *terms = &rest->terms[part];
        const int64_t column = rest->target.column + i;
        *terms = i < columns ? terms_of(how->integers, column, columns - i) : (column_terms){0};
        if (how->integers || i >= columns) continue;
        if (how->bias) terms->start = load_some(how->bias + column, columns - i);
        terms->scale = how->slopes ? load_some(how->slopes + column, columns - i) : splat(how->alpha);
    }
    if (!how->integers) {
        const bool plain = how->function == CPU_IDENTITY || (how->function == CPU_CLIP && !how->residual_last);
        rest->finish = plain && columns == PANEL ? finish_floats : finish_any_floats;
    } else if (how->integers->scales && columns == PANEL) {
        rest->finish = how->integers->then ? finish_byte_sums : finish_bytes;
    } else {
        const bool few = how->integers->scales && !how->integers->then && columns > LANES && columns <= BLOCK;
        rest->finish = few ? finish_few_bytes : finish_any_integers;
    }
}

static void finish_some(backlog *rest, int64_t most) {
    const cpu_amx_product *p = rest->product;
    for (most = cpu_min(most, rest->rows); most;) {
        const bool kept = rest->x < p->width;
        const int64_t rows = cpu_min(most, (kept ? p->width : p->pitch) - rest->x);
        if (kept) rest->finish(rest, rows);
        most -= rows;
        rest->rows -= rows;
        rest->sums += rows * PANEL_VECTORS;
        rest->x += rows;
        rest->target.offset += rows * rest->target.stride;
        if (rest->x < p->pitch) continue;
        rest->x = 0;
        rest->target.offset += p->line - p->pitch * rest->target.stride;
    }
}

/* ---- Multiplying ---- */

/* Memory that is asked for `pace` bytes a step. */
typedef struct {
    const char *next, *end;
    int64_t pace;
} fetching;

static fetching fetching_of(const float *first, int64_t floats, int64_t steps) {
    const int64_t bytes = floats * (int64_t)sizeof *first;
    const int64_t lines = cpu_min(cpu_ceil_div(bytes, LINE * steps), MOST_FETCHED_LINES);
    return (fetching){(const char *)first, beyond(first, bytes), lines * LINE};
}

TEMPLATE void fetch_some(fetching *rest) {
    const char *next = rest->next;
    if (next >= rest->end) return;
    const char *end = rest->end - next < rest->pace ? rest->end : next + rest->pace;
    for (; next < end; next = beyond(next, LINE)) __builtin_prefetch(next, 0, 2);
    rest->next = next;
}

typedef struct {
    backlog rest;
    fetching panels;
    int64_t blocks;                /* so far */
    int64_t steps;                 /* along the depth */
    int64_t rows_a_turn, interval; /* of the backlog, and the steps between such turns */
    bool streams;                  /* the panels, past the first-level cache */
} side_work;

#define MULTIPLY(sums, left, right)                                                                                    \
    do {                                                                                                               \
        if (type == CPU_AMX_UNSIGNED) TILE_MULTIPLY(busd, sums, left, right);                                          \
        if (type == CPU_AMX_SIGNED) TILE_MULTIPLY(bssd, sums, left, right);                                            \
        if (type == CPU_AMX_BFLOATS) TILE_MULTIPLY(bf16ps, sums, left, right);                                         \
    } while (0)

#define LOAD_RIGHT(tile, from)                                                                                         \
    do {                                                                                                               \
        if (streams) TILE_STREAM(tile, from, right_stride);                                                            \
        if (!streams) TILE_LOAD(tile, from, right_stride);                                                             \
    } while (0)

/* Two tiles of rows, the second `below` rows after the first, by one panel. */
TEMPLATE void multiply_block_as(cpu_amx_type type, side_work *side, const char *rows, int64_t below, const float *right,
                                float *sums) {
    const cpu_amx_product *p = side->rest.product;
    const int64_t stride = p->left_stride, right_stride = BLOCK * sizeof *right, sum_stride = PANEL * sizeof *sums;
    const int64_t step_words = p->step_words;
    const bool streams = side->streams;
    int64_t until_turn = 1;
    TILE_ZERO(0);
    TILE_ZERO(1);
    TILE_ZERO(2);
    TILE_ZERO(3);
    for (int64_t run = 0; run < p->run_count; run++) {
        const char *left = rows + p->runs[run], *end = left + p->run_words * 4;
        for (; left < end; left += step_words * 4, right += step_words * BLOCK) {
            TILE_LOAD(4, left, stride);
            LOAD_RIGHT(6, right);
            MULTIPLY(0, 4, 6);
            LOAD_RIGHT(7, right + SIDE);
            MULTIPLY(1, 4, 7);
            TILE_LOAD(5, left + below * stride, stride);
            MULTIPLY(2, 5, 6);
            MULTIPLY(3, 5, 7);
            fetch_some(&side->panels);
            if (--until_turn) continue;
            until_turn = side->interval;
            if (side->rest.rows) finish_some(&side->rest, side->rows_a_turn);
        }
    }
    TILE_STORE(0, sums, sum_stride);
    TILE_STORE(1, sums + SIDE, sum_stride);
    TILE_STORE(2, sums + below * PANEL, sum_stride);
    TILE_STORE(3, sums + below * PANEL + SIDE, sum_stride);
    if (side->rest.rows) finish_some(&side->rest, side->rows_a_turn);
}

static void multiply_block(side_work *side, const char *rows, int64_t below, const float *right, float *sums) {
    switch (side->rest.product->type) {
    case CPU_AMX_UNSIGNED: multiply_block_as(CPU_AMX_UNSIGNED, side, rows, below, right, sums); break;
    case CPU_AMX_SIGNED: multiply_block_as(CPU_AMX_SIGNED, side, rows, below, right, sums); break;
    case CPU_AMX_BFLOATS: multiply_block_as(CPU_AMX_BFLOATS, side, rows, below, right, sums); break;
    }
}

static void configure(int64_t height, int64_t step_words) {
    struct {
        alignas(LINE) uint8_t palette;
        uint8_t reserved[15];
        uint16_t bytes[16];
        uint8_t rows[16];
    } shapes = {.palette = 1};
    for (int tile = 0; tile < 8; tile++) {
        shapes.rows[tile] = (uint8_t)(tile < 6 ? height : step_words);
        shapes.bytes[tile] = (uint16_t)(tile == 4 || tile == 5 ? 4 * step_words : LINE);
    }
    TILES_CONFIGURE(shapes);
}

/* Spreads the backlog over the steps of `panels` blocks. */
static void set_turns(side_work *side, int64_t rows, int64_t panels) {
    const int64_t wanted = cpu_ceil_div(rows, panels * LEAST_FINISHED_ROWS);
    side->interval = cpu_ceil_div(side->steps, cpu_max(wanted - 1, 1));
    side->rows_a_turn = cpu_ceil_div(rows, panels * (cpu_ceil_div(side->steps, side->interval) + 1));
}

/* The panels after those from `column` on, or after the last what comes next. */
static fetching later_panels(const cpu_amx_product *p, int64_t column, int64_t steps) {
    const int64_t depth = p->run_count * p->run_words;
    const int64_t columns = cpu_min(cpu_round_up(p->columns, BLOCK) - column - PANEL, PANEL);
    if (columns <= 0) return fetching_of(p->next_panels.next, p->next_panels.end - p->next_panels.next, steps);
    return fetching_of(p->panels + (column + PANEL) * depth, p->fetches_panels ? columns * depth : 0, steps);
}

/* All the rows by PANEL columns. The last tiles move up so as to end with the last row, and what they repeat is
 * dropped. */
static void multiply_columns(side_work *side, int64_t column, int64_t height, float buffers[2][BLOCK * PANEL]) {
    backlog *rest = &side->rest;
    const cpu_amx_product *p = rest->product;
    const int64_t panels = p->columns - column > BLOCK ? 2 : 1, depth = p->run_count * p->run_words;
    const int64_t last = p->rows - height;
    side->panels = later_panels(p, column, cpu_ceil_div(p->rows, 2 * height) * panels * side->steps);
    set_turns(side, 2 * height, panels);
    for (int64_t first = 0, x = 0, line = p->target.offset + column; first < p->rows;
         first += 2 * height, x += 2 * height) {
        const int64_t top = cpu_min(first, last), below = cpu_min(first + height, last) - top;
        for (; x >= p->pitch; x -= p->pitch) line += p->line;
        const int64_t offset = line + x * p->target.stride;
        float *sums = buffers[side->blocks++ % 2];
        rest->ahead = offset - rest->target.offset;
        for (int64_t i = 0; i < panels * BLOCK; i += BLOCK)
            multiply_block(side, p->left + top * p->left_stride, below, p->panels + (column + i) * depth, sums + i);
        finish_some(rest, BLOCK);
        if (!first) take_columns(rest, column);
        rest->sums = (const vector *)(sums + (first - top) * PANEL);
        rest->rows = cpu_min(2 * height, p->rows - first);
        rest->x = x;
        rest->target.offset = offset;
    }
}

static void multiply(const cpu_amx_product *p) {
    alignas(LINE) float buffers[2][BLOCK * PANEL];
    const int64_t height = cpu_ceil_div(p->rows, 2 * cpu_ceil_div(p->rows, BLOCK)), depth = p->run_count * p->run_words;
    side_work side = {.rest = {.product = p, .target = p->target},
                      .steps = depth / p->step_words,
                      .streams = depth * cpu_min(cpu_round_up(p->columns, BLOCK), PANEL) > CACHED_FLOATS};
    if (cpu_round_up(p->columns, BLOCK) % PANEL)
        memset(buffers, 0, sizeof buffers); /* vectors read what no tile writes */
    configure(height, p->step_words);
    for (int64_t column = 0; column < p->columns; column += PANEL) multiply_columns(&side, column, height, buffers);
    side.rest.ahead = 0;
    finish_some(&side.rest, BLOCK);
    TILES_RELEASE();
}

/* ---- Around a product ---- */

/* The first `size` bytes of a pixel's next LINE, and then zeros. */
TEMPLATE __m512i staged_line(const char *from, int64_t size, bool rounds) {
    if (!rounds) return _mm512_maskz_loadu_epi8(first_lanes(size), from);
    const uint64_t lanes = first_lanes(size / 2);
    return (__m512i)join_bfloats(load_masked((const float *)from, (uint32_t)lanes),
                                 load_masked(beyond(from, LINE), (uint32_t)(lanes >> LANES)));
}

TEMPLATE void stage_as(cpu_amx_staging s, bool rounds) {
    const int64_t spread = rounds ? 2 : 1, whole = s.size - s.size % LINE;
    if (s.padded_size * spread <= 16) { /* short vectors seldom straddle two lines */
        const __mmask16 taken = (__mmask16)first_lanes(s.size * spread), given = (__mmask16)first_lanes(s.padded_size);
        for (; s.count; s.count--, s.from += s.from_step, s.to += s.to_step) {
            __m128i pixel = _mm_maskz_loadu_epi8(taken, s.from);
            if (rounds) __asm__("vcvtneps2bf16 %0, %0" : "+v"(pixel));
            _mm_mask_storeu_epi8(s.to, given, pixel);
        }
    }
    for (; s.count; s.count--, s.from += s.from_step, s.to += s.to_step) {
        int64_t i = 0;
        for (; i < whole; i += LINE) _mm512_storeu_si512(s.to + i, staged_line(s.from + i * spread, LINE, rounds));
        for (; i < s.padded_size; i += LINE)
            _mm512_mask_storeu_epi8(s.to + i, first_lanes(s.padded_size - i),
                                    staged_line(beyond(s.from, i * spread), s.size - i, rounds));
    }
}

static void stage(const cpu_amx_staging *staging) {
    cpu_amx_staging s = *staging;
    if (s.size == s.to_step && s.from_step == (s.rounds ? 2 : 1) * s.size) {
        s.padded_size = s.size *= s.count;
        s.count = 1;
    }
    if (s.rounds) stage_as(s, true);
    if (!s.rounds) stage_as(s, false);
}

const cpu_amx SIMD_EXPAND(routines, CPU_ISA_NAME) = {multiply, stage};
