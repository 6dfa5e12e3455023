#include "runtime/executor.h"

#include "program/trace.h"
#include "schedule/merge.h"

/* Less is not worth waking one for. */
enum { BYTES_A_THREAD = 16 << 10 };

static fv_engine *engine_of(const fv_executor *ex) { return ex->sweep->pipeline->engine; }

/* ---- Arrays ---- */

/* Dense memory that holds a box of a tensor. */
typedef struct array {
    fv_device *home;
    fv_memory memory;
    fv_region box;
} array;

static fv_memory moved(const fv_device *home, fv_memory memory, int64_t bytes) {
    if (fv_is_host(home)) return (fv_memory){(char *)memory.buffer + bytes, 0, memory.size};
    return (fv_memory){memory.buffer, memory.offset + (uint64_t)bytes, memory.size};
}

static uint64_t offset_of(const fv_executor *ex, const fv_area *area, int set) {
    return area->lifetime.offset + (fv_is_host(area->home) ? ex->host_offset + (uint64_t)set * ex->sweep->bytes[0] : 0);
}

static fv_memory memory_of(const fv_executor *ex, const fv_area *area, int set) {
    if (area->own) return (fv_memory){area->own, 0, area->lifetime.bytes};
    return fv_arena_memory(area->home, offset_of(ex, area, set), area->lifetime.bytes);
}

static array array_in(const fv_executor *ex, const fv_area *area, const fv_region *box) {
    return (array){area->home, memory_of(ex, area, ex->set), *box};
}

/* `held` ends where the line's band does, and may start with carried rows. */
static array band_of(const fv_executor *ex, const fv_line *line, const fv_region *held) {
    array band = array_in(ex, &line->area, held);
    const uint64_t carried = fv_box_bytes(line->tensor, held) - fv_box_bytes(line->tensor, &line->band);
    band.memory = moved(band.home, band.memory, (int64_t)(line->headroom - carried));
    return band;
}

static bool is_array(const fv_store *store) { return store->device || store->binding.data; }

static array array_of(const fv_executor *ex, const fv_store *store) {
    if (store->device) return (array){store->device, store->memory, store->box};
    return (array){&engine_of(ex)->host, {store->binding.data}, store->box};
}

static fv_memory view_of(const array *whole, const fv_tensor *tensor, const fv_region *box) {
    return moved(whole->home, whole->memory,
                 fv_region_offset(box, &whole->box) * (int64_t)fv_dtype_size(tensor->dtype));
}

typedef struct copy {
    const array *from, *to;
    int64_t size;
} copy;

static fv_status copy_run(void *user, int64_t source, int64_t target, int64_t count) {
    const copy *job = user;
    fv_device *home = job->from->home;
    fv_memory from = moved(home, job->from->memory, source * job->size),
              to = moved(home, job->to->memory, target * job->size);
    from.size = to.size = (uint64_t)(count * job->size);
    return fv_copy_within(home, &to, &from);
}

/* Copies what the two have in common with `box`. */
static fv_status copy_box(const fv_executor *ex, const fv_tensor *tensor, const array *from, const array *to,
                          const fv_region *box) {
    const fv_region shared = fv_region_common(&from->box, &to->box), common = fv_region_common(&shared, box);
    copy job = {from, to, (int64_t)fv_dtype_size(tensor->dtype)};
    if (engine_of(ex)->trace)
        return fv_trace_box(engine_of(ex), to->memory.buffer, &to->box, from->memory.buffer, &from->box, &common,
                            (size_t)job.size);
    if (!fv_is_host(from->home)) return fv_region_visit_pair(&from->box, &to->box, &common, copy_run, &job);
    return fv_visit_band(engine_of(ex), &from->box, &to->box, &common, BYTES_A_THREAD / job.size, copy_run, &job);
}

/* ---- Rings ----
 * Row r lies at (r - origin) mod capacity, so any rows that fit lie in at most two laps, each a plain array. */

static array lap_of(const fv_executor *ex, const fv_line *line, int64_t origin, int64_t row) {
    array lap = {line->ring.home, memory_of(ex, &line->ring, 0), line->box};
    const int64_t first = origin + fv_floor_div(row - origin, line->capacity) * line->capacity;
    lap.box.spans[line->axis] = (fv_span){first, first + line->capacity};
    return lap;
}

static fv_status read_ring(const fv_executor *ex, const fv_line *line, const array *to) {
    fv_region rows = to->box;
    fv_span *span = &rows.spans[line->axis];
    for (span->end = fv_min(span->end, line->made); span->begin < span->end;) {
        const array lap = lap_of(ex, line, line->origin, span->begin);
        FV_TRY(copy_box(ex, line->tensor, &lap, to, &rows));
        span->begin = lap.box.spans[line->axis].end;
    }
    return FV_OK;
}

