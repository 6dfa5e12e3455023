/* Makes a schedule fit its budget for certain. The cost model chooses; a rehearsal then gives the exact sizes, with the
 * scratch that only kernels know, and corrects the model where it was too hopeful. */
#include "platform/scratch.h"
#include "schedule/cuts.h"
#include "schedule/schedule.h"

#include <inttypes.h>
#include <math.h>

enum { MOST_CORRECTIONS = 6, MOST_CUTTINGS = 5, MOST_OPENINGS = 12 };
/* The search for the least budget takes off a ninth at a time, until that fails twice running. */
enum { DESCENT = 9, MOST_MISSES = 2, KIB = 1024 };
/* At the least budget, stages get this part of what whole tensors take. */
enum { LEAST_SHARE = 128 };
/* A budget that nobody asked for leaves most of the machine alone, if it can. */
enum { AUTOMATIC_SHARE = 8 };
#define MARGIN 1.02

/* A schedule that computes next to nothing twice and uses no disk is chosen unless another is a real gain: this many
 * times as quick, or quicker even if its files had to reach a disk of this speed; and by these seconds more. */
#define REAL_GAIN 1.5
#define DISK_BANDWIDTH 1e9
#define REAL_SECONDS 1e-2
#define NEXT_TO_NOTHING 1.02
#define USUAL_THRIFT 0.5
#define STRICT_THRIFT 1000
/* Where corrections slow a schedule by more than this, it is cut again with a larger safety factor. */
#define WORTH_CUTTING_AGAIN 1.15

/* A sweep that no budget calls for takes this many times its threads' own caches. Whole tensors come from memory at
 * this part of the speed, and the sweep has to be foreseen to be this many times as quick. */
enum { CACHES = 4 };
#define MEMORY_SPEED 0.5
#define CLEAR_GAIN 1.15

/* A stage keeps to this many times its threads' own caches, and so to the one that they share, unless the model, which
 * knows no caches, foresees that to be this many times as slow. */
enum { SHARED_CACHE = 8 };
#define CACHED_GAIN 1.1

static bool on_host_alone(const fv_schedule *s) { return s->model.on_host && s->pipeline.engine->devices.count == 1; }

static fv_allowance allowance_of(const fv_schedule *s, double host, double safety_factor) {
    const fv_engine *engine = s->pipeline.engine;
    fv_allowance allowance = {host,
                              INFINITY,
                              (double)fv_tensor_limit(engine),
                              safety_factor,
                              0,
                              s->allowance.sweeps,
                              !(engine->options.flags & FV_NO_SPILL),
                              USUAL_THRIFT};
    allowance.keeps_on_device =
        allowance.sweeps && !s->model.on_host && engine->devices.count == 1 && fv_engine_first(engine)->backend->copy;
    VECTOR_EACH (device, &engine->devices)
        if (!fv_is_host((*device)->home))
            allowance.device = fmin(allowance.device, (double)fv_memory_limit(engine, *device) + 1);
    return allowance;
}

/* In bytes, and the same for every budget, so that the smallest schedule is too. */
static fv_allowance unit_allowance(const fv_schedule *s) {
    fv_allowance unit = allowance_of(s, 1, 1);
    unit.device = s->model.on_host ? INFINITY : 1;
    unit.tensor = INFINITY;
    unit.largest_in_memory = s->allowance.largest_in_memory;
    return unit;
}

static fv_allowance allowance_at(const fv_schedule *s, size_t index) {
    const fv_realization *realized = &s->realizations.items[index];
    fv_allowance allowance = fv_allowance_beside(
        &s->pipeline, s->allowance, (fv_resident){(double)realized->resident, (double)realized->on_device});
    allowance.host = fmax(allowance.host, 1);
    allowance.device = fmax(allowance.device, 1);
    return allowance;
}

static fv_status check_disk(const fv_schedule *s) {
    const fv_engine *engine = s->pipeline.engine;
    return s->tally.disk_bytes > engine->spill.bytes ? fv_check_room(engine->options.spill_folder, s->tally.disk_bytes)
                                                     : FV_OK;
}

