/* Chooses a product's kernel, tile and split from its shape and the device, by a model of their times. */
#include "product.h"

#include <math.h>

enum { DEPTHWISE_THREADS = 128, MOST_SPLITS = 32 };

/* Times are microseconds on an H100. Only their proportions matter, and those carry over to other devices. */
static const double SUM_LAUNCH = 2.2, SUM_ELEMENT = 2e-4;

/* Fitted to some seventy layers of common networks, and to thin bands of them. A unit holds `resident` workgroups at
 * once, which hide each other's waits but not each other's work. */
typedef struct tile_times {
    int32_t resident;
    float work, wait;         /* for each step along the depth; of a patch, with 3x3 taps */
    float end_work, end_wait; /* for starting and finishing */
} tile_times;

typedef struct candidate {
    product_tile tile;
    tile_times times;
    enum {
        FOR_GPUS,
        FOR_ANY_DEVICE, /* few are, since on software each costs seconds to compile */
        FOR_SOFTWARE,   /* where an idle column costs as much as a busy one */
        FOR_HALVES,     /* float16 matrices */
        FOR_PIECES,     /* float32 on bfloat16 matrices */
    } purpose;
} candidate;

static const candidate candidates[] = {
    {{PRODUCT_PLAIN, 128, 4, 16, 256, 4, 4}, {2, 0.38F, 0.27F, 0.34F, 0}},
    {{PRODUCT_PLAIN, 128, 16, 32, 64, 4, 4}, {3, 0.30F, 0.24F, 0.28F, 0}},
    {{PRODUCT_PLAIN, 256, 16, 32, 128, 4, 4}, {1, 0.82F, 0, 0.97F, 0}},
    {{PRODUCT_PLAIN, 128, 32, 32, 32, 4, 4}, {5, 0.24F, 0.27F, 0.29F, 0}, FOR_ANY_DEVICE},
    {{PRODUCT_PLAIN, 256, 32, 32, 64, 4, 4}, {1, 0.68F, 0, 0.57F, 0}},
    {{PRODUCT_PLAIN, 128, 64, 64, 16, 8, 4}, {8, 0.46F, 0.15F, 0.64F, 0.25F}, FOR_ANY_DEVICE},
    {{PRODUCT_PLAIN, 128, 128, 4, 32, 4, 4}, {2, 0.23F, 0.29F, 0.59F, 0}},
    {{PRODUCT_PLAIN, 128, 128, 32, 16, 8, 4}, {8, 0.44F, 0.17F, 0.88F, 0.24F}},
    {{PRODUCT_PLAIN, 256, 128, 128, 32, 8, 8}, {2, 2.94F, 0, 1.85F, 1.63F}},
    {{PRODUCT_PLAIN, 64, 256, 8, 8, 4, 8}, {8, 0.10F, 0.10F, 0.40F, 0}, FOR_SOFTWARE},
    {{PRODUCT_WINOGRAD, 192, 256, 32, 4, 8, 8}, {2, 0.80F, 1.17F, 1.45F, 0}, FOR_ANY_DEVICE},
    {{PRODUCT_WINOGRAD, 192, 128, 64, 4, 8, 8}, {2, 0.58F, 1.41F, 1.51F, 0}},
    {{PRODUCT_MATRIX, 256, 16, 32, 256, 16, 16}, {6, 0.47F, 0.08F, 0.46F, 0.10F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 32, 16, 128, 16, 16}, {3, 0.14F, 0.34F, 0, 0.95F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 32, 64, 64, 32, 16}, {3, 0.17F, 0.22F, 0, 1.82F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 32, 64, 128, 32, 32}, {2, 0.32F, 0.21F, 0, 1.87F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 64, 64, 32, 32, 32}, {3, 0.08F, 0.32F, 0, 1.95F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 64, 64, 128, 32, 32}, {2, 0.88F, 0, 0.11F, 1.93F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 16, 32, 32, 16}, {4, 0.13F, 0.39F, 0.21F, 0.92F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 32, 32, 32, 32}, {3, 0.17F, 0.25F, 0, 2.24F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 128, 128, 128, 32, 64, 64}, {2, 0.11F, 0.68F, 0, 5.46F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 128, 256, 32, 64, 64}, {2, 0.83F, 0.11F, 0, 6.64F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 64, 32, 64, 64, 16, 3}, {8, 1.54F, 0, 1.46F, 0.92F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 16, 32, 64, 16, 3}, {3, 0.44F, 0.82F, 0, 2.85F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 32, 16, 64, 16, 3}, {3, 0.31F, 0.94F, 0, 2.18F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 128, 32, 32, 64, 16, 3}, {2, 1.37F, 0, 0.51F, 2.48F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 16, 128, 16, 3}, {3, 0.22F, 1.63F, 0, 4.31F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 256, 128, 64, 32, 128, 16, 3}, {5, 1.69F, 0.61F, 3.37F, 0.35F}, FOR_HALVES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 128, 16, 128, 32, 3}, {2, 0, 2.56F, 0, 7.02F}, FOR_HALVES},
    {{PRODUCT_MATRIX, 256, 32, 32, 64, 32, 16}, {3, 0.46F, 0.21F, 0, 1.71F}, FOR_PIECES},
    {{PRODUCT_MATRIX, 128, 32, 64, 32, 32, 16}, {2, 0.33F, 0.27F, 0, 1.92F}, FOR_PIECES},
    {{PRODUCT_MATRIX, 128, 64, 64, 32, 32, 32}, {2, 0.48F, 0.50F, 0, 3.19F}, FOR_PIECES},
    {{PRODUCT_MATRIX, 256, 64, 128, 32, 32, 32}, {2, 1.39F, 0, 0.17F, 3.62F}, FOR_PIECES},
    {{PRODUCT_MATRIX, 128, 64, 128, 32, 64, 32}, {2, 0.55F, 1.27F, 0, 5.03F}, FOR_PIECES},
    {{PRODUCT_MATRIX, 128, 128, 64, 32, 64, 32}, {2, 0.53F, 1.42F, 0, 4.98F}, FOR_PIECES},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 16, 32, 16, 1}, {3, 0.78F, 1.98F, 0, 2.84F}, FOR_PIECES},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 32, 64, 16, 2}, {4, 2.51F, 0.75F, 0, 5.10F}, FOR_PIECES},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 64, 16, 64, 16, 1}, {2, 0.68F, 3.33F, 0, 2.95F}, FOR_PIECES},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 16, 16, 32, 16, 3}, {2, 0.71F, 1.99F, 0, 3.55F}, FOR_PIECES},
};

