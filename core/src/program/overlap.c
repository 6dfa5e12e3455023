/* Moves the large transfers of a whole run in among its steps: an input to just before the first that reads it, and an
 * output to just after the last that writes it. The device can then work while they travel. Each such transfer cuts the
 * recording in two, so it moves only if it is foreseen to hide more time than that costs. */
#include "program/program.h"

#include <math.h>

/* Of the quickest bus, on which there is least to hide; and for a submission with its hand-overs between queues. */
static const double BUS_BANDWIDTH = 5e10, CUT_SECONDS = 5e-5;
/* What a step loses, in the device's latencies, when it can no longer run beside an earlier one. */
enum { PARTED_LATENCIES = 3 };

typedef struct slot_list {
    const int *items;
    size_t count;
} slot_list;

static slot_list slots_read(const fv_step *step) {
    return step->device ? (slot_list){step->slots, step->call.node->inputs.count} : (slot_list){&step->source, 1};
}

static slot_list slots_written(const fv_step *step) {
    if (!step->device) return (slot_list){&step->target, 1};
    return (slot_list){step->slots + step->call.node->inputs.count, step->call.node->outputs.count};
}

static bool has_slot(slot_list list, int slot) {
    for (size_t i = 0; i < list.count; i++)
        if (list.items[i] == slot) return true;
    return false;
}

/* For the kernels among the steps from `begin` to before `end`. */
static double foreseen_seconds(const fv_program *program, size_t begin, size_t end) {
    double seconds = 0;
    for (fv_step *const *step = program->steps.items + begin; step < program->steps.items + end; step++) {
        const fv_device *device = (*step)->device;
        if (device && device->limits.flops > 0)
            seconds += (*step)->arithmetic / device->limits.flops + device->limits.latency;
    }
    return seconds;
}

/* The kernels from step `cut` on that do not need the last before it, and so might have run beside earlier ones. */
static fv_status count_parted(const fv_program *program, size_t cut, size_t *parted) {
    fv_step *const *steps = program->steps.items;
    bool *follows = NULL;
    size_t last = cut - 1;
    while (last > 0 && !steps[last]->device) last--;
    FV_TRY(fv_new(follows, program->slots.count));
    for (size_t i = last; i < program->steps.count; i++) {
        const slot_list read = slots_read(steps[i]), written = slots_written(steps[i]);
        bool needs = i == last;
        for (size_t k = 0; k < read.count; k++) needs |= read.items[k] && follows[read.items[k]];
        for (size_t k = 0; k < written.count; k++) follows[written.items[k]] |= needs;
        *parted += !needs && steps[i]->device;
    }
    free(follows);
    return FV_OK;
}

/* Moves step `from` to just before step `cut`, if that pays. */
static fv_status try_move(fv_program *program, size_t from, size_t cut) {
    fv_step **steps = program->steps.items, *transfer = steps[from];
    const bool later = cut > from;
    const double hidden = fmin((double)program->slots.items[transfer->source].lifetime.bytes / BUS_BANDWIDTH,
                               later ? foreseen_seconds(program, from, cut) : foreseen_seconds(program, cut, from));
    size_t parted = 0;
    if (hidden <= CUT_SECONDS || !cut) return FV_OK;
    FV_TRY(count_parted(program, cut, &parted));
    const double latency = fv_engine_first(program->engine)->limits.latency;
    if (hidden <= CUT_SECONDS + (double)fv_min((int64_t)parted, (int64_t)cut) * PARTED_LATENCIES * latency)
        return FV_OK;
    for (; later && from + 1 < cut; from++) steps[from] = steps[from + 1];
    for (; !later && from > cut; from--) steps[from] = steps[from - 1];
    steps[from] = transfer;
    return FV_OK;
}

/* Whether the step copies between the caller's memory, in slot `near`, and the device's arena. */
static bool is_transfer(const fv_program *program, const fv_step *step, int near, int far) {
    const fv_slot *slots = program->slots.items;
    return !step->device && slots[near].kind == FV_SLOT_ENDPOINT && fv_is_host(slots[near].home) &&
           slots[far].kind == FV_SLOT_ARENA && !fv_is_host(slots[far].home);
}

fv_status fv_program_overlap_transfers(fv_program *program) {
    fv_step *const *steps = program->steps.items;
    const size_t count = program->steps.count;
    if (program->engine->devices.count != 1 || !fv_engine_first(program->engine)->backend->mark) return FV_OK;
    for (size_t i = count; i-- > 0;) {
        if (!is_transfer(program, steps[i], steps[i]->source, steps[i]->target)) continue;
        size_t cut = i + 1;
        while (cut < count && !has_slot(slots_read(steps[cut]), steps[i]->target)) cut++;
        FV_TRY(try_move(program, i, cut));
    }
    for (size_t i = 0; i < count; i++) {
        if (!is_transfer(program, steps[i], steps[i]->target, steps[i]->source)) continue;
        size_t cut = i;
        while (cut > 0 && !has_slot(slots_written(steps[cut - 1]), steps[i]->source)) cut--;
        FV_TRY(try_move(program, i, cut));
    }
    return FV_OK;
}
