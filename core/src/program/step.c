/* Prepares steps, and gives them their weights. A kernel keeps the addresses of its packs, so a step whose weights have
 * made room for others is prepared again before it runs. */
#include "program/weights.h"

#include <inttypes.h>
#include <stdio.h>

/* ---- The order in which the plan made its packs ---- */

typedef struct fv_birth {
    uint64_t key, epoch;
    UT_hash_handle hh;
} fv_birth;

static uint64_t age_of(const fv_call *call, uint64_t key) {
    const fv_ledger *ledger = &((const fv_step *)call)->engine->weights;
    const fv_birth *birth = NULL;
    HASH_FIND(hh, ledger->births, &key, sizeof key, birth);
    return birth ? ledger->epoch - birth->epoch : 0;
}

static fv_status record_birth(fv_ledger *ledger, uint64_t key) {
    fv_birth *birth = NULL;
    HASH_FIND(hh, ledger->births, &key, sizeof key, birth);
    if (birth) return FV_OK;
    FV_TRY(fv_new(birth, 1));
    *birth = (fv_birth){.key = key, .epoch = ledger->epoch};
    HASH_ADD(hh, ledger->births, key, sizeof key, birth);
    if (birth->hh.tbl) return FV_OK;
    free(birth);
    return fv_out_of_memory();
}

void fv_forget_births(fv_engine *engine) { HASH_FREE_ALL(engine->weights.births, free); }

/* ---- Preparing ---- */

static void count_transit(fv_device *home, const fv_weight *weight) {
    if (fv_is_host(home) && weight->source > home->transit_bytes) home->transit_bytes = weight->source;
}

static void weigh_sources(const fv_node *node, const fv_pack *pack, fv_weight *weight) {
    uint64_t bytes = weight->source = 0;
    for (uint64_t rest = pack->inputs; rest; rest &= rest - 1) {
        const fv_tensor *source = fv_node_input(node, __builtin_ctzll(rest));
        bytes += source ? source->value->bytes : 0;
        weight->source += source && source->value->file ? source->value->bytes : 0;
    }
    weight->growth = bytes && pack->bytes > bytes ? pack->bytes - bytes : 0;
}

static fv_status share(fv_call *call, uint64_t key, const fv_pack *pack, fv_memory *memory) {
    fv_step *step = (fv_step *)call;
    fv_device *home = step->device->home;
    fv_weight *weight = NULL;
    FV_TRY(vector_reserve(&step->weights, step->weights.count + 1));
    FV_TRY(fv_weight_acquire(step->engine, home, key, pack->bytes, &weight));
    step->weights.items[step->weights.count++] = weight;
    weigh_sources(call->node, pack, weight);
    const bool waits = call->asked || (call->sizing && !pack->fill && step->engine->weights.on_demand);
    if (!weight->filled_at && !waits) {
        count_transit(home, weight);
        FV_TRY(fv_weight_fill(step, pack, weight));
    }
    *memory = weight->memory;
    return FV_OK;
}

/* The input's values in the memory of the step's device. */
static fv_status share_constant(fv_step *step, int input) {
    fv_blob *value = fv_node_input(step->call.node, input)->value;
    fv_memory *memory = &step->call.inputs[input];
    *memory = (fv_memory){value->data, 0, value->bytes};
    if (fv_is_host(step->device->home) && !value->file) return FV_OK;
    step->reads_files |= fv_is_host(step->device->home) && !value->misaligned;
    return share(&step->call, fv_hash_word(value->identity, value->misaligned),
                 FV_PACK(.bytes = value->bytes, .user = value, .flags = FV_PACK_SHARED), memory);
}

bool fv_step_reads(const fv_step *step, int input) {
    return fv_call_needs(&step->call, input) && !fv_input_has_data(step->call.node, input);
}

fv_status fv_step_prepare(fv_step *step, const fv_node *node, const fv_kernel *kernel, uint64_t scratch_limit,
                          bool sizing) {
    fv_engine *engine = step->engine;
    step->call = (fv_call){node,          kernel, step->device->context, &engine->nested, sizing,
                           scratch_limit, share,  step->packing,         age_of};
    step->call.pool = &engine->pool;
    step->call.streams =
        fv_within_limit(engine->weights.plain, step->device->home->weight_limit) < engine->weights.plain;
    engine->weights.clock += sizing;
    step->prepared_at = engine->weights.clock;
    FV_TRY(fv_call_open(&step->call));
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const bool read_on_host = fv_input_has(node, i, FV_PORT_STATIC) && !fv_is_host(step->device->home);
        if (fv_call_needs(&step->call, i) && fv_input_has_data(node, i) && !read_on_host)
            FV_TRY(share_constant(step, i));
    }
    return FV_OK;
}

void fv_step_release(fv_step *step) {
    fv_call_close(&step->call);
    VECTOR_EACH (weight, &step->weights) fv_weight_release(step->device->home, *weight);
    free(step->weights.items);
    step->weights = (__typeof__(step->weights)){0};
}

/* ---- Loading ---- */

bool fv_step_is_ready(const fv_step *step) {
    VECTOR_EACH (weight, &step->weights)
        if (!(*weight)->filled_at || (*weight)->filled_at > step->prepared_at) return false;
    return !step->call.asked && !step->failed;
}

static fv_status prepare_again(fv_step *step) {
    const fv_call sized = step->call;
    fv_step_release(step);
    const fv_status status = fv_step_prepare(step, sized.node, sized.kernel, sized.scratch_limit, false);
    const bool same = step->call.scratch.size <= sized.scratch.size && step->call.packed == sized.packed &&
                      !(sized.in_place & ~step->call.in_place);
    step->failed = status || !same;
    if (!step->failed) return FV_OK;
    step->call.scratch = sized.scratch; /* for the next attempt to compare with */
    step->call.packed = sized.packed;
    step->call.in_place = sized.in_place;
    return status ? status
                  : fv_fail(FV_ERROR_INVALID, "kernel '%s' needs other memory than it said when it was sized",
                            sized.kernel->name);
}

fv_status fv_step_load(fv_step *step) {
    step->engine->weights.clock++;
    VECTOR_EACH (weight, &step->weights) fv_weight_touch(step->engine, *weight);
    return fv_step_is_ready(step) ? FV_OK : fv_node_blame(step->call.node, prepare_again(step));
}

fv_status fv_step_adopt(fv_step *step) {
    fv_ledger *ledger = &step->engine->weights;
    fv_device *home = step->device->home;
    uint64_t all = 0, missing = 0;
    VECTOR_EACH (weight, &step->weights) {
        all += (*weight)->memory.size;
        missing += (*weight)->filled_at ? 0 : (*weight)->memory.size;
        count_transit(home, *weight);
        if ((*weight)->memory.size >= FV_LEAST_MAPPED) FV_TRY(record_birth(ledger, (*weight)->key));
    }
    if (all > home->heaviest_bytes) {
        home->heaviest_bytes = all;
        snprintf(home->heaviest.text, sizeof home->heaviest.text, "%s '%s'", step->call.node->type->name,
                 fv_node_name(step->call.node));
    }
    const bool fits = !home->weight_limit || home->resident_bytes + missing + home->transit_bytes <= home->weight_limit;
    return fits && !(step->engine->options.flags & FV_LAZY_WEIGHTS) ? fv_step_load(step) : FV_OK;
}

void fv_step_use_files(const fv_step *step) {
    VECTOR_EACH (weight, &step->weights) (void)fv_blob_bytes((*weight)->blob);
}
