#include "program/weights.h"

#include <inttypes.h>

/* ---- The table ---- */

static void empty(fv_device *home, fv_weight *weight) {
    if (!fv_is_host(home) && weight->memory.buffer) home->backend->deallocate(home->context, weight->memory.buffer);
    if (weight->blob && weight->blob->file)
        fv_mapping_drop(weight->blob->file, weight->blob->data, weight->blob->bytes);
    fv_blob_release(weight->blob);
    if (weight->filled_at) home->resident_bytes -= weight->memory.size;
    weight->memory.buffer = weight->blob = NULL;
    weight->filled_at = 0;
}

static void destroy(fv_device *home, fv_weight *weight) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference): it loses the list's head */
    if (weight->hh.tbl) HASH_DEL(home->weights, weight);
    empty(home, weight);
    home->weight_bytes -= weight->memory.size;
    free(weight);
}

void fv_collect_weights(fv_device *home) {
    for (fv_weight *weight = home->weights, *next = NULL; weight; weight = next) {
        next = weight->hh.next;
        if (!weight->users) destroy(home, weight);
    }
}

static fv_status enter(fv_engine *engine, fv_device *home, uint64_t key, size_t bytes, fv_weight **weight) {
    if (home->limits.capacity &&
        fv_within_limit(home->weight_bytes + bytes, home->weight_limit) > home->limits.capacity) {
        engine->weights.overfull = home;
        return fv_fail(FV_ERROR_MEMORY,
                       "the weights need more than the %" PRIu64
                       " bytes of backend '%s': list another after it, or set a weight budget",
                       home->limits.capacity, home->backend->name);
    }
    FV_TRY(fv_new(*weight, 1));
    **weight = (fv_weight){.key = key, .memory.size = bytes};
    home->weight_bytes += bytes;
    HASH_ADD(hh, home->weights, key, sizeof key, *weight);
    if ((*weight)->hh.tbl) return FV_OK;
    destroy(home, *weight);
    return fv_out_of_memory();
}

fv_status fv_weight_acquire(fv_engine *engine, fv_device *home, uint64_t key, size_t bytes, fv_weight **weight) {
    HASH_FIND(hh, home->weights, &key, sizeof key, *weight);
    if (!*weight) FV_TRY(enter(engine, home, key, bytes, weight));
    (*weight)->users++;
    fv_weight_touch(engine, *weight);
    return FV_OK;
}

void fv_weight_release(fv_device *home, fv_weight *weight) {
    if (!--weight->users && !weight->filled_at) destroy(home, weight);
}

void fv_weight_touch(const fv_engine *engine, fv_weight *weight) {
    weight->used_at = engine->weights.clock;
    weight->phase = engine->weights.phase;
}

/* ---- Making room ---- */

/* What an earlier phase left goes first. A phase uses its own in a cycle, so the last used is the last to be needed. */
static bool goes_before(const fv_weight *a, const fv_weight *b, const void *phase) {
    if ((a->phase == phase) != (b->phase == phase)) return b->phase == phase;
    return a->phase == phase ? a->used_at > b->used_at : a->used_at < b->used_at;
}

static fv_weight *least_needed(const fv_engine *engine, const fv_device *home) {
    fv_weight *found = NULL;
    for (fv_weight *weight = home->weights; weight; weight = weight->hh.next)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses the list's head */
        if (weight->filled_at && weight->used_at < engine->weights.clock &&
            (!found || goes_before(weight, found, engine->weights.phase)))
            found = weight;
    return found;
}

/* A pack of just that size leaves its memory in `spare`, which saves the system clearing new pages. */
static fv_status make_room(fv_engine *engine, fv_device *home, uint64_t bytes, fv_blob **spare) {
    while (home->weight_limit && home->resident_bytes + bytes + home->transit_bytes > home->weight_limit) {
        fv_weight *old = least_needed(engine, home);
        if (!old) break;
        FV_TRY(fv_engine_wait(engine));
        if (home->backend && home->backend->record) fv_discard_device_recordings(home);
        if (old->blob && !old->blob->file && !old->blob->published && old->blob->bytes == bytes && !*spare)
            *spare = fv_blob_retain(old->blob);
        empty(home, old);
        if (!old->users) destroy(home, old);
    }
    return FV_OK;
}

/* ---- Filling ---- */

enum { MASK_BITS = 64, BYTES_A_READ = 256 << 10 };

typedef struct reading {
    const fv_blob *source;
    char *target;
} reading;

static fv_status read_part(const void *user, int64_t index) {
    const reading *job = user;
    const int64_t first = index * BYTES_A_READ, bytes = fv_min((int64_t)job->source->bytes - first, BYTES_A_READ);
    return fv_mapping_read(job->source->file, (char *)job->source->data + first, (size_t)bytes, job->target + first);
}

static fv_status read_shared(const fv_engine *engine, const fv_blob *source, void *target) {
    return fv_run_parts(engine, fv_ceil_div((int64_t)source->bytes, BYTES_A_READ), read_part,
                        &(reading){source, target});
}

