/* Products by Winograd's inner product: see factored.h. */
#include "simd/epilogue.h"
#include "simd/factored_loop.h"
#include "simd/quad.h"

/* A row with no result above this part of what random signs would give may have lost too much, and is done again. */
static const float LEAST_RESULT = 1.0F / 8;
/* A column is uneven if over MOST_FAINT of its weights are under FAINT times their root mean square, where a zero
 * counts as ZERO_WEIGHT of them. The inputs that it all but ignores could then drown the others. */
static const float FAINT = 1.0F / 16, MOST_FAINT = 7.0F / 16, ZERO_WEIGHT = 4;

/* ---- Balancing ---- */

TEMPLATE integers is_tame(vector mean_square) { return (mean_square > 0x1p-100F) & (mean_square < 0x1p100F); }

/* The power of two that values of this mean square are to be divided by. */
TEMPLATE vector unit_of(vector mean_square) {
    const vector root = (vector)((((integers)mean_square >> 23) + 128) >> 1 << 23);
    return choose(is_tame(mean_square), root * (1 / CPU_BALANCE), splat(1));
}

/* Sets `sums[i]`, for each lane i of a quad, to those of the rows side by side. */
TEMPLATE void gather_lanes(const vector *rows, quad *sums) {
    UNROLLED for (int i = 0; i < CPU_BALANCED_ROWS; i++) sums[i] = sum_of_quads(rows[i]);
    transpose_quads(sums);
}

/* With `paired` of the `count` values from `k` in whole periods. */
TEMPLATE void add_terms(const float *const *values, int64_t k, int64_t count, int64_t paired, vector *energies,
                        vector *excesses) {
    UNROLLED for (int i = 0; i < CPU_BALANCED_ROWS; i++) {
        const vector x = in_register(load_some(values[i] + k, count));
        energies[i] = multiply_add(x, x, energies[i]);
        excesses[i] = multiply_add(paired < LANES ? load_some(values[i] + k, paired) : x,
                                   permute(x, lane_numbers() ^ 1), excesses[i]);
    }
}

static void balance_rows(const float *const *given, int64_t count, int64_t depth, float *to, int64_t stride) {
    const int64_t whole = depth - depth % PERIOD;
    const float *values[CPU_BALANCED_ROWS];
    vector energies[CPU_BALANCED_ROWS] = {0}, excesses[CPU_BALANCED_ROWS] = {0};
    quad energy[CPU_BALANCED_ROWS], excess[CPU_BALANCED_ROWS];
    int64_t k = 0;
    UNROLLED for (int i = 0; i < CPU_BALANCED_ROWS; i++) values[i] = given[cpu_min(i, count - 1)];
    for (; k + LANES <= depth; k += LANES) add_terms(values, k, LANES, LANES, energies, excesses);
    if (k < depth) add_terms(values, k, depth - k, whole - k, energies, excesses);
    gather_lanes(energies, energy);
    gather_lanes(excesses, excess);
    const vector mean_squares =
        _mm512_broadcast_f32x4(((energy[0] + energy[1]) + (energy[2] + energy[3])) * (1 / (float)depth));
    const vector units = unit_of(mean_squares), factors = 1 / units;
    const vector squares = choose(is_tame(mean_squares), factors * factors, splat(__builtin_nanf("")));
    const quad first = excess[0] * _mm512_castps512_ps128(squares);
    const quad both = first - excess[2] * _mm512_castps512_ps128(squares);
    UNROLLED for (int i = 0; i < CPU_BALANCED_ROWS; i++, to += stride) {
        if (i >= count) break;
        cpu_balanced_row *row = (cpu_balanced_row *)to;
        row->scale = units[i];
        row->excesses[0] = whole ? first[i] : __builtin_nanf("");
        row->excesses[1] = both[i];
        for (int64_t j = 0; j < k; j += LANES) store(row->values + j, load(values[i] + j) * factors[i]);
        if (k < depth) store(row->values + k, load_some(values[i] + k, depth - k) * factors[i]);
    }
}

