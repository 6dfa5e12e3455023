/* Runs a program's steps. */
#include "plan/program.h"

void fv_program_discard_recordings(fv_program *program) {
    VECTOR_EACH (step, &program->steps) {
        const fv_device *device = (*step)->call.device;
        if ((*step)->recording) device->backend->discard(device->context, (*step)->recording);
        (*step)->recording = NULL;
    }
}

/* Gives the slots their memory, and says whether any that a recording may hold has moved. */
static bool locate_slots(fv_program *program, uint64_t host_offset) {
    bool moved = !program->bound || program->arena_moves != program->engine->arena_moves;
    for (size_t i = 1; i < program->slots.count; i++) {
        fv_slot *slot = &program->slots.items[i];
        const fv_memory old = slot->memory;
        const uint64_t bytes = slot->lifetime.bytes;
        if (slot->kind == FV_SLOT_CONSTANT) continue;
        if (slot->kind == FV_SLOT_ENDPOINT)
            slot->memory = (fv_memory){program->endpoints[slot->endpoint].buffer, 0, bytes};
        else
            slot->memory =
                fv_arena_memory(slot->home, slot->lifetime.offset + (fv_is_host(slot->home) ? host_offset : 0), bytes);
        moved |= old.buffer != slot->memory.buffer && (!fv_is_host(slot->home) || program->records_on_host);
    }
    program->bound = true;
    program->arena_moves = program->engine->arena_moves;
    return moved;
}

static void locate_call(const fv_program *program, fv_step *step) {
    const size_t ports = step->call.node->inputs.count + step->call.node->outputs.count;
    for (size_t i = 0; i < ports; i++)
        if (step->slots[i]) step->call.inputs[i] = program->slots.items[step->slots[i]].memory;
    if (step->slots[ports]) step->call.scratch = program->slots.items[step->slots[ports]].memory;
}

/* ---- Copies ---- */

typedef struct copy {
    const fv_slot *source, *target;
} copy;

static fv_status copy_run(void *user, int64_t source_offset, int64_t target_offset, int64_t bytes) {
    const fv_slot *source = ((copy *)user)->source, *target = ((copy *)user)->target;
    const fv_memory from = {source->memory.buffer, source->memory.offset + (uint64_t)source_offset, (uint64_t)bytes};
    const fv_memory to = {target->memory.buffer, target->memory.offset + (uint64_t)target_offset, (uint64_t)bytes};
    fv_device *device = fv_is_host(target->home) ? source->home : target->home;
    if (fv_is_host(device)) {
        memmove((char *)to.buffer + to.offset, (char *)from.buffer + from.offset, (size_t)bytes);
        return FV_OK;
    }
    device->busy = true;
    if (fv_is_host(source->home))
        return device->backend->upload(device->context, &to, (char *)from.buffer + from.offset);
    if (fv_is_host(target->home))
        return device->backend->download(device->context, &from, (char *)to.buffer + to.offset);
    return device->backend->copy(device->context, &to, &from);
}

static fv_status run_copy(const fv_program *program, const fv_step *step) {
    copy ends = {&program->slots.items[step->source], &program->slots.items[step->target]};
    /* Host memory that the program itself writes may still be in use by a queued transfer. */
    const bool reads_own = fv_is_host(ends.source->home) && !ends.source->given;
    const bool writes_arena = fv_is_host(ends.target->home) && ends.target->kind == FV_SLOT_ARENA;
    if (reads_own || writes_arena) FV_TRY(fv_engine_wait(program->engine));
    return fv_region_visit(&step->shape, &step->box, copy_run, &ends);
}

/* ---- Kernels ---- */

static bool profiling(const fv_program *program) { return program->engine->options.flags & FV_PROFILE; }

static fv_status run_call(const fv_program *program, fv_step *step) {
    const double start = profiling(program) ? fv_now_ms() : 0;
    locate_call(program, step);
    FV_TRY(fv_node_blame(step->call.node, step->call.kernel->run(&step->call)));
    if (!profiling(program)) return FV_OK;
    FV_TRY(fv_device_wait(step->call.device));
    step->milliseconds += fv_now_ms() - start;
    step->timed++;
    return FV_OK;
}

static fv_status record(const fv_program *program, fv_step *const steps[]) {
    const fv_device *device = steps[0]->call.device;
    fv_call **calls = NULL;
    void *recording = NULL;
    FV_TRY(fv_new(calls, steps[0]->group_size));
    for (size_t i = 0; i < steps[0]->group_size; i++) {
        locate_call(program, steps[i]);
        calls[i] = &steps[i]->call;
    }
    const fv_status status = device->backend->record(device->context, calls, steps[0]->group_size, &recording);
    if (!status) steps[0]->recording = recording;
    free(calls);
    return status;
}

static fv_status collect_timings(fv_step *const steps[]) {
    fv_device *device = steps[0]->call.device;
    double *milliseconds = NULL;
    FV_TRY(fv_device_wait(device));
    FV_TRY(fv_new(milliseconds, steps[0]->group_size));
    const fv_status status = device->backend->timings(device->context, steps[0]->recording, milliseconds);
    for (size_t i = 0; i < steps[0]->group_size; i++) {
        steps[i]->milliseconds += milliseconds[i];
        steps[i]->timed++;
    }
    free(milliseconds);
    return status;
}

static fv_status run_group(const fv_program *program, fv_step *const steps[]) {
    const fv_device *device = steps[0]->call.device;
    if (!steps[0]->recording) FV_TRY(record(program, steps));
    FV_TRY(device->backend->replay(device->context, steps[0]->recording));
    return profiling(program) && device->backend->timings ? collect_timings(steps) : FV_OK;
}

static fv_status run_steps(const fv_program *program, fv_step *const steps[]) {
    fv_device *device = steps[0]->call.device;
    FV_TRY(fv_engine_poll(program->engine));
    if (!device) return run_copy(program, steps[0]);
    if (fv_is_host(device->home)) FV_TRY(fv_engine_wait(program->engine));
    device->busy = true;
    return steps[0]->group_size ? run_group(program, steps) : run_call(program, steps[0]);
}

fv_status fv_program_run(fv_program *program, uint64_t host_offset) {
    FV_TRY(fv_program_reserve(program, host_offset));
    if (locate_slots(program, host_offset)) {
        FV_TRY(fv_engine_wait(program->engine));
        fv_program_discard_recordings(program);
    }
    for (size_t i = 0; i < program->steps.count; i += (size_t)fv_max((int64_t)program->steps.items[i]->group_size, 1))
        FV_TRY(run_steps(program, &program->steps.items[i]));
    return FV_OK;
}
