/* The overlap of boxes. */
#include "simd/vector.h"

TEMPLATE vector shared_length(const cpu_rectangles *block, int axis, int lane, const cpu_rectangle *box) {
    return at_least(at_most(load(block->high[axis] + lane), splat(box->high[axis])) -
                        at_least(load(block->low[axis] + lane), splat(box->low[axis])),
                    splat(0));
}

bool SIMD(overlaps)(const cpu_rectangles *blocks, int64_t count, const cpu_rectangle *box, float threshold) {
    const cpu_rectangle own = *box;
    for (int64_t i = 0; i < count; i += LANES) {
        const cpu_rectangles *block = blocks + i / CPU_LINE_FLOATS;
        const int lane = (int)(i % CPU_LINE_FLOATS);
        const vector shared = shared_length(block, 0, lane, &own) * shared_length(block, 1, lane, &own);
        if (any(shared > 0) && any(shared / (own.area + load(block->area + lane) - shared) > threshold)) return true;
    }
    return false;
}
