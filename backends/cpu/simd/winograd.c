/* Winograd's transforms. F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) interpolates at 0, +-1/sqrt(2),
 * +-sqrt(2) and infinity, which loses far less precision than the customary +-1 and +-2. F(4, 4) interpolates
 * at the LONG_POINTS, their negatives and infinity. */
#include "simd/winograd.h"
#include "simd/epilogue.h"
#include "simd/quad.h"

enum { CHAINS = 3 /* of additions to the energy */ };
static const float ROOT = 1.41421356F, HALF_ROOT = 0.70710678F;

TEMPLATE vector scale_add(float scale, vector x, vector y) { return multiply_add(splat(scale), x, y); }

/* ---- Along one axis. In place of an edge, LONG stands for F(4, 4). ---- */

enum { LONG = 5, MOST_POINTS = 7, PAIRS = 3 };
static const float LONG_POINTS[PAIRS] = {1.0F / 3, 0.75F, 2};

#define ALL_FORMS(X) CPU_WINOGRAD_FORMS(X) X(1, LONG)

TEMPLATE int size_of(int edge) { return edge == 1 ? 1 : edge + 2; }
TEMPLATE int outputs_of(int edge) { return edge == LONG ? CPU_LONG_SPAN : edge; }
TEMPLATE int taps_of(int edge) { return size_of(edge) - outputs_of(edge) + 1; }

static int form_of(const cpu_winograd_tile *tile) {
    return FORM(tile->height, tile->span == CPU_LONG_SPAN ? LONG : tile->width);
}

TEMPLATE float square_of(int pair) { return LONG_POINTS[pair % PAIRS] * LONG_POINTS[pair % PAIRS]; }

TEMPLATE void transform_long_input(const vector *d, vector *out) {
    EACH(i, PAIRS) {
        const float sum = square_of(i + 1) + square_of(i + 2), product = square_of(i + 1) * square_of(i + 2);
        const vector even = scale_add(product, d[0], scale_add(-sum, d[2], d[4]));
        const vector odd = scale_add(product, d[1], scale_add(-sum, d[3], d[5]));
        out[2 * i] = scale_add(LONG_POINTS[i], even, odd);
        out[2 * i + 1] = scale_add(-LONG_POINTS[i], even, odd);
    }
    const float a = square_of(0), b = square_of(1), c = square_of(2);
    out[6] = scale_add(-a * b * c, d[0], scale_add(a * b + b * c + a * c, d[2], scale_add(-a - b - c, d[4], d[6])));
}

TEMPLATE void transform_long_filter(const vector *g, vector *out) {
    EACH(i, PAIRS) {
        const float square = square_of(i), point = LONG_POINTS[i];
        const float slope = 2 * point * (square - square_of(i + 1)) * (square - square_of(i + 2));
        const vector even = scale_add(square, g[2], g[0]), odd = scale_add(square, g[3], g[1]);
        out[2 * i] = scale_add(point, odd, even) * (1 / slope);
        out[2 * i + 1] = scale_add(-point, odd, even) * (-1 / slope);
    }
    out[6] = g[3];
}

TEMPLATE void transform_long_output(const vector *m, vector *out) {
    EACH(i, PAIRS) {
        const vector even = m[2 * i] + m[2 * i + 1], odd = m[2 * i] - m[2 * i + 1];
        out[0] = i ? out[0] + even : even;
        out[1] = i ? scale_add(LONG_POINTS[i], odd, out[1]) : odd * LONG_POINTS[i];
        out[2] = i ? scale_add(square_of(i), even, out[2]) : even * square_of(i);
        out[3] = scale_add(square_of(i) * LONG_POINTS[i], odd, i ? out[3] : m[6]);
    }
}

TEMPLATE void transform_input(int edge, const vector *d, vector *out) {
    if (edge == LONG) {
        transform_long_input(d, out);
        return;
    }
    if (edge == 2) {
        SMALL_INPUT_TRANSFORM(d, out);
        return;
    }
    vector inner_even = scale_add(-2, d[2], d[4]), inner_odd = scale_add(-2, d[1], d[3]);
    vector outer_even = scale_add(-0.5F, d[2], d[4]), outer_odd = scale_add(-0.5F, d[1], d[3]);
    out[0] = scale_add(-2.5F, d[2], d[0] + d[4]);
    out[1] = scale_add(HALF_ROOT, inner_odd, inner_even);
    out[2] = scale_add(-HALF_ROOT, inner_odd, inner_even);
    out[3] = scale_add(ROOT, outer_odd, outer_even);
    out[4] = scale_add(-ROOT, outer_odd, outer_even);
    out[5] = scale_add(-2.5F, d[3], d[1] + d[5]);
}

