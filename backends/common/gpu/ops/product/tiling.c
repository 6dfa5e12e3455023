/* Chooses a product's kernel, tile and split from its shape and the device, by a model of their times. */
#include "product.h"

#include <math.h>

enum { DEPTHWISE_THREADS = 128, MOST_SPLITS = 32, VECTOR_BYTES = 16 };

/* Times are microseconds on an H100. Only their proportions matter, and those carry over to other devices. */
static const double SUM_LAUNCH = 2.2, SUM_ELEMENT = 2e-4;

/* Fitted to the layers of the benchmark models. A unit holds `resident` workgroups at once, which hide each other's
 * waits but not each other's work. */
typedef struct tile_times {
    int32_t resident;
    float work, wait;         /* for each step along the depth */
    float end_work, end_wait; /* for starting and finishing */
} tile_times;

typedef struct candidate {
    product_tile tile;
    tile_times times;
    enum {
        FOR_GPUS,
        FOR_ANY_DEVICE, /* few are, since on software each costs seconds to compile */
        FOR_SOFTWARE,   /* where an idle column costs as much as a busy one */
        FOR_NARROWING,  /* where X takes twice the bytes, a wider tile reads it less often */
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
    {{PRODUCT_MATRIX, 128, 16, 16, 256, 16, 16}, {8, 0.29F, 0.26F, 0.55F, 0}},
    {{PRODUCT_MATRIX, 128, 32, 32, 128, 32, 16}, {5, 0.29F, 0.29F, 0.70F, 0}},
    {{PRODUCT_MATRIX, 256, 32, 32, 256, 32, 16}, {1, 0.79F, 0, 1.38F, 0}},
    {{PRODUCT_MATRIX, 128, 64, 64, 64, 32, 32}, {3, 0.26F, 0.33F, 1.13F, 0}},
    {{PRODUCT_MATRIX, 128, 128, 32, 32, 64, 16}, {3, 0.12F, 0.49F, 0.47F, 1.27F}},
    {{PRODUCT_MATRIX, 128, 128, 128, 32, 64, 64}, {2, 0.33F, 0.38F, 1.18F, 2.34F}},
    {{PRODUCT_MATRIX, 256, 128, 256, 32, 64, 64}, {1, 0.96F, 0, 6.5F, 0}, FOR_NARROWING},
    {{PRODUCT_MATRIX_PATCH, 128, 64, 32, 64, 64, 16}, {6, 1.06F, 1.32F, 0.68F, 0.56F}},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 32, 16, 64, 16}, {4, 0.29F, 1.59F, 0.51F, 0.93F}},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 16, 128, 16}, {2, 0.22F, 1.79F, 0.39F, 2.11F}},
    {{PRODUCT_MATRIX_PATCH, 128, 128, 64, 32, 128, 16}, {2, 0.56F, 2.42F, 0.85F, 1.84F}},
};

static bool uses_patches(const product_tile *tile) {
    return tile->kernel == PRODUCT_WINOGRAD || tile->kernel == PRODUCT_MATRIX_PATCH;
}

/* What the kernel declares, in vectors. */
static int64_t shared_vectors(const product_tile *tile) {
    const int64_t rows = tile->rows, columns = tile->columns, depth = tile->depth;
    const int64_t lines = rows / PRODUCT_EDGE;
    const int64_t round = (int64_t)tile->threads / 2 * tile->own_columns / columns * (columns / 4 + 2);
    switch (tile->kernel) {
    case PRODUCT_WINOGRAD: return fv_max(depth * 18 * columns / 4, 768) + depth * (6 * (lines + 4) + 1) + 1;
    case PRODUCT_MATRIX: return fv_max((rows + columns) * (depth / 8 + 1), round);
    case PRODUCT_MATRIX_PATCH: return fv_max((lines + 2) * (PRODUCT_EDGE + 2) * (depth / 8 + 1), round);
    default: break;
    }
    const int64_t sums = (int64_t)tile->threads * tile->own_rows * tile->own_columns / 4;
    return fv_max(depth * ((rows / 4 | 1) + columns / 4), sums > rows * columns / 4 ? sums : 0);
}

static bool is_dense_3x3(const product *problem) {
    const product_params *p = &problem->params;
    return problem->form == FORM_WINDOW && problem->constant_weights && p->batches == 1 && p->channels > 0 &&
           p->z.inputs * p->z.outputs * p->z.taps == 1 && p->z.pad == 0 && p->y.taps == 3 && p->x.taps == 3 &&
           p->y.stride == 1 && p->x.stride == 1 && p->y.dilation == 1 && p->x.dilation == 1;
}

