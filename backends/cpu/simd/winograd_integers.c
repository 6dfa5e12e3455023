/* Winograd's transforms in integers, at 0, +-1, +-2 and infinity. The filters are multiplied to whole numbers, by 2 for
 * an edge of 2 and by 24 for one of 4. Sums on the way may wrap, since all is exact modulo 2^32: the odd factor is
 * undone by its inverse, and only the result times the even factor has to fit. */
#include "simd/requantize.h"
#include "simd/winograd.h"

enum { PAIR = 2 }; /* vectors of outputs that are finished together */

static const uint32_t THIRD = 0xAAAAAAAB;

TEMPLATE void transform_input(int edge, const halves *d, halves *out) {
    if (edge == 2) {
        SMALL_INPUT_TRANSFORM(d, out);
        return;
    }
    const halves outer_even = d[4] - d[2], outer_odd = d[3] - d[1];
    const halves inner_even = d[4] - 4 * d[2], inner_odd = d[3] - 4 * d[1];
    out[0] = 4 * (d[0] - d[2]) + outer_even;
    out[1] = inner_even + inner_odd;
    out[2] = inner_even - inner_odd;
    out[3] = outer_even + 2 * outer_odd;
    out[4] = outer_even - 2 * outer_odd;
    out[5] = (d[5] - d[3]) - 4 * outer_odd;
}

/* The last filter lacks a factor of 8, so that it fits 16 bits. */
TEMPLATE void transform_output(int edge, const words *m, words *out) {
    if (edge == 2) {
        SMALL_OUTPUT_TRANSFORM(m, out);
        return;
    }
    const words inner_even = m[1] + m[2], inner_odd = m[1] - m[2], outer_even = m[3] + m[4], outer_odd = m[3] - m[4];
    out[0] = m[0] + inner_even + outer_even;
    out[1] = inner_odd + 2 * outer_odd;
    out[2] = inner_even + 4 * outer_even;
    out[3] = inner_odd + 8 * (outer_odd + m[5]);
}

/* Inputs are centred, which halves the largest sum. What is taken, being the same in every pixel, shows only at the
 * position (1, 1). */
TEMPLATE void input_channels(int height, int width, cpu_winograd_tile tile, const uint8_t *const *pixels,
                             bool is_signed, int64_t channel, int64_t count) {
    const uint16_t flip = is_signed ? 128 : 0;
    const uint16_t offset = (uint16_t)(128 * (height == 2 ? 2 : -6) * (width == 2 ? 2 : -6));
    halves half[LARGEST][LARGEST], in[LARGEST], out[LARGEST];
    LOOP(y, height + 2) {
        EACH(x, width + 2) in[x] = load_some_halves(pixels[y * (width + 2) + x] + channel, count) ^ flip;
        EACH(x, width) __builtin_prefetch(beyond(pixels[y * (width + 2) + x + 2] + channel, 2 * width * tile.channels));
        transform_input(width, in, half[y]);
    }
    LOOP(x, width + 2) {
        EACH(y, height + 2) in[y] = half[y][x];
        transform_input(height, in, out);
        if (x == 1) out[1] -= offset;
        EACH(y, height + 2) store(tile.values + (x * (height + 2) + y) * tile.stride + channel / 2, (vector)out[y]);
    }
}

TEMPLATE void input_tile(int height, int width, cpu_winograd_tile tile, const uint8_t *const *pixels, bool is_signed) {
    const int64_t step = (int64_t)2 * LANES;
    int64_t channel = 0;
    for (; channel + step <= tile.channels; channel += step)
        input_channels(height, width, tile, pixels, is_signed, channel, step);
    if (channel < tile.channels)
        input_channels(height, width, tile, pixels, is_signed, channel, (tile.channels - channel) % step);
}

void SIMD(winograd_input_integers)(const cpu_winograd_tile *tile, const uint8_t *const *pixels, bool is_signed) {
#define INPUT_CASE(height, width)                                                                                      \
    case FORM(height, width): input_tile(height, width, *tile, pixels, is_signed); break;
    switch (FORM(tile->height, tile->width)) { CPU_INTEGER_FORMS(INPUT_CASE) }
}

/* For `parts` vectors of channels from `channel`, of which only the last may be short. */
TEMPLATE void output_channels(int height, int width, int parts, cpu_winograd_tile tile, int64_t channel,
                              int64_t valid_rows, int64_t valid_columns, int64_t line, cpu_target target) {
    const uint32_t inverse = (height == 2 ? 1 : THIRD) * (width == 2 ? 1 : THIRD);
    const int shift = height + width - 2;
    const int64_t count = parts > 1 ? (int64_t)parts * LANES : tile.channels - channel;
    column_terms terms[PAIR];
    words half[PAIR][LARGEST][LARGEST], in[LARGEST], out[LARGEST];
    target.offset += channel;
    target.column += channel;
    EACH(part, parts)
    terms[part] = terms_of(target.epilogue->integers, target.column + part * LANES, count - part * LANES);
    LOOP(x, width + 2) {
        EACH(part, parts) {
            const float *values = tile.values + x * (height + 2) * tile.stride + channel + part * LANES;
            EACH(y, height + 2) in[y] = (words)in_register(load(values + y * tile.stride));
            transform_output(height, in, half[part][x]);
        }
    }
    LOOP(y, valid_rows) {
        vector sums[CPU_WIDEST_EDGE * PAIR];
        /* The bytes of the tile after the next. */
        EACH(x, width) __builtin_prefetch(beyond(target.base, target.offset + (2 * width + x) * target.stride), 1);
        EACH(part, parts) {
            EACH(x, width + 2) in[x] = half[part][x][y];
            transform_output(width, in, out);
            EACH(x, width)
            sums[x * parts + part] =
                (vector)((words)((integers)(out[x] * inverse) >> shift) + (words)terms[part].start);
        }
        requantize_block(sums, width, parts, terms, valid_columns, count, target);
        target.offset += line;
    }
}

TEMPLATE void output_tile(int height, int width, cpu_winograd_tile tile, int64_t valid_rows, int64_t valid_columns,
                          int64_t line, cpu_target target) {
    int64_t channel = 0;
    for (; channel + (int64_t)PAIR * LANES <= tile.channels; channel += (int64_t)PAIR * LANES)
        output_channels(height, width, PAIR, tile, channel, valid_rows, valid_columns, line, target);
    for (; channel < tile.channels; channel += LANES)
        output_channels(height, width, 1, tile, channel, valid_rows, valid_columns, line, target);
}

void SIMD(winograd_output_integers)(const cpu_winograd_tile *tile, int64_t height, int64_t width, int64_t line,
                                    const cpu_target *target) {
#define OUTPUT_CASE(rows, columns)                                                                                     \
    case FORM(rows, columns): output_tile(rows, columns, *tile, height, width, line, *target); break;
    switch (FORM(tile->height, tile->width)) { CPU_INTEGER_FORMS(OUTPUT_CASE) }
}
