/* Opens the devices that options name, and knows their limits. */
#include "base/error.h"
#include "lower/lower.h"
#include "options/options.h"
#include "platform/machine.h"
#include "program/engine.h"
#include "registrar/registrar.h"

#include <inttypes.h>

enum { MOST_THREADS = 4096, SCRATCH_SHARE = 8 };

static uint64_t lesser_limit(uint64_t a, uint64_t b) { return !a || (b && b < a) ? b : a; }

static fv_status check_options(fv_options *options) {
    FV_REQUIRE(options->threads >= 0 && options->threads <= MOST_THREADS, "%d threads is not between 0 and %d",
               (int)options->threads, MOST_THREADS);
    FV_REQUIRE((unsigned)options->precision <= FV_BFLOAT16, "the precision is not fp32, fp16 or bf16");
    FV_REQUIRE(!(options->flags & ~(uint64_t)(FV_PROFILE | FV_NO_SPILL | FV_EXACT_SIZES | FV_LAZY_WEIGHTS)),
               "the options have an unknown flag");
    FV_REQUIRE(options->tile.rank >= 0 && options->tile.rank <= FV_MAX_RANK, "a tile has 0 to %d axes", FV_MAX_RANK);
    for (int64_t axis = 0; axis < options->tile.rank; axis++)
        FV_REQUIRE(options->tile.dims[axis] > 0, "tile %s has an extent below 1", fv_shape_text(&options->tile).text);
    FV_REQUIRE(!options->arena == !options->arena_size, "the caller's arena needs both an address and a size");
    FV_REQUIRE((uintptr_t)options->arena % FV_ALIGNMENT == 0, "the arena is not aligned to %d bytes", FV_ALIGNMENT);
    options->memory = lesser_limit(options->memory, options->arena_size);
    return fv_check_window(options);
}

static bool poll_outer(void *engine, double done) {
    (void)done;
    return !fv_engine_poll(engine);
}

static bool awaits_rewrite(void *listed, const fv_node *node) {
    VECTOR_EACH (device, (fv_device_list *)listed) {
        const fv_backend *backend = (*device)->backend;
        const bool seen = backend->lowering ? node->graph->lowered : node->graph->rewritten;
        if (!seen && backend->folds_late && backend->folds_late(node)) return true;
        /* Between devices, weights that are not yet constants would be copied like any other tensor. */
        const bool alone = ((fv_device_list *)listed)->count == 1;
        if (!seen && alone && (*device)->takes_narrow_weights && fv_makes_narrow_weights(node)) return true;
        /* Weights stay 8-bit until the layers that read them have been fused. */
        if ((*device)->takes_integers && !node->graph->grouped && !node->graph->lowered &&
            fv_node_has(node, FV_OP_DEQUANTIZES) && fv_output_shape(node, 0)->rank)
            return true;
    }
    return false;
}

/* Subgraphs run one at a time, so they share one arena, which is half of the host's budget. On a device each has a
 * context, and so a part, of its own. */
static fv_status divide_budgets(fv_engine *engine, int subgraphs) {
    const fv_options *options = &engine->options;
    const uint64_t device = lesser_limit(options->memory, options->device_memory);
    engine->host_parts = subgraphs && options->memory ? 2 : 1;
    engine->device_parts = 1 + (uint64_t)subgraphs;
    engine->host_limit = options->memory ? options->memory / engine->host_parts : fv_machine_memory() / 4 * 3;
    engine->device_limit = device ? (uint64_t)fv_max((int64_t)(device / engine->device_parts), 1) : 0;
    engine->weight_limit =
        options->weight_memory ? (uint64_t)fv_max((int64_t)(options->weight_memory / engine->device_parts), 1) : 0;
    engine->nested =
        *FV_OPTIONS(.backend = options->backend, .threads = options->threads, .precision = options->precision,
                    .flags = (options->flags & (FV_NO_SPILL | FV_LAZY_WEIGHTS)) | FV_EXACT_SIZES,
                    .spill_folder = options->spill_folder, .progress = options->progress ? poll_outer : NULL,
                    .progress_user = engine, .device_memory = engine->device_limit,
                    .weight_memory = engine->weight_limit);
    if (!subgraphs) return FV_OK;
    if (!options->memory) {
        engine->host_limit /= engine->device_parts;
        engine->nested.memory = engine->host_limit;
        return FV_OK;
    }
    const uint64_t half = (uint64_t)fv_max((int64_t)(engine->host_limit / FV_ALIGNMENT), 1) * FV_ALIGNMENT;
    if (!options->arena || options->arena_size < 2 * half) FV_TRY(fv_allocate(half, &engine->nested_arena));
    engine->nested.arena = engine->nested_arena ? engine->nested_arena : (char *)options->arena + half;
    engine->nested.arena_size = engine->host_limit = half;
    return FV_OK;
}

