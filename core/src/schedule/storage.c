/* Storage folding: how few rows each line needs, and where each area lies. The ticks are rehearsed without data, so
 * what is reserved is exactly what a run will touch. */
#include "schedule/classes.h"
#include "schedule/merge.h"

#include <inttypes.h>
#include <math.h>

/* ---- One tick ---- */

static void reserve(fv_area *area, uint64_t bytes, bool *grown) {
    if (area->doubled) bytes = 2 * fv_align(bytes, area->home->limits.alignment);
    *grown |= bytes > area->lifetime.bytes;
    if (bytes > area->lifetime.bytes) area->lifetime.bytes = bytes;
}

static void reserve_headroom(fv_line *line, uint64_t bytes, bool *grown) {
    bytes = fv_align(bytes, line->area.home->limits.alignment);
    if (bytes <= line->headroom) return;
    line->headroom = bytes;
    reserve(&line->area, bytes + line->tallest, grown);
}

static fv_status measure_intake(fv_intake *intake, bool *grown) {
    const fv_edge *edge = intake->edge;
    const fv_region whole = fv_region_whole(&edge->tensor->shape);
    fv_line *line = intake->line;
    fv_region held;
    if (intake->arrival.home) reserve(&intake->arrival, fv_box_bytes(edge->tensor, &edge->given), grown);
    if (fv_region_empty(&edge->given) ||
        (intake->keeper && fv_can_view(intake->keeper, edge->tensor, &edge->given, &whole)))
        return FV_OK;
    FV_REQUIRE(!line || (fv_region_holds(&line->box, &edge->given) &&
                         (line->axis == FV_NO_AXIS || edge->given.spans[line->axis].begin >= line->oldest)),
               "a part of a box reads elements that the box does not");
    if (line && fv_find_view(intake, &held))
        reserve_headroom(line, fv_box_bytes(line->tensor, &held) - fv_box_bytes(line->tensor, &line->band), grown);
    else
        reserve(fv_copy_area(intake), fv_box_bytes(edge->tensor, &edge->given), grown);
    return FV_OK;
}

static void measure_band(fv_sweep *sweep, fv_line *line, bool *grown) {
    const uint64_t bytes = fv_box_bytes(line->tensor, &line->band);
    const fv_region whole = fv_region_whole(&line->tensor->shape);
    const bool in_place = line->keeper && fv_may_write_in_place(sweep, line) &&
                          fv_can_view(line->keeper, line->tensor, &line->band, &whole);
    if (in_place && !fv_has_landing(line)) return;
    if (bytes > line->tallest) line->tallest = bytes;
    reserve(&line->area, line->headroom + bytes, grown);
    if (!line->task->role->sink || in_place || (line->keeper && !fv_is_host(line->keeper))) return;
    const fv_region stored = fv_stored_box(line);
    if (fv_has_landing(line)) reserve(&line->landing, bytes, grown);
    if (line->tensor->output_uses && !fv_region_empty(&stored) && !fv_region_is_run(&stored, &line->band))
        reserve(&line->dense, fv_box_bytes(line->tensor, &stored), grown);
    if (line->task->group->merge)
        reserve(&line->task->totals,
                (uint64_t)fv_region_count(&line->band) * line->task->lines.count * sizeof(fv_total), grown);
}

static fv_status measure_firing(fv_sweep *sweep, fv_task *task, bool *grown) {
    uint64_t feeds = 0;
    FV_TRY(fv_find_piece(sweep, task));
    VECTOR_EACH (intake, &task->intakes) FV_TRY(fv_node_blame(task->group->root, measure_intake(intake, grown)));
    VECTOR_EACH (line, &task->lines) measure_band(sweep, line, grown);
    VECTOR_EACH (feed, &task->piece->feeds) feeds += fv_align(feed->bytes, FV_ALIGNMENT);
    reserve(&task->feeds, feeds, grown);
    reserve(&sweep->scratch, task->piece->program->scratch_bytes, grown);
    VECTOR_EACH (need, &task->piece->program->needs) reserve(&task->workspaces[need->home->number], need->bytes, grown);
    return FV_OK;
}

fv_status fv_measure_tick(fv_sweep *sweep, bool *grown) {
    VECTOR_EACH (task, &sweep->tasks) {
        if (task->fires) FV_TRY(measure_firing(sweep, task, grown));
        VECTOR_EACH (line, &task->lines) {
            if (line->axis == FV_NO_AXIS || !task->fires) continue;
            line->capacity = fv_max(line->capacity, fv_rows_available(line) - line->kept);
            line->widest = fv_max(line->widest, (int64_t)fv_row_bytes(line));
            reserve(&line->ring, (uint64_t)(line->capacity * line->widest), grown);
        }
    }
    return FV_OK;
}

/* ---- All strips ---- */

