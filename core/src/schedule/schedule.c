#include "schedule/schedule.h"

#include "graph/effort.h"

/* ---- Kept tensors ---- */

/* `numbers` has, by tensor id, one more than its place in the list. */
static fv_status list_kept(fv_schedule *s, const fv_stage *stage, size_t numbers[]) {
    const int64_t now = stage - s->stages.items;
    VECTOR_EACH (role, &stage->roles) {
        VECTOR_EACH (edge, &role->group->edges)
            if (edge->maker && fv_maker_of(stage, role, edge) == FV_STORED)
                s->kept.items[numbers[edge->tensor->id] - 1].lifetime.last = now;
        VECTOR_EACH (result, &role->group->root->outputs) {
            if (!role->sink || !(*result)->uses.count) continue;
            const fv_lifetime lifetime = {.bytes = fv_tensor_bytes(*result), .first = now, .last = now};
            FV_TRY(vector_push(&s->kept, (fv_kept){*result, fv_storage_of(*result, &s->allowance), lifetime}));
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
    const fv_status status = fv_lay_out(&s->pipeline.engine->host, lifetimes, count, &s->tally.disk_bytes);
    free(lifetimes);
    return status;
}

fv_status fv_schedule_place_kept(fv_schedule *schedule) {
    size_t *numbers = NULL;
    fv_status status = fv_new(numbers, schedule->pipeline.graph->id_limit);
    VECTOR_EACH (stage, &schedule->stages) {
        if (!status) status = vector_push(&schedule->passes, (fv_pass){0});
        if (!status) status = list_kept(schedule, stage, numbers);
    }
    free(numbers);
    FV_TRY(status);
    VECTOR_EACH (kept, &schedule->kept)
        for (int64_t now = kept->lifetime.first; kept->storage == FV_STORED_IN_MEMORY && now <= kept->lifetime.last;
             now++)
            schedule->passes.items[now].resident += fv_align(kept->lifetime.bytes, FV_ALIGNMENT);
    return lay_out_disk(schedule);
}

/* ---- The whole ---- */

static fv_status transform(fv_engine *engine, fv_graph *graph, fv_schedule_use use) {
    fv_effort_begin(graph, FV_PLANNING);
    fv_status status = fv_expose_locality(engine, graph);
    if (!status && use != FV_TO_EXPORT) status = fv_lower_parts(engine, graph);
    return fv_effort_end(status);
}

static fv_status load_pieces(const fv_schedule *schedule) {
    VECTOR_EACH (pass, &schedule->passes)
        VECTOR_EACH (task, &pass->sweep.tasks)
            for (const fv_piece *piece = task->pieces; piece; piece = piece->hh.next)
                FV_TRY(fv_program_load(piece->program));
    return FV_OK;
}

static fv_status build(fv_schedule *s, fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved) {
    s->pipeline.graph = graph;
    FV_TRY(transform(engine, graph, use));
    FV_TRY(fv_pipeline_init(&s->pipeline, engine, graph, false));
    FV_TRY(fv_model_init(&s->model, &s->pipeline, use == FV_TO_SHARE));
    s->allowance.sweeps = use == FV_TO_RUN;
    if (use == FV_TO_EXPORT) return fv_schedule_sketch(s);
    FV_TRY(fv_schedule_fit(s, reserved));
    s->tally.whole_arithmetic = fv_graph_arithmetic(graph);
    return load_pieces(s);
}

fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved,
                             fv_schedule **schedule) {
    if (fv_new(*schedule, 1)) {
        fv_graph_destroy(graph);
        return FV_ERROR_MEMORY;
    }
    const fv_status status = build(*schedule, engine, graph, use, reserved);
    if (status) {
        fv_schedule_destroy(*schedule);
        *schedule = NULL;
    }
    fv_engine_collect(engine);
    return status;
}

void fv_schedule_clear(fv_schedule *schedule) {
    VECTOR_EACH (pass, &schedule->passes) fv_sweep_free(&pass->sweep);
    fv_stage_list_clear(&schedule->stages);
    schedule->passes.count = schedule->kept.count = 0;
    schedule->tally = (fv_tally){0};
}

void fv_schedule_destroy(fv_schedule *schedule) {
    if (!schedule) return;
    fv_schedule_clear(schedule);
    fv_model_free(&schedule->model);
    fv_pipeline_free(&schedule->pipeline);
    free(schedule->passes.items);
    free(schedule->kept.items);
    free(schedule);
}

fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index) {
    const fv_sweep *sweep = &schedule->passes.items[index].sweep;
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