/* Moves the rows that stay to the front, so that a traced ring never wraps and each tick copies as the last did. */
static fv_status straighten_ring(const fv_executor *ex, fv_line *line) {
    if (line->kept >= line->made || line->kept == line->origin) return FV_OK;
    const array front = lap_of(ex, line, line->kept, line->kept);
    FV_TRY(read_ring(ex, line, &front));
    line->origin = line->kept;
    return FV_OK;
}

static fv_status carry_rows(const fv_executor *ex, fv_line *line) {
    if (engine_of(ex)->trace) FV_TRY(straighten_ring(ex, line));
    const int64_t origin = line->kept >= line->made ? line->kept : line->origin;
    fv_region rows = line->band;
    fv_span *span = &rows.spans[line->axis];
    for (span->begin = fv_max(line->kept, line->made); span->begin < span->end;) {
        const array band = band_of(ex, line, &line->band), lap = lap_of(ex, line, origin, span->begin);
        FV_TRY(copy_box(ex, line->tensor, &band, &lap, &rows));
        span->begin = lap.box.spans[line->axis].end;
    }
    return FV_OK;
}

fv_status fv_refill_ring(const fv_executor *executor, const fv_line *line, const fv_line *old) {
    fv_region rows = old->box;
    fv_span *span = &rows.spans[line->axis];
    *span = (fv_span){old->oldest, old->made};
    array to = {line->ring.home, memory_of(executor, &line->ring, 0), rows};
    to.box.spans[line->axis].end = span->begin + line->capacity;
    return read_ring(executor, old, &to);
}

/* ---- Inputs ---- */

static fv_status take_stored(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    const fv_edge *edge = intake->edge;
    const fv_store *store = &ex->stores[edge->tensor->id];
    const array whole = array_of(ex, store);
    ex->set_used = true;
    if (is_array(store) && fv_can_view(whole.home, edge->tensor, &edge->given, &whole.box)) {
        *memory = view_of(&whole, edge->tensor, &edge->given);
        return FV_OK;
    }
    const array gathered = array_in(ex, fv_copy_area(intake), &edge->given);
    *memory = gathered.memory;
    if (is_array(store)) return copy_box(ex, edge->tensor, &whole, &gathered, &edge->given);
    return fv_binding_read(&store->binding, &edge->given, memory->buffer);
}

static fv_status take_rows(fv_executor *ex, fv_intake *intake, fv_memory *memory) {
    fv_line *line = intake->line;
    const fv_region *given = &intake->edge->given;
    const bool swept = line->axis != FV_NO_AXIS;
    fv_region held;
    if (fv_find_view(intake, &held)) {
        const array band = band_of(ex, line, &held);
        *memory = view_of(&band, line->tensor, given);
        if (!swept || held.spans[line->axis].begin >= line->restored) return FV_OK;
        line->restored = held.spans[line->axis].begin;
        return read_ring(ex, line, &band);
    }
    const array gathered = array_in(ex, fv_copy_area(intake), given);
    *memory = gathered.memory;
    if (swept) FV_TRY(read_ring(ex, line, &gathered));
    if (swept && !line->task->fires) return FV_OK;
    const array band = band_of(ex, line, &line->band);
    return copy_box(ex, line->tensor, &band, &gathered, given);
}

/* ---- Results ---- */

static bool writes_in_place(const fv_executor *ex, const fv_line *line) {
    const fv_store *store = &ex->stores[line->tensor->id];
    return fv_may_write_in_place(ex->sweep, line) && is_array(store) &&
           fv_can_view(array_of(ex, store).home, line->tensor, &line->band, &store->box);
}

static array landed(const fv_executor *ex, const fv_line *line, const fv_region *band, int set) {
    const fv_area *area = fv_has_landing(line) ? &line->landing : &line->area;
    const int64_t headroom = fv_has_landing(line) ? 0 : (int64_t)line->headroom;
    return (array){area->home, moved(area->home, memory_of(ex, area, set), headroom), *band};
}

/* Adds a firing's partial results to the totals. After the last, puts the outcome in their place. */
static fv_status merge(fv_executor *ex, const fv_delivery *first) {
    fv_task *task = first->line->task;
    fv_total *totals = memory_of(ex, &task->totals, 0).buffer;
    fv_partial part = {
        task->group->merge, first->line->tensor->dtype, fv_region_count(&first->band), {0}, first->weight,
        task->merged};
    VECTOR_EACH (line, &task->lines)
        part.values[line - task->lines.items] = landed(ex, line, &first->band, first->set).memory.buffer;
    task->merged = first->complete ? 0 : task->merged + part.weight;
    if (engine_of(ex)->trace) {
        const fv_traced_merge told = {.merge = part.merge, part.dtype, part.count, part.weight, part.before == 0};
        return fv_trace_merge(engine_of(ex), told, totals, part.values[0], first->complete);
    }
    fv_merge_partial(&part, totals);
    if (first->complete) fv_merge_finish(&part, totals);
    return FV_OK;
}