/* ---- One stage ---- */

static fv_status rehearse(fv_schedule *s, size_t index, fv_cost cost) {
    fv_realization *realized = &s->realizations.items[index];
    fv_sweep_free(&realized->sweep);
    realized->cost = cost;
    FV_TRY(fv_sweep_init(&realized->sweep, &s->pipeline, &s->stages.items[index], &s->allowance));
    realized->sweep.base = realized->on_device;
    return fv_rehearse(&realized->sweep);
}

/* The very smallest strips may come in too many shapes. */
static fv_status make_smallest(fv_schedule *s, size_t index) {
    const fv_allowance unit = unit_allowance(s);
    fv_stage *stage = &s->stages.items[index];
    const fv_cost cost = fv_choose_smallest(&s->model, stage, &unit);
    fv_status status = rehearse(s, index, cost);
    while (status == FV_ERROR_UNSUPPORTED && fv_halve_strip_count(&s->model, stage)) status = rehearse(s, index, cost);
    return status;
}

static fv_cost choose_quickest(fv_schedule *s, size_t index, const fv_allowance *allowance) {
    fv_stage *stage = &s->stages.items[index];
    const fv_cost roomy = fv_choose_quickest(&s->model, stage, allowance);
    fv_allowance cached = *allowance;
    cached.host = s->model.cache * SHARED_CACHE;
    cached.thrift = STRICT_THRIFT;
    const bool free_to_choose = on_host_alone(s) && allowance->sweeps && !s->pipeline.engine->options.tile.rank;
    if (!free_to_choose || !cached.host || roomy.pressure > 1 || roomy.pressure * allowance->host <= cached.host)
        return roomy;
    fv_cost cost = fv_choose_quickest(&s->model, stage, &cached);
    if (cost.pressure > 1 || cost.rank > roomy.rank * CACHED_GAIN)
        return fv_choose_quickest(&s->model, stage, allowance);
    cost.pressure *= cached.host / allowance->host;
    return cost;
}

static fv_status make_quickest(fv_schedule *s, size_t index, bool *fitted) {
    const fv_realization *realized = &s->realizations.items[index];
    fv_allowance allowance = allowance_at(s, index);
    for (int attempt = 0; attempt < MOST_CORRECTIONS; attempt++) {
        const fv_cost foreseen = choose_quickest(s, index, &allowance);
        if (foreseen.pressure > 1) break;
        const fv_status status = rehearse(s, index, foreseen);
        /* Other cuts may not have too many shapes, unless the user's tile is the cause. */
        if (status == FV_ERROR_UNSUPPORTED && !s->pipeline.engine->options.tile.rank) break;
        FV_TRY(status);
        const double pressure = fmax((double)fv_sweep_host_bytes(&realized->sweep) / allowance.host,
                                     fv_sweep_device_pressure(&realized->sweep));
        if (pressure <= 1) return FV_OK;
        allowance.safety_factor *= pressure / fmax(foreseen.pressure, pressure / 16) * pow(MARGIN, 1 << attempt);
    }
    *fitted = false;
    return FV_OK;
}

/* ---- All stages ---- */

static void sum_up(fv_schedule *s) {
    fv_tally *tally = &s->tally;
    *tally = (fv_tally){.stages = (int64_t)s->realizations.count, .disk_bytes = tally->disk_bytes};
    VECTOR_EACH (realized, &s->realizations) {
        const uint64_t host = realized->resident + fv_sweep_host_bytes(&realized->sweep),
                       device = fv_sweep_device_bytes(&realized->sweep);
        if (host > tally->host_bytes) tally->host_bytes = host;
        if (device > tally->device_bytes) tally->device_bytes = device;
        tally->tiles += realized->sweep.bands;
        tally->arithmetic += realized->sweep.arithmetic;
        tally->transfers += fv_sweep_transfers(&realized->sweep);
    }
}

