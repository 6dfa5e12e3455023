/* Builds a sweep's tasks, lines and areas from a stage. */
#include "schedule/sweep.h"

static fv_status add_area(fv_sweep *sweep, fv_area *area, fv_device *home, size_t first, size_t last) {
    /* Queued transfers use the host's memory until the tick is over. */
    const bool lasts = last == SIZE_MAX || (sweep->overlaps && fv_is_host(home));
    *area = (fv_area){
        home, {.first = lasts ? 0 : (int64_t)first, .last = (int64_t)(lasts ? sweep->stage->roles.count : last)}};
    return vector_push(&sweep->areas, area);
}

static fv_status add_doubled_area(fv_sweep *sweep, fv_area *area) {
    FV_TRY(add_area(sweep, area, fv_engine_first(sweep->pipeline->engine), 0, SIZE_MAX));
    area->doubled = true;
    return FV_OK;
}

static bool has_swept_reader(const fv_stage *stage, size_t index) {
    for (size_t i = index + 1; i <= stage->roles.items[index].last_reader; i++)
        VECTOR_EACH (edge, &stage->roles.items[i].group->edges)
            if (stage->roles.items[i].axis != FV_NO_AXIS &&
                fv_maker_of(stage, &stage->roles.items[i], edge) == (int)index)
                return true;
    return false;
}

/* A line lives where it is made, unless only the host wants it or the device cannot move rows. */
static fv_device *home_of(const fv_sweep *sweep, const fv_line *line, bool in_rows) {
    const bool read =
        line->task->role->last_reader > (size_t)(line->task - sweep->tasks.items) && line->tensor->uses.count;
    fv_device *host = &sweep->pipeline->engine->host, *device = line->tensor->node->device;
    if (line->keeper && !fv_is_host(line->keeper)) return line->keeper;
    if (!read || !device || fv_is_host(device->home)) return host;
    return in_rows && !device->backend->copy ? host : device->home;
}

static bool travels(const fv_sweep *sweep, const fv_device *keeper) {
    return sweep->stage->double_buffered && (!keeper || fv_is_host(keeper));
}

static fv_status add_line(fv_sweep *sweep, fv_task *task, const fv_tensor *tensor, const fv_allowance *allowance) {
    const fv_role *role = task->role;
    const size_t index = (size_t)(task - sweep->tasks.items);
    fv_device *host = &sweep->pipeline->engine->host;
    const bool has_rows = !task->group->merge && tensor->shape.rank == task->group->domain.rank;
    FV_TRY(vector_push(&task->lines, (fv_line){tensor, task, has_rows ? role->axis : FV_NO_AXIS}));
    fv_line *line = vector_last(&task->lines);
    line->keeper = role->sink ? fv_keeper_of(sweep->pipeline, tensor, allowance) : NULL;
    const bool resident = role->axis == FV_NO_AXIS && has_swept_reader(sweep->stage, index);
    fv_device *home = home_of(sweep, line, resident || role->axis != FV_NO_AXIS);
    if (role->sink && !resident && travels(sweep, line->keeper))
        FV_TRY(add_doubled_area(sweep, &line->area));
    else
        FV_TRY(add_area(sweep, &line->area, home, index, resident ? SIZE_MAX : role->last_reader));
    FV_TRY(add_area(sweep, &line->ring, line->area.home, index, SIZE_MAX));
    FV_TRY(add_area(sweep, &line->landing, host, index, index));
    return add_area(sweep, &line->dense, host, index, index);
}

static fv_status add_intake(fv_sweep *sweep, fv_task *task, fv_edge *edge, const fv_allowance *allowance) {
    const size_t index = (size_t)(task - sweep->tasks.items);
    const int maker = fv_maker_of(sweep->stage, task->role, edge);
    FV_TRY(vector_push(&task->intakes, (fv_intake){edge}));
    fv_intake *intake = vector_last(&task->intakes);
    if (maker == FV_STORED)
        intake->keeper = fv_keeper_of(sweep->pipeline, edge->tensor, allowance);
    else
        VECTOR_EACH (line, &sweep->tasks.items[maker].lines)
            if (line->tensor == edge->tensor) intake->line = line;
    if (intake->line) intake->line->last_intake = intake;
    if (!intake->line && travels(sweep, intake->keeper)) FV_TRY(add_doubled_area(sweep, &intake->arrival));
    fv_device *home = intake->line ? intake->line->area.home : intake->keeper;
    return add_area(sweep, &intake->copy, home ? home : &sweep->pipeline->engine->host, index, index);
}

static fv_status add_task(fv_sweep *sweep, const fv_role *role, const fv_allowance *allowance) {
    fv_engine *engine = sweep->pipeline->engine;
    const size_t index = sweep->tasks.count;
    FV_TRY(vector_push(&sweep->tasks, (fv_task){role, role->group}));
    fv_task *task = vector_last(&sweep->tasks);
    FV_TRY(vector_reserve(&task->lines, role->group->root->outputs.count));
    FV_TRY(vector_reserve(&task->intakes, role->group->edges.count));
    FV_TRY(fv_new(task->workspaces, fv_home_count(engine)));
    VECTOR_EACH (output, &role->group->root->outputs)
        if (fv_is_result(role->group, *output)) FV_TRY(add_line(sweep, task, *output, allowance));
    VECTOR_EACH (edge, &role->group->edges) FV_TRY(add_intake(sweep, task, edge, allowance));
    for (size_t home = 0; home < fv_home_count(engine); home++)
        FV_TRY(add_area(sweep, &task->workspaces[home], fv_home_at(engine, home), index, index));
    if (role->group->merge) FV_TRY(add_area(sweep, &task->totals, &engine->host, 0, SIZE_MAX));
    return add_area(sweep, &task->feeds, &engine->host, index, index);
}

fv_status fv_sweep_init(fv_sweep *sweep, fv_pipeline *pipeline, fv_stage *stage, const fv_allowance *allowance) {
    fv_engine *engine = pipeline->engine;
    *sweep = (fv_sweep){pipeline, stage, .overlaps = !pipeline->live && fv_overlaps_transfers(engine, stage)};
    FV_TRY(vector_reserve(&sweep->tasks, stage->roles.count));
    FV_TRY(fv_new(sweep->bytes, fv_home_count(engine)));
    if (fv_shares_scratch(pipeline, stage))
        FV_TRY(add_area(sweep, &sweep->scratch, &engine->host, 0, stage->roles.count - 1));
    VECTOR_EACH (role, &stage->roles) FV_TRY(add_task(sweep, role, allowance));
    return FV_OK;
}

void fv_sweep_free(fv_sweep *sweep) {
    VECTOR_EACH (task, &sweep->tasks) {
        fv_free_pieces(task);
        free(task->lines.items);
        free(task->intakes.items);
        free(task->workspaces);
    }
    free(sweep->tasks.items);
    free(sweep->areas.items);
    free(sweep->bytes);
    *sweep = (fv_sweep){0};
}
