#include "samples.h"

#include <math.h>

enum { BATCH = 512 };

double white_of(fv_dtype dtype) {
    if (is_real(dtype) || dtype == FV_BOOL) return 1;
    return ldexp(1, 8 * (int)fv_dtype_size(dtype) - ((FV_TYPE(dtype) & FV_SIGNED_TYPES) != 0)) - 1;
}

/* Rounds and saturates, taking NaN to 0. */
static inline int32_t quantise(double value, double white) {
    const double positive = value > 0 ? value : 0, bounded = positive < white ? positive : white;
    return (int32_t)(bounded + 0.5); /* NOLINT(bugprone-incorrect-roundings): it is not negative */
}

/* The types of images and models have loops of their own, since billions of samples pass through them. */
#define EACH(statement)                                                                                                \
    for (int64_t i = 0, at = samples.first; i < count; i++, at += samples.stride) statement;                           \
    break

static void accumulate(line samples, double weight, int64_t count, double *sums) {
    switch (samples.dtype) {
    case FV_U8: EACH(sums[i] += weight * ((const uint8_t *)samples.data)[at]);
    case FV_U16: EACH(sums[i] += weight * ((const uint16_t *)samples.data)[at]);
    case FV_F32: EACH(sums[i] += weight * ((const float *)samples.data)[at]);
    default: EACH(sums[i] += weight * fv_load_real(samples.data, samples.dtype, at));
    }
}

static void store(line samples, int64_t count, const double *values) {
    const bool real = is_real(samples.dtype);
    switch (samples.dtype) {
    case FV_U8: EACH(((uint8_t *)samples.data)[at] = (uint8_t)quantise(values[i], UINT8_MAX));
    case FV_U16: EACH(((uint16_t *)samples.data)[at] = (uint16_t)quantise(values[i], UINT16_MAX));
    case FV_F32: EACH(((float *)samples.data)[at] = (float)values[i]);
    default: EACH(fv_store_real(samples.data, samples.dtype, at, real ? values[i] : round(values[i])));
    }
}

static line moved(line samples, int64_t distance) {
    samples.first += distance;
    return samples;
}

static fv_status copy_integers(line source, line target, int64_t count) {
    const bool sign_changes = (source.dtype == FV_U64) != (target.dtype == FV_U64);
    for (int64_t i = 0; i < count; i++) {
        const int64_t from = source.first + i * source.stride, to = target.first + i * target.stride;
        const int64_t value = fv_load_integer(source.data, source.dtype, from);
        fv_store_integer(target.data, target.dtype, to, value);
        FV_REQUIRE(fv_load_integer(target.data, target.dtype, to) == value && !(sign_changes && value < 0),
                   "the value %.0f does not fit %s", fv_load_real(source.data, source.dtype, from),
                   fv_dtype_name(target.dtype));
    }
    return FV_OK;
}

fv_status convert_line(line source, int64_t channel_stride, const channel_mix *mix, line target, int64_t count) {
    const bool copies = mix->terms == 1 && mix->weights[0] == 1 && mix->offset == 0;
    const bool pixels_fit = is_pixel_type(source.dtype) && white_of(source.dtype) <= white_of(target.dtype);
    if (copies && !pixels_fit && !is_real(source.dtype) && !is_real(target.dtype))
        return copy_integers(moved(source, mix->channels[0] * channel_stride), target, count);

    double values[BATCH];
    for (int64_t done = 0; done < count; done += BATCH) {
        const int64_t batch = fv_min(BATCH, count - done);
        for (int64_t i = 0; i < batch; i++) values[i] = mix->offset;
        for (int term = 0; term < mix->terms; term++)
            accumulate(moved(source, done * source.stride + mix->channels[term] * channel_stride), mix->weights[term],
                       batch, values);
        store(moved(target, done * target.stride), batch, values);
    }
    return FV_OK;
}
