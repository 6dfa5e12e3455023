/* Runs a schedule stage by stage, and gives the tensors between the stages their stores. */
#include "program/trace.h"
#include "runtime/executor.h"

/* ---- Tensors that never move: on a device or on disk ---- */

static void bind_fixed(const fv_runner *runner) {
    fv_device *device = fv_engine_first(runner->schedule->pipeline.engine);
    VECTOR_EACH (kept, &runner->schedule->kept) {
        if (kept->storage != FV_STORED_ON_DEVICE && kept->storage != FV_STORED_ON_DISK) continue;
        const fv_lifetime *place = &kept->lifetime;
        fv_store *store = &runner->stores[kept->tensor->id];
        *store = fv_whole_store(&(fv_binding){kept->tensor->dtype, kept->tensor->shape});
        store->spilled = kept->storage == FV_STORED_ON_DISK;
        store->device = store->spilled ? NULL : device;
        store->memory = store->spilled ? (fv_memory){NULL, place->offset, place->bytes}
                                       : fv_arena_memory(device, place->offset, place->bytes);
    }
}

/* ---- Tensors in memory ---- */

static fv_status move_down(const fv_engine *engine, void *to, const void *from, size_t bytes) {
    if (engine->trace) return fv_trace_move(engine, to, from, bytes);
    memmove(to, from, bytes);
    return FV_OK;
}

static fv_status bind_resident(const fv_runner *runner, const fv_realization *realized) {
    const fv_engine *engine = runner->schedule->pipeline.engine;
    VECTOR_EACH (place, &realized->places) {
        const fv_tensor *tensor = place->kept->tensor;
        fv_store *store = &runner->stores[tensor->id];
        void *data = fv_arena_memory(&engine->host, place->offset, 0).buffer;
        if (place->kept->lifetime.first < realized - runner->schedule->realizations.items)
            FV_TRY(move_down(engine, data, store->binding.data, place->kept->lifetime.bytes));
        *store = fv_whole_store(&(fv_binding){tensor->dtype, tensor->shape, data});
    }
    return FV_OK;
}

/* ---- Strips ---- */

/* How far a run has come, in foreseen seconds. */
typedef struct progress {
    double done, total, each_band;
} progress;

/* The rehearsal entered only a sample of very many strips, so each tick is checked against what was reserved. */
static fv_status check_tick(fv_sweep *sweep) {
    bool grown = false;
    FV_TRY(fv_measure_tick(sweep, &grown));
    VECTOR_EACH (task, &sweep->tasks) grown |= task->fires && !task->piece->program->loaded;
    sweep->outgrown |= grown;
    if (!sweep->outgrown) return FV_OK;
    return fv_fail(FV_ERROR_MEMORY, "tile %s is unlike all that were planned for",
                   fv_region_text(&fv_leading_task(sweep)->owned).text);
}

static fv_status run_strip(fv_executor *executor, const int64_t index[], progress *p) {
    fv_sweep *sweep = executor->sweep;
    fv_enter_strip(sweep, index);
    fv_rewind(sweep);
    for (bool more = true;;) {
        FV_TRY(fv_next_tick(sweep, &more));
        if (!more) return FV_OK;
        if (p && fv_leading_task(sweep)->fires) {
            FV_TRY(fv_engine_progress(sweep->pipeline->engine, p->done < p->total ? p->done / p->total : 1));
            p->done += p->each_band;
        }
        FV_TRY(check_tick(sweep));
        FV_TRY(fv_execute_tick(executor));
    }
}

/* The disk fetches the weights of the next stage during this one. */
static void begin_phase(const fv_schedule *schedule, const fv_realization *realized) {
    fv_ledger *ledger = &schedule->pipeline.engine->weights;
    ledger->phase = realized;
    if (!ledger->on_demand || realized == vector_last(&schedule->realizations)) return;
    VECTOR_EACH (task, &realized[1].sweep.tasks)
        VECTOR_EACH (member, &task->group->members) fv_read_ahead(member->node);
}

static fv_status run_stage(fv_runner *runner, fv_realization *realized, progress *p) {
    int64_t index[FV_MAX_RANK] = {0};
    begin_phase(runner->schedule, realized);
    p->each_band = realized->cost.seconds / (double)fv_max(realized->sweep.bands, 1);
    if (realized->sweep.pipeline->engine->trace) FV_TRY(fv_trace_begin(realized->sweep.pipeline->engine));
    FV_TRY(bind_resident(runner, realized));
    FV_TRY(fv_executor_start(&runner->executor, &realized->sweep, runner->stores, realized->resident));
    do FV_TRY(run_strip(&runner->executor, index, p));
    while (fv_next_strip(realized->sweep.stage, index));
    return fv_executor_finish(&runner->executor);
}

static fv_status run_stages(fv_runner *runner) {
    const fv_schedule *schedule = runner->schedule;
    fv_engine *engine = schedule->pipeline.engine;
    progress p = {0};
    FV_TRY(fv_spill_reserve(&engine->spill, engine->options.spill_folder, schedule->tally.disk_bytes, engine->threads));
    FV_TRY(fv_arena_reserve(engine, &engine->host, schedule->tally.host_bytes));
    VECTOR_EACH (realized, &schedule->realizations) {
        p.total += realized->cost.seconds;
        FV_TRY(fv_reserve_for(&realized->sweep, realized->resident));
    }
    bind_fixed(runner);
    VECTOR_EACH (realized, &schedule->realizations) FV_TRY(run_stage(runner, realized, &p));
    return FV_OK;
}

fv_status fv_runner_run(fv_runner *runner, const fv_binding inputs[], const fv_binding outputs[]) {
    const fv_graph *graph = runner->schedule->pipeline.graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        runner->stores[graph->inputs.items[i]->id] = fv_whole_store(&inputs[i]);
    for (size_t i = 0; i < graph->outputs.count; i++)
        runner->stores[graph->outputs.items[i].tensor->id] = fv_whole_store(&outputs[i]);
    return run_stages(runner);
}

fv_status fv_runner_run_strip(fv_runner *runner, int64_t stage, const int64_t index[]) {
    fv_sweep *sweep = &runner->schedule->realizations.items[stage].sweep;
    FV_TRY(fv_reserve_for(sweep, 0));
    FV_TRY(fv_executor_start(&runner->executor, sweep, runner->stores, 0));
    runner->executor.alone = true;
    FV_TRY(run_strip(&runner->executor, index, NULL));
    return fv_executor_finish(&runner->executor);
}

fv_status fv_runner_create(fv_schedule *schedule, fv_runner **runner) {
    if (fv_new(*runner, 1)) {
        fv_schedule_destroy(schedule);
        return FV_ERROR_MEMORY;
    }
    fv_runner *made = *runner;
    made->schedule = schedule;
    return fv_new(made->stores, schedule->pipeline.graph->id_limit);
}

void fv_runner_destroy(fv_runner *runner) {
    if (!runner) return;
    fv_schedule_destroy(runner->schedule);
    fv_executor_free(&runner->executor);
    free(runner->stores);
    free(runner);
}
