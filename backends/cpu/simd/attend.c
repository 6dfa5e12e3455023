/* Attention with a running softmax. Each lane has a query, so the softmax has no work across lanes, keys and values are
 * read where they lie, and a head of any depth fills the vectors. A lone query has its depth along the lanes instead.
 */
#include "simd/functions.h"
#include "simd/quad.h"
#include "simd/tiles.h"

#include <float.h>

#define EACH(index, count) UNROLLED for (int index = 0; index < (count); index++)

/* ---- Both products: sums[row] += left[row][k] * right[k], where rows of `sums` and `right` are whole vectors ---- */

typedef struct {
    const float *left;
    int64_t row_stride, step, depth;
    const float *right;
    float *sums;
} product;

TEMPLATE void add_tile(const product *p, int rows, int parts) {
    vector sums[CPU_TILE_ROWS * PANEL_VECTORS], right[PANEL_VECTORS];
    const float *left[CPU_TILE_ROWS], *next = p->right;
    const int64_t step = p->step, end = p->depth * step;
    EACH(row, rows) left[row] = p->left + row * p->row_stride;
    EACH(i, rows * parts) sums[i] = load(p->sums + i * LANES);
    int64_t k = 0;
    do {
        EACH(part, parts) right[part] = load(next + part * LANES);
        EACH(row, rows) {
            const vector factor = splat(left[row][k]);
            EACH(part, parts) sums[row * parts + part] = accumulate(factor, right[part], sums[row * parts + part]);
        }
        next += parts * LANES;
    } while ((k += step) < end);
    float *to = p->sums;
    EACH(i, rows * parts) store(to + i * LANES, in_register(sums[i]));
}

#define DEFINE_TILE(rows, parts)                                                                                       \
    static void tile_##rows##_##parts(const product *p) { add_tile(p, rows, parts); }
#define LIST_TILE(rows, parts) [(rows)-1][(parts)-1] = tile_##rows##_##parts,
EACH_SHAPE(DEFINE_TILE)

static void add_product(product p, int64_t rows, int64_t parts) {
    static void (*const tiles[CPU_TILE_ROWS][PANEL_VECTORS])(const product *p) = {EACH_SHAPE(LIST_TILE)};
    for (int64_t height = 0; rows && p.depth; rows -= height) {
        height = next_height(rows);
        tiles[height - 1][parts - 1](&p);
        p.left += height * p.row_stride;
        p.sums += height * parts * LANES;
    }
}

/* ---- A query in each lane ---- */

typedef struct {
    const cpu_attention *a;
    int64_t parts, width;
    float *queries, *results; /* [depth][width] */
    float *scores;            /* [keys of a block][width] */
    vector largest[PANEL_VECTORS], totals[PANEL_VECTORS];
} block;

/* Up to a vector from each of `rows` rows, added to `sums`. Later rows repeat the last. */
TEMPLATE void add_rows(vector sums[LANES], const float *from, int64_t stride, int64_t rows, int64_t count, bool first) {
    int64_t offset = 0;
    EACH(row, LANES) {
        sums[row] = first ? load_some(from + offset, count) : sums[row] + load_some(from + offset, count);
        offset = step_by(offset, row + 1 < rows ? stride : 0);
    }
}

TEMPLATE void square_to_lanes(cpu_operand x, cpu_operand y, int64_t rows, int64_t count, float scale, int64_t width,
                              float *to) {
    vector square[LANES];
    add_rows(square, x.data, x.row_stride, rows, count, true);
    if (y.data) add_rows(square, y.data, y.row_stride, rows, count, false);
    transpose_vectors(square);
    int64_t offset = 0;
    EACH(i, LANES) {
        if (i < count) store(to + offset, square[i] * scale);
        offset = step_by(offset, width);
    }
}

static cpu_operand part_from(cpu_operand whole, int64_t row, int64_t column) {
    if (whole.data) whole.data += row * whole.row_stride + (whole.repeats ? 0 : column);
    return whole;
}

/* From a row of `x`, or of x + y, for each query to a lane for each. */
static void to_lanes(const block *b, cpu_operand x, cpu_operand y, int64_t count, float scale, float *to) {
    const int64_t rows = b->a->rows, width = b->width;
    for (int64_t row = 0; row < rows; row += LANES) {
        for (int64_t i = 0; i < count; i += LANES) {
            const cpu_operand first = part_from(x, row, i), second = part_from(y, row, i);
            if (row + LANES <= rows && i + LANES <= count)
                square_to_lanes(first, second, LANES, LANES, scale, width, to + i * width + row);
            else
                square_to_lanes(first, second, rows - row, count - i, scale, width, to + i * width + row);
        }
    }
}

