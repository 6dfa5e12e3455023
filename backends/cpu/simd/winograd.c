/* Winograd's transforms. F(2, 3) interpolates at 0, 1, -1 and infinity. F(4, 3) interpolates at 0, +-1/sqrt(2),
 * +-sqrt(2) and infinity, which loses far less precision than the customary +-1 and +-2. */
#include "simd/winograd.h"
#include "simd/epilogue.h"

enum { LARGEST = 6 };
static const float ROOT = 1.41421356F, HALF_ROOT = 0.70710678F;

TEMPLATE vector scale_add(float scale, vector x, vector y) { return multiply_add(splat(scale), x, y); }

TEMPLATE void transform_input(int edge, const vector *d, vector *out) {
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

/* Kept as a loop: unrolled, its dozens of addresses would be hoisted and spilled. */
#define LOOP(index, count) _Pragma("GCC unroll 1") for (int64_t index = 0; index < (count); index++)

TEMPLATE void input_channels(int edge, cpu_winograd_tile tile, const float *const *pixels, int64_t channel,
                             int64_t count) {
    const int size = edge + 2;
    vector half[LARGEST][LARGEST], in[LARGEST], out[LARGEST];
    LOOP(y, size) {
        EACH(x, size) in[x] = in_register(load_some(pixels[y * size + x] + channel, count));
        transform_input(edge, in, half[y]);
    }
    LOOP(x, size) {
        EACH(y, size) in[y] = in_register(half[y][x]);
        transform_input(edge, in, out);
        EACH(y, size) store(tile.values + (x * size + y) * tile.stride + channel, out[y]);
    }
}

TEMPLATE void input_tile(int edge, cpu_winograd_tile tile, const float *const *pixels) {
    int64_t channel = 0;
    for (; channel + LANES <= tile.channels; channel += LANES) input_channels(edge, tile, pixels, channel, LANES);
    if (channel < tile.channels) input_channels(edge, tile, pixels, channel, tile.channels - channel);
}

void SIMD(winograd_input)(const cpu_winograd_tile *tile, const float *const *pixels) {
    if (tile->edge == 2)
        input_tile(2, *tile, pixels);
    else
        input_tile(4, *tile, pixels);
}

TEMPLATE void output_tile(int edge, cpu_winograd_tile tile, int64_t height, int64_t width, int64_t line,
                          cpu_target target) {
    const int size = edge + 2;
    for (int64_t channel = 0; channel < tile.channels; channel += LANES) {
        vector half[LARGEST][LARGEST], in[LARGEST], out[LARGEST];
        LOOP(x, size) {
            EACH(y, size) in[y] = in_register(load(tile.values + (x * size + y) * tile.stride + channel));
            transform_output(edge, in, half[x]);
        }
        cpu_target row = target;
        row.offset += channel;
        row.column += channel;
        LOOP(y, height) {
            EACH(x, size) in[x] = half[x][y];
            transform_output(edge, in, out);
            finish_block(out, edge, 1, width, tile.channels - channel, row);
            row.offset += line;
        }
    }
}

void SIMD(winograd_output)(const cpu_winograd_tile *tile, int64_t height, int64_t width, int64_t line,
                           const cpu_target *target) {
    if (tile->edge == 2)
        output_tile(2, *tile, height, width, line, *target);
    else
        output_tile(4, *tile, height, width, line, *target);
}

TEMPLATE void filter_tile(int edge, cpu_winograd_tile tile, const float *filters) {
    const int size = edge + 2;
    for (int64_t channel = 0; channel < tile.channels; channel += LANES) {
        vector half[3][LARGEST], in[3], out[LARGEST];
        LOOP(y, 3) {
            EACH(x, 3) in[x] = load_some(filters + (y * 3 + x) * tile.channels + channel, tile.channels - channel);
            transform_filter(edge, in, half[y]);
        }
        LOOP(x, size) {
            EACH(y, 3) in[y] = half[y][x];
            transform_filter(edge, in, out);
            EACH(y, size) store(tile.values + (x * size + y) * tile.stride + channel, out[y]);
        }
    }
}

void SIMD(winograd_filter)(const cpu_winograd_tile *tile, const float *filters) {
    if (tile->edge == 2)
        filter_tile(2, *tile, filters);
    else
        filter_tile(4, *tile, filters);
}
