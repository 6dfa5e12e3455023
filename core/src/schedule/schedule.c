#include "schedule/schedule.h"

#include "graph/effort.h"
#include "program/trace.h"

#include <fovea/ops/shape.h>

/* A whole run of under this many times its threads' own caches finds much in the one that they share. */
enum { FAR_BEYOND = 32 };

static fv_status transform(fv_engine *engine, fv_graph *graph, fv_schedule_use use) {
    fv_effort_begin(graph, FV_PLANNING);
    fv_status status = fv_expose_locality(engine, graph, use != FV_TO_EXPORT);
    if (!status && use != FV_TO_EXPORT) status = fv_lower_parts(engine, graph);
    return fv_effort_end(status);
}

/* A row is gone once it has been read, so one node takes them all, and carries what others read later. */
static fv_status add_row_taker(fv_engine *engine, fv_graph *graph) {
    fv_tensor *input = fv_graph_input(graph, 0);
    fv_tensor *taken = fv_tensor_is_used(input) ? fv_identity(graph, input) : NULL;
    if (!taken) return fv_graph_status(graph);
    FV_TRY(fv_tensor_replace(input, taken));
    return fv_place(engine, graph, NULL);
}

static fv_status load_pieces(const fv_schedule *schedule) {
    VECTOR_EACH (realized, &schedule->realizations)
        VECTOR_EACH (task, &realized->sweep.tasks)
            for (const fv_piece *piece = task->pieces; piece; piece = piece->hh.next)
                FV_TRY(fv_program_load(piece->program));
    return FV_OK;
}

static fv_status build(fv_schedule *s, fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved,
                       const fv_program *rival) {
    s->pipeline.graph = graph;
    FV_TRY(transform(engine, graph, use));
    if (fv_takes_rows(engine)) FV_TRY(add_row_taker(engine, graph));
    FV_TRY(fv_pipeline_init(&s->pipeline, engine, graph, false));
    if (fv_takes_rows(engine)) s->pipeline.by_rows = fv_graph_input(s->pipeline.graph, 0);
    FV_TRY(fv_model_init(&s->model, &s->pipeline, use == FV_TO_SHARE));
    s->allowance.sweeps = use == FV_TO_RUN;
    if (use == FV_TO_EXPORT) return fv_schedule_sketch(s);
    FV_TRY(rival ? fv_schedule_fit_cache(s, rival, reserved) : fv_schedule_fit(s, reserved));
    /* Gaps may double the arena, within the budget, except that an exported program's is as small as can be. */
    const uint64_t least = s->tally.host_bytes;
    FV_TRY(
        fv_schedule_place_kept(s, engine->trace ? least : fv_within_limit(fv_host_room(engine, reserved), 2 * least)));
    s->tally.whole_arithmetic = s->model.arithmetic;
    return load_pieces(s);
}

static fv_status create(fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved,
                        const fv_program *rival, fv_schedule **schedule) {
    if (fv_new(*schedule, 1)) {
        fv_graph_destroy(graph);
        return FV_ERROR_MEMORY;
    }
    const fv_status status = build(*schedule, engine, graph, use, reserved, rival);
    if (status || !(*schedule)->realizations.count) {
        fv_schedule_destroy(*schedule);
        *schedule = NULL;
    }
    return status;
}

fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved,
                             fv_schedule **schedule) {
    const fv_status status = create(engine, graph, use, reserved, NULL, schedule);
    fv_engine_collect(engine, false);
    return status;
}

bool fv_outgrows_cache(const fv_program *whole) {
    const fv_engine *engine = whole->engine;
    const uint64_t cache = fv_engine_first(engine)->limits.cache;
    return cache && engine->devices.count == 1 && !engine->weights.on_demand &&
           fv_program_bytes(whole, &engine->host) >= FAR_BEYOND * cache;
}

fv_status fv_schedule_outrun(const fv_program *whole, fv_graph *graph, uint64_t reserved, fv_schedule **schedule) {
    const fv_status status = create(whole->engine, graph, FV_TO_RUN, reserved, whole, schedule);
    return status == FV_ERROR_UNSUPPORTED ? FV_OK : status; /* it cannot be tiled, and need not be */
}

void fv_schedule_destroy(fv_schedule *schedule) {
    if (!schedule) return;
    fv_schedule_clear(schedule);
    fv_model_free(&schedule->model);
    fv_pipeline_free(&schedule->pipeline);
    free(schedule->realizations.items);
    free(schedule->kept.items);
    free(schedule);
}

fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index) {
    const fv_sweep *sweep = &schedule->realizations.items[index].sweep;
    const fv_role *leader = fv_leading_task(sweep)->role;
    const fv_tensor *result = fv_node_output(leader->group->root, 0);
    const bool croppable = fv_group_root(leader->group)->croppable;
    const uint64_t host = fv_sweep_host_bytes(sweep), device = fv_sweep_device_bytes(sweep);
    fv_stage_info info = {.name = fv_node_name(leader->group->root),
                          .shape = croppable ? leader->group->domain : result->shape,
                          .tile = croppable ? sweep->stage->strip : result->shape,
                          .tiles = sweep->bands,
                          .bytes = host > device ? host : device,
                          .arithmetic = sweep->arithmetic,
                          .storage = fv_storage_of(result, &schedule->allowance),
                          .merges = leader->group->merge != 0,
                          .strips = fv_strip_count(sweep->stage),
                          .axis = leader->axis};
    if (leader->axis != FV_NO_AXIS) info.tile.dims[leader->axis] = fv_min(info.tile.dims[leader->axis], leader->band);
    VECTOR_EACH (task, &sweep->tasks) {
        info.nodes += (int64_t)task->group->members.count;
        VECTOR_EACH (line, &task->lines) info.carried_bytes += line->ring.lifetime.bytes;
    }
    return info;
}