/* And back, with a factor for each query. */
static void from_lanes(const block *b, const vector *factors) {
    const cpu_attention a = *b->a;
    for (int64_t row = 0; row < a.rows; row += LANES) {
        for (int64_t i = 0; i < a.depth; i += LANES) {
            vector square[LANES] = {0};
            add_rows(square, b->results + i * b->width + row, b->width, a.depth - i, LANES, true);
            EACH(k, LANES) square[k] *= factors[row / LANES];
            transpose_vectors(square);
            int64_t offset = row * a.output_stride + i;
            EACH(k, LANES) {
                if (row + k < a.rows) store_some(a.output + offset, square[k], a.depth - i);
                offset = step_by(offset, a.output_stride);
            }
        }
    }
}

/* The scores start as the masks. One that is the same for all queries or all keys needs no turning. */
static void start_scores(const block *b, int64_t key, int64_t count) {
    const cpu_operand first = part_from(b->a->masks[0], 0, key), second = part_from(b->a->masks[1], 0, key);
    const int64_t width = b->width;
    cpu_operand turned[2] = {0};
    int turns = 0;
    if (first.row_stride && !first.repeats) turned[turns++] = first;
    if (second.row_stride && !second.repeats) turned[turns++] = second;
    if (turns)
        to_lanes(b, turned[0], turned[1], count, 1, b->scores);
    else
        memset(b->scores, 0, (size_t)(count * width) * sizeof(float));
    for (int i = 0; i < 2; i++) {
        const cpu_operand mask = i ? second : first, scores = {b->scores, width, false};
        float column[PANEL] = {0};
        for (int64_t row = 0; mask.repeats && row < b->a->rows; row++) column[row] = mask.data[row * mask.row_stride];
        const cpu_operand term = mask.repeats ? (cpu_operand){column, 0, false} : (cpu_operand){mask.data, 1, true};
        if (mask.data && (mask.repeats || !mask.row_stride))
            SIMD(combine)(CPU_ADD, scores, term, count, width, b->scores, width);
    }
}

TEMPLATE void fetch_row(const float *row, int64_t depth) {
    for (int64_t i = 0; i < depth; i += CPU_LINE_FLOATS) __builtin_prefetch(row + i, 0, 2);
}

/* Turns scores into weights, and shrinks what has been gathered as far as the largest score has risen. */
TEMPLATE void weigh(block *b, int parts, int64_t key, int64_t count) {
    const cpu_attention a = *b->a;
    float *const scores = b->scores, *const results = b->results;
    vector largest[PANEL_VECTORS], totals[PANEL_VECTORS], shrinks[PANEL_VECTORS];
    EACH(part, parts) largest[part] = b->largest[part];
    for (int64_t i = 0; i < count; i++)
        EACH(part, parts) largest[part] = at_least(largest[part], load(scores + (i * parts + part) * LANES));
    EACH(part, parts) shrinks[part] = power_at_most_one((b->largest[part] - largest[part]) * LOG2_E);
    EACH(part, parts) totals[part] = (vector){0};
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = (key + i) * a.stride + a.ahead;
        fetch_row(a.values + at, a.depth);
        if (a.ahead || key + count + i < a.count) fetch_row(a.keys + at + (a.ahead ? 0 : count * a.stride), a.depth);
        if (a.ahead) fetch_row(a.queries + at, a.depth), fetch_row(a.output + at, a.depth);
        EACH(part, parts) {
            float *score = scores + (i * parts + part) * LANES;
            const vector weight = power_at_most_one((load(score) - largest[part]) * LOG2_E);
            store(score, weight);
            totals[part] += weight;
        }
    }
    for (float *result = results; result < results + a.depth * parts * LANES; result += parts * LANES)
        EACH(part, parts) store(result + part * LANES, load(result + part * LANES) * shrinks[part]);
    EACH(part, parts) b->totals[part] = multiply_add(b->totals[part], shrinks[part], totals[part]);
    EACH(part, parts) b->largest[part] = largest[part];
}

