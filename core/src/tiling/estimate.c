#include "tiling/estimate.h"
#include "options/options.h"

#include <math.h>

/* Rough rates of a small machine, in operations and bytes a second, and overheads in seconds. */
#define DEFAULT_FLOPS 1e11
#define FLOPS_A_BYTE 6.0 /* of a device's arithmetic over its memory traffic */
#define NODE_OVERHEAD 1.5e-6
#define TILE_OVERHEAD 2e-6
#define DEVICE_TILE_OVERHEAD 5e-5

/* Into or out of a tile, with the change of layout that usually goes with it. */
static const struct {
    double bytes_a_second[2]; /* read, and written */
    double run_overhead;
} copying[] = {
    [FV_STORED_IN_MEMORY] = {{4e9, 4e9}, 1e-8},
    [FV_STORED_ON_DISK] = {{3e9, 9e8}, 1e-6},
    [FV_STORED_IN_OUTPUT] = {{4e9, 4e9}, 1e-7}, /* also inputs: either may be a stream */
};

/* Each slice of the weights is compiled and packed on its own. */
enum { MOST_WEIGHT_SLICES = 8, MOST_SLICES = 1 << 16 };
enum { MOST_IMPROVEMENTS = 16 };

fv_storage fv_storage_of(const fv_tensor *tensor, const fv_allowance *allowance) {
    if (tensor->output_uses || fv_node_has(tensor->node, FV_OP_SOURCE)) return FV_STORED_IN_OUTPUT;
    return fv_tensor_bytes(tensor) > allowance->largest_in_memory ? FV_STORED_ON_DISK : FV_STORED_IN_MEMORY;
}

bool fv_overlaps_transfers(const fv_engine *engine) {
    return engine->devices.count == 1 && fv_engine_first(engine)->backend->mark;
}

/* ---- One tile ---- */

typedef struct tally {
    double buffers; /* bytes that enter and leave the tile */
    double live, peak, largest;
    double traffic, seconds;
} tally;

static double box_bytes(const fv_tensor *tensor, const fv_region *box) {
    return fv_region_empty(box) ? 0 : (double)fv_region_count(box) * (double)fv_dtype_size(tensor->dtype);
}

static void count_copy(tally *sum, const fv_tensor *tensor, const fv_region *box, fv_storage storage, bool written) {
    const double bytes = box_bytes(tensor, box);
    double runs = bytes > 0;
    bool broken = false;
    for (int64_t axis = tensor->shape.rank - 1; bytes > 0 && axis >= 0; axis--) {
        if (broken) runs *= (double)fv_span_length(box->spans[axis]);
        broken |= fv_span_length(box->spans[axis]) < tensor->shape.dims[axis];
    }
    sum->buffers += bytes;
    sum->largest = fmax(sum->largest, bytes);
    sum->seconds += bytes / copying[storage].bytes_a_second[written] + runs * copying[storage].run_overhead;
}

static double held_bytes(const fv_tiler *tiler, const fv_stage *stage, const fv_tensor *tensor) {
    const fv_region box = fv_held_box(tiler, stage, tensor);
    return box_bytes(tensor, &box);
}

/* Nodes are counted from last to first, so a tensor comes alive where it is first met and ends at its maker. */
static void count_node(tally *sum, fv_tiler *tiler, const fv_stage *stage, const fv_share *share) {
    const fv_node *node = share->node;
    double written = 0, read = 0;
    VECTOR_EACH (output, &node->outputs) {
        if (!fv_tensor_is_used(*output)) continue;
        const double bytes = held_bytes(tiler, stage, *output);
        if (tiler->visits[(*output)->id] != tiler->visit) sum->live += bytes;
        written += bytes;
    }
    const double before = sum->live;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        if (!input || fv_region_empty(&share->inputs[i])) continue;
        read += box_bytes(input, &share->inputs[i]);
        if (input->value || tiler->visits[input->id] == tiler->visit) continue;
        tiler->visits[input->id] = tiler->visit;
        sum->live += held_bytes(tiler, stage, input);
    }
    const bool light = fv_node_has(node, FV_OP_ELEMENTWISE | FV_OP_VIEW); /* fused, or done in place */
    sum->peak = fmax(sum->peak, light ? fmax(before, sum->live - written) : sum->live);
    sum->largest = fmax(sum->largest, written);
    sum->live -= written;
    sum->traffic += light ? written : read + written;
    sum->seconds += light ? 0 : NODE_OVERHEAD;
}

