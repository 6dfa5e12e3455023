/* Finds when each slot of a program is needed, and from that its place in the arena. */
#include "program/program.h"

#include <math.h>

static void touch(const fv_program *program, int slot, int64_t now) {
    fv_lifetime *lifetime = &program->slots.items[slot].lifetime;
    if (!lifetime->first) lifetime->first = now;
    lifetime->last = now;
}

/* Steps count from 1, so a slot that none touches lives at time 0. */
static void find_lifetimes(const fv_program *program) {
    int64_t now = 0;
    VECTOR_EACH (entry, &program->steps) {
        const fv_step *step = *entry;
        touch(program, step->source, ++now);
        touch(program, step->target, now);
        const fv_node *node = step->call.node;
        for (size_t i = 0; node && i <= node->inputs.count + node->outputs.count; i++)
            touch(program, step->slots[i], now);
    }
}

static bool may_overwrite(const fv_program *program, const fv_step *step, int input) {
    const int inputs = fv_node_input_count(step->call.node);
    const fv_slot *old = &program->slots.items[step->slots[input]], *new = &program->slots.items[step->slots[inputs]];
    if (old->kind != FV_SLOT_ARENA || new->kind != FV_SLOT_ARENA) return false;
    if (old->lifetime.bytes != new->lifetime.bytes || old->lifetime.last != new->lifetime.first) return false;
    for (int i = 0; i < inputs; i++)
        if (step->slots[i] == step->slots[input] && !(i < 64 && step->call.in_place >> i & 1)) return false;
    return true;
}

static void share_in_place(const fv_program *program, const fv_step *step) {
    const int inputs = step->call.node ? fv_node_input_count(step->call.node) : 0;
    for (int i = 0; i < fv_min(inputs, 64); i++) {
        if (!(step->call.in_place >> i & 1) || !may_overwrite(program, step, i)) continue;
        fv_slot *slots = program->slots.items, *new = &slots[step->slots[inputs]];
        new->overwrites = slots[step->slots[i]].overwrites ? slots[step->slots[i]].overwrites : step->slots[i];
        slots[new->overwrites].lifetime.last = new->lifetime.last;
        return;
    }
}

static fv_status lay_out_home(fv_program *program, fv_device *home, fv_lifetime *lifetimes[]) {
    size_t count = 0;
    fv_arena_need need = {home, 0};
    VECTOR_EACH (slot, &program->slots)
        if (slot->kind == FV_SLOT_ARENA && slot->home == home && !slot->overwrites)
            lifetimes[count++] = &slot->lifetime;
    FV_TRY(fv_lay_out(home, lifetimes, count, &need.bytes));
    return count ? vector_push(&program->needs, need) : FV_OK;
}

static fv_status place_slots(fv_program *program) {
    fv_lifetime **lifetimes = NULL;
    program->needs.count = 0;
    FV_TRY(fv_new(lifetimes, program->slots.count));
    fv_status status = lay_out_home(program, &program->engine->host, lifetimes);
    VECTOR_EACH (device, &program->engine->devices)
        if (!status) status = lay_out_home(program, *device, lifetimes);
    free(lifetimes);
    VECTOR_EACH (slot, &program->slots)
        if (slot->overwrites) slot->lifetime.offset = program->slots.items[slot->overwrites].lifetime.offset;
    return status;
}

fv_status fv_program_lay_out(fv_program *program) {
    find_lifetimes(program);
    VECTOR_EACH (step, &program->steps) share_in_place(program, *step);
    return place_slots(program);
}

fv_status fv_program_set_scratch_apart(fv_program *program) {
    VECTOR_EACH (step, &program->calls) {
        const fv_node *node = (*step)->call.node;
        const int number = (*step)->slots[node->inputs.count + node->outputs.count];
        fv_slot *slot = &program->slots.items[number];
        if (!number || !fv_is_host(slot->home)) continue;
        slot->kind = FV_SLOT_SCRATCH;
        if (slot->lifetime.bytes > program->scratch_bytes) program->scratch_bytes = slot->lifetime.bytes;
    }
    return program->scratch_bytes ? place_slots(program) : FV_OK;
}

uint64_t fv_program_bytes(const fv_program *program, const fv_device *home) {
    VECTOR_EACH (need, &program->needs)
        if (need->home == home) return need->bytes;
    return 0;
}

static uint64_t with_overhead(const fv_arena_need *need) { return need->bytes + need->home->limits.overhead; }

uint64_t fv_program_device_bytes(const fv_program *program) {
    uint64_t most = 0;
    VECTOR_EACH (need, &program->needs)
        if (!fv_is_host(need->home) && with_overhead(need) > most) most = with_overhead(need);
    return most;
}

double fv_program_device_pressure(const fv_program *program) {
    double pressure = 0;
    VECTOR_EACH (need, &program->needs)
        if (!fv_is_host(need->home))
            pressure =
                fmax(pressure, (double)need->bytes / fmax((double)fv_memory_limit(program->engine, need->home), 1));
    VECTOR_EACH (slot, &program->slots)
        if (slot->home && slot->home->limits.largest_tensor)
            pressure = fmax(pressure, (double)slot->lifetime.bytes / (double)slot->home->limits.largest_tensor);
    return pressure;
}

fv_status fv_program_reserve(const fv_program *program) {
    VECTOR_EACH (need, &program->needs) FV_TRY(fv_arena_reserve(program->engine, need->home, need->bytes));
    return FV_OK;
}