static void attend_to_keys(block *b, int64_t key, int64_t count) {
    const cpu_attention *a = b->a;
    start_scores(b, key, count);
    add_product((product){a->keys + key * a->stride, a->stride, 1, a->depth, b->queries, b->scores}, count, b->parts);
    EACH(parts, PANEL_VECTORS) if (b->parts == parts + 1) weigh(b, parts + 1, key, count);
    add_product((product){a->values + key * a->stride, 1, a->stride, count, b->scores, b->results}, a->depth, b->parts);
}

void SIMD(attend)(const cpu_attention *a, float *scratch) {
    const int64_t parts = cpu_ceil_div(a->rows, LANES), width = parts * LANES, depth = a->depth;
    block b = {a, parts, width, scratch, scratch + depth * width, scratch + 2 * depth * width, {{0}}, {{0}}};
    float *totals = (float *)b.totals, *largest = (float *)b.largest;
    vector factors[PANEL_VECTORS];
    for (int64_t key = 0; !a->ahead && key < cpu_min(a->count, CPU_ATTENDED_KEYS); key++)
        fetch_row(a->keys + key * a->stride, depth);
    EACH(part, PANEL_VECTORS) b.largest[part] = splat(-FLT_MAX);
    to_lanes(&b, (cpu_operand){a->queries, a->stride, false}, (cpu_operand){0}, depth, a->scale, b.queries);
    if (a->state) {
        to_lanes(&b, (cpu_operand){a->state, a->output_stride, false}, (cpu_operand){0}, depth, 1, b.results);
        SIMD(transpose)(a->state + depth, a->output_stride, totals, width, a->rows, 1);
        SIMD(transpose)(a->state + depth + 1, a->output_stride, largest, width, a->rows, 1);
    } else {
        memset(b.results, 0, (size_t)(depth * width) * sizeof(float));
    }
    for (int64_t key = 0, count = 0; key < a->count; key += count) {
        count = cpu_ceil_div(a->count - key, cpu_ceil_div(a->count - key, CPU_ATTENDED_KEYS));
        attend_to_keys(&b, key, count);
    }
    if (a->is_step) {
        SIMD(transpose)(totals, width, a->output + depth, a->output_stride, 1, a->rows);
        SIMD(transpose)(largest, width, a->output + depth + 1, a->output_stride, 1, a->rows);
    }
    EACH(part, PANEL_VECTORS) factors[part] = a->is_step || !a->count ? splat(1) : 1 / b.totals[part];
    from_lanes(&b, factors);
}

/* ---- A lone query ---- */

void SIMD(attend_alone)(const cpu_attention *a) {
    const int64_t depth = a->depth;
    float total = a->state ? a->state[depth] : 0, largest = a->state ? a->state[depth + 1] : -FLT_MAX;
    for (int64_t i = 0; i < depth; i++) a->output[i] = a->state ? a->state[i] : 0;
    for (int64_t key = 0; key < a->count; key += CPU_ATTENDED_KEYS) {
        const int64_t count = cpu_min(a->count - key, CPU_ATTENDED_KEYS);
        float weights[CPU_ATTENDED_KEYS + 1];
        const float *values[CPU_ATTENDED_KEYS + 1];
        SIMD(dot)
        (&(cpu_product){count, 1, depth, 1, a->keys + key * a->stride, a->stride, .panels = a->queries,
                        .target = {weights, 0, 0, 1, &(cpu_epilogue){0}}});
        SIMD(rescale)(weights, count, 0, a->scale, NULL, NULL, weights);
        const cpu_operand scores = {weights, 0, false};
        for (int i = 0; i < 2 && a->masks[i].data; i++) {
            SIMD(combine)(CPU_ADD, scores, part_from(a->masks[i], 0, key), 1, count, weights, 0);
        }
        const float before = largest;
        largest = (float)cpu_fold_join(CPU_MAXIMUM, largest, SIMD(fold_row)(CPU_MAXIMUM, weights, count, 0));
        for (int64_t i = 0; i < count; i++) values[i] = a->values + (key + i) * a->stride;
        values[count] = a->output; /* what has been gathered is one more value */
        weights[count] = power_at_most_one(splat((before - largest) * LOG2_E))[0];
        total = total * weights[count] + SIMD(exponentiate)(weights, count, 1, largest, weights);
        SIMD(blend)(values, weights, count + 1, depth, a->output);
    }
    if (a->is_step)
        a->output[depth] = total, a->output[depth + 1] = largest;
    else if (a->count)
        SIMD(rescale)(a->output, depth, 0, 1 / total, NULL, NULL, a->output);
}
