#include "program/trace.h"
#include "runtime/holders.h"
#include "schedule/merge.h"

/* ---- Inputs ---- */

static fv_status take_stored(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    const fv_edge *edge = intake->edge;
    const fv_store *store = &ex->stores[edge->tensor->id];
    const fv_holder whole = fv_store_holder(ex, store);
    ex->set_used = true;
    if (fv_is_addressable(store) && fv_can_view(whole.home, edge->tensor, &edge->given, &whole.box)) {
        *memory = fv_view_of(&whole, edge->tensor, &edge->given);
        return FV_OK;
    }
    const fv_holder gathered = fv_holder_in(ex, fv_copy_area(intake), &edge->given);
    *memory = gathered.memory;
    if (fv_is_addressable(store) || store->spilled)
        return fv_copy_box(ex, edge->tensor, &whole, &gathered, &edge->given);
    FV_TRY(fv_mover_flush(&ex->mover));
    return fv_binding_read(&store->binding, &edge->given, memory->buffer);
}

/* What is the same in every tick, as a statistic is, travels only twice. */
static fv_status take_early(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    const uint64_t key = fv_hash_box(1, &intake->edge->given, NULL);
    fv_memory source;
    *memory = fv_area_memory(ex, &intake->arrival, ex->set);
    memory->size = fv_box_bytes(intake->edge->tensor, &intake->edge->given);
    ex->set_used = true;
    if (intake->arrived[ex->set] == key) return FV_OK;
    intake->arrived[ex->set] = key;
    FV_TRY(take_stored(ex, intake, &source));
    FV_TRY(fv_mover_flush(&ex->mover));
    return fv_upload_early(intake->arrival.home, memory, source.buffer);
}

static fv_status take_rows(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    fv_line *line = intake->line;
    const fv_region *given = &intake->edge->given;
    const bool swept = line->axis != FV_NO_AXIS;
    fv_region held;
    if (fv_find_view(intake, &held)) {
        const fv_holder band = fv_band_holder(ex, line, &held);
        *memory = fv_view_of(&band, line->tensor, given);
        if (!swept || held.spans[line->axis].begin >= line->restored) return FV_OK;
        line->restored = held.spans[line->axis].begin;
        return fv_read_ring(ex, line, &band);
    }
    const fv_holder gathered = fv_holder_in(ex, fv_copy_area(intake), given);
    *memory = gathered.memory;
    if (swept) FV_TRY(fv_read_ring(ex, line, &gathered));
    if (swept && !line->task->fires) return FV_OK;
    const fv_holder band = fv_band_holder(ex, line, &line->band);
    return fv_copy_box(ex, line->tensor, &band, &gathered, given);
}

static fv_status take(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    if (intake->line) return take_rows(ex, intake, memory);
    return (intake->arrival.home ? take_early : take_stored)(ex, intake, memory);
}

/* ---- Results ---- */

static bool writes_in_place(const fv_executor *ex, const fv_line *line) {
    const fv_store *store = &ex->stores[line->tensor->id];
    return fv_may_write_in_place(ex->sweep, line) && fv_is_addressable(store) &&
           fv_can_view(fv_store_holder(ex, store).home, line->tensor, &line->band, &store->box);
}

static fv_memory place_in_store(const fv_executor *ex, const fv_line *line) {
    const fv_holder whole = fv_store_holder(ex, &ex->stores[line->tensor->id]);
    return fv_view_of(&whole, line->tensor, &line->band);
}

/* Downloads those of a firing's bands that are in doubled areas, or the others. */
static fv_status land(const fv_executor *ex, const fv_task *task, bool doubled) {
    VECTOR_EACH (line, &task->lines) {
        if (!fv_has_landing(line) || line->area.doubled != doubled) continue;
        const fv_memory target =
            writes_in_place(ex, line) ? place_in_store(ex, line) : fv_area_memory(ex, &line->landing, ex->set);
        fv_memory source = fv_band_holder(ex, line, &line->band).memory;
        source.size = fv_box_bytes(line->tensor, &line->band);
        if (source.size) FV_TRY((doubled ? fv_download_late : fv_download)(line->area.home, &source, target.buffer));
    }
    return FV_OK;
}

static fv_holder landed(const fv_executor *ex, const fv_line *line, const fv_region *band, int set) {
    const fv_area *area = fv_has_landing(line) ? &line->landing : &line->area;
    const int64_t headroom = fv_has_landing(line) ? 0 : (int64_t)line->headroom;
    return (fv_holder){area->home, fv_moved_by(area->home, fv_area_memory(ex, area, set), headroom), *band};
}

