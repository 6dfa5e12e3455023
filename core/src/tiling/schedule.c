#include "tiling/schedule.h"

fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, uint64_t reserved, fv_schedule **schedule) {
    if (fv_new(*schedule, 1)) {
        fv_graph_destroy(graph);
        return FV_ERROR_MEMORY;
    }
    fv_schedule *s = *schedule;
    fv_status status = fv_tiler_init(&s->tiler, engine, graph);
    if (!status) status = fv_new(s->stores, graph->id_limit);
    if (!status) status = fv_schedule_fit(s, reserved);

    if (status) {
        fv_schedule_destroy(s);
        *schedule = NULL;
    }
    fv_engine_sweep(engine);
    return status;
}

void fv_schedule_clear(fv_schedule *schedule) {
    VECTOR_EACH (pass, &schedule->passes) fv_pass_clear(pass);
    fv_stage_list_clear(&schedule->stages);
    schedule->passes.count = schedule->kept.count = 0;
}

void fv_schedule_destroy(fv_schedule *schedule) {
    if (!schedule) return;
    fv_schedule_clear(schedule);
    fv_tiler_free(&schedule->tiler);
    free(schedule->passes.items);
    free(schedule->kept.items);
    free(schedule->stores);
    free(schedule);
}

fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index) {
    const fv_pass *pass = &schedule->passes.items[index];
    const fv_share *root = fv_stage_root(pass->stage);
    const fv_tensor *result = fv_node_output(root->node, 0);
    return (fv_stage_info){.name = fv_node_name(root->node),
                           .shape = root->croppable ? pass->stage->domain : result->shape,
                           .tile = root->croppable ? pass->stage->tile : result->shape,
                           .tiles = fv_tile_count(pass->stage),
                           .nodes = (int64_t)pass->stage->shares.count,
                           .bytes = pass->area_bytes > pass->device_bytes ? pass->area_bytes : pass->device_bytes,
                           .arithmetic = pass->arithmetic,
                           .storage = fv_storage_of(result, &schedule->allowance),
                           .merges = root->merge != 0};
}

/* Tensors in memory move down over those that have ended, so that no gap wastes the budget. A spilled one is written
 * by its own stage and read by later ones. */
static void bind_kept(const fv_schedule *schedule, const fv_pass *pass) {
    const int64_t now = pass - schedule->passes.items;
    char *next = fv_arena_memory(&schedule->tiler.engine->host, 0, 0).buffer;
    VECTOR_EACH (kept, &schedule->kept) {
        const fv_tensor *tensor = kept->place.tensor;
        fv_binding *store = &schedule->stores[tensor->id];
        const bool fresh = kept->lifetime.first == now;
        if (now < kept->lifetime.first || now > kept->lifetime.last) continue;
        if (kept->storage == FV_STORED_ON_DISK) {
            *store = (fv_binding){tensor->dtype, tensor->shape, NULL, NULL, fresh ? fv_spill_write : fv_spill_read,
                                  &kept->place};
            continue;
        }
        if (!fresh && store->data != next) memmove(next, store->data, kept->lifetime.bytes);
        *store = (fv_binding){.dtype = tensor->dtype, .shape = tensor->shape, .data = next};
        next += fv_align(kept->lifetime.bytes, FV_ALIGNMENT);
    }
}

static fv_status run_passes(fv_schedule *schedule) {
    fv_engine *engine = schedule->tiler.engine;
    double seconds = 0, done = 0;
    if (schedule->tally.disk_bytes)
        FV_TRY(fv_spill_open(engine->options.spill_folder, schedule->tally.disk_bytes, &schedule->spill));
    FV_TRY(fv_arena_reserve(engine, &engine->host, schedule->tally.host_bytes));
    VECTOR_EACH (pass, &schedule->passes) {
        seconds += pass->seconds;
        for (const fv_tile_kind *kind = pass->kinds; kind; kind = kind->hh.next)
            FV_TRY(fv_program_reserve(kind->program, 0));
    }
    VECTOR_EACH (pass, &schedule->passes) {
        bind_kept(schedule, pass);
        FV_TRY(fv_pass_run(pass, schedule->stores, done / seconds, pass->seconds / seconds));
        done += pass->seconds;
    }
    return FV_OK;
}

fv_status fv_schedule_run(fv_schedule *schedule, const fv_binding inputs[], const fv_binding outputs[]) {
    const fv_graph *graph = schedule->tiler.graph;
    for (size_t i = 0; i < graph->inputs.count; i++) schedule->stores[graph->inputs.items[i]->id] = inputs[i];
    for (size_t i = 0; i < graph->outputs.count; i++) schedule->stores[graph->outputs.items[i].tensor->id] = outputs[i];
    const fv_status status = run_passes(schedule);
    fv_draft_destroy(schedule->spill);
    schedule->spill = NULL;
    return status;
}
