/* The sliding window: which task computes which rows in each tick, and which rows are still needed afterwards. */
#include "schedule/sweep.h"

#include <math.h>

static const fv_region nothing = {.rank = 1};

static bool is_swept(const fv_task *task) { return task->role->axis != FV_NO_AXIS; }
static bool has_rows(const fv_intake *intake) { return intake->line && intake->line->axis != FV_NO_AXIS; }

/* ---- Strips ---- */

static uint64_t enter_task(const fv_sweep *sweep, fv_task *task, const int64_t index[], uint64_t key) {
    fv_group *group = task->group;
    if (task->role->sink) {
        task->owned = fv_owned_box(sweep->stage, group, index);
        fv_region_include(&task->wanted, &task->owned);
        key = fv_hash_box(key, &task->owned, &task->wanted);
    }
    if (fv_region_empty(&task->wanted)) return fv_hash_word(key, 0);
    VECTOR_EACH (line, &task->lines) line->box = fv_result_box(group, line->tensor, &task->wanted);
    fv_infer_bounds(group, &task->wanted);
    VECTOR_EACH (intake, &task->intakes) {
        const fv_edge *edge = intake->edge;
        if (!intake->line || fv_region_empty(&edge->needed)) continue;
        const fv_region box = fv_domain_box(edge->maker, edge->tensor, &edge->needed);
        fv_region_include(&intake->line->task->wanted, &box);
    }
    const fv_region *computed = group->merge ? &task->wanted : &fv_group_root(group)->output;
    return fv_hash_box(key + fv_bounds_key(group), &task->wanted, computed);
}

uint64_t fv_enter_strip(fv_sweep *sweep, const int64_t index[]) {
    const int axis = fv_sweep_axis(sweep->stage);
    const fv_group *leader = fv_leader(sweep->stage);
    uint64_t key = 0;
    /* Bands fall differently in each strip that is cut along the sweep. */
    for (int other = 0; axis != FV_NO_AXIS && other < leader->domain.rank; other++)
        if (leader->axes[other].dimension == leader->axes[axis].dimension)
            key = fv_hash_word(key, (uint64_t)index[other]);
    VECTOR_EACH (task, &sweep->tasks) task->wanted = nothing;
    for (size_t i = sweep->tasks.count; i-- > 0;) key = enter_task(sweep, &sweep->tasks.items[i], index, key);
    VECTOR_EACH (task, &sweep->tasks)
        VECTOR_EACH (intake, &task->intakes)
            if (intake->line && !fv_region_empty(&task->wanted) && !fv_region_empty(&intake->edge->needed))
                key = fv_hash_box(key, &intake->edge->needed, &intake->line->box);
    return key;
}

/* A band should end where a reader's window does, or the reader would wait for the next, and both be carried. */
static void align_bands(const fv_sweep *sweep) {
    VECTOR_EACH (task, &sweep->tasks) task->anchor = INT64_MIN;
    for (size_t i = sweep->tasks.count; i-- > 0;) {
        fv_task *task = &sweep->tasks.items[i];
        const int axis = task->role->axis;
        if (axis == FV_NO_AXIS || task->finished) continue;
        const int64_t period = task->group->axes[axis].period;
        if (task->anchor == INT64_MIN) task->anchor = task->wanted.spans[axis].begin;
        task->anchor = fv_ceil_div(task->anchor, period) * period;
        VECTOR_EACH (intake, &task->intakes) {
            const fv_reach *reach = &intake->edge->reach[axis];
            if (!has_rows(intake)) continue;
            fv_task *maker = intake->line->task;
            maker->anchor =
                fv_max(maker->anchor, (int64_t)ceil(reach->rate * (double)task->anchor + reach->lead - 1e-6));
        }
    }
}

static int64_t first_row_read(const fv_intake *intake) {
    const fv_region *needed = &intake->edge->needed;
    return has_rows(intake) && !fv_region_empty(needed) ? needed->spans[intake->line->axis].begin : INT64_MAX;
}

/* ---- One task ---- */

/* A device cuts columns faster than it copies them row by row, so there a piece is given whole rows. */
static void widen_to_rows(const fv_task *task, const fv_intake *intake) {
    const fv_line *line = intake->line;
    fv_edge *edge = intake->edge;
    if (!line || fv_is_host(line->area.home) || fv_region_empty(&edge->needed)) return;
    const int axis = is_swept(task) ? edge->reach[task->role->axis].axis : FV_NO_AXIS;
    edge->given = line->box;
    if (axis != FV_NO_AXIS) edge->given.spans[axis] = edge->needed.spans[axis];
}