/* Later stages bring more weights, which leaves earlier ones less of a device. */
static bool fits(const fv_schedule *s, uint64_t budget) {
    VECTOR_EACH (realized, &s->realizations)
        if (fv_sweep_device_pressure(&realized->sweep) > 1) return false;
    return s->realizations.count && s->tally.host_bytes <= budget;
}

/* By the model alone. Gives the sum of the stages' costs, and leaves the schedule empty if nothing is foreseen to fit.
 */
static fv_status sketch(fv_schedule *s, fv_allowance allowance, fv_cost *sum) {
    fv_schedule_clear(s);
    s->allowance = allowance;
    FV_TRY(fv_cut_quickest(&s->model, &s->allowance, &s->stages));
    FV_TRY(fv_schedule_list_kept(s));
    *sum = (fv_cost){.rank = s->stages.count ? 0 : INFINITY, .seconds = s->stages.count ? 0 : INFINITY};
    for (size_t i = 0; i < s->stages.count; i++) {
        const fv_allowance own = allowance_at(s, i);
        const fv_cost cost = fv_choose_quickest(&s->model, &s->stages.items[i], &own);
        sum->rank += cost.rank;
        sum->seconds += cost.seconds;
        sum->arithmetic += cost.arithmetic;
    }
    return FV_OK;
}

static bool recomputes(const fv_schedule *s, const fv_cost *cost) {
    return cost->arithmetic > s->model.arithmetic * (1 + (NEXT_TO_NOTHING - 1) / 4);
}

/* Keeps the schedule that is sketched, unless one of rows alone will do. */
static fv_status try_rows_alone(fv_schedule *s, fv_cost *cost) {
    const fv_allowance before = s->allowance;
    fv_stage_list stages = s->stages;
    fv_allowance strict = before;
    fv_cost alone;
    const double disk = (double)s->tally.disk_bytes, gain = cost->seconds * (REAL_GAIN - 1);
    const double worth = recomputes(s, cost) ? gain : fmin(gain, disk / DISK_BANDWIDTH);
    strict.spills = false;
    strict.thrift = STRICT_THRIFT;
    s->stages = (fv_stage_list){0};
    const fv_status status = sketch(s, strict, &alone);
    if (!status && alone.seconds <= cost->seconds + worth + REAL_SECONDS &&
        alone.arithmetic <= s->model.arithmetic * NEXT_TO_NOTHING) {
        fv_stage_list_clear(&stages);
        *cost = alone;
        return FV_OK;
    }
    fv_schedule_clear(s);
    s->stages = stages;
    s->allowance = before;
    return status ? status : fv_schedule_list_kept(s);
}

/* Strips, recomputation and disk are for where rows alone do not fit, or are far slower. */
static fv_status sketch_best(fv_schedule *s, fv_allowance usual, fv_cost *cost) {
    FV_TRY(sketch(s, usual, cost));
    const bool wasteful = s->tally.disk_bytes || recomputes(s, cost);
    if (!s->stages.count || !wasteful || !usual.sweeps || s->pipeline.engine->options.tile.rank || !s->model.on_host)
        return FV_OK;
    return try_rows_alone(s, cost);
}

/* Rehearses the stages that were sketched, and gives their rank after the corrections; infinite if they do not fit. */
static fv_status size_stages(fv_schedule *s, uint64_t budget, double *rank) {
    bool fitted = true;
    FV_TRY(check_disk(s));
    s->allowance.safety_factor = 1;
    *rank = 0;
    for (size_t i = 0; fitted && i < s->realizations.count; i++) {
        FV_TRY(make_quickest(s, i, &fitted));
        *rank += s->realizations.items[i].cost.rank;
    }
    if (!fitted) fv_schedule_clear(s);
    sum_up(s);
    if (!fits(s, budget)) *rank = INFINITY;
    return FV_OK;
}