/* Adds a firing's partial results to the totals. After the last, puts the outcome in their place. */
static fv_status merge(fv_executor *ex, const fv_delivery *first) {
    fv_task *task = first->line->task;
    fv_total *totals = fv_area_memory(ex, &task->totals, 0).buffer;
    fv_partial part = {
        task->group->merge, first->line->tensor->dtype, fv_region_count(&first->band), {0}, first->weight,
        task->merged};
    VECTOR_EACH (line, &task->lines)
        part.values[line - task->lines.items] = landed(ex, line, &first->band, first->set).memory.buffer;
    task->merged = first->complete ? 0 : task->merged + part.weight;
    if (fv_engine_of(ex)->trace) {
        const fv_traced_merge told = {.merge = part.merge, part.dtype, part.count, part.weight, part.before == 0};
        return fv_trace_merge(fv_engine_of(ex), told, totals, part.values[0], first->complete);
    }
    fv_merge_partial(&part, totals);
    if (first->complete) fv_merge_finish(&part, totals);
    return FV_OK;
}

static fv_status deliver(fv_executor *ex, const fv_delivery *d) {
    const fv_line *line = d->line;
    const fv_store *store = &ex->stores[line->tensor->id];
    const fv_holder band = landed(ex, line, &d->band, d->set), whole = fv_store_holder(ex, store);
    if (line->task->group->merge && line == line->task->lines.items) FV_TRY(merge(ex, d));
    if (!d->complete || !store->binding.dtype) return FV_OK; /* no later stage reads it */
    if (fv_is_addressable(store) || store->spilled) return fv_copy_box(ex, line->tensor, &band, &whole, &d->stored);
    if (fv_region_is_run(&d->stored, &d->band))
        return fv_binding_write(&store->binding, &d->stored, fv_view_of(&band, line->tensor, &d->stored).buffer);
    const fv_holder dense = {band.home, fv_area_memory(ex, &line->dense, d->set), d->stored};
    FV_TRY(fv_copy_box(ex, line->tensor, &band, &dense, &d->stored));
    FV_TRY(fv_mover_flush(&ex->mover));
    return fv_binding_write(&store->binding, &d->stored, dense.memory.buffer);
}

/* Those of one set, which come first in the list. */
static fv_status deliver_set(fv_executor *ex, int set) {
    size_t count = 0;
    for (; count < ex->deliveries.count && ex->deliveries.items[count].set == set; count++)
        FV_TRY(deliver(ex, &ex->deliveries.items[count]));
    ex->deliveries.count -= count;
    memmove(ex->deliveries.items, ex->deliveries.items + count, ex->deliveries.count * sizeof(fv_delivery));
    return FV_OK;
}

static bool ends_merge(const fv_executor *ex, const fv_task *task) {
    for (int64_t axis = 0; axis < task->box.rank && !ex->alone; axis++)
        if (task->group->merged_axes >> axis & 1 && task->box.spans[axis].end < task->group->domain.dims[axis])
            return false;
    return true;
}

static fv_status post(fv_executor *ex, const fv_task *task) {
    VECTOR_EACH (line, &task->lines) {
        if (writes_in_place(ex, line)) continue;
        const fv_delivery d = {line,
                               line->band,
                               fv_stored_box(line),
                               ex->set,
                               fv_merged_fraction(task->group, &task->box),
                               ends_merge(ex, task)};
        if (fv_region_empty(&d.stored)) continue;
        /* A copy within the device takes its turn after the firing. */
        FV_TRY(ex->stores[line->tensor->id].device ? deliver(ex, &d) : vector_push(&ex->deliveries, d));
    }
    ex->set_used = true;
    return ex->sweep->overlaps ? FV_OK : deliver_set(ex, ex->set);
}

/* ---- Ticks ---- */

static fv_status bind_piece(fv_executor *ex, const fv_task *task) {
    fv_memory *endpoint = task->piece->program->endpoints;
    VECTOR_EACH (intake, &task->intakes)
        if (!fv_region_empty(&intake->edge->given)) FV_TRY(take(ex, intake, endpoint++));
    FV_TRY(fv_mover_flush(&ex->mover));
    char *next = task->piece->feeds.count ? fv_area_memory(ex, &task->feeds, ex->set).buffer : NULL;
    VECTOR_EACH (feed, &task->piece->feeds) {
        fv_fill_feed(feed, next);
        if (fv_engine_of(ex)->trace) FV_TRY(fv_trace_written(fv_engine_of(ex), next, feed->bytes));
        *endpoint++ = (fv_memory){next};
        next += fv_align(feed->bytes, FV_ALIGNMENT);
        ex->set_used = true;
    }
    VECTOR_EACH (line, &task->lines) {
        line->restored = line->made;
        *endpoint++ = !fv_has_landing(line) && writes_in_place(ex, line) ? place_in_store(ex, line)
                                                                         : fv_band_holder(ex, line, &line->band).memory;
    }
    return FV_OK;
}

