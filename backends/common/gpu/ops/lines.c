#include "ops/lines.h"

enum {
    THREADS_A_UNIT = 2048,                      /* that keep a multiprocessor busy */
    SHORTEST_CUT_SHARE = 3 * LOADS_AT_ONCE + 1, /* and no more parts are made than leave the next pass uncut */
    SECTOR_THREADS = 8,
};

int64_t gpu_most_lanes(int64_t inner) { return GPU_THREADS / fv_min(gpu_power_of_two_above(inner), SECTOR_THREADS); }

static int64_t busy_threads(const fv_call *call) { return (int64_t)gpu_device_of(call)->units * THREADS_A_UNIT; }

/* Few lines get many lanes each, to fill the device; many get few, which spares the combining. */
static line_params describe_lines(const fv_call *call, int64_t outer, int64_t extent, int64_t inner, int64_t parts) {
    const int64_t chunk = fv_max(1, fv_ceil_div(extent, parts));
    const int64_t count = outer * parts * inner;
    int64_t lanes = fv_min(gpu_power_of_two_above(fv_ceil_div(chunk, 2)), gpu_most_lanes(inner));
    while (lanes > (inner == 1 ? CONTIGUOUS_THREADS : 1) && count * lanes > 2 * busy_threads(call) &&
           chunk < lanes / 2 * LONGEST_SHARE)
        lanes /= 2;
    return (line_params){(int)count, (int)extent, (int)inner, (int)parts, (int)chunk, (int)lanes};
}

line_params gpu_whole_lines(const fv_call *call, int64_t outer, int64_t extent, int64_t inner) {
    return describe_lines(call, outer, extent, inner, 1);
}

line_params gpu_cut_lines(const fv_call *call, int64_t outer, int64_t extent, int64_t inner) {
    const int64_t share = extent / gpu_most_lanes(inner);
    const int64_t to_fill = busy_threads(call) / fv_max(1, outer * inner * gpu_most_lanes(inner));
    const int64_t wanted = share < SHORTEST_CUT_SHARE
                               ? 1
                               : fv_min(share / LOADS_AT_ONCE, gpu_most_lanes(inner) * (SHORTEST_CUT_SHARE - 1));
    const int64_t parts = fv_max(fv_min(to_fill, wanted), fv_ceil_div(share, LONGEST_SHARE));
    return describe_lines(call, outer, extent, inner, fv_max(parts, 1));
}