static fv_status fit_quickest(fv_schedule *s, uint64_t budget) {
    fv_cost hoped;
    double rank = 0;
    if (!budget) return FV_OK;
    fv_allowance usual = allowance_of(s, (double)budget, 1), best = usual;
    double best_rank = INFINITY;
    for (int attempt = 1; attempt <= MOST_CUTTINGS; attempt++) {
        const bool alone_lost = attempt > 1 && s->allowance.thrift == usual.thrift;
        FV_TRY((alone_lost ? sketch : sketch_best)(s, usual, &hoped));
        const fv_allowance sketched = s->allowance;
        FV_TRY(size_stages(s, budget, &rank));
        if (rank < best_rank) best = sketched;
        best_rank = fmin(best_rank, rank);
        if (hoped.rank * WORTH_CUTTING_AGAIN >= best_rank) break;
        usual.device = allowance_of(s, 0, 1).device;
        if (attempt == MOST_CUTTINGS / 2) usual.keeps_on_device &= !isinf(best_rank); /* gaps may leave too little */
        usual.safety_factor *= 1 + 0.08 * attempt;
    }
    if (rank <= best_rank) return FV_OK;
    FV_TRY(sketch(s, best, &hoped));
    return size_stages(s, budget, &rank);
}

/* Keeps the cuts, and makes each stage the quickest that fits, or else the smallest. */
static fv_status fill(fv_schedule *s, uint64_t budget) {
    const uint64_t largest_in_memory = s->allowance.largest_in_memory;
    s->allowance = allowance_of(s, (double)budget, 1);
    s->allowance.largest_in_memory = largest_in_memory;
    for (size_t i = 0; i < s->realizations.count; i++) {
        bool fitted = true;
        FV_TRY(make_quickest(s, i, &fitted));
        if (!fitted) FV_TRY(make_smallest(s, i));
    }
    sum_up(s);
    return FV_OK;
}

/* Beside whole tensors in memory the smallest boxes would save next to nothing, and they are slow even to rehearse. */
static fv_status fit_smallest(fv_schedule *s) {
    uint64_t resident = 0;
    fv_schedule_clear(s);
    s->allowance = unit_allowance(s);
    FV_TRY(fv_cut_smallest(&s->model, &s->allowance, &s->stages));
    FV_TRY(fv_schedule_list_kept(s));
    VECTOR_EACH (realized, &s->realizations) resident = realized->resident > resident ? realized->resident : resident;
    if (on_host_alone(s)) return fill(s, resident + resident / LEAST_SHARE);
    for (size_t i = 0; i < s->realizations.count; i++) FV_TRY(make_smallest(s, i));
    sum_up(s);
    return FV_OK;
}

/* The stages that need least fit: gives each what the budget has to spare. */
static fv_status use_the_rest(fv_schedule *s, uint64_t budget) {
    FV_TRY(check_disk(s));
    FV_TRY(fill(s, budget));
    return fits(s, budget) ? FV_OK : fit_smallest(s);
}

/* What a kernel takes for the very smallest box can be more than for a larger one, so the schedule that is foreseen to
 * need least may not. Goes down from it, by steps that no budget changes, and stops at one that fits or at the last. */
static fv_status descend(fv_schedule *s, uint64_t budget) {
    uint64_t target = s->tally.host_bytes, reached = 0;
    for (int misses = 0; misses < MOST_MISSES && target > KIB; misses++) {
        target -= target / DESCENT;
        FV_TRY(fit_quickest(s, target));
        if (!fits(s, target)) continue;
        if (fits(s, budget)) return FV_OK;
        if (target != reached) misses = -1;
        reached = target;
        target = s->tally.host_bytes;
    }
    return reached ? fit_quickest(s, reached) : fit_smallest(s);
}

/* ---- Refusing ---- */

