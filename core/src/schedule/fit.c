/* Makes a schedule fit its budget for certain. The cost model chooses; a rehearsal then gives the exact sizes, with the
 * scratch that only kernels know, and corrects the model where it was too hopeful. */
#include "platform/scratch.h"
#include "schedule/cuts.h"
#include "schedule/schedule.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { MOST_CORRECTIONS = 6, MOST_CUTTINGS = 4, MOST_OPENINGS = 12 };
/* A budget that nobody asked for leaves most of the machine alone, if it can. */
enum { AUTOMATIC_SHARE = 8 };
#define MARGIN 1.02

static void allow(fv_schedule *s, double host, double caution) {
    const fv_engine *engine = s->pipeline.engine;
    s->allowance = (fv_allowance){host, INFINITY, (double)fv_tensor_limit(engine), caution, 0, s->allowance.sweeps};
    VECTOR_EACH (device, &engine->devices)
        if (!fv_is_host((*device)->home))
            s->allowance.device = fmin(s->allowance.device, (double)fv_memory_limit(engine, *device) + 1);
}

/* In bytes, and the same for every budget, so that the smallest schedule is too. */
static fv_allowance unit_allowance(const fv_schedule *s) {
    return (fv_allowance){1, s->model.on_host ? INFINITY : 1, INFINITY,
                          1, s->allowance.largest_in_memory,  s->allowance.sweeps};
}

static fv_status check_disk(const fv_schedule *s) {
    return s->tally.disk_bytes ? fv_check_room(s->pipeline.engine->options.spill_folder, s->tally.disk_bytes) : FV_OK;
}

/* ---- One stage ---- */

static fv_status rehearse(fv_schedule *s, size_t index, double seconds) {
    fv_pass *pass = &s->passes.items[index];
    fv_sweep_free(&pass->sweep);
    pass->seconds = seconds;
    FV_TRY(fv_sweep_init(&pass->sweep, &s->pipeline, &s->stages.items[index], &s->allowance));
    return fv_rehearse(&pass->sweep);
}

static fv_status make_smallest(fv_schedule *s, size_t index) {
    const fv_allowance unit = unit_allowance(s);
    return rehearse(s, index, fv_choose_smallest(&s->model, &s->stages.items[index], &unit).seconds);
}

/* Leaves the stage at its smallest if nothing else fits. */
static fv_status make_quickest(fv_schedule *s, size_t index, bool *fitted) {
    const fv_pass *pass = &s->passes.items[index];
    fv_allowance allowance = s->allowance;
    allowance.host = fmax(allowance.host - (double)pass->resident, 1);
    for (int attempt = 0; attempt < MOST_CORRECTIONS; attempt++) {
        const fv_cost foreseen = fv_choose_quickest(&s->model, &s->stages.items[index], &allowance);
        if (foreseen.pressure > 1) break;
        FV_TRY(rehearse(s, index, foreseen.seconds));
        const double pressure =
            fmax((double)fv_sweep_host_bytes(&pass->sweep) / allowance.host, fv_sweep_device_pressure(&pass->sweep));
        if (getenv("FOVEA_DEBUG"))
            fprintf(stderr, "stage %zu: strip %s axis %d band %ld foreseen %.3f (caution %.2f) measured %.3f, %.4f s\n",
                    index, fv_shape_text(&s->stages.items[index].strip).text, fv_sweep_axis(&s->stages.items[index]),
                    fv_leading_task(&pass->sweep)->role->band, foreseen.pressure, allowance.caution, pressure,
                    foreseen.seconds);
        if (pressure <= 1) return FV_OK;
        allowance.caution *= pressure / fmax(foreseen.pressure, pressure / 16) * pow(MARGIN, 1 << attempt);
    }
    *fitted = false;
    return make_smallest(s, index);
}

/* ---- All stages ---- */

