/* Compiles the boxes that a task fires on. */
#include "schedule/sweep.h"

#include <fovea/recipes.h>

enum { MOST_PIECES = 1 << 14 };

static void destroy_piece(fv_piece *piece) {
    fv_program_destroy(piece->program);
    free(piece->feeds.items);
    free(piece);
}

void fv_free_pieces(fv_task *task) {
    HASH_FREE_ALL(task->pieces, destroy_piece);
    task->piece = NULL;
}

const fv_piece *fv_usual_piece(const fv_task *task) {
    const fv_piece *usual = task->pieces;
    for (const fv_piece *piece = usual; piece; piece = piece->hh.next)
        if (piece->firings > usual->firings) usual = piece;
    return usual;
}

/* Lists where each input and output of the graph lives. */
static fv_status build_graph(const fv_task *task, const fv_cropper *cropper, fv_device_list *homes) {
    fv_device *host = &cropper->engine->host;
    VECTOR_EACH (intake, &task->intakes) {
        const fv_edge *edge = intake->edge;
        const fv_shape shape = fv_region_shape(&edge->given);
        if (fv_region_empty(&edge->given)) continue;
        cropper->parts[edge->tensor->id] = fv_input(cropper->graph, NULL, edge->tensor->dtype, &shape);
        FV_TRY(vector_push(homes, intake->arrival.home ? intake->arrival.home : intake->copy.home));
    }
    FV_TRY(fv_crop_group(cropper, task->group, &task->box));
    for (size_t i = 0; i < cropper->feeds->count; i++) FV_TRY(vector_push(homes, host));
    VECTOR_EACH (line, &task->lines) {
        FV_TRY(fv_graph_add_output(cropper->graph, "", cropper->parts[line->tensor->id]));
        FV_TRY(vector_push(homes, line->area.home));
    }
    return FV_OK;
}

static void clear_parts(const fv_group *group, fv_tensor *parts[]) {
    VECTOR_EACH (member, &group->members) {
        VECTOR_EACH (output, &member->node->outputs) parts[(*output)->id] = NULL;
        VECTOR_EACH (link, &member->node->inputs)
            if (link->tensor) parts[link->tensor->id] = NULL;
    }
}

static fv_status compile(const fv_sweep *sweep, const fv_task *task, fv_piece *piece) {
    fv_pipeline *pipeline = sweep->pipeline;
    const fv_cropper cropper = {pipeline->engine, fv_graph_create(), pipeline->parts, &piece->feeds};
    fv_device_list homes = {0};
    FV_TRY(fv_graph_status(cropper.graph));
    cropper.graph->unlisted = cropper.graph->lowered = true;
    cropper.graph->repeats = task->group->elements / (double)fv_max(fv_region_count(&task->box), 1);
    fv_status status = build_graph(task, &cropper, &homes);
    clear_parts(task->group, cropper.parts);
    if (!status && pipeline->flat) status = fv_merge_reshapes(cropper.graph); /* which hide patterns from backends */
    if (status)
        fv_graph_destroy(cropper.graph);
    else
        status = fv_program_create(pipeline->engine, cropper.graph, homes.items, sweep->stage->scratch_limit,
                                   &piece->program);
    if (!status && sweep->scratch.home) status = fv_program_set_scratch_apart(piece->program);
    free(homes.items);
    return status;
}

fv_status fv_find_piece(const fv_sweep *sweep, fv_task *task) {
    if (task->piece) return FV_OK;
    const fv_group *group = task->group;
    const uint64_t key = fv_hash_box(fv_bounds_key(group), &task->lines.items->band, &fv_group_root(group)->output);
    fv_piece *piece = NULL;
    HASH_FIND(hh, task->pieces, &key, sizeof key, task->piece);
    if (task->piece) return FV_OK;
    if (HASH_COUNT(task->pieces) == MOST_PIECES)
        return fv_node_blame(group->root, fv_fail(FV_ERROR_UNSUPPORTED,
                                                  "its tiles come in over %d shapes: use larger ones", MOST_PIECES));
    FV_TRY(fv_new(piece, 1));
    piece->key = key;
    fv_status status = compile(sweep, task, piece);
    if (!status) HASH_ADD(hh, task->pieces, key, sizeof key, piece);
    if (!status && !piece->hh.tbl) status = fv_out_of_memory();
    if (status) destroy_piece(piece);
    task->piece = status ? NULL : piece;
    return status;
}
