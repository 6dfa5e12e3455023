/* Makes a schedule fit its budget for certain: the planner proposes by estimates, and compiled programs are measured.
 */
#include "tiling/planner.h"
#include "tiling/schedule.h"

#include <inttypes.h>
#include <math.h>

enum {
    TILE_TRIALS = 4,
    MOST_TILE_ATTEMPTS = 12,
    MOST_PLAN_ATTEMPTS = 6,
    MOST_BUDGET_ATTEMPTS = 12,
    AUTOMATIC_SHARE = 8
};
#define MARGIN 1.03
#define WORTH_GROWING 0.85 /* pressure below which a larger tile is tried */

/* ---- Kept tensors ---- */

static fv_status list_kept(fv_schedule *s, size_t numbers[]) {
    VECTOR_EACH (stage, &s->stages) {
        const int64_t now = stage - s->stages.items;
        FV_TRY(vector_push(&s->passes, (fv_pass){.tiler = &s->tiler, .stage = stage}));
        VECTOR_EACH (source, &stage->sources)
            if (numbers[(*source)->id]) s->kept.items[numbers[(*source)->id] - 1].lifetime.last = now;
        VECTOR_EACH (result, &fv_stage_root(stage)->node->outputs) {
            if (!(*result)->uses.count) continue;
            const fv_lifetime lifetime = {.bytes = fv_tensor_bytes(*result), .first = now, .last = now};
            FV_TRY(vector_push(&s->kept,
                               (fv_kept){{*result, &s->spill, 0}, fv_storage_of(*result, &s->allowance), lifetime}));
            numbers[(*result)->id] = s->kept.count;
        }
    }
    return FV_OK;
}

static fv_status lay_out_disk(fv_schedule *s) {
    fv_lifetime **lifetimes = NULL;
    size_t count = 0;
    FV_TRY(fv_new(lifetimes, s->kept.count));
    VECTOR_EACH (kept, &s->kept)
        if (kept->storage == FV_STORED_ON_DISK) lifetimes[count++] = &kept->lifetime;
    const fv_status status = fv_lay_out(&s->tiler.engine->host, lifetimes, count, &s->tally.disk_bytes);
    free(lifetimes);
    VECTOR_EACH (kept, &s->kept) kept->place.offset = kept->lifetime.offset;
    return status;
}

static fv_status start_passes(fv_schedule *s) {
    size_t *numbers = NULL;
    FV_TRY(fv_new(numbers, s->tiler.graph->id_limit));
    const fv_status status = list_kept(s, numbers);
    free(numbers);
    return status ? status : lay_out_disk(s);
}

static fv_status check_disk(const fv_schedule *s) {
    return s->tally.disk_bytes ? fv_spill_check(s->tiler.engine->options.spill_folder, s->tally.disk_bytes) : FV_OK;
}

static uint64_t resident_bytes(const fv_schedule *s, const fv_pass *pass) {
    const int64_t now = pass - s->passes.items;
    uint64_t bytes = 0;
    VECTOR_EACH (kept, &s->kept)
        if (kept->storage == FV_STORED_IN_MEMORY && kept->lifetime.first <= now && now <= kept->lifetime.last)
            bytes += fv_align(kept->lifetime.bytes, FV_ALIGNMENT);
    return bytes;
}

/* The host's arena holds the kept tensors without gaps, and after them the pass's work area. */
static void lay_out(fv_schedule *s) {
    fv_tally *tally = &s->tally;
    *tally = (fv_tally){.stages = (int64_t)s->passes.count, .disk_bytes = tally->disk_bytes};
    VECTOR_EACH (pass, &s->passes) {
        pass->area_offset = resident_bytes(s, pass);
        pass->area_bytes = fv_pass_host_bytes(pass);
        if (pass->area_offset + pass->area_bytes > tally->host_bytes)
            tally->host_bytes = pass->area_offset + pass->area_bytes;
        pass->seconds = fv_estimate_stage(&s->tiler, pass->stage, &s->allowance).seconds;
        tally->tiles += fv_tile_count(pass->stage);
        tally->transfers += pass->middle->program->transfers;
        tally->arithmetic += pass->arithmetic;
        if (pass->device_bytes > tally->device_bytes) tally->device_bytes = pass->device_bytes;
    }
}