static void sum_up(fv_schedule *s) {
    fv_tally *tally = &s->tally;
    *tally = (fv_tally){.stages = (int64_t)s->passes.count, .disk_bytes = tally->disk_bytes};
    VECTOR_EACH (pass, &s->passes) {
        const uint64_t host = pass->resident + fv_sweep_host_bytes(&pass->sweep),
                       device = fv_sweep_device_bytes(&pass->sweep);
        if (host > tally->host_bytes) tally->host_bytes = host;
        if (device > tally->device_bytes) tally->device_bytes = device;
        tally->tiles += pass->sweep.bands;
        tally->arithmetic += pass->sweep.arithmetic;
        tally->transfers += fv_sweep_transfers(&pass->sweep);
    }
}

/* Later stages bring more weights, which leaves earlier ones less of a device. */
static bool fits(const fv_schedule *s, uint64_t budget) {
    VECTOR_EACH (pass, &s->passes)
        if (fv_sweep_device_pressure(&pass->sweep) > 1) return false;
    return s->passes.count && s->tally.host_bytes <= budget;
}

/* Leaves the schedule empty if the model finds nothing, or a stage does not fit as it foresaw. */
static fv_status try_quickest(fv_schedule *s, uint64_t budget, double caution, bool *found) {
    bool fitted = true;
    allow(s, (double)budget, caution);
    fv_schedule_clear(s);
    FV_TRY(fv_cut_quickest(&s->model, &s->allowance, &s->stages));
    *found = s->stages.count;
    FV_TRY(fv_schedule_place_kept(s));
    FV_TRY(check_disk(s));
    s->allowance.caution = 1;
    for (size_t i = 0; fitted && i < s->passes.count; i++) FV_TRY(make_quickest(s, i, &fitted));
    if (!fitted) fv_schedule_clear(s);
    sum_up(s);
    return FV_OK;
}

static fv_status fit_quickest(fv_schedule *s, uint64_t budget) {
    bool found = budget;
    for (int attempt = 0; attempt < MOST_CUTTINGS && found && !fits(s, budget); attempt++)
        FV_TRY(try_quickest(s, budget, pow(1.25, attempt), &found));
    return FV_OK;
}

static fv_status fit_smallest(fv_schedule *s) {
    fv_schedule_clear(s);
    s->allowance = unit_allowance(s);
    FV_TRY(fv_cut_smallest(&s->model, &s->allowance, &s->stages));
    FV_TRY(fv_schedule_place_kept(s));
    for (size_t i = 0; i < s->passes.count; i++) FV_TRY(make_smallest(s, i));
    sum_up(s);
    return FV_OK;
}

/* The stages that need least fit: gives each what the budget has to spare. */
static fv_status use_the_rest(fv_schedule *s, uint64_t budget) {
    const uint64_t largest_in_memory = s->allowance.largest_in_memory;
    FV_TRY(check_disk(s));
    allow(s, (double)budget, 1);
    s->allowance.largest_in_memory = largest_in_memory;
    for (size_t i = 0; i < s->passes.count; i++) FV_TRY(make_quickest(s, i, &(bool){true}));
    sum_up(s);
    return fits(s, budget) ? FV_OK : fit_smallest(s);
}

/* ---- Refusing ---- */

static const fv_node *hungriest_node(const fv_schedule *s) {
    const fv_node *node = NULL;
    uint64_t most = 0;
    VECTOR_EACH (pass, &s->passes) {
        const uint64_t stage = pass->resident + fv_sweep_host_bytes(&pass->sweep) + fv_sweep_device_bytes(&pass->sweep);
        if (node && stage <= most) continue;
        most = stage;
        node = fv_hungriest_node(&pass->sweep);
    }
    return node;
}

/* Whether an engine with that budget leaves so much on the host and on each device. */
static fv_status leaves(const fv_engine *engine, const fv_options *budget, uint64_t host, uint64_t device,
                        bool *enough) {
    fv_options options = *budget;
    fv_engine other = {0};
    options.backend = engine->options.backend;
    options.threads = 1;
    const fv_status status = fv_engine_open(&other, &options, (int)engine->device_parts - 1);
    *enough = other.host_limit >= host;
    VECTOR_EACH (open, &other.devices) *enough &= !device || other.device_limit - (*open)->limits.overhead >= device;
    fv_engine_close(&other);
    return status;
}

