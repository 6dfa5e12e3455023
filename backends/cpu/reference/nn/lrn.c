#include "../math/lanes.h"

#include <math.h>

/* `count` neighbouring elements of one channel; `offset` is where they lie in the sample's first channel. */
static void normalize(const fv_call *call, int64_t offset, int64_t channel, int64_t count) {
    const fv_lrn_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const int64_t plane = fv_shape_product(shape, 2, shape->rank);
    const int64_t last = fv_min(channel + attrs->size / 2, shape->dims[1] - 1);
    double squares[LANES] = {0};
    lane values[LANES];
    for (int64_t other = fv_max(channel - (attrs->size - 1) / 2, 0); other <= last; other++) {
        lanes_load(values, REAL, strand_of_input(call, 0, offset + other * plane, 1), count);
        for (int64_t i = 0; i < count; i++) squares[i] += values[i].real * values[i].real;
    }
    lanes_load(values, REAL, strand_of_input(call, 0, offset + channel * plane, 1), count);
    for (int64_t i = 0; i < count; i++)
        values[i].real /= pow(attrs->bias + attrs->alpha * squares[i] / (double)attrs->size, attrs->beta);
    lanes_store(values, REAL, strand_of_output(call, 0, offset + channel * plane, 1), count);
}

static fv_status run(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const int64_t plane = fv_shape_product(shape, 2, shape->rank);
    for (int64_t sample = 0; sample < shape->dims[0]; sample++)
        for (int64_t first = 0; first < plane; first += LANES)
            for (int64_t channel = 0; channel < shape->dims[1]; channel++)
                normalize(call, sample * shape->dims[1] * plane + first, channel, fv_min(LANES, plane - first));
    return FV_OK;
}

KERNELS(lrn, {.op = "LRN", .run = run});