TEMPLATE void transform_filter(int edge, const vector *g, vector *out) {
    if (edge == LONG) {
        transform_long_filter(g, out);
        return;
    }
    out[0] = g[0];
    out[edge + 1] = g[2];
    if (edge == 2) {
        out[1] = (g[0] + g[2] + g[1]) * 0.5F;
        out[2] = (g[0] + g[2] - g[1]) * 0.5F;
        return;
    }
    vector inner = scale_add(0.5F, g[2], g[0]), outer = scale_add(2, g[2], g[0]);
    out[1] = scale_add(HALF_ROOT, g[1], inner) * (-2.0F / 3);
    out[2] = scale_add(-HALF_ROOT, g[1], inner) * (-2.0F / 3);
    out[3] = scale_add(ROOT, g[1], outer) * (1.0F / 6);
    out[4] = scale_add(-ROOT, g[1], outer) * (1.0F / 6);
}

TEMPLATE void transform_output(int edge, const vector *m, vector *out) {
    if (edge == LONG) {
        transform_long_output(m, out);
        return;
    }
    if (edge == 2) {
        SMALL_OUTPUT_TRANSFORM(m, out);
        return;
    }
    vector inner_even = m[1] + m[2], inner_odd = m[1] - m[2];
    vector outer_even = m[3] + m[4], outer_odd = m[3] - m[4];
    out[0] = m[0] + inner_even + outer_even;
    out[1] = scale_add(ROOT, outer_odd, inner_odd * HALF_ROOT);
    out[2] = scale_add(2, outer_even, inner_even * 0.5F);
    out[3] = scale_add(2 * ROOT, outer_odd, scale_add(HALF_ROOT / 2, inner_odd, m[5]));
}

/* ---- Tiles ---- */

TEMPLATE void load_row(int width, const float *const *pixels, int64_t channel, int64_t count, float scale, bool fetches,
                       int64_t ahead, vector *energies, vector *out) {
    vector in[MOST_POINTS];
    EACH(x, width + 2) in[x] = in_register(load_some(pixels[x] + channel, count));
    if (fetches) EACH(x, width) __builtin_prefetch(beyond(pixels[x + 2] + channel, ahead));
    if (__builtin_expect(scale != 1, 0)) EACH(x, width + 2) in[x] *= scale;
    EACH(x, width + 2) energies[x % CHAINS] = multiply_add(in[x], in[x], energies[x % CHAINS]);
    transform_input(width, in, out);
}

TEMPLATE void input_channels(int height, int width, cpu_winograd_tile tile, const float *const *pixels, int64_t channel,
                             int64_t count, vector *energies) {
    const int rows = size_of(height), columns = size_of(width);
    const int64_t ahead = tile.ahead * (int64_t)sizeof(float);
    vector half[LARGEST][LARGEST], in[LARGEST], out[MOST_POINTS];
    float *values = tile.values + channel;
    channel += tile.shift;
    if (height == 1) {
        load_row(width, pixels, channel, count, tile.scale, false, 0, energies, out);
        EACH(x, columns) store_some(values + x * tile.stride, out[x], count);
        return;
    }
    LOOP(y, rows) load_row(width, pixels + y * columns, channel, count, tile.scale, true, ahead, energies, half[y]);
    LOOP(x, columns) {
        EACH(y, rows) in[y] = in_register(half[y][x]);
        transform_input(height, in, out);
        EACH(y, rows) store_some(values + (x * rows + y) * tile.stride, out[y], count);
    }
}

