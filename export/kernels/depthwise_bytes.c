#include "byte_layer.h"

/* For a multiple of 4 groups, each of one channel, whose weights are [tap][channel] and have no zero points. */
void model_depthwise_bytes(const model_byte_layer *layer, const model_window *window, const void *input, void *output);

/* ---- Definitions ---- */

/* Of four channels. */
static void sum_depthwise(const model_byte_layer *layer, const model_window *window, const patch *p, const uint8_t *x,
                          const int8_t *w, int32_t sums[BLOCK]) {
    const int32_t channels = layer->groups, x_step = window->columns.dilation * channels;
    int32_t s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#ifdef MODEL_USES_DSP
    const uint32_t flips = (uint32_t)layer->flip * 0x01010101U, offsets = (uint16_t)-layer->input_zero * 0x10001U;
#endif
    for (int32_t row = p->rows.first; row < p->rows.end; row++) {
        int32_t from = pixel_under(window, p, row, p->columns.first) * channels;
        int32_t tap = (row * window->columns.kernel + p->columns.first) * channels;
        for (int32_t left = p->columns.end - p->columns.first; left > 0; left--, from += x_step, tap += channels) {
#ifdef MODEL_USES_DSP
            const halves values = offset_halves(word_at(x + from) ^ flips, offsets);
            const halves weights = signed_halves(word_at(w + tap));
            MULTIPLY_ADD("smlabb", s0, values.even, weights.even);
            MULTIPLY_ADD("smlabb", s1, values.odd, weights.odd);
            MULTIPLY_ADD("smlatt", s2, values.even, weights.even);
            MULTIPLY_ADD("smlatt", s3, values.odd, weights.odd);
#else
            s0 += ((x[from] ^ layer->flip) - layer->input_zero) * w[tap];
            s1 += ((x[from + 1] ^ layer->flip) - layer->input_zero) * w[tap + 1];
            s2 += ((x[from + 2] ^ layer->flip) - layer->input_zero) * w[tap + 2];
            s3 += ((x[from + 3] ^ layer->flip) - layer->input_zero) * w[tap + 3];
#endif
        }
    }
    sums[0] = s0, sums[1] = s1, sums[2] = s2, sums[3] = s3;
}

void model_depthwise_bytes(const model_byte_layer *layer, const model_window *window, const void *input, void *output) {
    for (int32_t pixel = 0; pixel < output_pixels(window); pixel++) {
        const patch p = patch_at(window, pixel);
        for (int32_t channel = 0; channel < layer->groups; channel += BLOCK) {
            int32_t sums[BLOCK];
            sum_depthwise(layer, window, &p, (const uint8_t *)input + channel, layer->weights + channel, sums);
            store_sums(layer, sums, channel, BLOCK, output, pixel * layer->groups + channel);
        }
    }
}