static fv_tensor *source_of(const fv_step *step, const fv_pack *pack, int port) {
    return port < MASK_BITS && pack->inputs >> port & 1 ? fv_node_input(step->call.node, port) : NULL;
}

static fv_status take_memory(size_t bytes, fv_blob **blob) {
    if (*blob && (*blob)->bytes >= bytes) return FV_OK;
    fv_blob_release(*blob);
    *blob = NULL;
    return fv_blob_allocate_pages(bytes, blob);
}

void fv_release_staging(fv_engine *engine) {
    fv_blob_release(engine->weights.staging);
    engine->weights.staging = NULL;
}

/* While the kernel packs, an aligned copy stands in for each misaligned input from `port` on. */
/* NOLINTNEXTLINE(misc-no-recursion): once for each such input */
static fv_status pack_aligned(const fv_step *step, const fv_pack *pack, int port, char *staging, void *packed) {
    for (; port < fv_node_input_count(step->call.node); port++) {
        fv_tensor *source = source_of(step, pack, port);
        if (!source || !source->value->misaligned) continue;
        fv_blob *stored = source->value, aligned = {1, staging, stored->bytes, stored->identity};
        FV_TRY(read_shared(step->engine, stored, staging));
        source->value = &aligned;
        const fv_status status =
            pack_aligned(step, pack, port + 1, staging + fv_align(stored->bytes, FV_ALIGNMENT), packed);
        source->value = stored;
        return status;
    }
    pack->fill(&step->call, pack->user, packed);
    return FV_OK;
}

static fv_status make_pack(const fv_step *step, const fv_pack *pack, const fv_weight *weight, void *packed) {
    fv_blob **staging = &step->engine->weights.staging;
    const int ports = fv_node_input_count(step->call.node);
    uint64_t misaligned = 0;
    for (int port = 0; port < ports; port++) {
        const fv_tensor *source = source_of(step, pack, port);
        if (source && source->value->misaligned) misaligned += fv_align(source->value->bytes, FV_ALIGNMENT);
    }
    if (misaligned) FV_TRY(take_memory(misaligned, staging));
    if (!misaligned && weight->source) fv_release_staging(step->engine); /* the file's pages take its place */
    FV_TRY(pack_aligned(step, pack, 0, misaligned ? (*staging)->data : NULL, packed));
    for (int port = 0; port < ports; port++)
        if (source_of(step, pack, port)) FV_TRY(fv_blob_put_down(source_of(step, pack, port)->value));
    return FV_OK;
}

/* Gives the blob with the weight's bytes. It may come with one to reuse. */
static fv_status make_on_host(const fv_step *step, const fv_pack *pack, const fv_weight *weight, fv_blob **blob) {
    const fv_device *home = step->device->home;
    fv_blob *constant = pack->user; /* unless there is something to fill */
    if (!pack->fill && !(constant->misaligned && fv_is_host(home))) {
        fv_blob_release(*blob);
        *blob = fv_blob_retain(constant);
        return FV_OK;
    }
    const bool shared = pack->flags & FV_PACK_SHARED && fv_is_host(home) && !home->weight_limit;
    if (shared) *blob = fv_blob_find(weight->key);
    if (shared && *blob) return FV_OK;
    FV_TRY(take_memory(pack->bytes, blob));
    FV_TRY(pack->fill ? make_pack(step, pack, weight, (*blob)->data)
                      : read_shared(step->engine, constant, (*blob)->data));
    (*blob)->identity = weight->key;
    if (fv_is_host(home)) step->engine->weights.made += pack->bytes;
    return shared ? fv_blob_publish(blob) : FV_OK;
}

static fv_status upload(fv_device *home, const fv_blob *blob, fv_memory *memory) {
    FV_TRY(FV_CALL_OUT("the device",
                       home->backend->allocate(home->context, memory->size + !memory->size, &memory->buffer)));
    if (!memory->size) return FV_OK;
    FV_TRY(fv_upload(home, memory, blob->data));
    FV_TRY(fv_device_wait(home));
    return fv_blob_put_down(blob);
}

fv_status fv_weight_fill(fv_step *step, const fv_pack *pack, fv_weight *weight) {
    fv_engine *engine = step->engine;
    fv_device *home = step->device->home;
    fv_status status = make_room(engine, home, pack->bytes, &weight->blob);
    if (!status) status = make_on_host(step, pack, weight, &weight->blob);
    if (!status && fv_is_host(home)) weight->memory.buffer = weight->blob->data;
    if (!status && !fv_is_host(home)) {
        status = upload(home, weight->blob, &weight->memory);
        engine->weights.made += pack->bytes;
        fv_blob_release(weight->blob);
        weight->blob = NULL;
    }
    if (status) empty(home, weight);
    FV_TRY(status);
    weight->filled_at = engine->weights.clock;
    home->resident_bytes += pack->bytes;
    return FV_OK;
}