fv_status fv_engine_open(fv_engine *engine, const fv_options *options, int subgraphs) {
    fv_options given = {.struct_size = sizeof given};
    FV_TRY(fv_copy_sized(&given, sizeof given, options, "the options"));
    FV_TRY(check_options(&given));
    engine->options = given;
    engine->threads = given.threads ? given.threads : fv_processor_count();
    engine->options.backend = strdup(given.backend ? given.backend : fv_backend_with(FV_BACKEND_DEFAULT));
    engine->options.spill_folder = strdup(given.spill_folder ? given.spill_folder : ".");
    if (!engine->options.backend || !engine->options.spill_folder) return fv_out_of_memory();
    for (char *plus = (char *)engine->options.backend; (plus = strchr(plus, '+')); engine->is_joined = true)
        *plus = ',';
    engine->folding = (fv_folding){.defers = awaits_rewrite, .user = &engine->listed};
    engine->host = (fv_device){.home = &engine->host, .limits.alignment = FV_ALIGNMENT};
    FV_TRY(divide_budgets(engine, subgraphs));
    return fv_engine_find_devices(engine, engine->options.backend, &engine->listed);
}

/* Without a budget, a device that lives in the machine's memory gets half of what the host had. */
static void share_machine(fv_engine *engine, fv_device_limits *limits) {
    if (engine->options.memory || !(limits->flags & FV_DEVICE_IN_HOST_MEMORY)) return;
    limits->capacity = lesser_limit(limits->capacity, engine->host_limit / 2);
    engine->host_limit -= limits->capacity;
}

static fv_status start(fv_engine *engine, fv_precision precision, fv_device *device) {
    const fv_options *options = &engine->options;
    const fv_backend *backend = device->backend;
    int count = 0;
    FV_TRY(fv_backend_device_count(backend->name, &count));
    if (device->index >= count)
        return fv_fail(FV_ERROR_NOT_FOUND, "there is no device %d; it has %d", device->index, count);
    if (!backend->open && precision != FV_FP32) return fv_fail(FV_ERROR_UNSUPPORTED, "it has only fp32 precision");
    const fv_device_request *request = FV_SIZED(fv_device_request, .device = device->index, .threads = options->threads,
                                                .precision = precision, .profile = options->flags & FV_PROFILE,
                                                .memory = backend->allocate ? engine->device_limit : options->memory,
                                                .host_memory = options->memory ? engine->host_limit : 0);
    device->limits.struct_size = sizeof device->limits;
    if (backend->open) FV_TRY(FV_CALL_OUT("opening it", backend->open(request, &device->limits, &device->context)));
    if (backend->allocate) engine->process = fv_process_generation();
    device->takes_integers = fv_takes_integers(backend, device->context);
    device->takes_narrow_weights = fv_takes_narrow_weights(backend, device->context);
    fv_device_limits *limits = &device->limits;
    share_machine(engine, limits);
    if (limits->host_overhead > engine->host_limit / 2) limits->host_overhead = engine->host_limit / 2;
    engine->host_limit -= limits->host_overhead;
    limits->alignment = limits->alignment > FV_ALIGNMENT ? limits->alignment : FV_ALIGNMENT;
    if (limits->overhead > request->memory / 2) limits->overhead = request->memory / 2;
    limits->largest_buffer -= limits->largest_buffer % limits->alignment;
    limits->largest_tensor =
        lesser_limit(limits->largest_tensor, lesser_limit(limits->largest_buffer, limits->capacity));
    return FV_OK;
}

