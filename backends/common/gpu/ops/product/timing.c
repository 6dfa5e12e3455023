/* Finds what each tile takes on a device: times it on a few made-up products, fits tile_times to those, and keeps the
 * result on disk. The choice for any shape then follows from that, and is the same in every process. */
#include "ops/walk.h"
#include "product.h"

#include "kernels/copy.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 384 << 10, COPIED_BYTES = 64 << 10 }; /* for each unit */
enum { MOST_RESIDENT = 8, FITTING_ROUNDS = 2000 };
enum { PROBED_WIDTH = 64, PROBED_DEPTH = 384, PROBED_CHANNELS = 96 };
static const int64_t LOADS[] = {1, 2, 3, 4, 8};

/* Before the tiles' come a dispatch that clears the operands, an empty one, and a copy. */
enum { CLEARING, EMPTY, COPYING, FIRST_PROBE, MOST_PROBES = FIRST_PROBE + MOST_CANDIDATES * 2 * FV_COUNT(LOADS) };

typedef struct probe {
    int64_t candidate, load;
    double steps;
    product_params params;
} probe;

typedef struct trial {
    gpu_device *device;
    fv_memory operands, results;
    size_t count;
    copy_params copies[FIRST_PROBE];
    probe probes[MOST_PROBES];
    gpu_dispatch dispatches[MOST_PROBES];
    float microseconds[MOST_PROBES];
} trial;

/* ---- Probes ---- */

/* A product of about so many tiles, each of so many steps. */
static product made_up(fv_dtype type, const product_tile *tile, int64_t tiles, int64_t steps) {
    const bool patches = tile->kernel == PRODUCT_WINOGRAD || tile->kernel == PRODUCT_MATRIX_PATCH;
    const int64_t across = tile->columns > 2 * PRODUCT_EDGE ? 4 : 2, width = patches ? PROBED_WIDTH : tile->rows;
    const int64_t lines = patches ? tile->rows / PRODUCT_EDGE : 1, taps = patches ? 3 : 1;
    const int64_t height = fv_max(tiles / across * tile->rows / (width * lines), 1) * lines;
    const fv_window window = {
        .rank = 2,
        .batch = 1,
        .groups = 1,
        .input_channels = steps * tile->depth,
        .output_channels = across * tile->columns,
        .axes = {{.input = height, .output = height, .kernel = taps, .stride = 1, .dilation = 1, .pad_begin = taps / 2},
                 {.input = width, .output = width, .kernel = taps, .stride = 1, .dilation = 1, .pad_begin = taps / 2}}};
    product problem = product_of_window(&window, false);
    problem.type = problem.x_type = problem.y_type = type;
    problem.constant_weights = true;
    return problem;
}

static void add_probe(trial *t, fv_dtype type, int64_t candidate, int64_t load, int64_t steps) {
    const product_tile *tile = &product_candidates[candidate].tile;
    const product problem = made_up(type, tile, load * t->device->units, steps);
    const int64_t widest = fv_max(problem.params.channels, problem.params.filters);
    product_tiling tiling;
    const int64_t weights =
        (int64_t)2 * product_taps(&problem) * problem.params.channels * problem.params.filters; /* as expanded */
    if (fv_max(problem.params.rows * widest, weights + weights / 2) * (int64_t)fv_dtype_size(type) >
        (int64_t)t->operands.size)
        return;
    if (!product_lay_out(t->device, &problem, tile, 1, &tiling)) return;
    probe *added = &t->probes[t->count];
    *added = (probe){candidate, fv_ceil_div(tiling.tiles, t->device->units), (double)steps};
    gpu_dispatch *dispatch = &t->dispatches[t->count++];
    *dispatch = product_main_dispatch(t->device, &problem, &tiling, &added->params);
    dispatch->buffers[FV_FUSED_X] = dispatch->buffers[FV_FUSED_WEIGHTS] = GPU_PACK(t->operands);
    dispatch->buffers[SLOT_Y] = dispatch->buffers[SLOT_PARTIAL] =
        (gpu_buffer){GPU_FROM_PACK, .memory = t->results, .written = true};
}

/* With a step of 0, it fills the target. */
static void add_copy(trial *t, fv_memory source, int step, fv_memory target, int64_t bytes, int unit) {
    enum { OUTERMOST = WALK_OPERANDS * (WALK_AXES - 1) };
    copy_params *params = &t->copies[t->count];
    *params = (copy_params){{(int)(bytes * t->device->units / unit), .steps[OUTERMOST] = step, 1}, unit};
    t->dispatches[t->count++] = (gpu_dispatch){{"copy", GPU_THREADS},
                                               {GPU_PACK(source), {GPU_FROM_PACK, .memory = target, .written = true}},
                                               gpu_thread_grid(fv_max(params->walk.count, 1)),
                                               GPU_PARAMS(*params)};
}