static bool can_run(const gpu_device *device, const product *problem, const candidate *option) {
    const product_tile *tile = &option->tile;
    if (option->purpose != FOR_ANY_DEVICE && device->software != (option->purpose == FOR_SOFTWARE)) return false;
    if (option->purpose == FOR_SOFTWARE && problem->params.filters > 2 * tile->columns) return false;
    if (option->purpose == FOR_NARROWING && !problem->narrows) return false;
    if (shared_vectors(tile) * VECTOR_BYTES > device->shared_bytes) return false;
    const bool matrices = device->cooperative && problem->type == FV_F16 && problem->params.channels > 0;
    if (uses_matrices(tile) != matrices) return false;
    if (tile->kernel == PRODUCT_WINOGRAD && problem->params.channels % tile->depth != 0) return false;
    return !uses_patches(tile) || is_dense_3x3(problem);
}

static product_tiling lay_out(const product *problem, const product_tile *tile, int64_t splits) {
    const product_params *p = &problem->params;
    product_tiling tiling = {*tile};
    int64_t channel_unit = uses_matrices(tile) ? 8 : 4;
    int64_t filter_unit = uses_matrices(tile) ? PRODUCT_EDGE : 4;
    int64_t row_tiles = fv_ceil_div(p->rows, tile->rows);
    if (uses_patches(tile)) {
        channel_unit = tile->depth;
        row_tiles = p->rows / p->y.outputs / p->x.outputs * fv_ceil_div(p->y.outputs, tile->rows / PRODUCT_EDGE) *
                    fv_ceil_div(p->x.outputs, PRODUCT_EDGE);
    }
    tiling.channel_pitch = (int32_t)round_up(p->channels, channel_unit);
    tiling.filter_pitch = (int32_t)round_up(p->filters, filter_unit);
    tiling.depth = tiling.channel_pitch * (uses_patches(tile) ? 1 : product_taps(problem));
    tiling.columns = tiling.filter_pitch * product_phases(problem);
    tiling.tiles = p->batches * row_tiles * fv_ceil_div(tiling.columns, tile->columns);
    tiling.share = fv_max(round_up(fv_ceil_div(tiling.depth, splits), tile->depth), tile->depth);
    tiling.splits = fv_max(fv_ceil_div(tiling.depth, tiling.share), 1);
    return tiling;
}

static product_tiling lay_out_depthwise(const product *problem) {
    const int32_t pitch = (int32_t)round_up(problem->params.filters, 4);
    return (product_tiling){{PRODUCT_DEPTHWISE, DEPTHWISE_THREADS},
                            .channel_pitch = 1,
                            .filter_pitch = pitch,
                            .depth = product_taps(problem),
                            .columns = pitch,
                            .tiles = fv_ceil_div((int64_t)problem->params.rows * (pitch / 4), DEPTHWISE_THREADS),
                            .splits = 1};
}

static double estimate(const gpu_device *device, const product *problem, const product_tiling *tiling,
                       const tile_times *times) {
    const double steps = (double)tiling->share / tiling->tile.depth;
    const double load = (double)fv_ceil_div(tiling->tiles * tiling->splits, device->units);
    const double waves = ceil(load / times->resident);
    const double time =
        load * (steps * times->work + times->end_work) + waves * (steps * times->wait + times->end_wait);
    if (tiling->splits == 1) return time;
    const double partials = (double)(tiling->splits * tiling->columns) * problem->params.batches * problem->params.rows;
    return time + SUM_LAUNCH + partials / device->units * SUM_ELEMENT;
}

product_tiling product_choose_tiling(const gpu_device *device, const product *problem, uint64_t scratch_limit) {
    if (problem->depthwise) return lay_out_depthwise(problem);
    product_tiling best = {0};
    double least = INFINITY;
    for (const candidate *option = candidates; option < candidates + FV_COUNT(candidates); option++) {
        if (!can_run(device, problem, option)) continue;
        const int64_t steps = lay_out(problem, &option->tile, 1).share / option->tile.depth;
        const int64_t fewest = fv_ceil_div(steps, MOST_TURNS);
        for (int64_t splits = fewest; splits < fewest + MOST_SPLITS; splits++) {
            const product_tiling tiling = lay_out(problem, &option->tile, splits);
            const bool fits = (uint64_t)product_partial_bytes(problem, &tiling) <= scratch_limit;
            if (splits > fewest && (!fits || tiling.tiles * splits > 4 * (int64_t)device->units)) break;
            const double time = estimate(device, problem, &tiling, &option->times);
            if (time >= least) continue;
            least = time;
            best = tiling;
        }
    }
    return best;
}
