#include "tiling/estimate.h"

#include <math.h>

/* Rough rates of a small machine, in operations and bytes a second, and overheads in seconds. */
#define DEFAULT_FLOPS 1e11
#define FLOPS_A_BYTE 6.0 /* of a device's arithmetic over its memory traffic */
#define NODE_OVERHEAD 1.5e-6
#define TILE_OVERHEAD 2e-6
#define DEVICE_TILE_OVERHEAD 5e-5

static const struct {
    double bytes_a_second, run_overhead;
} copying[] = {
    [FV_STORED_IN_MEMORY] = {8e9, 1e-8},
    [FV_STORED_ON_DISK] = {1e9, 2e-6},
    [FV_STORED_IN_OUTPUT] = {4e9, 3e-7}, /* also inputs: either may be a stream */
};

/* Each slice of the weights is compiled and packed on its own. */
enum { MOST_WEIGHT_SLICES = 8 };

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

static void count_copy(tally *sum, const fv_tensor *tensor, const fv_region *box, fv_storage storage) {
    const double bytes = box_bytes(tensor, box);
    double runs = bytes > 0;
    bool broken = false;
    for (int64_t axis = tensor->shape.rank - 1; bytes > 0 && axis >= 0; axis--) {
        if (broken) runs *= (double)fv_span_length(box->spans[axis]);
        broken |= fv_span_length(box->spans[axis]) < tensor->shape.dims[axis];
    }
    sum->buffers += bytes;
    sum->largest = fmax(sum->largest, bytes);
    sum->seconds += bytes / copying[storage].bytes_a_second + runs * copying[storage].run_overhead;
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
        count_copy(&sum, *source, &tiler->wanted[(*source)->id], fv_storage_of(*source, allowance));
    VECTOR_EACH (result, &root->node->outputs) {
        const fv_region box = fv_result_box(stage, *result, &tile);
        if (fv_tensor_is_used(*result)) count_copy(&sum, *result, &box, fv_storage_of(*result, allowance));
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
    const fv_shape *limit = &tiler->engine->options.tile, *output = &fv_graph_output(tiler->graph, 0)->shape;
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
        stage->tile.dims[axis] =
            fv_min(stage->tile.dims[axis], slices ? fv_ceil_div(stage->domain.dims[axis], MOST_WEIGHT_SLICES) : 1);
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

/* The extent that gives about `factor` times as many tiles, all of much the same size. */
static int64_t smaller_extent(const fv_stage *stage, int64_t axis, double factor, int64_t period) {
    const int64_t extent = stage->tile.dims[axis], tiles = fv_tiles_on(stage, axis);
    const int64_t even = fv_ceil_div(stage->domain.dims[axis], fv_max(tiles + 1, (int64_t)((double)tiles * factor)));
    if (even < 2 * period) return fv_min(even, extent - 1);
    return fv_min(fv_ceil_div(even, period), (extent - 1) / period) * period;
}

/* Cuts the axis on which the most memory is saved for the time that is lost. */
static fv_estimate shrink(fv_tiler *tiler, fv_stage *stage, const fv_allowance *allowance, fv_estimate now,
                          const fv_shape *least, const int64_t periods[]) {
    const fv_shape tile = stage->tile;
    const double factor = fmin(sqrt(now.pressure), 2);
    fv_shape best_tile = tile;
    fv_estimate best = now;
    double best_merit = -INFINITY;
    for (int64_t axis = 0; axis < tile.rank; axis++) {
        if (tile.dims[axis] <= least->dims[axis]) continue;
        stage->tile = tile;
        stage->tile.dims[axis] = fv_max(smaller_extent(stage, axis, factor, periods[axis]), least->dims[axis]);
        const fv_estimate next = fv_estimate_stage(tiler, stage, allowance);
        const double saved = log(now.pressure / fmax(next.pressure, 1)), lost = log(next.seconds / now.seconds);
        const double merit = (saved + 1e-6) / (fmax(lost, 0) + 1e-3);
        if (merit <= best_merit) continue;
        best_merit = merit;
        best = next;
        best_tile = stage->tile;
    }
    stage->tile = best_tile;
    return best;
}

fv_estimate fv_choose_tile(fv_tiler *tiler, fv_stage *stage, const fv_allowance *allowance, bool aligned) {
    const fv_shape largest = stage->tile = largest_tile(tiler, stage);
    fv_estimate now = fv_estimate_stage(tiler, stage, allowance);
    if (now.pressure <= 1) return now;
    fv_choose_least_tile(tiler, stage);
    const fv_shape least = stage->tile;
    const fv_estimate smallest = fv_estimate_stage(tiler, stage, allowance);
    if (smallest.pressure > 1) return smallest;

    int64_t periods[FV_MAX_RANK];
    for (int64_t axis = 0; axis < least.rank; axis++) periods[axis] = aligned ? period_on(tiler, stage, axis) : 1;
    stage->tile = largest;
    while (now.pressure > 1 && !fv_shape_equal(&stage->tile, &least))
        now = shrink(tiler, stage, allowance, now, &least, periods);
    return now;
}
