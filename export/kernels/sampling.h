#pragma once
#include "base.h"

/* An axis of the output, each of whose positions takes `taps` of the input's. A list of axes runs from the innermost
 * out, and ends with one of extent 0. What lies inside the innermost is a block, which is taken as it is. */
typedef struct model_sampling {
    int32_t extent, step, taps; /* the step is the input's, in blocks */
    const int32_t *sources;     /* [position][tap], with -1 for what is outside; NULL if nothing moves */
    const float *weights;       /* likewise; NULL for 1 */
} model_sampling;

/* ---- Definitions ---- */

static inline int32_t count_blocks(const model_sampling *axes) {
    int32_t count = 1;
    for (; axes->extent; axes++) count *= axes->extent;
    return count;
}

/* The block of the input under a tap of a block of the output, or -1. Taps are counted over all axes together. */
static inline int32_t sampled_block(const model_sampling *axes, int32_t block, int32_t tap, float *weight) {
    int32_t source = 0;
    for (*weight = 1; axes->extent; block /= axes->extent, tap /= axes->taps, axes++) {
        const int32_t entry = block % axes->extent * axes->taps + tap % axes->taps;
        if (axes->sources && axes->sources[entry] < 0) return -1;
        source += (axes->sources ? axes->sources[entry] : entry) * axes->step;
        if (axes->weights) *weight *= axes->weights[entry];
    }
    return source;
}