static fv_status deliver(fv_executor *ex, const fv_delivery *d) {
    const fv_line *line = d->line;
    const fv_store *store = &ex->stores[line->tensor->id];
    const array band = landed(ex, line, &d->band, d->set), whole = array_of(ex, store);
    if (line->task->group->merge && line == line->task->lines.items) FV_TRY(merge(ex, d));
    if (!d->complete || !store->binding.dtype) return FV_OK; /* no later stage reads it */
    if (is_array(store)) return copy_box(ex, line->tensor, &band, &whole, &d->stored);
    if (fv_region_is_run(&d->stored, &d->band))
        return fv_binding_write(&store->binding, &d->stored, view_of(&band, line->tensor, &d->stored).buffer);
    const array dense = {band.home, memory_of(ex, &line->dense, d->set), d->stored};
    FV_TRY(copy_box(ex, line->tensor, &band, &dense, &d->stored));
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
        if (!fv_region_empty(&intake->edge->given))
            FV_TRY((intake->line ? take_rows : take_stored)(ex, intake, endpoint++));
    char *next = task->piece->feeds.count ? memory_of(ex, &task->feeds, ex->set).buffer : NULL;
    VECTOR_EACH (feed, &task->piece->feeds) {
        fv_fill_feed(feed, next);
        if (engine_of(ex)->trace) FV_TRY(fv_trace_written(engine_of(ex), next, feed->bytes));
        *endpoint++ = (fv_memory){next};
        next += fv_align(feed->bytes, FV_ALIGNMENT);
        ex->set_used = true;
    }
    VECTOR_EACH (line, &task->lines) {
        line->restored = line->made;
        *endpoint++ = band_of(ex, line, &line->band).memory;
        if (fv_has_landing(line)) *endpoint++ = memory_of(ex, &line->landing, ex->set);
        if (!writes_in_place(ex, line)) continue;
        const array whole = array_of(ex, &ex->stores[line->tensor->id]);
        endpoint[-1] = view_of(&whole, line->tensor, &line->band);
    }
    return FV_OK;
}

static fv_status fire(fv_executor *ex, const fv_task *task) {
    FV_TRY(bind_piece(ex, task));
    for (size_t home = 0; home < ex->offsets.count; home++)
        ex->offsets.items[home] = offset_of(ex, &task->workspaces[home], ex->set);
    if (ex->sweep->scratch.home) task->piece->program->scratch = memory_of(ex, &ex->sweep->scratch, 0);
    ex->set_used |= task->workspaces->lifetime.bytes;
    FV_TRY(fv_program_run(task->piece->program, ex->offsets.items));
    if (!ex->sweep->overlaps) FV_TRY(fv_engine_wait(engine_of(ex)));
    return task->role->sink ? post(ex, task) : FV_OK;
}

/* A band's area is free after its last reader, so what is still needed of it moves to the ring then. */
static fv_status run_task(fv_executor *ex, const fv_task *task) {
    if (task->fires) FV_TRY(fire(ex, task));
    VECTOR_EACH (intake, &task->intakes) {
        fv_line *line = intake->line;
        if (line && line->axis != FV_NO_AXIS && line->task->fires && line->last_intake == intake)
            FV_TRY(carry_rows(ex, line));
    }
    return FV_OK;
}

/* While the device works on this tick, the host delivers the results of the one before. */
static fv_status swap_sets(fv_executor *ex) {
    fv_device *device = fv_engine_first(engine_of(ex));
    FV_TRY(fv_device_mark(device, &ex->tickets[ex->set]));
    ex->set = !ex->set;
    ex->set_used = false;
    if (ex->tickets[ex->set] != UINT64_MAX) FV_TRY(fv_device_wait_for(device, ex->tickets[ex->set]));
    return deliver_set(ex, ex->set);
}

fv_status fv_execute_tick(fv_executor *executor) {
    VECTOR_EACH (task, &executor->sweep->tasks) FV_TRY(run_task(executor, task));
    if (!executor->sweep->overlaps) return FV_OK;
    return executor->set_used ? swap_sets(executor) : fv_device_flush(fv_engine_first(engine_of(executor)));
}

fv_status fv_executor_finish(fv_executor *executor) {
    FV_TRY(fv_engine_wait(engine_of(executor)));
    return deliver_set(executor, !executor->set);
}

fv_status fv_executor_start(fv_executor *executor, fv_sweep *sweep, const fv_store stores[], uint64_t host_offset) {
    *executor = (fv_executor){sweep,
                              stores,
                              host_offset,
                              .tickets = {UINT64_MAX, UINT64_MAX},
                              .deliveries = executor->deliveries,
                              .offsets = executor->offsets};
    executor->deliveries.count = 0;
    VECTOR_EACH (task, &sweep->tasks) task->merged = 0;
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
