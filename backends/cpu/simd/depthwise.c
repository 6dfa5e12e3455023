#include "simd/epilogue.h"

enum { PIXELS = CPU_DEPTHWISE_PIXELS, WIDEST = 7 };

/* Each input is loaded once, and added to every output whose window holds it. */
TEMPLATE void slide_channels(const cpu_depthwise_run *run, int width, int step, int64_t channel, int64_t count) {
    const int span = (PIXELS - 1) * step + width;
    const float *weights = run->weights + channel * run->lines * width;
    vector sums[PIXELS];
    UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = (vector){0};
    for (int64_t line = 0; line < run->lines; line++, weights += (int64_t)width * LANES) {
        vector taps[WIDEST];
        UNROLLED for (int tap = 0; tap < width; tap++) taps[tap] = load(weights + tap * LANES);
        UNROLLED for (int x = 0; x < span; x++) {
            vector input = in_register(load_some(run->inputs[line * span + x] + channel, count));
            UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
                int tap = x - pixel * step;
                if (tap >= 0 && tap < width) sums[pixel] = accumulate(input, taps[tap], sums[pixel]);
            }
        }
    }
    cpu_target target = run->target;
    target.offset += channel;
    target.column += channel;
    finish_block(sums, PIXELS, 1, run->pixels, count, target);
}

TEMPLATE void slide(const cpu_depthwise_run *shared, int width, int step) {
    const cpu_depthwise_run run = *shared;
    int64_t channel = 0;
    for (; channel + LANES <= run.channels; channel += LANES) slide_channels(&run, width, step, channel, LANES);
    if (channel < run.channels) slide_channels(&run, width, step, channel, (run.channels - channel) % LANES);
}

void SIMD(depthwise)(const cpu_depthwise_run *run) {
    switch (run->width * 10 + run->step) {
    case 31: slide(run, 3, 1); break;
    case 32: slide(run, 3, 2); break;
    case 51: slide(run, 5, 1); break;
    case 52: slide(run, 5, 2); break;
    case 71: slide(run, 7, 1); break;
    default: slide(run, 1, 1); break;
    }
}
