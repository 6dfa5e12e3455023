#include "runtime/track.h"

#include "base/error.h"
#include "graph/effort.h"

#include <inttypes.h>

/* Chunks of ever new lengths would otherwise gather pieces without end. */
enum { MOST_PIECES_KEPT = 64 };

/* ---- The graph ---- */

static fv_status add_state(fv_track *track, fv_node *node, int output, int port, const fv_binding inputs[]) {
    fv_graph *graph = node->graph;
    const fv_tensor *initial = fv_node_input(node, port);
    fv_tensor *last = fv_node_output(node, output);
    const void *values = initial ? fv_tensor_data(initial) : NULL;
    FV_REQUIRE(!fv_tensor_is_used(last), "its last state needs the whole axis, so the input cannot be streamed");
    for (size_t i = 0; i + track->states.count < graph->inputs.count; i++)
        if (graph->inputs.items[i] == initial) values = inputs[i].data;
    FV_REQUIRE(values || !initial, "in a stream its initial state must be a constant or another input");
    FV_TRY(vector_push(&track->states, (fv_array){last->dtype, last->shape}));
    void **state = &vector_last(&track->states)->data;
    FV_TRY(fv_allocate(fv_tensor_bytes(last), state));
    memset(*state, 0, fv_tensor_bytes(last));
    if (values) memcpy(*state, values, fv_tensor_bytes(last));
    fv_tensor *fed_back = fv_input(graph, NULL, last->dtype, &last->shape);
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_node_set_input(node, port, fed_back));
    FV_TRY(fv_graph_add_output(graph, "", last));
    return fv_infer(NULL, graph);
}

/* Each recurrence reads its state from an input, and writes it to an output, that are the same memory. */
static fv_status expose_states(fv_track *track, fv_graph *graph, const fv_binding inputs[]) {
    fv_node_list recurrences = {0};
    fv_continuation how;
    fv_status status = FV_OK;
    FV_EACH_NODE (node, graph)
        if (!status && fv_can_continue(node, &how)) status = vector_push(&recurrences, node);
    VECTOR_EACH (node, &recurrences)
        for (int i = 0; !status && fv_can_continue(*node, &how) && i < how.state_count; i++)
            status = fv_node_blame(*node, add_state(track, *node, how.states[i].output, how.states[i].input, inputs));
    free(recurrences.items);
    return status;
}

static fv_status transform(fv_track *track, fv_engine *engine, fv_graph *graph, const fv_binding inputs[]) {
    FV_TRY(fv_declare_inputs(graph, inputs));
    FV_TRY(fv_specialise(engine, graph));
    FV_EACH_NODE (node, graph)
        if (!fv_node_has(node, FV_OP_SOURCE) && (!node->inferred || fv_node_has(node, FV_OP_DYNAMIC)))
            return fv_node_blame(
                node, fv_fail(FV_ERROR_INVALID, "its shapes depend on values, so the input cannot be streamed"));
    FV_TRY(fv_expose_locality(engine, graph, false));
    FV_TRY(expose_states(track, graph, inputs));
    return fv_lower_parts(engine, graph);
}

fv_status fv_track_init(fv_track *track, fv_plan *plan, const fv_binding inputs[], int streamed, int axis) {
    fv_graph *graph = NULL;
    *track = (fv_track){0};
    FV_TRY(fv_graph_clone_unlisted(plan->root.graph, &graph));
    track->live.pipeline.graph = graph;
    fv_effort_begin(graph, FV_PLANNING);
    FV_TRY(fv_effort_end(transform(track, &plan->engine, graph, inputs)));
    FV_TRY(fv_live_init(&track->live, &plan->engine, graph, streamed, axis));
    FV_TRY(fv_new(track->stores, graph->id_limit));
    const size_t given = plan->root.graph->inputs.count, results = plan->root.graph->outputs.count;
    for (size_t i = 0; i < given; i++) track->stores[graph->inputs.items[i]->id] = fv_whole_store(&inputs[i]);
    for (size_t i = 0; i < track->states.count; i++) {
        const fv_array *state = &track->states.items[i];
        const fv_store store = fv_whole_store(&(fv_binding){state->dtype, state->shape, state->data});
        track->stores[graph->inputs.items[given + i]->id] =
            track->stores[graph->outputs.items[results + i].tensor->id] = store;
    }
    return FV_OK;
}

static void free_own(fv_area *area) {
    if (area->own && !fv_is_host(area->home)) {
        fv_discard_device_recordings(area->home);
        area->home->backend->deallocate(area->home->context, area->own);
    } else {
        free(area->own);
    }
    area->own = NULL;
}