TEMPLATE float input_tile(int height, int width, cpu_winograd_tile tile, const float *const *pixels, int64_t slices,
                          int64_t step) {
    vector energies[CHAINS] = {0};
    for (; slices; slices--, pixels += size_of(height) * size_of(width), tile.values += step) {
        int64_t channel = 0;
        for (; channel + LANES <= tile.channels; channel += LANES)
            input_channels(height, width, tile, pixels, channel, LANES, energies);
        if (channel < tile.channels)
            input_channels(height, width, tile, pixels, channel, (tile.channels - channel) % LANES, energies);
    }
    const quad sum = sum_of_quads(energies[0] + energies[1] + energies[2]);
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

float SIMD(winograd_input)(const cpu_winograd_tile *tile, const float *const *pixels, int64_t slices, int64_t step) {
#define INPUT_CASE(height, width)                                                                                      \
    case FORM(height, width): return input_tile(height, width, *tile, pixels, slices, step);
    switch (form_of(tile)) { ALL_FORMS(INPUT_CASE) }
    return 0;
}

void SIMD(add_energies)(const float *const pixels[CPU_PROBES], int64_t channels, float scale, float sums[CPU_PROBES]) {
    vector energies[CPU_PROBES] = {0};
    quad parts[CPU_PROBES];
    for (int64_t channel = 0; channel < channels; channel += LANES) {
        EACH(i, CPU_PROBES) {
            const vector value = load_some(pixels[i] + channel, channels - channel) * scale;
            energies[i] = multiply_add(value, value, energies[i]);
        }
    }
    EACH(i, CPU_PROBES) parts[i] = sum_of_quads(energies[i]);
    transpose_quads(parts);
    *(quad *)sums += (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

/* The first `valid_rows` by `valid_columns` outputs. */
TEMPLATE void output_tile(int height, int width, cpu_winograd_tile tile, int64_t valid_rows, int64_t valid_columns,
                          int64_t line, cpu_target target) {
    const int rows = size_of(height), columns = size_of(width);
    for (int64_t channel = 0; channel < tile.channels; channel += LANES) {
        vector half[LARGEST][LARGEST], in[MOST_POINTS], out[LARGEST];
        if (height > 1) {
            LOOP(x, columns) {
                EACH(y, rows) in[y] = in_register(load(tile.values + (x * rows + y) * tile.stride + channel));
                transform_output(height, in, half[x]);
            }
        }
        cpu_target row = target;
        row.offset += channel;
        row.column += channel;
        LOOP(y, valid_rows) {
            EACH(x, columns) in[x] = height > 1 ? half[x][y] : load(tile.values + x * tile.stride + channel);
            transform_output(width, in, out);
            if (__builtin_expect(tile.scale != 1, 0)) EACH(x, outputs_of(width)) out[x] *= tile.scale;
            finish_block(out, outputs_of(width), 1, valid_columns, tile.channels - channel, row);
            row.offset += line;
        }
    }
}

void SIMD(winograd_output)(const cpu_winograd_tile *tile, int64_t height, int64_t width, int64_t line,
                           const cpu_target *target) {
#define OUTPUT_CASE(rows, columns)                                                                                     \
    case FORM(rows, columns): output_tile(rows, columns, *tile, height, width, line, *target); break;
    switch (form_of(tile)) { ALL_FORMS(OUTPUT_CASE) }
}

TEMPLATE void filter_tile(int height, int width, cpu_winograd_tile tile, const float *const *taps) {
    const int rows = size_of(height), columns = size_of(width);
    for (int64_t channel = 0; channel < tile.channels; channel += LANES) {
        vector half[3][MOST_POINTS], in[CPU_LONG_SPAN], out[LARGEST];
        LOOP(y, rows - height + 1) {
            EACH(x, taps_of(width)) in[x] = load_some(taps[y * 3 + x] + channel, tile.channels - channel);
            transform_filter(width, in, half[y]);
        }
        LOOP(x, columns) {
            out[0] = half[0][x];
            if (height > 1) {
                EACH(y, 3) in[y] = half[y][x];
                transform_filter(height, in, out);
            }
            EACH(y, rows) store(tile.values + (x * rows + y) * tile.stride + channel, out[y]);
        }
    }
}

void SIMD(winograd_filter)(const cpu_winograd_tile *tile, const float *const *taps) {
#define FILTER_CASE(height, width)                                                                                     \
    case FORM(height, width): filter_tile(height, width, *tile, taps); break;
    switch (form_of(tile)) { ALL_FORMS(FILTER_CASE) }
}
