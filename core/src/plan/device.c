/* Opens the devices that options name, and knows their limits. */
#include "options/options.h"
#include "plan/engine.h"
#include "platform/machine.h"
#include "registrar/registrar.h"

#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum { MOST_THREADS = 4096, POLL_MS = 50 };

static uint64_t lesser_limit(uint64_t a, uint64_t b) { return !a || (b && b < a) ? b : a; }

static uint64_t device_budget(const fv_options *options) {
    return lesser_limit(options->memory, options->device_memory);
}

static fv_status check_options(fv_options *options) {
    FV_REQUIRE(options->threads >= 0 && options->threads <= MOST_THREADS, "%d threads is not between 0 and %d",
               options->threads, MOST_THREADS);
    FV_REQUIRE(options->precision == FV_FP32 || options->precision == FV_FP16, "the precision is not fp32 or fp16");
    FV_REQUIRE(!(options->flags & ~(uint64_t)(FV_PROFILE | FV_NO_SPILL)), "the options have an unknown flag");
    FV_REQUIRE(options->tile.rank >= 0 && options->tile.rank <= FV_MAX_RANK, "a tile has 0 to %d axes", FV_MAX_RANK);
    for (int64_t axis = 0; axis < options->tile.rank; axis++)
        FV_REQUIRE(options->tile.dims[axis] > 0, "tile %s has an extent below 1", fv_shape_text(&options->tile).text);
    FV_REQUIRE(!options->arena == !options->arena_size, "the caller's arena needs both an address and a size");
    FV_REQUIRE((uintptr_t)options->arena % FV_ALIGNMENT == 0, "the arena is not aligned to %d bytes", FV_ALIGNMENT);
    options->memory = lesser_limit(options->memory, options->arena_size);
    return FV_OK;
}

static bool poll_outer(void *engine, double done) {
    (void)done;
    return !fv_engine_poll(engine);
}

static bool awaits_rewrite(void *listed, const fv_node *node) {
    VECTOR_EACH (device, (fv_device_list *)listed)
        if (!node->graph->rewritten && (*device)->backend->folds_late && (*device)->backend->folds_late(node))
            return true;
    return false;
}

fv_status fv_engine_open(fv_engine *engine, const fv_options *options) {
    fv_options given = {.struct_size = sizeof given};
    FV_TRY(fv_copy_sized(&given, sizeof given, options, "the options"));
    FV_TRY(check_options(&given));
    engine->options = given;
    engine->options.backend = strdup(given.backend ? given.backend : fv_backend_with(FV_BACKEND_DEFAULT));
    engine->options.spill_folder = strdup(given.spill_folder ? given.spill_folder : ".");
    if (!engine->options.backend || !engine->options.spill_folder) return fv_out_of_memory();
    engine->nested = *FV_OPTIONS(.backend = engine->options.backend, .threads = given.threads,
                                 .precision = given.precision, .flags = given.flags & FV_NO_SPILL,
                                 .memory = given.memory, .spill_folder = engine->options.spill_folder,
                                 .progress = given.progress ? poll_outer : NULL, .progress_user = engine);
    engine->folding = (fv_folding){.defers = awaits_rewrite, .user = &engine->listed};
    engine->host = (fv_device){.home = &engine->host, .limits.alignment = FV_ALIGNMENT};
    engine->host_limit = given.memory ? given.memory : fv_machine_memory() / 4 * 3;
    return fv_engine_find_devices(engine, engine->options.backend, &engine->listed);
}

static fv_status start(const fv_engine *engine, fv_device *device) {
    const fv_options *options = &engine->options;
    const fv_backend *backend = device->backend;
    int count = 0;
    FV_TRY(fv_backend_device_count(backend->name, &count));
    if (device->index >= count)
        return fv_fail(FV_ERROR_NOT_FOUND, "there is no device %d; it has %d", device->index, count);
    if (!backend->open && options->precision != FV_FP32)
        return fv_fail(FV_ERROR_UNSUPPORTED, "it has no fp16 precision");
    const fv_device_request *request = FV_SIZED(fv_device_request, .device = device->index, .threads = options->threads,
                                                .precision = options->precision, .profile = options->flags & FV_PROFILE,
                                                .memory = backend->allocate ? device_budget(options) : options->memory);
    device->limits.struct_size = sizeof device->limits;
    if (backend->open) FV_TRY(backend->open(request, &device->limits, &device->context));
    fv_device_limits *limits = &device->limits;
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
    const fv_status status = start(engine, *device);
    if (!status) return vector_push(&engine->devices, *device);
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

fv_status fv_device_wait(fv_device *device) {
    uint64_t ticket = 0;
    const bool pending = device->busy && device->backend->mark;
    device->busy = false;
    if (!pending) return FV_OK;
    FV_TRY(device->backend->mark(device->context, &ticket));
    return device->backend->wait(device->context, ticket);
}

fv_status fv_engine_wait(fv_engine *engine) {
    fv_status status = FV_OK;
    VECTOR_EACH (device, &engine->devices) {
        const fv_status waited = fv_device_wait(*device);
        if (!status) status = waited;
    }
    if (engine->unreported) status = fv_fail(engine->unreported, "%s", engine->unreported_message.text);
    engine->unreported = FV_OK;
    return status;
}

void fv_engine_settle(fv_engine *engine) {
    engine->unreported = fv_engine_wait(engine);
    if (engine->unreported)
        (void)snprintf(engine->unreported_message.text, sizeof engine->unreported_message.text, "%s", fv_last_error());
}

double fv_now_ms(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

fv_status fv_engine_poll(fv_engine *engine) {
    const bool due = engine->options.progress && fv_now_ms() - engine->told_at > POLL_MS;
    return due ? fv_engine_progress(engine, engine->done) : FV_OK;
}

fv_status fv_engine_progress(fv_engine *engine, double done) {
    const fv_options *options = &engine->options;
    if (!options->progress) return FV_OK;
    engine->done = done;
    engine->told_at = fv_now_ms();
    if (options->progress(options->progress_user, done)) return FV_OK;
    return fv_fail(FV_ERROR_CANCELLED, "the run was cancelled");
}

void fv_engine_sweep(fv_engine *engine) {
    fv_sweep_folded(&engine->folding);
    fv_sweep_weights(&engine->host);
    VECTOR_EACH (device, &engine->devices) fv_sweep_weights(*device);
}

void fv_engine_close(fv_engine *engine) {
    fv_engine_wait(engine);
    fv_engine_sweep(engine);
    fv_arena_free(engine, &engine->host);
    free(engine->host.arena.items);
    VECTOR_EACH (entry, &engine->devices) {
        fv_device *device = *entry;
        fv_arena_free(engine, device);
        if (device->backend->close) device->backend->close(device->context);
        free(device->arena.items);
        free(device);
    }
    free(engine->devices.items);
    free(engine->listed.items);
    free((void *)engine->options.backend);
    free((void *)engine->options.spill_folder);
}

uint64_t fv_memory_limit(const fv_engine *engine, const fv_device *home) {
    if (fv_is_host(home)) return engine->host_limit;
    const uint64_t given = device_budget(&engine->options), budget = given ? given - home->limits.overhead : UINT64_MAX;
    const uint64_t capacity = home->limits.capacity;
    if (!capacity) return budget;
    return capacity > home->weight_bytes ? lesser_limit(budget, capacity - home->weight_bytes) : 0;
}

uint64_t fv_tensor_limit(const fv_engine *engine) {
    uint64_t limit = UINT64_MAX;
    VECTOR_EACH (device, &engine->devices) limit = lesser_limit(limit, (*device)->limits.largest_tensor);
    return limit;
}