void fv_track_free(fv_track *track) {
    if (track->live.pipeline.engine) fv_engine_settle(track->live.pipeline.engine);
    VECTOR_EACH (area, &track->live.sweep.areas) free_own(*area);
    VECTOR_EACH (state, &track->states) free(state->data);
    fv_live_free(&track->live);
    fv_executor_free(&track->executor);
    free(track->states.items);
    free(track->stores);
    *track = (fv_track){0};
}

void fv_track_take_over(fv_track *track, fv_track *model) {
    fv_live_take_over(&track->live, &model->live);
    for (size_t i = 0; i < track->states.count; i++) {
        const fv_array *state = &model->states.items[i];
        memcpy(track->states.items[i].data, state->data,
               (size_t)fv_shape_count(&state->shape) * fv_dtype_size(state->dtype));
    }
}

/* ---- Memory ----
 * The arenas are the plan's, and other runs use them between pushes. So what must last has buffers of its own. */

static fv_status allocate_own(fv_area *area) {
    const fv_device *home = area->home;
    area->own = NULL;
    if (fv_is_host(home)) return fv_allocate(area->lifetime.bytes, &area->own);
    return FV_CALL_OUT("the device", home->backend->allocate(home->context, area->lifetime.bytes, &area->own));
}

/* Before the tick is measured, which would raise the capacity under the rows that the ring holds. */
static fv_status grow_ring(fv_track *track, fv_line *line) {
    const int64_t rows = fv_rows_available(line) - line->kept;
    if (rows <= line->capacity) return FV_OK;
    fv_line old = *line;
    line->capacity = rows + rows / 2;
    line->ring.lifetime.bytes = (uint64_t)line->capacity * fv_row_bytes(line);
    line->origin = line->oldest;
    fv_status status = allocate_own(&line->ring);
    if (!status && old.made > old.oldest) status = fv_refill_ring(&track->executor, line, &old);
    const fv_status waited = fv_engine_wait(track->live.pipeline.engine);
    free_own(&old.ring);
    return status ? status : waited;
}

static fv_status check_budget(const fv_sweep *sweep) {
    fv_engine *engine = sweep->pipeline->engine;
    for (size_t number = 0; number < fv_home_count(engine); number++) {
        const fv_device *home = fv_home_at(engine, number);
        uint64_t bytes = sweep->bytes[number];
        VECTOR_EACH (area, &sweep->areas) bytes += (*area)->home == home && (*area)->own ? (*area)->lifetime.bytes : 0;
        if (bytes > fv_memory_limit(engine, home))
            return fv_node_blame(
                fv_hungriest_node(sweep),
                fv_fail(FV_ERROR_MEMORY, "the memory budget is too small: the stream needs %" PRIu64 " bytes", bytes));
    }
    return FV_OK;
}

static fv_status make_room(fv_track *track) {
    fv_sweep *sweep = &track->live.sweep;
    bool grown = false;
    VECTOR_EACH (task, &sweep->tasks) {
        if (HASH_COUNT(task->pieces) > MOST_PIECES_KEPT) fv_free_pieces(task);
        VECTOR_EACH (line, &task->lines)
            if (line->axis != FV_NO_AXIS) FV_TRY(grow_ring(track, line));
    }
    FV_TRY(fv_measure_tick(sweep, &grown));
    VECTOR_EACH (task, &sweep->tasks)
        if (task->fires) FV_TRY(fv_program_load(task->piece->program));
    FV_TRY(fv_check_weight_budget(sweep->pipeline->engine));
    if (!grown) return FV_OK;
    VECTOR_EACH (area, &sweep->areas)
        if ((*area)->lifetime.bytes && (size_t)(*area)->lifetime.last == sweep->tasks.count && !(*area)->own)
            FV_TRY(allocate_own(*area));
    FV_TRY(fv_lay_out_areas(sweep));
    return check_budget(sweep);
}

fv_status fv_track_advance(fv_track *track) {
    fv_sweep *sweep = &track->live.sweep;
    fv_live_tick(&track->live);
    FV_TRY(fv_executor_start(&track->executor, sweep, track->stores, 0));
    FV_TRY(make_room(track));
    FV_TRY(fv_reserve_for(sweep, 0));
    FV_TRY(fv_execute_tick(&track->executor));
    fv_end_tick(sweep);
    return fv_executor_finish(&track->executor);
}
