/* Random geometry for convolutions and pools, awkward on purpose: pads wider than the kernel, strides that skip. */
#ifndef TEST_WINDOWS_H
#define TEST_WINDOWS_H

#include "support/locality.h"

enum { MOST_AXES = 4 };

typedef struct geometry {
    int64_t rank, auto_pad;
    int64_t input[MOST_AXES], kernel[MOST_AXES], strides[MOST_AXES], dilations[MOST_AXES], pads[2 * MOST_AXES];
} geometry;

#define GEOMETRY_ATTRS(g)                                                                                              \
    .auto_pad = (g).auto_pad, .kernel_shape = {(g).rank, (g).kernel}, .strides = {(g).rank, (g).strides},              \
    .dilations = {(g).rank, (g).dilations}, .pads = {2 * (g).rank, (g).pads}

/* Valid for a transposed convolution too. */
static inline geometry random_geometry(uint64_t *seed, int64_t rank) {
    geometry g = {rank, random_below(seed, 2) ? FV_NOTSET : random_below(seed, 4)};
    const int64_t reach = rank > 2 ? 2 : 4;
    for (int64_t i = 0; i < rank; i++) {
        g.kernel[i] = random_between(seed, 1, reach);
        g.strides[i] = random_between(seed, 1, reach);
        g.dilations[i] = random_between(seed, 1, 2);
        const int64_t span = (g.kernel[i] - 1) * g.dilations[i] + 1;
        g.input[i] = random_between(seed, span, span + 3 * reach / rank);
        const int64_t most = g.auto_pad ? 0 : fv_min(span + 2, ((g.input[i] - 1) * g.strides[i] + span - 1) / 2);
        g.pads[i] = random_between(seed, 0, most);
        g.pads[rank + i] = random_between(seed, 0, most);
    }
    return g;
}

static inline fv_shape layered_shape(int64_t outer, int64_t channels, int64_t rank, const int64_t extents[],
                                     bool last) {
    fv_shape shape = {rank + 2, {outer}};
    shape.dims[last ? rank + 1 : 1] = channels;
    for (int64_t i = 0; i < rank; i++) shape.dims[i + (last ? 1 : 2)] = extents[i];
    return shape;
}

#endif