/* Of a vector of columns: NaN for those that are uneven, but not for those that are all zero. */
static vector excess_of(const float *right, int64_t depth, int64_t width, int pairs, vector mean_square) {
    const vector least = square_root(mean_square) * FAINT;
    vector excess = {0}, faint = {0};
    for (int64_t k = 0; k < depth; k++) {
        const vector x = load(right + k * width);
        faint += choose(x == 0, splat(ZERO_WEIGHT), choose(magnitude(x) < least, splat(1), (vector){0}));
    }
    for (int64_t k = 0; pairs && k + PERIOD <= depth; k += PERIOD, right += PERIOD * width) {
        excess += load(right) * load(right + width);
        if (pairs > 1) excess -= load(right + 2 * width) * load(right + 3 * width);
    }
    const integers even = is_tame(mean_square) & (faint <= (float)depth * MOST_FAINT);
    return choose(even | (mean_square == 0), excess, splat(__builtin_nanf("")));
}

/* A column of zeros gets a scale of 0, so that its results are exact. One that is merely tiny is raised first. */
static void balance_columns(float *right, int64_t depth, int64_t width, int pairs, int64_t stretch, float *terms,
                            int64_t stride) {
    vector largest = {0}, energy = {0};
    for (int64_t k = 0; k < depth; k++) largest = larger(largest, magnitude(load(right + k * width)));
    const vector raising = choose(largest < 0x1p-40F, splat(0x1p60F), splat(1));
    for (int64_t k = 0; k < depth; k++) {
        const vector x = load(right + k * width) * raising;
        energy = multiply_add(x, x, energy);
    }
    const vector unit = unit_of(energy / (float)depth), factor = raising / unit;
    for (int64_t k = 0; k < depth; k++) store(right + k * width, load(right + k * width) * factor);
    store(terms, choose(largest == 0, (vector){0}, unit / raising));
    const vector mean_square = choose(is_tame(energy / (float)depth), energy / (float)depth / unit / unit,
                                      choose(largest == 0, (vector){0}, splat(__builtin_inff())));
    for (int64_t k = 0; k < depth; k += stretch)
        store(terms += stride, excess_of(right + k * width, cpu_min(stretch, depth - k), width, pairs, mean_square));
}

static void balance_panel(float *panel, int64_t depth, int64_t width, int64_t stretch, float *terms, int64_t stride) {
    for (int64_t i = 0; i < width; i += LANES)
        balance_columns(panel + i, depth, width, factored_pairs(width / LANES, i / LANES), stretch, terms + i, stride);
    for (int64_t k = 0; k < depth; k += stretch) {
        terms += stride;
        for (int64_t i = 1; i < width; i++) terms[0] = __builtin_isnan(terms[i]) ? terms[i] : terms[0];
    }
}

/* ---- Multiplying ---- */

/* The loop's rows are the values of these. */
TEMPLATE const cpu_balanced_row *row_of(const tile_loop *loop, int row) {
    return (const cpu_balanced_row *)loop->left[row] - 1;
}

/* Takes the excess from the loop's sums, and adds the steps that it left. False if they are not to be trusted. */
TEMPLATE bool complete(vector *sums, tile_sums raw, int rows, int parts, const tile_loop *loop, const cpu_stretch *s) {
    const float usual = LEAST_RESULT * CPU_BALANCE * CPU_BALANCE;
    const vector least = splat(usual * usual * (float)s->depth);
    bool is_sound = true;
    EACH_SUM(row, part) {
        const int pairs = factored_pairs(parts, part);
        sums[row * parts + part] = raw[row][part];
        if (pairs)
            sums[row * parts + part] -= row_of(loop, row)->excesses[pairs - 1] + load(s->excesses + part * LANES);
    }
    for (int64_t k = loop->depth; k < s->depth; k++) {
        EACH_SUM(row, part)
        sums[row * parts + part] = accumulate(splat(loop->left[row][k]), load(s->right + (k * parts + part) * LANES),
                                              sums[row * parts + part]);
    }
    UNROLLED for (int row = 0; row < rows; row++, sums += parts) {
        vector energy = sums[0] * sums[0];
        UNROLLED for (int part = 1; part < parts; part++) energy = multiply_add(sums[part], sums[part], energy);
        is_sound &= _mm512_cmp_ps_mask(energy, least, _CMP_GT_OQ) != 0;
    }
    return is_sound;
}

