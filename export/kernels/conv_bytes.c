#include "byte_layer.h"

/* The weights of a group are [block of 4 filters][tap][channels]. Those of a tap are [4 channels at a time][filter][4],
 * and then [each channel that is left][filter]. */
void model_conv_bytes(const model_byte_layer *layer, const model_window *window, const void *input, void *output);
void model_add_taps(const model_byte_layer *layer, const uint8_t *x, int32_t step, const int8_t *w, int32_t count,
                    int32_t sums[4]);

/* ---- Definitions ---- */

/* Adds to the sums of a block of filters the products of `count` taps, whose inputs lie `step` apart. It is not
 * static, so that compilers leave it a function, with all the registers to itself. */
void model_add_taps(const model_byte_layer *layer, const uint8_t *x, int32_t step, const int8_t *w, int32_t count,
                    int32_t sums[BLOCK]) {
    int32_t s0 = sums[0], s1 = sums[1], s2 = sums[2], s3 = sums[3];
    for (; count > 0; count--) {
        const uint8_t *const end_of_words = x + (layer->inputs & ~3);
#ifdef MODEL_USES_DSP
        const uint32_t flips = (uint32_t)layer->flip * 0x01010101U, offsets = (uint16_t)-layer->input_zero * 0x10001U;
#define ADD_WORD(sum, filter)                                                                                          \
    do {                                                                                                               \
        const halves weights = signed_halves(word_at(w + 4 * (filter)));                                               \
        MULTIPLY_ADD("smlad", sum, values.even, weights.even);                                                         \
        MULTIPLY_ADD("smlad", sum, values.odd, weights.odd);                                                           \
    } while (0)
        for (; x != end_of_words; x += 4, w += 4 * BLOCK) {
            const halves values = offset_halves(word_at(x) ^ flips, offsets);
            ADD_WORD(s0, 0);
            ADD_WORD(s1, 1);
            ADD_WORD(s2, 2);
            ADD_WORD(s3, 3);
        }
#else
        for (; x != end_of_words; x += 4, w += 4 * BLOCK) {
            for (int i = 0; i < 4; i++) {
                const int32_t value = (x[i] ^ layer->flip) - layer->input_zero;
                s0 += value * w[i], s1 += value * w[4 + i], s2 += value * w[8 + i], s3 += value * w[12 + i];
            }
        }
#endif
        for (int32_t left = layer->inputs & 3; left > 0; left--, w += BLOCK) {
            const int32_t value = (*x++ ^ layer->flip) - layer->input_zero;
            s0 += value * w[0], s1 += value * w[1], s2 += value * w[2], s3 += value * w[3];
        }
        if (count > 1) x += step - layer->inputs;
    }
    sums[0] = s0, sums[1] = s1, sums[2] = s2, sums[3] = s3;
}

/* What the zero points of the weights multiply. */
static int32_t sum_of_patch(const model_byte_layer *layer, const model_window *window, const patch *p,
                            const uint8_t *x) {
    int32_t sum = 0;
    for (int32_t row = p->rows.first; row < p->rows.end; row++)
        for (int32_t column = p->columns.first; column < p->columns.end; column++) {
            const uint8_t *pixel = x + pixel_under(window, p, row, column) * layer->groups * layer->inputs;
            for (int32_t i = 0; i < layer->inputs; i++) sum += (pixel[i] ^ layer->flip) - layer->input_zero;
        }
    return sum;
}

void model_conv_bytes(const model_byte_layer *layer, const model_window *window, const void *input, void *output) {
    const int32_t channels = layer->groups * layer->inputs, tap_bytes = BLOCK * layer->inputs;
    for (int32_t pixel = 0, at = 0; pixel < output_pixels(window); pixel++) {
        const patch p = patch_at(window, pixel);
        const int8_t *w = layer->weights;
        for (int32_t group = 0, filter = 0; group < layer->groups; group++) {
            const uint8_t *x = (const uint8_t *)input + group * layer->inputs;
            const int32_t total = layer->weight_zeros ? sum_of_patch(layer, window, &p, x) : 0;
            for (int32_t left = layer->outputs; left > 0; left -= BLOCK) {
                const int32_t count = left < BLOCK ? left : BLOCK;
                int32_t sums[BLOCK];
                sums[0] = sums[1] = sums[2] = sums[3] = 0;
                for (int32_t i = 0; total && i < count; i++) sums[i] = -total * layer->weight_zeros[filter + i];
                for (int32_t row = p.rows.first; row < p.rows.end && p.columns.first < p.columns.end; row++)
                    model_add_taps(layer, x + pixel_under(window, &p, row, p.columns.first) * channels,
                                   window->columns.dilation * channels,
                                   w + (row * window->columns.kernel + p.columns.first) * tap_bytes,
                                   p.columns.end - p.columns.first, sums);
                store_sums(layer, sums, filter, count, output, at);
                w += window->rows.kernel * window->columns.kernel * tap_bytes;
                filter += count;
                at += count;
            }
        }
    }
}