fv_estimate fv_estimate_stage(fv_tiler *tiler, const fv_stage *stage, const fv_allowance *allowance) {
    const fv_share *root = fv_stage_root(stage);
    const fv_device *device = fv_engine_first(tiler->engine);
    const bool on_host = fv_is_host(device->home);
    int64_t index[FV_MAX_RANK];
    tally sum = {.seconds = on_host ? TILE_OVERHEAD : DEVICE_TILE_OVERHEAD};
    fv_middle_tile(stage, index);
    const fv_region tile = fv_tile_box(stage, index);
    fv_walk_tile(tiler, stage, &tile);

    VECTOR_EACH (source, &stage->sources)
        count_copy(&sum, *source, &tiler->wanted[(*source)->id], fv_storage_of(*source, allowance), false);
    VECTOR_EACH (result, &root->node->outputs) {
        const fv_region box = fv_result_box(stage, *result, &tile);
        if (fv_tensor_is_used(*result)) count_copy(&sum, *result, &box, fv_storage_of(*result, allowance), true);
    }
    tiler->visit++;
    for (size_t i = stage->shares.count; i-- > 0;)
        if (stage->shares.items[i]->active) count_node(&sum, tiler, stage, stage->shares.items[i]);

    const double flops = device->limits.flops > 0 ? device->limits.flops : DEFAULT_FLOPS;
    const double seconds = sum.seconds + (fv_tile_arithmetic(stage) + sum.traffic * FLOPS_A_BYTE) / flops;
    const bool host_computes = on_host || tiler->engine->devices.count > 1;
    const double host = sum.buffers * (1 + fv_overlaps_transfers(tiler->engine)) + (host_computes ? sum.peak : 0);
    const double pressure =
        fmax(host / allowance->host, fmax(sum.peak / allowance->device, sum.largest / allowance->tensor));
    /* Tiles at the far border are smaller. */
    const double whole_tiles = (double)fv_shape_count(&stage->domain) / (double)fv_region_count(&tile);
    return (fv_estimate){seconds * (whole_tiles + (double)fv_tile_count(stage)) / 2, pressure * allowance->caution};
}

/* ---- Choosing the tile ---- */

/* The user's tile is in elements of the first output; a stage at another resolution gets its share of the image. */
static fv_shape largest_tile(const fv_tiler *tiler, const fv_stage *stage) {
    const fv_shape extents = fv_tile_extents(tiler->graph, &tiler->engine->options.tile);
    const fv_shape *limit = &extents, *output = &fv_graph_output(tiler->graph, 0)->shape;
    fv_shape tile = stage->domain;
    for (int64_t back = 1; back <= fv_min(limit->rank, tile.rank); back++) {
        int64_t *extent = &tile.dims[tile.rank - back], most = limit->dims[limit->rank - back];
        const int64_t final = output->rank == tile.rank ? output->dims[tile.rank - back] : 0;
        if (final > most && final != *extent) most = (int64_t)ceil((double)most * (double)*extent / (double) final);
        *extent = fv_min(*extent, most);
    }
    return tile;
}

static bool tile_slices_weights(fv_tiler *tiler, const fv_stage *stage, const fv_region *tile) {
    fv_walk_tile(tiler, stage, tile);
    VECTOR_EACH (share, &stage->shares)
        for (int i = 0; (*share)->active && i < fv_node_input_count((*share)->node); i++)
            if (fv_slices_weights(*share, i)) return true;
    return false;
}

void fv_choose_least_tile(fv_tiler *tiler, fv_stage *stage) {
    const fv_region whole = fv_region_whole(&stage->domain);
    const bool sliced_anyway = tile_slices_weights(tiler, stage, &whole);
    stage->tile = largest_tile(tiler, stage);
    for (int64_t axis = 0; axis < whole.rank; axis++) {
        fv_region slab = whole;
        slab.spans[axis].end = 1;
        const bool slices = stage->tile.dims[axis] > 1 && !sliced_anyway && tile_slices_weights(tiler, stage, &slab);
        stage->tile.dims[axis] = fv_min(stage->tile.dims[axis], fv_ceil_div(fv_max(stage->domain.dims[axis], 1),
                                                                            slices ? MOST_WEIGHT_SLICES : MOST_SLICES));
    }
}

static uint64_t key_at(fv_tiler *tiler, const fv_stage *stage, int64_t axis, int64_t position) {
    fv_region slab = fv_region_whole(&stage->domain);
    slab.spans[axis] = (fv_span){position, position + 1};
    fv_walk_tile(tiler, stage, &slab);
    return fv_tile_key(tiler, stage, &slab);
}

/* The least shift along the axis that leaves a tile's graph as it is, or 1 if none does. */
static int64_t period_on(fv_tiler *tiler, const fv_stage *stage, int64_t axis) {
    const int64_t extent = stage->domain.dims[axis], middle = extent / 2;
    const uint64_t key = key_at(tiler, stage, axis, middle);
    for (int64_t shift = 1; shift <= fv_min(64, extent / 4); shift++)
        if (key_at(tiler, stage, axis, middle + shift) == key) return shift;
    return 1;
}

typedef struct tile_search {
    fv_tiler *tiler;
    fv_stage *stage; /* its tile is the best so far */
    const fv_allowance *allowance;
    fv_shape least, largest;
    int64_t periods[FV_MAX_RANK];
    fv_estimate now;
} tile_search;

