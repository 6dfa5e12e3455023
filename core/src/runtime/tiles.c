/* Single tiles of a prepared plan, on memory that the caller keeps. */
#include "runtime/cells.h"
#include "schedule/merge.h"

#include <fovea/tiles.h>
#include <inttypes.h>

#define UNBOUNDED_BYTES ((uint64_t)1 << 60)

static fv_status find_runner(const fv_plan *plan, fv_runner **runner) {
    FV_REQUIRE(plan->trail.count && plan->use == FV_TO_SHARE, "the plan has not been prepared for single tiles");
    const fv_variant *variant = plan->trail.items[0];
    if (variant->rest.graph)
        return fv_fail(FV_ERROR_UNSUPPORTED, "tiles cannot run on their own where shapes depend on values");
    FV_REQUIRE(variant->runner, "the plan is not tiled");
    *runner = variant->runner;
    return FV_OK;
}

/* The tile is that of the cells, and the model sees whole windows. */
static fv_status prepare_cells(fv_plan *plan) {
    FV_REQUIRE(plan->engine.options.tile.rank, "the plan is not tiled");
    plan->cell = plan->engine.options.tile;
    plan->engine.options.tile = (fv_shape){0};
    return fv_plan_prepare(plan);
}

fv_status fv_plan_prepare_tiles(fv_plan *plan) {
    fv_runner *runner = NULL;
    FV_REQUIRE(!plan->runs, "the plan has been prepared or run already");
    plan->engine.host_limit = UNBOUNDED_BYTES;
    if (plan->engine.options.window.rank) return prepare_cells(plan);
    plan->use = FV_TO_SHARE;
    FV_TRY(fv_plan_prepare(plan));
    return find_runner(plan, &runner);
}

typedef struct single_tile {
    fv_runner *runner;
    fv_sweep *sweep;
    int64_t index[FV_MAX_RANK];
} single_tile;

static fv_status enter_tile(const fv_plan *plan, int64_t stage, int64_t number, single_tile *t) {
    FV_TRY(find_runner(plan, &t->runner));
    FV_REQUIRE((size_t)stage < t->runner->schedule->realizations.count, "the plan has no stage %" PRId64, stage);
    t->sweep = &t->runner->schedule->realizations.items[stage].sweep;
    const fv_stage *grid = t->sweep->stage;
    FV_REQUIRE(number >= 0 && number < fv_strip_count(grid), "stage %" PRId64 " has no tile %" PRId64, stage, number);
    for (int64_t axis = grid->strip.rank; axis-- > 0; number /= fv_strips_on(grid, axis))
        t->index[axis] = number % fv_strips_on(grid, axis);
    fv_enter_strip(t->sweep, t->index);
    return FV_OK;
}

static bool reads_store(const fv_task *task, const fv_intake *intake) {
    return !intake->line && !fv_region_empty(&task->wanted) && !fv_region_empty(&intake->edge->needed);
}

/* Gives each store that the tile reads the box that it reads. */
static void bound_stores(const single_tile *t) {
    VECTOR_EACH (task, &t->sweep->tasks)
        VECTOR_EACH (intake, &task->intakes)
            t->runner->stores[intake->edge->tensor->id] = (fv_store){.box = fv_region_none(NULL)};
    VECTOR_EACH (task, &t->sweep->tasks)
        VECTOR_EACH (intake, &task->intakes)
            if (reads_store(task, intake))
                fv_region_include(&t->runner->stores[intake->edge->tensor->id].box, &intake->edge->needed);
}

typedef void (*part_visitor)(const single_tile *t, const fv_part *part, int number, void *user);

static fv_part written_part(const fv_task *sink, const fv_line *line) {
    fv_part part = {.tensor = line->tensor->id,
                    .dtype = line->tensor->dtype,
                    .box = line->box,
                    .written = true,
                    .merge = sink->group->merge,
                    .weight = fv_merged_fraction(sink->group, &sink->wanted)};
    VECTOR_EACH (output, &sink->group->root->graph->outputs)
        if (output->tensor == line->tensor) part.name = output->name;
    return part;
}