/* Rows past the last repeat it. */
static void multiply_plainly(tile_sums raw, int64_t rows, const float *left, const cpu_stretch *s, cpu_lookahead next) {
    static const cpu_epilogue nothing;
    cpu_product product = {rows,
                           cpu_round_up(s->columns, LANES),
                           s->depth,
                           1,
                           left,
                           s->left_stride,
                           .panels = s->right,
                           .target = {(float *)raw, 0, 0, PANEL, &nothing},
                           .next_panels = next};
    SIMD(multiply)(&product);
    for (int64_t row = rows; row < CPU_FACTORED_ROWS; row++) memcpy(raw[row], raw[rows - 1], sizeof raw[row]);
}

TEMPLATE void finish_tile(vector *sums, int rows, int parts, const tile_loop *loop, const cpu_stretch *s,
                          int64_t valid_rows, cpu_target target) {
    EACH_SUM(row, part) sums[row * parts + part] *= row_of(loop, row)->scale;
    if (s->resumes) {
        EACH_SUM(row, part) sums[row * parts + part] += load(s->sums + row_of(loop, row)->place * PANEL + part * LANES);
    }
    if (!s->finishes) {
        float *const all = s->sums;
        EACH_SUM(row, part) store(all + row_of(loop, row)->place * PANEL + part * LANES, sums[row * parts + part]);
        return;
    }
    EACH_SUM(row, part) sums[row * parts + part] *= load(s->scales + part * LANES);
    finish_block(sums, rows, parts, valid_rows, s->columns, target);
}

typedef void loop_routine(tile_sums raw, tile_loop *loop);

TEMPLATE void multiply_tiles(const cpu_stretch *s, int rows, int parts, int64_t first, int64_t end, tile_loop *shared,
                             loop_routine *sum_periods) {
    tile_loop loop = *shared;
    for (; first < end; first += rows) {
        const int64_t valid_rows = cpu_min(end - first, rows);
        float excess = s->excesses[0];
        UNROLLED for (int row = 0; row < CPU_FACTORED_ROWS; row++) {
            const float *start = s->left + (first + cpu_min(row, valid_rows - 1)) * s->left_stride;
            loop.left[row] = ((const cpu_balanced_row *)start)->values;
            excess += row_of(&loop, row)->excesses[0];
        }
        cpu_target target = s->target;
        target.offset += first * target.stride;
        if (s->finishes) prefetch_target(target, rows, parts);
        tile_sums raw;
        vector sums[MOST_SUMS];
        if (!__builtin_isnan(excess)) sum_periods(raw, &loop);
        if (__builtin_expect(__builtin_isnan(excess) || !complete(sums, raw, rows, parts, &loop, s), 0)) {
            const float *from = loop.ahead;
            loop.ahead = beyond(from, loop.depth / PERIOD * loop.pace);
            multiply_plainly(raw, valid_rows, loop.left[0], s, (cpu_lookahead){from, loop.ahead});
            EACH_SUM(row, part) sums[row * parts + part] = raw[row][part];
        }
        finish_tile(sums, rows, parts, &loop, s, valid_rows, target);
    }
    shared->ahead = loop.ahead;
}

typedef void tiles_routine(const cpu_stretch *s, int64_t first, int64_t end, tile_loop *loop);

#define DEFINE_TILES(rows, parts)                                                                                      \
    static inline void loop_##rows##_##parts(tile_sums raw, tile_loop *loop) {                                         \
        SUM_PERIODS(raw, *loop, rows, parts, "vaddps", "vfmadd231ps", "vsubps", "vfnmadd231ps");                       \
    }                                                                                                                  \
    static void tiles_##rows##_##parts(const cpu_stretch *s, int64_t first, int64_t end, tile_loop *loop) {            \
        multiply_tiles(s, rows, parts, first, end, loop, loop_##rows##_##parts);                                       \
    }
#define LIST_TILES(rows, parts) [CPU_FACTORED_ROWS - (rows)][(parts)-1] = tiles_##rows##_##parts,

EACH_SHAPE(DEFINE_TILES)

static void multiply(const cpu_stretch *s) {
    static tiles_routine *const shapes[2][PANEL_VECTORS] = {EACH_SHAPE(LIST_TILES)};
    const int64_t parts = cpu_ceil_div(s->columns, LANES), taller = taller_rows(s->rows);
    tile_loop loop = loop_of(s->right, s->rows, s->depth, s->next);
    shapes[0][parts - 1](s, 0, taller, &loop);
    shapes[1][parts - 1](s, taller, s->rows, &loop);
}

const struct cpu_factoring SIMD_EXPAND(routines, CPU_ISA_NAME) = {balance_rows, balance_panel, multiply};