static bool is_meant_for(const gpu_device *device, const product *problem, const candidate *option) {
    const int32_t pieces = problem->params.channels > 0 ? gpu_matrix_pieces(device, problem->type) : 0;
    if (option - candidates + 1 == device->asked_tile) return true;
    switch (option->purpose) {
    case FOR_HALVES: return pieces == 1;
    case FOR_PIECES: return pieces > 1;
    case FOR_SOFTWARE: return device->software && problem->params.filters <= 2 * option->tile.columns;
    default: return pieces != 1 && (option->purpose == FOR_ANY_DEVICE || !device->software);
    }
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
                       const tile_times *times) {
    double steps = (double)tiling->share / tiling->tile.depth;
    if (tiling->tile.kernel == PRODUCT_MATRIX_PATCH) steps *= (tiling->taps_y * tiling->taps_x + 2) / 11.0;
    if (problem->narrows) steps *= 1 + (double)tiling->tile.rows / (tiling->tile.rows + tiling->tile.columns);
    const double load = (double)fv_ceil_div(tiling->tiles * tiling->splits, device->units);
    const double waves = ceil(load / times->resident);
    const double time =
        load * (steps * times->work + times->end_work) + waves * (steps * times->wait + times->end_wait);
    if (tiling->splits == 1) return time;
    const double partials = (double)(tiling->splits * tiling->columns) * problem->params.batches * problem->params.rows;
    return time + SUM_LAUNCH + partials / device->units * SUM_ELEMENT;
}

product_tiling product_choose_tiling(const fv_call *call, const product *problem) {
    const gpu_device *device = gpu_device_of(call);
    const uint64_t scratch_limit = fv_call_scratch_limit(call);
    if (problem->depthwise) return lay_out_depthwise(problem);
    product_tiling best = {0};
    double least = INFINITY;
    for (const candidate *option = candidates; option < candidates + FV_COUNT(candidates); option++) {
        product_tiling tiling;
        if (option->tile.kernel == PRODUCT_WINOGRAD && fv_call_packing(call) == FV_PACKING_PLAIN) continue;
        if (!is_meant_for(device, problem, option) || !product_lay_out(device, problem, &option->tile, 1, &tiling))
            continue;
        const int64_t fewest = fv_ceil_div(tiling.share / option->tile.depth, MOST_TURNS);
        for (int64_t splits = fewest; splits < fewest + MOST_SPLITS; splits++) {
            (void)product_lay_out(device, problem, &option->tile, splits, &tiling);
            const bool fits = (uint64_t)product_partial_bytes(problem, &tiling) <= scratch_limit;
            if (splits > fewest && (!fits || tiling.tiles * splits > 4 * (int64_t)device->units)) break;
            const bool asked = option - candidates + 1 == device->asked_tile;
            const double time = asked ? 0 : estimate(device, problem, &tiling, &option->times);
            if (time >= least) continue;
            least = time;
            best = tiling;
        }
    }
    return best;
}
