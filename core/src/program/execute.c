/* Runs a program's steps. */
#include "program/program.h"
#include "program/trace.h"

/* Steps whose weights are on their way from the disk. */
enum { READ_AHEAD = 4 };

static fv_memory part_of(const fv_slot *slot, int64_t offset, int64_t bytes) {
    const fv_memory *whole = &slot->memory;
    if (fv_is_host(slot->home)) return (fv_memory){(char *)whole->buffer + offset, 0, (uint64_t)bytes};
    return (fv_memory){whole->buffer, whole->offset + (uint64_t)offset, (uint64_t)bytes};
}

static void locate_slots(fv_program *program, const uint64_t offsets[]) {
    for (size_t i = 1; i < program->slots.count; i++) {
        fv_slot *slot = &program->slots.items[i];
        if (slot->kind == FV_SLOT_CONSTANT)
            slot->memory.buffer = fv_blob_data(slot->value);
        else if (slot->kind == FV_SLOT_ENDPOINT)
            slot->memory = program->endpoints[slot->endpoint];
        else if (slot->kind == FV_SLOT_ARENA)
            slot->memory =
                fv_arena_memory(slot->home, slot->lifetime.offset + (offsets ? offsets[slot->home->number] : 0), 0);
        if (slot->skipped) slot->memory = part_of(slot, (int64_t)slot->skipped, 0);
        slot->memory.size = slot->lifetime.bytes;
        if (slot->kind == FV_SLOT_SCRATCH) slot->memory = program->scratch;
    }
}

static void locate_call(const fv_program *program, fv_step *step) {
    const size_t ports = step->call.node->inputs.count + step->call.node->outputs.count;
    for (size_t i = 0; i < ports; i++)
        if (step->slots[i]) step->call.inputs[i] = program->slots.items[step->slots[i]].memory;
    if (step->slots[ports]) step->call.scratch = program->slots.items[step->slots[ports]].memory;
}

typedef struct copy {
    const fv_slot *source, *target;
} copy;

static fv_status copy_run(void *user, int64_t source_offset, int64_t target_offset, int64_t bytes) {
    const copy *job = user;
    const fv_memory from = part_of(job->source, source_offset, bytes), to = part_of(job->target, target_offset, bytes);
    if (job->source->home == job->target->home) return fv_copy_within(job->source->home, &to, &from);
    if (fv_is_host(job->source->home)) return fv_upload(job->target->home, &to, from.buffer);
    return fv_download(job->source->home, &from, to.buffer);
}

static fv_status run_copy(const fv_program *program, const fv_step *step) {
    copy job = {&program->slots.items[step->source], &program->slots.items[step->target]};
    const fv_region whole = fv_region_whole(&step->shape);
    if (program->engine->trace)
        return fv_trace_box(program->engine, job.target->memory.buffer, &step->box, job.source->memory.buffer, &whole,
                            &step->box, 1);
    /* Host memory that the program itself writes may still be in use by a queued transfer. */
    const bool reads_own = fv_is_host(job.source->home) && !job.source->given;
    const bool writes_arena = fv_is_host(job.target->home) && job.target->kind == FV_SLOT_ARENA;
    if (reads_own || writes_arena) FV_TRY(fv_engine_wait(program->engine));
    return fv_region_visit(&step->shape, &step->box, copy_run, &job);
}

static fv_status run_call(const fv_program *program, fv_step *step) {
    if (fv_is_host(step->device->home))
        VECTOR_EACH (other, &program->engine->devices)
            if (*other != step->device) FV_TRY(fv_device_wait(*other));
    if (step->reads_files) fv_step_use_files(step);
    locate_call(program, step);
    return program->engine->trace ? fv_trace_call(program->engine, &step->call) : fv_submit(step);
}

/* Steps up to `*ahead` have been announced to the disk. It gets the next while this one runs. */
static fv_status fetch_weights(const fv_program *program, size_t index, size_t *ahead) {
    fv_step *const *steps = program->steps.items;
    for (size_t next = index + 1, found = 0; next < program->steps.count && found < READ_AHEAD; next++) {
        if (fv_step_is_ready(steps[index])) break;
        if (!steps[next]->weights.count || fv_step_is_ready(steps[next])) continue;
        if (next > *ahead) fv_read_ahead(steps[ *ahead = next]->call.node);
        found++;
    }
    return fv_step_load(steps[index]);
}

fv_status fv_program_run(fv_program *program, const uint64_t offsets[]) {
    fv_engine *engine = program->engine;
    locate_slots(program, offsets);
    for (size_t i = 0, ahead = 0; i < program->steps.count; i++) {
        fv_step *step = program->steps.items[i];
        FV_TRY(fv_engine_poll(engine));
        if (engine->weights.on_demand && step->device) FV_TRY(fetch_weights(program, i, &ahead));
        FV_TRY(step->device ? run_call(program, step) : run_copy(program, step));
    }
    return fv_check_files(engine);
}