static fv_status open_device(fv_engine *engine, const fv_backend *backend, int index, fv_device **device) {
    VECTOR_EACH (open, &engine->devices) {
        *device = *open;
        if ((*open)->backend == backend && (*open)->index == index) return FV_OK;
    }
    FV_TRY(vector_reserve(&engine->devices, engine->devices.count + 1));
    FV_TRY(fv_new(*device, 1));
    **device = (fv_device){.backend = backend, .index = index, .home = backend->allocate ? *device : &engine->host};
    (*device)->weight_limit = (*device)->layer_limit = engine->weight_limit;
    fv_status status = start(engine, engine->options.precision, *device);
    /* The first backend must have the precision. The others take what it leaves, in float32 if need be. */
    if (status == FV_ERROR_UNSUPPORTED && engine->devices.count && engine->options.precision != FV_FP32)
        status = start(engine, FV_FP32, *device);
    if (!status) {
        engine->devices.items[engine->devices.count++] = *device;
        (*device)->number = engine->devices.count;
        return fv_open_copier(engine, *device);
    }
    free(*device);
    return fv_fail(status, "backend '%s': %s", backend->name, fv_last_error());
}

static fv_status find_device(fv_engine *engine, char *entry, fv_device_list *list) {
    const char *name = NULL;
    const fv_backend *backend = NULL;
    fv_device *device = NULL;
    int index = 0;
    FV_TRY(fv_parse_device(entry, &name, &index));
    FV_TRY(fv_find_backend(name, &backend));
    FV_TRY(open_device(engine, backend, index, &device));
    return vector_push(list, device);
}

fv_status fv_engine_find_devices(fv_engine *engine, const char *names, fv_device_list *list) {
    char *copy = NULL;
    fv_status status = fv_set_string(&copy, names);
    for (char *rest = copy; rest && !status;) status = find_device(engine, strsep(&rest, ","), list);
    free(copy);
    return status;
}

fv_status fv_engine_check_process(const fv_engine *engine) {
    if (!engine->process || engine->process == fv_process_generation()) return FV_OK;
    return fv_fail(FV_ERROR_DEVICE,
                   "the plan's device was opened before this process was forked, and cannot be used in it");
}

void fv_engine_collect(fv_engine *engine, bool sparing) {
    fv_sweep_folded(&engine->folding, sparing);
    fv_collect_weights(&engine->host);
    VECTOR_EACH (device, &engine->devices) fv_collect_weights(*device);
}

void fv_engine_close(fv_engine *engine) {
    fv_engine_wait(engine);
    fv_discard_recordings(engine);
    VECTOR_EACH (device, &engine->devices) fv_close_copier(*device);
    fv_folding_free(&engine->folding);
    fv_engine_collect(engine, false);
    fv_close_ledger(engine);
    fv_arena_free(engine, &engine->host);
    free(engine->host.arena.items);
    VECTOR_EACH (entry, &engine->devices) {
        fv_device *device = *entry;
        fv_arena_free(engine, device);
        if (device->backend->close) device->backend->close(device->context);
        fv_recorder_free(&device->recorder);
        free(device->arena.items);
        free(device);
    }
    free(engine->devices.items);
    free(engine->listed.items);
    free(engine->nested_arena);
    fv_spill_close(&engine->spill);
    free((void *)engine->options.backend);
    free((void *)engine->options.spill_folder);
}

uint64_t fv_memory_limit(const fv_engine *engine, const fv_device *home) {
    if (fv_is_host(home)) return engine->host_limit;
    const uint64_t budget = engine->device_limit ? engine->device_limit - home->limits.overhead : UINT64_MAX;
    const uint64_t capacity = home->limits.capacity;
    if (!capacity) return budget;
    const uint64_t weights = fv_within_limit(home->weight_bytes, home->weight_limit);
    return capacity > weights ? lesser_limit(budget, capacity - weights) : 0;
}

uint64_t fv_host_overhead(const fv_engine *engine) {
    return engine->options.memory ? engine->options.memory - engine->host_limit : 0;
}

uint64_t fv_scratch_limit(const fv_engine *engine) {
    const bool on_host = fv_is_host(fv_engine_first(engine)->home);
    const uint64_t budget = !on_host ? engine->device_limit : engine->options.memory ? engine->host_limit : 0;
    return budget ? budget / SCRATCH_SHARE : UINT64_MAX;
}

uint64_t fv_tensor_limit(const fv_engine *engine) {
    uint64_t limit = UINT64_MAX;
    VECTOR_EACH (device, &engine->devices) limit = lesser_limit(limit, (*device)->limits.largest_tensor);
    return limit;
}