/* Later stages upload more weights, which leaves earlier ones less of a device. */
static bool fits(const fv_schedule *s, uint64_t reserved) {
    VECTOR_EACH (pass, &s->passes)
        for (const fv_tile_kind *kind = pass->kinds; kind; kind = kind->hh.next)
            if (fv_program_device_pressure(kind->program) > 1) return false;
    return s->passes.count && s->tally.host_bytes + reserved <= s->tiler.engine->host_limit;
}

/* ---- The quickest plan ---- */

static fv_allowance allowance_of(const fv_engine *engine, double host, double caution) {
    fv_allowance allowance = {host, INFINITY, (double)fv_tensor_limit(engine), caution, 0};
    VECTOR_EACH (device, &engine->devices)
        if (!fv_is_host((*device)->home))
            allowance.device = fmin(allowance.device, (double)fv_memory_limit(engine, *device) + 1);
    return allowance;
}

static double pressure_of(const fv_pass *pass, const fv_allowance *allowance) {
    return fmax((double)fv_pass_host_bytes(pass) / allowance->host, pass->device_pressure);
}

static fv_status measure_middle(fv_pass *pass, const fv_shape *tile) {
    if (pass->middle && fv_shape_equal(&pass->stage->tile, tile)) return FV_OK;
    pass->stage->tile = *tile;
    return fv_pass_compile_middle(pass);
}

/* The tile that the estimate favours, measured; then corrects the estimate by what the programs really take. */
static fv_status try_tile(fv_pass *pass, fv_allowance *allowance, bool all, fv_estimate *measured) {
    fv_stage trial = *pass->stage;
    const fv_estimate estimate = fv_choose_tile(pass->tiler, &trial, allowance, true);
    FV_TRY(measure_middle(pass, &trial.tile));
    if (all && pressure_of(pass, allowance) <= 1) FV_TRY(fv_pass_compile_all(pass));
    *measured = (fv_estimate){estimate.seconds, pressure_of(pass, allowance)};
    if (estimate.pressure > 0) allowance->caution *= measured->pressure / estimate.pressure * MARGIN;
    return FV_OK;
}

/* Tries a few tiles on the middle alone, then checks all kinds of the best, and shrinks it if some take more. */
static fv_status fit_pass(const fv_schedule *s, fv_pass *pass, bool *fitted) {
    fv_allowance allowance = s->allowance;
    fv_estimate measured = {0}, best = {INFINITY, INFINITY};
    fv_shape best_tile = pass->stage->tile;
    allowance.host -= (double)resident_bytes(s, pass);
    *fitted = false;
    if (allowance.host <= 0) return FV_OK;
    for (int trial = 0; trial < TILE_TRIALS && !(best.pressure > WORTH_GROWING && best.pressure <= 1); trial++) {
        FV_TRY(try_tile(pass, &allowance, false, &measured));
        if (measured.pressure > 1 || measured.seconds >= best.seconds) continue;
        best = measured;
        best_tile = pass->stage->tile;
    }
    if (best.pressure <= 1) {
        FV_TRY(measure_middle(pass, &best_tile));
        FV_TRY(fv_pass_compile_all(pass));
        measured.pressure = pressure_of(pass, &allowance);
    }
    for (int attempt = 0; measured.pressure > 1 && attempt < MOST_TILE_ATTEMPTS; attempt++)
        FV_TRY(try_tile(pass, &allowance, true, &measured));
    *fitted = measured.pressure <= 1;
    return FV_OK;
}

/* Leaves the schedule empty if the planner finds nothing, or a stage does not fit after all. */
static fv_status try_quickest(fv_schedule *s, double host, double caution, bool *planned) {
    bool fitted = true;
    fv_schedule_clear(s);
    s->allowance = allowance_of(s->tiler.engine, host, caution);
    FV_TRY(fv_plan_quickest(&s->tiler, &s->allowance, &s->stages));
    *planned = s->stages.count;
    FV_TRY(start_passes(s));
    FV_TRY(check_disk(s));
    for (size_t i = 0; fitted && i < s->passes.count; i++) FV_TRY(fit_pass(s, &s->passes.items[i], &fitted));
    if (!fitted) fv_schedule_clear(s);
    lay_out(s);
    return FV_OK;
}

static fv_status fit_quickest(fv_schedule *s, uint64_t budget, uint64_t reserved) {
    double caution = 1;
    bool planned = budget;
    for (int attempt = 0; attempt < MOST_PLAN_ATTEMPTS && planned && !fits(s, reserved); attempt++) {
        FV_TRY(try_quickest(s, (double)budget, caution, &planned));
        if (!s->passes.count) caution *= 1.5;
    }
    return FV_OK;
}