static void list_probes(trial *t, fv_dtype type) {
    add_copy(t, t->device->fault, 0, t->operands, BUFFER_BYTES, sizeof(float)); /* the fault is a zero */
    add_copy(t, t->operands, 1, t->results, 0, GPU_WIDEST_UNIT);
    add_copy(t, t->operands, 1, t->results, COPIED_BYTES, GPU_WIDEST_UNIT);
    for (int64_t i = 0; product_candidates[i].tile.threads; i++) {
        const product_tile *tile = &product_candidates[i].tile;
        const bool gathers = tile->kernel == PRODUCT_PLAIN || tile->kernel == PRODUCT_MATRIX;
        const int64_t most_steps = fv_max((gathers ? PROBED_DEPTH : PROBED_CHANNELS) / tile->depth, 4);
        for (size_t k = 0; k < FV_COUNT(LOADS) && product_suits_device(t->device, type, &product_candidates[i]); k++) {
            add_probe(t, type, i, LOADS[k], 1);
            add_probe(t, type, i, LOADS[k], most_steps);
        }
    }
}

/* ---- Fitting ---- */

static double shortfall(const trial *t, size_t i, const tile_times *times) {
    const double predicted = t->microseconds[EMPTY] + product_tile_time(times, t->probes[i].load, t->probes[i].steps);
    return 1 - predicted / t->microseconds[i];
}

/* Least squares of the relative errors, a term at a time and keeping each from 0 up. Returns their sum. */
static double fit_terms(const trial *t, size_t first, size_t end, tile_times *times) {
    tile_times unit = {times->resident};
    float *const terms[] = {&times->work, &times->wait, &times->end_work, &times->end_wait};
    float *const unit_terms[] = {&unit.work, &unit.wait, &unit.end_work, &unit.end_wait};
    for (size_t round = 0; round < FITTING_ROUNDS; round++) {
        const size_t k = round % FV_COUNT(terms);
        double along = 0, norm = 0;
        *unit_terms[k] = 1;
        for (size_t i = first; i < end; i++) {
            const double slope = product_tile_time(&unit, t->probes[i].load, t->probes[i].steps) / t->microseconds[i];
            along += slope * shortfall(t, i, times);
            norm += slope * slope;
        }
        *unit_terms[k] = 0;
        *terms[k] = (float)fmax(*terms[k] + along / norm, 0);
    }
    double error = 0;
    for (size_t i = first; i < end; i++) error += pow(shortfall(t, i, times), 2);
    return error;
}

static void fit(const trial *t, product_times *times) {
    const float copy = fmaxf(t->microseconds[COPYING] - t->microseconds[EMPTY], 0);
    times->launch = t->microseconds[EMPTY];
    times->element = copy * sizeof(float) / COPIED_BYTES;
    for (size_t first = FIRST_PROBE, end = first; first < t->count; first = end) {
        while (end < t->count && t->probes[end].candidate == t->probes[first].candidate) end++;
        double least = INFINITY;
        for (int32_t resident = 1; resident <= MOST_RESIDENT; resident++) {
            tile_times tried = {resident};
            const double error = fit_terms(t, first, end, &tried);
            if (error < least) times->tiles[t->probes[first].candidate] = tried;
            least = fmin(least, error);
        }
    }
}

/* ---- The times of a device ---- */

static fv_status measure(gpu_device *device, fv_dtype type, product_times *times) {
    trial *t = calloc(1, sizeof *t);
    if (!t) return fv_out_of_memory();
    t->device = device;
    t->operands.size = t->results.size = (uint64_t)BUFFER_BYTES * device->units;
    fv_status status = device->driver->allocate(device, t->operands.size, &t->operands.buffer);
    if (!status) status = device->driver->allocate(device, t->results.size, &t->results.buffer);
    if (!status) list_probes(t, type);
    if (!status) status = gpu_time_dispatches(device, t->dispatches, t->count, t->microseconds);
    if (!status) fit(t, times);
    if (t->operands.buffer) device->driver->deallocate(device, t->operands.buffer);
    if (t->results.buffer) device->driver->deallocate(device, t->results.buffer);
    free(t);
    return status;
}

/* A budget that has no room for the probes leaves the times as they are. */
static fv_status load_or_measure(gpu_device *device, fv_dtype type, product_times *times) {
    const uint32_t kind[] = {type, device->matrices, device->has_pairs, device->in_lanes};
    const uint64_t key = gpu_hash(gpu_hash(device->identity, kind, sizeof kind), times, sizeof *times);
    size_t bytes = 0;
    void *kept = gpu_cache_load("tiles", key, &bytes);
    const bool found = kept && bytes == sizeof *times;
    if (found) memcpy(times, kept, bytes);
    free(kept);
    if (found || device->room < (uint64_t)2 * BUFFER_BYTES * device->units) return FV_OK;
    FV_TRY(measure(device, type, times));
    gpu_cache_store("tiles", key, times, sizeof *times);
    return FV_OK;
}

fv_status product_find_times(gpu_device *device, fv_dtype type, const product_times **times) {
    const bool halves = gpu_matrix_pieces(device, type) == 1;
    if (!device->tile_times) {
        FV_TRY(product_probe_lanes(device));
        device->tile_times = calloc(2, sizeof **times);
    }
    if (!device->tile_times) return fv_out_of_memory();
    *times = &device->tile_times[halves];
    if ((*times)->launch > 0) return FV_OK;
    product_times found = {2.2F, 2e-4F};
    for (int i = 0; product_candidates[i].tile.threads; i++) found.tiles[i] = product_candidates[i].times;
    if (device->times_tiles) FV_TRY(load_or_measure(device, halves ? FV_F16 : FV_F32, &found));
    device->tile_times[halves] = found;
    return FV_OK;
}