/* What backends and subgraphs keep for themselves grows with the budget, so each guess is tried on the devices. */
static fv_status least_budget(const fv_engine *engine, uint64_t host, uint64_t device, uint64_t *least) {
    bool enough = !device && engine->host_parts == 1;
    *least = fv_align((uint64_t)fv_max((int64_t)(host * engine->host_parts), (int64_t)(device * engine->device_parts)),
                      1024);
    for (int round = 0; !enough && round < MOST_OPENINGS; round++) {
        if (round) *least = fv_align(*least + *least / 8, 1024);
        FV_TRY(leaves(engine, host ? FV_OPTIONS(.memory = *least) : FV_OPTIONS(.device_memory = *least), host, device,
                      &enough));
    }
    return FV_OK;
}

static fv_status refuse(const fv_schedule *s, uint64_t reserved) {
    const fv_engine *engine = s->pipeline.engine;
    const fv_options *options = &engine->options;
    const fv_node *node = hungriest_node(s);
    const uint64_t host = s->tally.host_bytes + reserved;
    uint64_t device = 0, least = 0;
    VECTOR_EACH (pass, &s->passes)
        for (size_t home = 1; home < fv_home_count(engine); home++)
            if (pass->sweep.bytes[home] > device) device = pass->sweep.bytes[home];
    if (device && options->device_memory) FV_TRY(least_budget(engine, 0, device, &least));
    const bool for_device = options->device_memory < least;
    if (!for_device) FV_TRY(least_budget(engine, host, device, &least));
    const uint64_t budget = for_device ? options->device_memory : options->memory;
    if (!budget || least <= budget)
        return fv_node_blame(node, fv_fail(FV_ERROR_MEMORY,
                                           "even its smallest tile, at %" PRIu64 " bytes, is too large for the %s",
                                           least, host <= engine->host_limit ? "device" : "machine"));
    return fv_fail(FV_ERROR_MEMORY,
                   "the %smemory budget of %" PRIu64 " bytes is too small: the least that would do is %" PRIu64
                   "K (%" PRIu64 " bytes), for %s '%s'%s",
                   for_device ? "device " : "", budget, least / 1024, least, fv_node_type(node)->name,
                   fv_node_name(node),
                   !for_device && reserved > least / 2
                       ? " and for whole tensors that the plan holds, such as outputs that are not bound"
                       : "");
}

fv_status fv_schedule_fit(fv_schedule *schedule, uint64_t reserved) {
    const fv_engine *engine = schedule->pipeline.engine;
    const uint64_t budget = engine->host_limit > reserved ? engine->host_limit - reserved : 0;
    if (!engine->options.memory && !engine->options.device_memory)
        FV_TRY(fit_quickest(schedule, budget / AUTOMATIC_SHARE));
    FV_TRY(fit_quickest(schedule, budget));
    if (fits(schedule, budget)) return FV_OK;
    FV_TRY(fit_smallest(schedule));
    return fits(schedule, budget) ? use_the_rest(schedule, budget) : refuse(schedule, reserved);
}

fv_status fv_schedule_sketch(fv_schedule *schedule) {
    const uint64_t budget = schedule->pipeline.engine->host_limit;
    allow(schedule, (double)budget, 1);
    FV_TRY(fv_cut_quickest(&schedule->model, &schedule->allowance, &schedule->stages));
    if (!schedule->stages.count)
        return fv_fail(FV_ERROR_MEMORY, "the memory budget of %" PRIu64 " bytes is too small for any tile", budget);
    FV_TRY(fv_schedule_place_kept(schedule));
    for (size_t i = 0; i < schedule->stages.count; i++) {
        fv_allowance allowance = schedule->allowance;
        allowance.host -= (double)schedule->passes.items[i].resident;
        fv_choose_quickest(&schedule->model, &schedule->stages.items[i], &allowance);
        FV_TRY(fv_sweep_init(&schedule->passes.items[i].sweep, &schedule->pipeline, &schedule->stages.items[i],
                             &allowance));
    }
    return FV_OK;
}
