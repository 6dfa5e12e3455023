/* Chooses a product's kernel, tile and split from its shape and the device, by a model of their times. */
#include "product.h"

#include <math.h>

enum { DEPTHWISE_THREADS = 128, MOST_SPLITS = 32 };

static bool is_asked_for(const gpu_device *device, const product_candidate *option) {
    return option - product_candidates + 1 == device->asked_tile;
}

/* Matrices take no product without a depth. */
static fv_dtype deciding_type(const product *problem) { return problem->params.channels ? problem->type : FV_NO_DTYPE; }

static bool is_meant_for(const fv_call *call, const product *problem, const product_candidate *option) {
    const gpu_device *device = gpu_device_of(call);
    const bool expands = option->tile.kernel == PRODUCT_WINOGRAD || option->tile.flags & TILE_PAIRS;
    if (expands && fv_call_packing(call) == FV_PACKING_PLAIN) return false;
    if (is_asked_for(device, option)) return true;
    if (option->purpose == FOR_SOFTWARE && problem->params.filters > 2 * option->tile.columns) return false;
    return product_suits_device(device, deciding_type(problem), option);
}

static bool can_run(const gpu_device *device, const product *problem, const product_tile *tile,
                    product_tiling *tiling) {
    product_tiling repairs;
    return product_lay_out(device, problem, tile, 1, tiling) &&
           (!(tile->flags & TILE_PAIRS) || product_lay_out_repairs(device, problem, tiling, &repairs));
}

static product_tiling lay_out_depthwise(const product *problem) {
    const int32_t pitch = (int32_t)round_up(problem->params.filters, 4);
    return (product_tiling){{PRODUCT_DEPTHWISE, DEPTHWISE_THREADS},
                            .taps_y = 1,
                            .taps_x = 1,
                            .channel_pitch = 1,
                            .filter_pitch = pitch,
                            .depth = product_taps(problem),
                            .columns = pitch,
                            .tiles = fv_ceil_div((int64_t)problem->params.rows * (pitch / 4), DEPTHWISE_THREADS),
                            .splits = 1};
}

static double estimate(const gpu_device *device, const product *problem, const product_tiling *tiling,
                       const product_times *times, const product_candidate *option) {
    const product_tile *tile = &tiling->tile;
    double steps = (double)tiling->share / tile->depth;
    if (tile->kernel == PRODUCT_MATRIX_PATCH) steps *= (tiling->taps_y * tiling->taps_x + 2) / 11.0;
    if (problem->x_type == FV_F32 && problem->type == FV_F16)
        steps *= 1 + (double)tile->rows / (tile->rows + tile->columns);
    const int64_t load = fv_ceil_div(tiling->tiles * tiling->splits, device->units);
    double time = product_tile_time(&times->tiles[option - product_candidates], load, steps);
    if (tile->flags & TILE_PAIRS) time += times->launch;
    if (tiling->splits == 1) return time;
    const double partials = (double)product_partial_bytes(problem, tiling) / sizeof(float);
    return time + times->launch + partials / device->units * times->element;
}

fv_status product_choose_tiling(const fv_call *call, const product *problem, product_tiling *best) {
    gpu_device *device = fv_call_context(call);
    *best = lay_out_depthwise(problem);
    if (problem->depthwise) return FV_OK;
    const product_times *times = NULL;
    FV_TRY(product_find_times(device, deciding_type(problem), &times));
    const uint64_t scratch_limit =
        problem->type == FV_I8 || problem->norm ? 0 : fv_call_scratch_limit(call); /* no splits */
    double least = INFINITY;
    for (const product_candidate *option = product_candidates; option->tile.threads; option++) {
        product_tiling tiling;
        if (!is_meant_for(call, problem, option) || !can_run(device, problem, &option->tile, &tiling)) continue;
        const int64_t fewest = fv_ceil_div(tiling.share / option->tile.depth, MOST_TURNS);
        if (fewest > 1 && problem->type == FV_I8) continue;
        for (int64_t splits = fewest; splits < fewest + MOST_SPLITS; splits++) {
            (void)product_lay_out(device, problem, &option->tile, splits, &tiling);
            const bool fits = (uint64_t)product_partial_bytes(problem, &tiling) <= scratch_limit;
            if (splits > fewest && (!fits || tiling.tiles * splits > 4 * (int64_t)device->units)) break;
            const double time = is_asked_for(device, option) ? 0 : estimate(device, problem, &tiling, times, option);
            if (time >= least) continue;
            least = time;
            *best = tiling;
        }
    }
    return least < INFINITY ? FV_OK : fv_fail(FV_ERROR_UNSUPPORTED, "no tile of its kernel fits the device");
}