/* ---- The smallest plan ---- */

static fv_status fit_smallest(fv_schedule *s) {
    fv_schedule_clear(s);
    s->allowance =
        (fv_allowance){1, s->tiler.engine->devices.items[0]->backend->allocate ? 1 : INFINITY, INFINITY, 1, 0};
    FV_TRY(fv_plan_smallest(&s->tiler, &s->allowance, &s->stages));
    FV_TRY(start_passes(s));
    VECTOR_EACH (pass, &s->passes) FV_TRY(fv_pass_compile_middle(pass));
    lay_out(s);
    /* The other kinds can be many, and matter to a refusal only if it is to name the least budget. */
    if (!s->tiler.engine->options.memory && !fits(s, 0)) return FV_OK;
    VECTOR_EACH (pass, &s->passes) FV_TRY(fv_pass_compile_all(pass));
    lay_out(s);
    return FV_OK;
}

static uint64_t needed_bytes(const fv_schedule *s, uint64_t reserved) {
    const uint64_t host = s->tally.host_bytes + reserved;
    return fv_align(host > s->tally.device_bytes ? host : s->tally.device_bytes, 1024);
}

/* Kernels size their scratch by the budget, so the need is measured again on devices opened with the one named. */
static fv_status measure_with(fv_schedule *s, uint64_t budget, uint64_t reserved, uint64_t *needed) {
    fv_engine *own = s->tiler.engine, other = {0};
    fv_options options = own->options;
    options.memory = budget;
    options.arena = NULL;
    options.arena_size = 0;
    fv_schedule_clear(s);
    s->tiler.engine = &other;
    fv_status status = fv_engine_open(&other, &options);
    if (!status) status = fit_smallest(s);
    *needed = needed_bytes(s, reserved);
    fv_schedule_clear(s);
    fv_engine_close(&other);
    s->tiler.engine = own;
    return status;
}

static const fv_node *hungriest_node(const fv_schedule *s) {
    const fv_node *node = NULL;
    uint64_t most = 0;
    VECTOR_EACH (pass, &s->passes) {
        const uint64_t bytes = pass->area_offset + pass->area_bytes + pass->device_bytes;
        if (!node || bytes > most) node = fv_stage_root(pass->stage)->node;
        most = bytes > most ? bytes : most;
    }
    return node;
}

static fv_status refuse(fv_schedule *s, uint64_t reserved) {
    const fv_engine *engine = s->tiler.engine;
    const fv_node *node = hungriest_node(s);
    uint64_t least = 0, needed = needed_bytes(s, reserved);
    if (needed <= engine->host_limit || !engine->options.memory)
        return fv_node_blame(node, fv_fail(FV_ERROR_MEMORY,
                                           "even its smallest tile, at %" PRIu64 " bytes, is too large for the %s",
                                           needed, needed <= engine->host_limit ? "device" : "machine"));
    for (int attempt = 0; needed > least && attempt < MOST_BUDGET_ATTEMPTS; attempt++) {
        least = needed;
        FV_TRY(measure_with(s, least, reserved, &needed));
    }
    return fv_fail(
        FV_ERROR_MEMORY,
        "the memory budget of %" PRIu64 " bytes is too small: the least that would do is %" PRIu64 "K (%" PRIu64
        " bytes), for %s '%s'%s",
        engine->options.memory, least / 1024, least, fv_node_type(node)->name, fv_node_name(node),
        reserved > least / 2 ? " and for whole tensors that the plan holds, such as outputs that are not bound" : "");
}

fv_status fv_schedule_fit(fv_schedule *schedule, uint64_t reserved) {
    const fv_engine *engine = schedule->tiler.engine;
    const uint64_t budget = engine->host_limit > reserved ? engine->host_limit - reserved : 0;
    /* A budget that nobody asked for leaves most of the machine alone, if it can. */
    if (!engine->options.memory) FV_TRY(fit_quickest(schedule, budget / AUTOMATIC_SHARE, reserved));
    FV_TRY(fit_quickest(schedule, budget, reserved));
    if (fits(schedule, reserved)) return FV_OK;
    FV_TRY(fit_smallest(schedule));
    return fits(schedule, reserved) ? check_disk(schedule) : refuse(schedule, reserved);
}
