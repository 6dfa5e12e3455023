#include "simd/requantize.h"

enum { PIXELS = CPU_DEPTHWISE_PIXELS, WIDEST = 7 };

/* How a vector of outputs finds its inputs. */
typedef enum { OWN_CHANNELS, UNSIGNED_BYTES, SIGNED_BYTES, SEVERAL_GROUPS, ONE_GROUP } mixing;

TEMPLATE bool in_bytes(mixing mix) { return mix == UNSIGNED_BYTES || mix == SIGNED_BYTES; }

/* For each of `count` channels from `channel`, the given member of its group. */
TEMPLATE vector load_member(const void *input, mixing mix, int64_t group, int64_t channel, int64_t member,
                            int64_t count) {
    const float *pixel = input;
    if (in_bytes(mix)) return (vector)load_some_bytes((const uint8_t *)input + channel, count, mix == SIGNED_BYTES);
    if (mix == ONE_GROUP) return splat(pixel[channel + member]);
    const vector own = load_some(pixel + channel, count);
    return mix == OWN_CHANNELS ? own : permute(own, (lane_numbers() & -(int32_t)group) + (int32_t)member);
}

/* Each input is loaded once, and added to every output whose window holds it. */
TEMPLATE void slide_channels(const cpu_depthwise_run *run, int width, int step, mixing mix, int64_t channel,
                             int64_t count) {
    const int span = (PIXELS - 1) * step + width;
    const int64_t group = mix < SEVERAL_GROUPS ? 1 : run->group;
    const float *weights = run->weights + channel * run->lines * group * width;
    const column_terms terms = terms_of(in_bytes(mix) ? run->target.epilogue->integers : NULL, channel, count);
    vector sums[PIXELS];
    UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) sums[pixel] = terms.start;
    for (int64_t member = 0; member < group; member++) {
        for (int64_t line = 0; line < run->lines; line++, weights += (int64_t)width * LANES) {
            vector taps[WIDEST];
            UNROLLED for (int tap = 0; tap < width; tap++) taps[tap] = load(weights + tap * LANES);
            UNROLLED for (int x = 0; x < span; x++) {
                vector input = in_register(
                    load_member(run->inputs[line * span + x], mix, group, run->shift + channel, member, count));
                UNROLLED for (int pixel = 0; pixel < PIXELS; pixel++) {
                    int tap = x - pixel * step;
                    if (tap < 0 || tap >= width) continue;
                    sums[pixel] = in_bytes(mix) ? accumulate_pairs(input, taps[tap], sums[pixel])
                                                : accumulate(input, taps[tap], sums[pixel]);
                }
            }
        }
    }
    cpu_target target = run->target;
    target.offset += channel;
    target.column += channel;
    if (in_bytes(mix))
        requantize_block(sums, PIXELS, 1, &terms, run->pixels, count, target);
    else
        finish_block(sums, PIXELS, 1, run->pixels, count, target);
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

TEMPLATE void slide_own(const cpu_depthwise_run *run, int width, int step) {
    if (!run->target.epilogue->integers)
        slide(run, width, step, OWN_CHANNELS);
    else if (run->is_signed)
        slide(run, width, step, SIGNED_BYTES);
    else
        slide(run, width, step, UNSIGNED_BYTES);
}

#define FORM(width, step, grouped) (((width)*4 + (step)) * 2 + (grouped))

void SIMD(depthwise)(const cpu_depthwise_run *run) {
    switch (FORM(run->width, run->step, run->group > 1)) {
    case FORM(3, 1, true): slide_groups(run, 1); break;
    case FORM(3, 2, true): slide_groups(run, 2); break;
    case FORM(3, 1, false): slide_own(run, 3, 1); break;
    case FORM(3, 2, false): slide_own(run, 3, 2); break;
    case FORM(5, 1, false): slide_own(run, 5, 1); break;
    case FORM(5, 2, false): slide_own(run, 5, 2); break;
    case FORM(7, 1, false): slide_own(run, 7, 1); break;
    default: slide_own(run, 1, 1); break;
    }
}
