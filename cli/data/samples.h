/* Converting lines of samples between element types. */
#ifndef CLI_SAMPLES_H
#define CLI_SAMPLES_H

#include "program.h"

/* Elements `first`, `first + stride` and so on of an array. */
typedef struct line {
    void *data;
    fv_dtype dtype;
    int64_t first, stride;
} line;

/* A target sample is `offset` plus a weighted sum of the source's channels. */
typedef struct channel_mix {
    int terms;
    int64_t channels[3];
    double weights[3];
    double offset;
} channel_mix;

/* The source's channel c lies `c * channel_stride` after its line. Reals round to the nearest integer and saturate;
 * an integer that is merely copied and does not fit is refused. */
fv_status convert_line(line source, int64_t channel_stride, const channel_mix *mix, line target, int64_t count);

static inline bool is_real(fv_dtype dtype) { return FV_TYPE(dtype) & FV_FLOAT_TYPES; }
static inline bool is_pixel_type(fv_dtype dtype) { return dtype == FV_U8 || dtype == FV_U16; }
/* The largest value of an integer type, or 1 for a real one. */
double white_of(fv_dtype dtype);

#endif
