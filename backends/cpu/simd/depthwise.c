#include "simd/epilogue.h"

enum { PIXELS = CPU_DEPTHWISE_PIXELS, WIDEST = 7 };

/* How a vector of outputs finds its inputs. */
typedef enum { OWN_CHANNELS, SEVERAL_GROUPS, ONE_GROUP } mixing;

/* For each of `count` channels from `channel`, the given member of its group. */
TEMPLATE vector load_member(const float *pixel, mixing mix, int64_t group, int64_t channel, int64_t member,
                            int64_t count) {
    if (mix == ONE_GROUP) return splat(pixel[channel + member]);
    const vector own = load_some(pixel + channel, count);
    return mix == OWN_CHANNELS ? own : permute(own, (lane_numbers() & -(int32_t)group) + (int32_t)member);
}

/* Each input is loaded once, and added to every output whose window holds it. */
TEMPLATE void slide_channels(const cpu_depthwise_run *run, int width, int step, mixing mix, int64_t channel,
                             int64_t count) {
    const int span = (PIXELS - 1) * step + width;
    const int64_t group = mix == OWN_CHANNELS ? 1 : run->group;
    const float *weights = run->weights + channel * run->lines * group * width;
    vector sums[PIXELS];
    UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = (vector){0};
    for (int64_t member = 0; member < group; member++) {
        for (int64_t line = 0; line < run->lines; line++, weights += (int64_t)width * LANES) {
            vector taps[WIDEST];
            UNROLLED for (int tap = 0; tap < width; tap++) taps[tap] = load(weights + tap * LANES);
            UNROLLED for (int x = 0; x < span; x++) {
                vector input = in_register(
                    load_member(run->inputs[line * span + x], mix, group, run->shift + channel, member, count));
                UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
                    int tap = x - pixel * step;
                    if (tap >= 0 && tap < width) sums[pixel] = accumulate(input, taps[tap], sums[pixel]);
                }
            }
        }
    }
    cpu_target target = run->target;
    target.offset += channel;
    target.column += channel;
    if (mix == OWN_CHANNELS && target.epilogue->integers) {
        UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] =
            (vector) __builtin_convertvector(sums[pixel], integers);
        finish_slowly(SIMD(requantize), sums, PIXELS, 1, run->pixels, count, target);
    } else {
        finish_block(sums, PIXELS, 1, run->pixels, count, target);
    }
}

TEMPLATE void slide(const cpu_depthwise_run *shared, int width, int step, mixing mix) {
    const cpu_depthwise_run run = *shared;
    int64_t channel = 0;
    for (; channel + LANES <= run.channels; channel += LANES) slide_channels(&run, width, step, mix, channel, LANES);
    if (mix != ONE_GROUP && channel < run.channels)
        slide_channels(&run, width, step, mix, channel, (run.channels - channel) % LANES);
}

TEMPLATE void slide_groups(const cpu_depthwise_run *run, int step) {
    if (LANES > 4 && run->group < LANES)
        slide(run, 3, step, SEVERAL_GROUPS);
    else
        slide(run, 3, step, ONE_GROUP);
}

#define FORM(width, step, grouped) (((width)*4 + (step)) * 2 + (grouped))

void SIMD(depthwise)(const cpu_depthwise_run *run) {
    switch (FORM(run->width, run->step, run->group > 1)) {
    case FORM(3, 1, true): slide_groups(run, 1); break;
    case FORM(3, 2, true): slide_groups(run, 2); break;
    case FORM(3, 1, false): slide(run, 3, 1, OWN_CHANNELS); break;
    case FORM(3, 2, false): slide(run, 3, 2, OWN_CHANNELS); break;
    case FORM(5, 1, false): slide(run, 5, 1, OWN_CHANNELS); break;
    case FORM(5, 2, false): slide(run, 5, 2, OWN_CHANNELS); break;
    case FORM(7, 1, false): slide(run, 7, 1, OWN_CHANNELS); break;
    default: slide(run, 1, 1, OWN_CHANNELS); break;
    }
}
