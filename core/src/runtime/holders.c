#include "runtime/holders.h"

#include "program/trace.h"

fv_memory fv_moved_by(const fv_device *home, fv_memory memory, int64_t bytes) {
    if (fv_is_host(home)) return (fv_memory){(char *)memory.buffer + bytes, 0, memory.size};
    return (fv_memory){memory.buffer, memory.offset + (uint64_t)bytes, memory.size};
}

uint64_t fv_area_offset(const fv_executor *ex, const fv_area *area, int set) {
    return area->lifetime.offset + (fv_is_host(area->home) ? ex->host_offset + (uint64_t)set * ex->sweep->bytes[0] : 0);
}

fv_memory fv_area_memory(const fv_executor *ex, const fv_area *area, int set) {
    if (area->own) return (fv_memory){area->own, 0, area->lifetime.bytes};
    const uint64_t bytes = area->lifetime.bytes >> area->doubled;
    return fv_arena_memory(area->home, fv_area_offset(ex, area, set) + (area->doubled && set ? bytes : 0), bytes);
}

fv_holder fv_holder_in(const fv_executor *ex, const fv_area *area, const fv_region *box) {
    return (fv_holder){area->home, fv_area_memory(ex, area, ex->set), *box};
}

fv_holder fv_band_holder(const fv_executor *ex, const fv_line *line, const fv_region *held) {
    fv_holder band = fv_holder_in(ex, &line->area, held);
    const uint64_t carried = fv_box_bytes(line->tensor, held) - fv_box_bytes(line->tensor, &line->band);
    band.memory = fv_moved_by(band.home, band.memory, (int64_t)(line->headroom - carried));
    return band;
}

fv_holder fv_store_holder(const fv_executor *ex, const fv_store *store) {
    if (store->device) return (fv_holder){store->device, store->memory, store->box};
    return (fv_holder){&fv_engine_of(ex)->host, store->spilled ? store->memory : (fv_memory){store->binding.data},
                       store->box};
}

fv_memory fv_view_of(const fv_holder *whole, const fv_tensor *tensor, const fv_region *box) {
    return fv_moved_by(whole->home, whole->memory,
                       fv_region_offset(box, &whole->box) * (int64_t)fv_dtype_size(tensor->dtype));
}

typedef struct copy {
    const fv_holder *from, *to;
    int64_t size;
} copy;

static fv_status copy_run(void *user, int64_t source, int64_t target, int64_t count) {
    const copy *job = user;
    fv_device *home = job->from->home;
    fv_memory from = fv_moved_by(home, job->from->memory, source * job->size),
              to = fv_moved_by(home, job->to->memory, target * job->size);
    from.size = to.size = (uint64_t)(count * job->size);
    return fv_copy_within(home, &to, &from);
}

static fv_host_array on_host(const fv_holder *a) {
    return (fv_host_array){a->memory.buffer, a->memory.offset, &a->box};
}

fv_status fv_copy_box(fv_executor *ex, const fv_tensor *tensor, const fv_holder *from, const fv_holder *to,
                      const fv_region *box) {
    const fv_region shared = fv_region_common(&from->box, &to->box), common = fv_region_common(&shared, box);
    copy job = {from, to, (int64_t)fv_dtype_size(tensor->dtype)};
    if (fv_engine_of(ex)->trace)
        return fv_trace_box(fv_engine_of(ex), to->memory.buffer, &to->box, from->memory.buffer, &from->box, &common,
                            (size_t)job.size);
    if (!fv_is_host(from->home)) return fv_region_visit_pair(&from->box, &to->box, &common, copy_run, &job);
    return fv_mover_copy(&ex->mover, on_host(from), on_host(to), &common, job.size);
}

/* ---- Rings ----
 * Row r lies at (r - origin) mod capacity, so any rows that fit lie in at most two laps, each a plain array. */

static fv_holder lap_of(const fv_executor *ex, const fv_line *line, int64_t origin, int64_t row) {
    fv_holder lap = {line->ring.home, fv_area_memory(ex, &line->ring, 0), line->box};
    const int64_t first = origin + fv_floor_div(row - origin, line->capacity) * line->capacity;
    lap.box.spans[line->axis] = (fv_span){first, first + line->capacity};
    return lap;
}

fv_status fv_read_ring(fv_executor *ex, const fv_line *line, const fv_holder *to) {
    fv_region rows = to->box;
    fv_span *span = &rows.spans[line->axis];
    for (span->end = fv_min(span->end, line->made); span->begin < span->end;) {
        const fv_holder lap = lap_of(ex, line, line->origin, span->begin);
        FV_TRY(fv_copy_box(ex, line->tensor, &lap, to, &rows));
        span->begin = lap.box.spans[line->axis].end;
    }
    return FV_OK;
}

/* Moves the rows that stay to the front, so that a traced ring never wraps and each tick copies as the last did. */
static fv_status straighten_ring(fv_executor *ex, fv_line *line) {
    if (line->kept >= line->made || line->kept == line->origin) return FV_OK;
    const fv_holder front = lap_of(ex, line, line->kept, line->kept);
    FV_TRY(fv_read_ring(ex, line, &front));
    line->origin = line->kept;
    return FV_OK;
}

fv_status fv_carry_rows(fv_executor *ex, fv_line *line) {
    if (fv_engine_of(ex)->trace) FV_TRY(straighten_ring(ex, line));
    const int64_t origin = line->kept >= line->made ? line->kept : line->origin;
    fv_region rows = line->band;
    fv_span *span = &rows.spans[line->axis];
    for (span->begin = fv_max(line->kept, line->made); span->begin < span->end;) {
        const fv_holder band = fv_band_holder(ex, line, &line->band), lap = lap_of(ex, line, origin, span->begin);
        FV_TRY(fv_copy_box(ex, line->tensor, &band, &lap, &rows));
        span->begin = lap.box.spans[line->axis].end;
    }
    return FV_OK;
}

fv_status fv_refill_ring(fv_executor *executor, const fv_line *line, const fv_line *old) {
    fv_region rows = old->box;
    fv_span *span = &rows.spans[line->axis];
    *span = (fv_span){old->oldest, old->made};
    fv_holder to = {line->ring.home, fv_area_memory(executor, &line->ring, 0), rows};
    to.box.spans[line->axis].end = span->begin + line->capacity;
    FV_TRY(fv_read_ring(executor, old, &to));
    return fv_mover_flush(&executor->mover);
}