void fv_aim(fv_task *task, int64_t end) {
    fv_region rest = task->wanted;
    VECTOR_EACH (intake, &task->intakes) intake->future = INT64_MAX;
    if (is_swept(task)) task->box.spans[task->role->axis].end = rest.spans[task->role->axis].begin = end;
    if (is_swept(task) && !fv_region_empty(&rest)) {
        fv_infer_bounds(task->group, &rest);
        VECTOR_EACH (intake, &task->intakes) intake->future = first_row_read(intake);
    }
    fv_infer_bounds(task->group, &task->box);
    VECTOR_EACH (intake, &task->intakes) widen_to_rows(task, intake);
    VECTOR_EACH (line, &task->lines) line->band = fv_result_box(task->group, line->tensor, &task->box);
    task->piece = NULL;
    task->aimed = true;
}

static int64_t end_of_band(const fv_task *task) {
    if (!is_swept(task)) return 0;
    const int64_t begin = task->box.spans[task->role->axis].begin, band = task->role->band;
    const fv_span wanted = task->wanted.spans[task->role->axis];
    if (fv_span_length(wanted) <= band) return wanted.end;
    return fv_min(task->anchor + (fv_floor_div(begin - task->anchor, band) + 1) * band, wanted.end);
}

void fv_rewind(fv_sweep *sweep) {
    VECTOR_EACH (task, &sweep->tasks) {
        task->box = task->wanted;
        task->finished = fv_region_empty(&task->wanted);
        task->fires = task->aimed = false;
        VECTOR_EACH (intake, &task->intakes) intake->lowest = task->finished ? INT64_MAX : first_row_read(intake);
        VECTOR_EACH (line, &task->lines) {
            const bool rows = line->axis != FV_NO_AXIS && !task->finished;
            line->oldest = line->made = line->origin = line->kept = rows ? line->box.spans[line->axis].begin : 0;
        }
    }
    align_bands(sweep);
}

/* ---- Ticks ---- */

int64_t fv_rows_available(const fv_line *line) {
    return line->task->fires ? line->band.spans[line->axis].end : line->made;
}

void fv_end_tick(fv_sweep *sweep) {
    VECTOR_EACH (task, &sweep->tasks) {
        VECTOR_EACH (line, &task->lines) {
            if (line->axis == FV_NO_AXIS) continue;
            if (line->kept >= line->made) line->origin = line->kept;
            line->oldest = line->kept;
            line->made = fv_rows_available(line);
        }
        if (!task->fires) continue;
        task->fires = task->aimed = false;
        task->finished = true;
        VECTOR_EACH (intake, &task->intakes) intake->lowest = intake->future;
        if (!is_swept(task)) continue;
        fv_span *rows = &task->box.spans[task->role->axis];
        rows->begin = rows->end;
        task->finished = rows->end == task->wanted.spans[task->role->axis].end;
    }
}

void fv_begin_tick(fv_sweep *sweep) {
    VECTOR_EACH (task, &sweep->tasks) {
        VECTOR_EACH (line, &task->lines)
            if (line->axis != FV_NO_AXIS) line->kept = fv_rows_available(line);
        VECTOR_EACH (intake, &task->intakes)
            if (has_rows(intake))
                intake->line->kept = fv_min(intake->line->kept, task->fires ? intake->future : intake->lowest);
    }
}

static double fraction_done(const fv_task *task) {
    const fv_span wanted = task->wanted.spans[task->role->axis];
    return (double)(task->box.spans[task->role->axis].begin - wanted.begin) / (double)fv_span_length(wanted);
}

static bool reads_beyond(const fv_intake *intake, int64_t end) {
    const fv_region *needed = &intake->edge->needed;
    return !fv_region_empty(needed) && needed->spans[intake->line->axis].end > end;
}

static bool lacks_rows(const fv_intake *intake) {
    return has_rows(intake) && reads_beyond(intake, fv_rows_available(intake->line));
}

