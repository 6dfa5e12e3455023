/* Weights in the form and the memory that kernels want, made once for all the steps and shapes of a plan. */
#include "plan/engine.h"

#include <inttypes.h>

typedef struct fv_weight {
    uint64_t key;
    fv_memory memory;
    size_t users;
    UT_hash_handle hh;
} fv_weight;

static void destroy(fv_device *home, fv_weight *weight) {
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it loses track of the list's head */
    if (weight->hh.tbl) HASH_DEL(home->weights, weight);
    if (fv_is_host(home))
        free(weight->memory.buffer);
    else if (weight->memory.buffer)
        home->backend->deallocate(home->context, weight->memory.buffer);
    home->weight_bytes -= weight->memory.size;
    free(weight);
}

void fv_sweep_weights(fv_device *home) {
    for (fv_weight *weight = home->weights, *next = NULL; weight; weight = next) {
        next = weight->hh.next;
        if (!weight->users) destroy(home, weight);
    }
}

void fv_call_release(fv_call *call) {
    fv_call_close(call);
    VECTOR_EACH (weight, &call->weights) (*weight)->users--;
    free(call->weights.items);
}

static fv_status upload(fv_device *home, fv_memory *memory, const void *data) {
    if (home->limits.capacity && home->weight_bytes > home->limits.capacity)
        return fv_fail(FV_ERROR_MEMORY, "the weights need more than the %" PRIu64 " bytes of backend '%s'",
                       home->limits.capacity, home->backend->name);
    FV_TRY(home->backend->allocate(home->context, memory->size + !memory->size, &memory->buffer));
    if (!memory->size) return FV_OK;
    home->busy = true;
    FV_TRY(home->backend->upload(home->context, memory, data));
    return fv_device_wait(home);
}

/* A pack without `fill` is the bytes at `user`. */
static fv_status fill(const fv_call *call, const fv_pack *pack, fv_memory *memory) {
    fv_device *home = call->device->home;
    if (!pack->fill) return upload(home, memory, pack->user);
    void *packed = NULL;
    FV_TRY(fv_allocate(pack->bytes, &packed));
    pack->fill(call, pack->user, packed);
    if (fv_is_host(home)) {
        memory->buffer = packed;
        return FV_OK;
    }
    const fv_status status = upload(home, memory, packed);
    free(packed);
    return status;
}

static fv_status share(fv_call *call, uint64_t key, const fv_pack *pack, fv_memory *memory) {
    fv_device *home = call->device->home;
    fv_weight *weight = NULL;
    FV_TRY(vector_reserve(&call->weights, call->weights.count + 1));
    HASH_FIND(hh, home->weights, &key, sizeof key, weight);
    if (!weight) {
        FV_TRY(fv_new(weight, 1));
        *weight = (fv_weight){.key = key, .memory.size = pack->bytes};
        home->weight_bytes += pack->bytes;
        HASH_ADD(hh, home->weights, key, sizeof key, weight);
        const fv_status status = weight->hh.tbl ? fill(call, pack, &weight->memory) : fv_out_of_memory();
        if (status) {
            destroy(home, weight);
            return status;
        }
        call->engine->weight_bytes += pack->bytes;
    }
    weight->users++;
    *memory = weight->memory;
    return vector_push(&call->weights, weight);
}

/* The input's values in the memory of the call's device, uploaded once for the plan. */
static fv_status share_constant(fv_call *call, int input, fv_memory *memory) {
    const fv_blob *value = fv_node_input(call->node, input)->value;
    *memory = (fv_memory){value->data, 0, value->bytes};
    if (fv_is_host(call->device->home)) return FV_OK;
    return share(call, value->identity, FV_PACK(.bytes = value->bytes, .user = value->data), memory);
}

bool fv_call_reads(const fv_call *call, int input) {
    return fv_call_needs(call, input) && !fv_input_data(call->node, input);
}

fv_status fv_call_prepare(fv_call *call) {
    const fv_node *node = call->node;
    call->context = call->device->context;
    call->options = &call->engine->nested;
    call->keep = share;
    FV_TRY(fv_call_open(call));
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const bool read_on_host = fv_input_has(node, i, FV_PORT_STATIC) && !fv_is_host(call->device->home);
        if (fv_call_needs(call, i) && fv_input_data(node, i) && !read_on_host)
            FV_TRY(share_constant(call, i, &call->inputs[i]));
    }
    return FV_OK;
}