static const fv_node *hungriest_node(const fv_schedule *s) {
    const fv_node *node = NULL;
    uint64_t most = 0;
    VECTOR_EACH (realized, &s->realizations) {
        const uint64_t stage =
            realized->resident + fv_sweep_host_bytes(&realized->sweep) + fv_sweep_device_bytes(&realized->sweep);
        if (node && stage <= most) continue;
        most = stage;
        node = fv_hungriest_node(&realized->sweep);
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
    *least =
        fv_align((uint64_t)fv_max((int64_t)(host * engine->host_parts), (int64_t)(device * engine->device_parts)), KIB);
    for (int round = 0; !enough && round < MOST_OPENINGS; round++) {
        if (round) *least = fv_align(*least + *least / 8, KIB);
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
    VECTOR_EACH (realized, &s->realizations)
        for (size_t home = 1; home < fv_home_count(engine); home++)
            if (realized->sweep.bytes[home] > device) device = realized->sweep.bytes[home];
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
                   for_device ? "device " : "", budget, least / KIB, least, fv_node_type(node)->name,
                   fv_node_name(node),
                   !for_device && reserved > least / 2
                       ? " and for whole tensors that the plan holds, such as outputs that are not bound"
                       : "");
}

fv_status fv_schedule_fit(fv_schedule *schedule, uint64_t reserved) {
    const fv_engine *engine = schedule->pipeline.engine;
    const uint64_t budget = fv_host_room(engine, reserved);
    if (!engine->options.memory && !engine->options.device_memory)
        FV_TRY(fit_quickest(schedule, budget / AUTOMATIC_SHARE));
    if (!fits(schedule, budget)) FV_TRY(fit_quickest(schedule, budget));
    if (fits(schedule, budget)) return FV_OK;
    FV_TRY(fit_smallest(schedule));
    if (fits(schedule, budget)) return use_the_rest(schedule, budget);
    if (on_host_alone(schedule)) FV_TRY(descend(schedule, budget));
    return fits(schedule, budget) ? FV_OK : refuse(schedule, reserved);
}

/* Of the tensors that the pipeline writes, the part that the program does: a backend's own fusions spare it some. */
static double share_written(const fv_pipeline *pipeline, const fv_program *program) {
    double all = 1, written = 1;
    VECTOR_EACH (group, &pipeline->groups) all += group->elements * group->result_bytes;
    VECTOR_EACH (slot, &program->slots) written += slot->given ? 0 : (double)slot->lifetime.bytes;
    return fmin(written / all, 1);
}

fv_status fv_schedule_fit_cache(fv_schedule *schedule, const fv_program *whole, uint64_t reserved) {
    const fv_engine *engine = schedule->pipeline.engine;
    const uint64_t budget = fv_within_limit(fv_host_room(engine, reserved), (uint64_t)schedule->model.cache * CACHES);
    fv_allowance allowance = allowance_of(schedule, INFINITY, 1);
    const double bandwidth = schedule->model.bandwidth;
    fv_cost unswept, swept;
    allowance.spills = false;
    allowance.uncut = true;
    allowance.thrift = STRICT_THRIFT;
    schedule->model.bandwidth *= MEMORY_SPEED / share_written(&schedule->pipeline, whole);
    FV_TRY(sketch(schedule, allowance, &unswept));
    schedule->model.bandwidth = bandwidth;
    allowance.host = (double)budget;
    FV_TRY(sketch(schedule, allowance, &swept));
    const bool gains = swept.seconds * CLEAR_GAIN < unswept.seconds;
    double rank = INFINITY;
    if (gains && swept.arithmetic <= schedule->model.arithmetic * NEXT_TO_NOTHING)
        FV_TRY(size_stages(schedule, budget, &rank));
    if (isinf(rank)) fv_schedule_clear(schedule);
    return FV_OK;
}

fv_status fv_schedule_sketch(fv_schedule *schedule) {
    const uint64_t budget = schedule->pipeline.engine->host_limit;
    FV_TRY(sketch(schedule, allowance_of(schedule, (double)budget, 1), &(fv_cost){0}));
    if (!schedule->stages.count)
        return fv_fail(FV_ERROR_MEMORY, "the memory budget of %" PRIu64 " bytes is too small for any tile", budget);
    for (size_t i = 0; i < schedule->stages.count; i++)
        FV_TRY(fv_sweep_init(&schedule->realizations.items[i].sweep, &schedule->pipeline, &schedule->stages.items[i],
                             &schedule->allowance));
    return FV_OK;
}