/* Demand goes backward from the sink that lags most. What is not swept is wanted at once. */
static fv_task *spread_demand(const fv_sweep *sweep) {
    fv_task *laggard = NULL, *any = NULL;
    VECTOR_EACH (task, &sweep->tasks) {
        task->demanded = task->urgent = !task->finished && !is_swept(task);
        if (task->role->sink && !task->finished && is_swept(task) &&
            (!laggard || fraction_done(task) <= fraction_done(laggard)))
            laggard = task;
    }
    if (laggard) laggard->demanded = laggard->urgent = true;
    for (size_t i = sweep->tasks.count; i-- > 0;) {
        fv_task *task = &sweep->tasks.items[i];
        if (!task->demanded) continue;
        any = task;
        if (!task->aimed) fv_aim(task, end_of_band(task));
        VECTOR_EACH (intake, &task->intakes)
            if (lacks_rows(intake)) intake->line->task->demanded = !intake->line->task->finished;
    }
    return any;
}

/* A band that is all that its reader needs of a line waits until that reader can fire, or it would have to be carried.
 * Says whether any task still fires. */
static bool put_off_firings(const fv_sweep *sweep) {
    bool fired = false;
    for (size_t i = sweep->tasks.count; i-- > 0;) {
        fv_task *task = &sweep->tasks.items[i];
        fired |= task->fires &= task->urgent;
        VECTOR_EACH (intake, &task->intakes) {
            if (!task->demanded || !has_rows(intake)) continue;
            const fv_line *line = intake->line;
            line->task->urgent |= reads_beyond(intake, task->fires ? line->made : fv_rows_available(line));
        }
    }
    return fired;
}

fv_status fv_next_tick(fv_sweep *sweep, bool *more) {
    fv_end_tick(sweep);
    const fv_task *earliest = spread_demand(sweep);
    *more = earliest;
    VECTOR_EACH (task, &sweep->tasks) {
        bool ready = task->demanded;
        VECTOR_EACH (intake, &task->intakes) ready = ready && !lacks_rows(intake);
        task->fires = ready;
    }
    const bool fired = put_off_firings(sweep);
    fv_begin_tick(sweep);
    if (fired || !earliest) return FV_OK;
    return fv_node_blame(earliest->group->root,
                         fv_fail(FV_ERROR_INVALID, "a part of a box reads rows that the box does not"));
}

/* ---- Views ---- */

uint64_t fv_row_bytes(const fv_line *line) {
    return fv_box_bytes(line->tensor, &line->box) / (uint64_t)fv_span_length(line->box.spans[line->axis]);
}

bool fv_find_view(const fv_intake *intake, fv_region *held) {
    const fv_line *line = intake->line;
    const fv_region *given = &intake->edge->given;
    const uint64_t size = fv_dtype_size(line->tensor->dtype);
    const uint64_t alignment = fv_is_host(line->area.home) ? 1 : line->area.home->limits.alignment;
    *held = line->band;
    if (line->axis != FV_NO_AXIS) {
        fv_span *rows = &held->spans[line->axis];
        if (!line->task->fires || given->spans[line->axis].end <= rows->begin) return false;
        const fv_shape extents = fv_region_shape(held);
        const int64_t carried = rows->begin - given->spans[line->axis].begin;
        if (carried > 0 &&
            (fv_shape_product(&extents, 0, line->axis) > 1 || (uint64_t)carried * fv_row_bytes(line) % alignment))
            return false;
        if (carried > 0) rows->begin -= carried;
    }
    return fv_region_is_run(given, held) && (uint64_t)fv_region_offset(given, held) * size % alignment == 0;
}

bool fv_can_view(const fv_device *home, const fv_tensor *tensor, const fv_region *box, const fv_region *array) {
    if (!fv_region_is_run(box, array)) return false;
    uint64_t stride = fv_dtype_size(tensor->dtype);
    for (int64_t axis = box->rank; !fv_is_host(home) && axis-- > 0;
         stride *= (uint64_t)fv_span_length(box->spans[axis]))
        if (fv_span_length(box->spans[axis]) < fv_span_length(array->spans[axis]))
            return stride % home->limits.alignment == 0;
    return true;
}

fv_region fv_stored_box(const fv_line *line) {
    const fv_task *task = line->task;
    if (fv_region_empty(&task->owned)) return nothing;
    const fv_region owned = fv_result_box(task->group, line->tensor, &task->owned);
    return fv_region_common(&owned, &line->band);
}

bool fv_may_write_in_place(const fv_sweep *sweep, const fv_line *line) {
    if (!line->task->role->sink || line->task->group->merge || sweep->pipeline->live) return false;
    if (!fv_has_landing(line)) return !line->last_intake;
    const fv_region stored = fv_stored_box(line);
    return fv_region_holds(&stored, &line->band);
}
