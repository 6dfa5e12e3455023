/* Weights in the form and the memory that kernels want, made once for all the steps and shapes of a plan. */
#include "base/error.h"
#include "program/engine.h"

#include <inttypes.h>

typedef struct fv_weight {
    uint64_t key;
    fv_memory memory;
    size_t users;
    bool filled; /* not while its users are only sized */
    UT_hash_handle hh;
} fv_weight;

static void destroy(fv_device *home, fv_weight *weight) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference): it loses the list's head */
    if (weight->hh.tbl) HASH_DEL(home->weights, weight);
    if (fv_is_host(home))
        free(weight->memory.buffer);
    else if (weight->memory.buffer)
        home->backend->deallocate(home->context, weight->memory.buffer);
    home->weight_bytes -= weight->memory.size;
    free(weight);
}

void fv_collect_weights(fv_device *home) {
    for (fv_weight *weight = home->weights, *next = NULL; weight; weight = next) {
        next = weight->hh.next;
        if (!weight->users) destroy(home, weight);
    }
}

void fv_step_release(fv_step *step) {
    fv_call_close(&step->call);
    VECTOR_EACH (weight, &step->weights)
        if (!--(*weight)->users && !(*weight)->filled) destroy(step->device->home, *weight);
    free(step->weights.items);
    step->weights = (__typeof__(step->weights)){0};
}

static fv_status upload(fv_device *home, fv_memory *memory, const void *data) {
    FV_TRY(FV_CALL_OUT("the device",
                       home->backend->allocate(home->context, memory->size + !memory->size, &memory->buffer)));
    if (!memory->size) return FV_OK;
    FV_TRY(fv_upload(home, memory, data));
    return fv_device_wait(home);
}

/* A pack without `fill` is the bytes at `user`. */
static fv_status fill(const fv_step *step, const fv_pack *pack, fv_memory *memory) {
    fv_device *home = step->device->home;
    if (!pack->fill) return upload(home, memory, pack->user);
    void *packed = NULL;
    FV_TRY(fv_allocate(pack->bytes, &packed));
    pack->fill(&step->call, pack->user, packed);
    if (fv_is_host(home)) {
        memory->buffer = packed;
        return FV_OK;
    }
    const fv_status status = upload(home, memory, packed);
    free(packed);
    return status;
}

static fv_status enter(fv_device *home, uint64_t key, size_t bytes, fv_weight **weight) {
    if (home->limits.capacity && home->weight_bytes + bytes > home->limits.capacity)
        return fv_fail(FV_ERROR_MEMORY, "the weights need more than the %" PRIu64 " bytes of backend '%s'",
                       home->limits.capacity, home->backend->name);
    FV_TRY(fv_new(*weight, 1));
    **weight = (fv_weight){.key = key, .memory.size = bytes};
    home->weight_bytes += bytes;
    HASH_ADD(hh, home->weights, key, sizeof key, *weight);
    if ((*weight)->hh.tbl) return FV_OK;
    destroy(home, *weight);
    return fv_out_of_memory();
}

static fv_status share(fv_call *call, uint64_t key, const fv_pack *pack, fv_memory *memory) {
    fv_step *step = (fv_step *)call;
    fv_device *home = step->device->home;
    fv_weight *weight = NULL;
    FV_TRY(vector_reserve(&step->weights, step->weights.count + 1));
    HASH_FIND(hh, home->weights, &key, sizeof key, weight);
    if (!weight) FV_TRY(enter(home, key, pack->bytes, &weight));
    weight->users++;
    step->weights.items[step->weights.count++] = weight;
    if (!weight->filled && !call->asked) {
        FV_TRY(fill(step, pack, &weight->memory));
        weight->filled = true;
        step->engine->weight_bytes += pack->bytes;
    }
    *memory = weight->memory;
    return FV_OK;
}

/* The input's values in the memory of the step's device, uploaded once for the plan. */
static fv_status share_constant(fv_step *step, int input) {
    const fv_blob *value = fv_node_input(step->call.node, input)->value;
    fv_memory *memory = &step->call.inputs[input];
    *memory = (fv_memory){value->data, 0, value->bytes};
    if (fv_is_host(step->device->home)) return FV_OK;
    return share(&step->call, value->identity, FV_PACK(.bytes = value->bytes, .user = value->data), memory);
}

bool fv_step_reads(const fv_step *step, int input) {
    return fv_call_needs(&step->call, input) && !fv_input_data(step->call.node, input);
}

fv_status fv_step_prepare(fv_step *step, const fv_node *node, const fv_kernel *kernel, uint64_t scratch_limit,
                          bool sizing) {
    step->call = (fv_call){node, kernel, step->device->context, &step->engine->nested, sizing, scratch_limit, share};
    step->call.pool = &step->engine->pool;
    FV_TRY(fv_call_open(&step->call));
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const bool read_on_host = fv_input_has(node, i, FV_PORT_STATIC) && !fv_is_host(step->device->home);
        if (fv_call_needs(&step->call, i) && fv_input_data(node, i) && !read_on_host) FV_TRY(share_constant(step, i));
    }
    return FV_OK;
}