static fv_status rehearse_strip(fv_sweep *sweep, const fv_strip_class *strips) {
    fv_enter_strip(sweep, strips->index);
    fv_rewind(sweep);
    for (bool more = true;;) {
        FV_TRY(fv_next_tick(sweep, &more));
        if (!more) return FV_OK;
        FV_TRY(fv_measure_tick(sweep, &(bool){false}));
        sweep->bands += fv_leading_task(sweep)->fires * (int64_t)strips->count;
        VECTOR_EACH (task, &sweep->tasks) {
            if (!task->fires) continue;
            task->piece->firings += strips->count;
            sweep->arithmetic += strips->count * fv_bounds_arithmetic(task->group);
        }
    }
}

fv_status fv_rehearse(fv_sweep *sweep) {
    fv_strip_class *classes = NULL;
    fv_status status = fv_classify_strips(sweep, &classes);
    for (const fv_strip_class *strips = classes; strips && !status; strips = strips->hh.next)
        status = rehearse_strip(sweep, strips);
    HASH_FREE_ALL(classes, free);
    return status ? status : fv_lay_out_areas(sweep);
}

/* ---- Layout ---- */

fv_status fv_lay_out_areas(fv_sweep *sweep) {
    fv_engine *engine = sweep->pipeline->engine;
    fv_lifetime **lifetimes = NULL;
    fv_status status = fv_new(lifetimes, sweep->areas.count);
    for (size_t number = 0; !status && number < fv_home_count(engine); number++) {
        const fv_device *home = fv_home_at(engine, number);
        size_t count = 0;
        VECTOR_EACH (area, &sweep->areas)
            if ((*area)->home == home && (*area)->lifetime.bytes && !(*area)->own)
                lifetimes[count++] = &(*area)->lifetime;
        status = fv_lay_out(home, lifetimes, count, &sweep->bytes[number]);
        if (fv_is_host(home)) continue;
        for (size_t i = 0; i < count; i++) lifetimes[i]->offset += sweep->base;
        sweep->bytes[number] += sweep->base;
    }
    free(lifetimes);
    return status;
}

uint64_t fv_sweep_host_bytes(const fv_sweep *sweep) { return sweep->bytes[0] * (1 + sweep->overlaps); }

uint64_t fv_sweep_device_bytes(const fv_sweep *sweep) {
    fv_engine *engine = sweep->pipeline->engine;
    uint64_t most = 0;
    for (size_t number = 1; number < fv_home_count(engine); number++) {
        const uint64_t bytes = sweep->bytes[number] + fv_home_at(engine, number)->limits.overhead;
        if (sweep->bytes[number] && bytes > most) most = bytes;
    }
    return most;
}

double fv_sweep_device_pressure(const fv_sweep *sweep) {
    fv_engine *engine = sweep->pipeline->engine;
    double pressure = 0;
    for (size_t number = 1; number < fv_home_count(engine); number++) {
        const fv_device *home = fv_home_at(engine, number);
        const uint64_t limit =
            fv_within_limit(fv_memory_limit(engine, home), sweep->base ? home->limits.largest_buffer : 0);
        if (limit < sweep->base) return INFINITY;
        pressure =
            fmax(pressure, (double)(sweep->bytes[number] - sweep->base) / fmax((double)(limit - sweep->base), 1));
    }
    VECTOR_EACH (area, &sweep->areas)
        if ((*area)->home->limits.largest_buffer)
            pressure = fmax(pressure, (double)(*area)->lifetime.bytes / (double)(*area)->home->limits.largest_buffer);
    VECTOR_EACH (task, &sweep->tasks)
        for (const fv_piece *piece = task->pieces; piece; piece = piece->hh.next)
            pressure = fmax(pressure, fv_program_device_pressure(piece->program));
    return pressure;
}

int64_t fv_sweep_transfers(const fv_sweep *sweep) {
    int64_t transfers = 0;
    VECTOR_EACH (task, &sweep->tasks) {
        const fv_piece *piece = fv_usual_piece(task);
        transfers += piece ? piece->program->transfers : 0;
        VECTOR_EACH (intake, &task->intakes)
            transfers += intake->line ? intake->line->tensor->node->device->home != task->group->root->device->home
                                      : intake->arrival.doubled;
        VECTOR_EACH (line, &task->lines) transfers += fv_has_landing(line);
    }
    return transfers;
}

const fv_node *fv_hungriest_node(const fv_sweep *sweep) {
    const fv_node *node = NULL;
    uint64_t most = 0;
    VECTOR_EACH (task, &sweep->tasks) {
        uint64_t bytes = 0;
        VECTOR_EACH (intake, &task->intakes)
            bytes += intake->copy.lifetime.bytes + intake->arrival.lifetime.bytes +
                     (intake->line ? intake->line->area.lifetime.bytes + intake->line->ring.lifetime.bytes : 0);
        VECTOR_EACH (line, &task->lines) bytes += line->area.lifetime.bytes;
        if (node && bytes <= most) continue;
        most = bytes;
        node = task->group->members.items->node;
    }
    return node;
}