static fv_status fire(fv_executor *ex, const fv_task *task) {
    FV_TRY(bind_piece(ex, task));
    for (size_t home = 0; home < ex->offsets.count; home++)
        ex->offsets.items[home] = fv_area_offset(ex, &task->workspaces[home], ex->set);
    if (ex->sweep->scratch.home) task->piece->program->scratch = fv_area_memory(ex, &ex->sweep->scratch, 0);
    ex->set_used |= task->workspaces->lifetime.bytes;
    FV_TRY(fv_program_run(task->piece->program, ex->offsets.items));
    FV_TRY(land(ex, task, false));
    if (!ex->sweep->overlaps) FV_TRY(fv_engine_wait(fv_engine_of(ex)));
    return task->role->sink ? post(ex, task) : FV_OK;
}

/* A band's area is free after its last reader, so what is still needed of it moves to the ring then. */
static fv_status run_task(fv_executor *ex, const fv_task *task) {
    if (task->fires) FV_TRY(fire(ex, task));
    VECTOR_EACH (intake, &task->intakes) {
        fv_line *line = intake->line;
        if (line && line->axis != FV_NO_AXIS && line->task->fires && line->last_intake == intake)
            FV_TRY(fv_carry_rows(ex, line));
    }
    return FV_OK;
}

/* While the device works on this tick, the host delivers the results of the one before. */
static fv_status swap_sets(fv_executor *ex) {
    fv_device *device = fv_engine_first(fv_engine_of(ex));
    FV_TRY(fv_device_mark(device, &ex->tickets[ex->set]));
    ex->set = !ex->set;
    ex->set_used = false;
    if (ex->tickets[ex->set] != UINT64_MAX) FV_TRY(fv_device_wait_for(device, ex->tickets[ex->set]));
    FV_TRY(deliver_set(ex, ex->set));
    return fv_mover_flush(&ex->mover);
}

fv_status fv_execute_tick(fv_executor *executor) {
    VECTOR_EACH (task, &executor->sweep->tasks) FV_TRY(run_task(executor, task));
    if (!executor->sweep->overlaps) return FV_OK;
    VECTOR_EACH (task, &executor->sweep->tasks)
        if (task->fires) FV_TRY(land(executor, task, true));
    return executor->set_used ? swap_sets(executor) : fv_device_flush(fv_engine_first(fv_engine_of(executor)));
}

fv_status fv_executor_finish(fv_executor *executor) {
    FV_TRY(fv_engine_wait(fv_engine_of(executor)));
    FV_TRY(deliver_set(executor, !executor->set));
    return fv_mover_flush(&executor->mover);
}

fv_status fv_executor_start(fv_executor *executor, fv_sweep *sweep, const fv_store stores[], uint64_t host_offset) {
    *executor = (fv_executor){sweep,
                              stores,
                              host_offset,
                              .tickets = {UINT64_MAX, UINT64_MAX},
                              .deliveries = executor->deliveries,
                              .offsets = executor->offsets,
                              .mover.engine = sweep->pipeline->engine};
    executor->deliveries.count = 0;
    VECTOR_EACH (task, &sweep->tasks) {
        task->merged = 0;
        VECTOR_EACH (intake, &task->intakes) intake->arrived[0] = intake->arrived[1] = 0;
    }
    executor->offsets.count = fv_home_count(sweep->pipeline->engine);
    FV_TRY(vector_reserve(&executor->deliveries, 1));
    return vector_reserve(&executor->offsets, executor->offsets.count);
}

void fv_executor_free(fv_executor *executor) {
    free(executor->deliveries.items);
    free(executor->offsets.items);
}

fv_status fv_reserve_for(const fv_sweep *sweep, uint64_t host_offset) {
    fv_engine *engine = sweep->pipeline->engine;
    FV_TRY(fv_arena_reserve(engine, &engine->host, host_offset + fv_sweep_host_bytes(sweep)));
    for (size_t home = 1; home < fv_home_count(engine); home++)
        if (!fv_is_host(fv_home_at(engine, home)->home))
            FV_TRY(fv_arena_reserve(engine, fv_home_at(engine, home), sweep->bytes[home]));
    return FV_OK;
}