/* Returns their number. */
static int visit_parts(const single_tile *t, part_visitor visit, void *user) {
    const fv_task *sink = fv_leading_task(t->sweep);
    int count = 0;
    bound_stores(t);
    VECTOR_EACH (task, &t->sweep->tasks) {
        VECTOR_EACH (intake, &task->intakes) {
            const fv_tensor *source = intake->edge->tensor;
            fv_store *store = &t->runner->stores[source->id];
            if (!reads_store(task, intake) || store->binding.dtype) continue;
            store->binding.dtype = source->dtype;
            const char *name = intake->edge->maker ? NULL : fv_tensor_name(source);
            visit(t, &(fv_part){.tensor = source->id, .name = name, .dtype = source->dtype, .box = store->box}, count++,
                  user);
        }
    }
    VECTOR_EACH (line, &sink->lines) {
        const fv_part part = written_part(sink, line);
        visit(t, &part, count++, user);
    }
    return count;
}

typedef struct part_list {
    fv_part *parts;
    int capacity;
} part_list;

static void list_part(const single_tile *t, const fv_part *part, int number, void *user) {
    (void)t;
    const part_list *list = user;
    if (number < list->capacity) list->parts[number] = *part;
}

fv_status fv_plan_tile_parts(fv_plan *plan, int64_t stage, int64_t tile, int capacity, fv_part parts[], int *count) {
    single_tile t = {0};
    *count = 0;
    if (plan->engine.options.window.rank) return fv_cell_parts(plan, stage, tile, capacity, parts, count);
    FV_TRY(enter_tile(plan, stage, tile, &t));
    *count = visit_parts(&t, list_part, &(part_list){parts, capacity});
    return FV_OK;
}

static void bind_part(const single_tile *t, const fv_part *part, int number, void *data) {
    t->runner->stores[part->tensor] =
        (fv_store){{.dtype = part->dtype, .data = ((void *const *)data)[number]}, part->box};
}

static fv_status run_tile(fv_plan *plan, int64_t stage, int64_t number, void *const data[]) {
    single_tile t = {0};
    FV_TRY(enter_tile(plan, stage, number, &t));
    visit_parts(&t, bind_part, (void *)data);
    const fv_status status = fv_runner_run_strip(t.runner, stage, t.index);
    if (status) fv_engine_wait(&plan->engine); /* so that the caller's memory is free again */
    return status;
}

fv_status fv_plan_run_tile(fv_plan *plan, int64_t stage, int64_t tile, void *const data[]) {
    if (plan->engine.options.window.rank) return fv_run_cell(plan, stage, tile, data);
    FV_TRY(fv_plan_enter(plan));
    return fv_plan_leave(plan, run_tile(plan, stage, tile, data));
}

static void point_at_tile(fv_partial *part, const fv_array *partials, int64_t tile) {
    const int64_t outputs = partials->shape.dims[1], bytes = part->count * (int64_t)fv_dtype_size(part->dtype);
    for (int64_t i = 0; i < outputs; i++) part->values[i] = (char *)partials->data + (tile * outputs + i) * bytes;
}

fv_status fv_merge_tiles(fv_merge merge, const fv_array *partials, const double weights[]) {
    const fv_shape *shape = &partials->shape;
    const int outputs = 1 + (merge == FV_MERGE_MOMENTS);
    fv_total *totals = NULL;
    size_t bytes = 0;
    FV_REQUIRE(merge >= FV_MERGE_SUM && merge <= FV_MERGE_MOMENTS, "%d is not a way to merge", (int)merge);
    FV_TRY(fv_shape_bytes(shape, partials->dtype, &bytes));
    FV_REQUIRE(shape->rank == 3 && shape->dims[0] > 0 && shape->dims[1] == outputs,
               "partial results have shape [tiles, %d, elements], not %s", outputs, fv_shape_text(shape).text);
    FV_TRY(fv_new(totals, outputs * shape->dims[2]));
    fv_partial part = {.merge = merge, .dtype = partials->dtype, .count = shape->dims[2]};
    for (int64_t tile = 0; tile < shape->dims[0]; tile++) {
        part.weight = weights[tile];
        point_at_tile(&part, partials, tile);
        fv_merge_partial(&part, totals);
        part.before += part.weight;
    }
    point_at_tile(&part, partials, 0);
    fv_merge_finish(&part, totals);
    free(totals);
    return FV_OK;
}