static fv_estimate estimate_of(const tile_search *s, const fv_shape *tile) {
    fv_stage trial = *s->stage;
    trial.tile = *tile;
    return fv_estimate_stage(s->tiler, &trial, s->allowance);
}

/* The extent that cuts the axis into about that many tiles, all of much the same size. */
static int64_t even_extent(const tile_search *s, int64_t axis, int64_t tiles) {
    const int64_t even = fv_ceil_div(s->stage->domain.dims[axis], tiles), period = s->periods[axis];
    const int64_t extent = even < 2 * period ? even : fv_ceil_div(even, period) * period;
    return fv_max(fv_min(extent, s->largest.dims[axis]), s->least.dims[axis]);
}

/* The best tile so far, cut about `factor` times as often on an axis where it is above the least. */
static fv_shape narrowed(const tile_search *s, int64_t axis, double factor) {
    fv_shape tile = s->stage->tile;
    for (int64_t tiles = fv_tiles_on(s->stage, axis); tile.dims[axis] >= s->stage->tile.dims[axis];) {
        tiles = fv_max(tiles + 1, (int64_t)((double)tiles * factor));
        tile.dims[axis] = even_extent(s, axis, tiles);
    }
    return tile;
}

/* Cuts the axis on which the most memory is saved for the time that is lost. */
static void shrink(tile_search *s) {
    fv_shape best_tile = s->least;
    fv_estimate best = s->now;
    double best_merit = -INFINITY;
    for (int64_t axis = 0; axis < s->least.rank; axis++) {
        if (s->stage->tile.dims[axis] <= s->least.dims[axis]) continue;
        const fv_shape tile = narrowed(s, axis, fmin(sqrt(s->now.pressure), 2));
        const fv_estimate next = estimate_of(s, &tile);
        const double saved = log(s->now.pressure / fmax(next.pressure, 1)), lost = log(next.seconds / s->now.seconds);
        const double merit = (saved + 1e-6) / (fmax(lost, 0) + 1e-3);
        if (merit <= best_merit) continue;
        best_merit = merit;
        best = next;
        best_tile = tile;
    }
    s->stage->tile = best_tile;
    s->now = best;
}

/* Widens `tile` on one axis as far as it fits, and keeps it if that is the quickest so far. */
static bool try_widened(tile_search *s, fv_shape tile, int64_t axis) {
    const fv_estimate before = s->now;
    int64_t enough = fv_ceil_div(s->stage->domain.dims[axis], tile.dims[axis]), too_few = enough / 3;
    for (int64_t tiles = enough - 1; tiles > too_few; tiles = (enough + too_few) / 2) {
        tile.dims[axis] = even_extent(s, axis, tiles);
        const fv_estimate next = estimate_of(s, &tile);
        *(next.pressure <= 1 ? &enough : &too_few) = tiles;
        if (next.pressure > 1 || next.seconds >= s->now.seconds) continue;
        s->now = next;
        s->stage->tile = tile;
    }
    return s->now.seconds < before.seconds;
}

/* Spends the memory that is left over, and trades extent between pairs of axes. */
static bool improve(tile_search *s) {
    bool improved = false;
    for (int64_t wide = 0; wide < s->least.rank; wide++) {
        for (int64_t narrow = 0; narrow < s->least.rank && s->stage->tile.dims[wide] < s->largest.dims[wide];
             narrow++) {
            if (narrow == wide)
                improved |= try_widened(s, s->stage->tile, wide);
            else if (s->stage->tile.dims[narrow] > s->least.dims[narrow])
                improved |=
                    try_widened(s, narrowed(s, narrow, 1.3), wide) || try_widened(s, narrowed(s, narrow, 2), wide);
        }
    }
    return improved;
}

fv_estimate fv_choose_tile(fv_tiler *tiler, fv_stage *stage, const fv_allowance *allowance, bool thorough) {
    tile_search s = {.tiler = tiler, .stage = stage, .allowance = allowance, .largest = largest_tile(tiler, stage)};
    stage->tile = s.largest;
    s.now = fv_estimate_stage(tiler, stage, allowance);
    if (s.now.pressure <= 1) return s.now;
    fv_choose_least_tile(tiler, stage);
    s.least = stage->tile;
    const fv_estimate smallest = fv_estimate_stage(tiler, stage, allowance);
    if (smallest.pressure > 1) return smallest;

    for (int64_t axis = 0; axis < s.least.rank; axis++) s.periods[axis] = thorough ? period_on(tiler, stage, axis) : 1;
    stage->tile = s.largest;
    while (s.now.pressure > 1) shrink(&s);
    for (int round = 0; round < (thorough ? MOST_IMPROVEMENTS : 1) && improve(&s);) round++;
    return s.now;
}
