/* Traces a schedule: runs it with the ordinary executor, on an engine that tells what it would do. */
#include "program/trace.h"

#include "base/error.h"
#include "runtime/track.h"

#include <inttypes.h>

enum { ALIGNMENT = 8, MOST_CHUNKS = 1024 };

static fv_status give(const fv_trace *trace, int output, const fv_binding *binding, int64_t axis) {
    const fv_array array = {binding->dtype, binding->shape};
    return FV_CALL_OUT("the tracer", trace->tracer.give(trace->tracer.user, output, &array, axis));
}

static fv_status bind_stand_in(fv_trace *trace, fv_space space, int index, fv_binding *binding) {
    return fv_trace_stand_in(trace, space, index, fv_binding_bytes(binding), &binding->data);
}

/* ---- Rows ---- */

typedef struct camera {
    const fv_engine *engine;
    const fv_tensor *input;
    int64_t axis, rows_taken;
    void *row;
} camera;

static fv_status take_rows_up_to(camera *c, int64_t end) {
    const fv_tracer *tracer = &c->engine->trace->tracer;
    for (; c->rows_taken < end; c->rows_taken++) FV_TRY(FV_CALL_OUT("the tracer", tracer->next_row(tracer->user)));
    return FV_OK;
}

static fv_status read_rows(void *user, const fv_region *box, void *dense) {
    camera *c = user;
    fv_region row = fv_region_whole(&c->input->shape), part = *box;
    FV_REQUIRE(box->spans[c->axis].begin + 1 >= c->rows_taken,
               "input '%s' cannot arrive by rows on axis %" PRId64 ": within this budget, the model reads them twice",
               fv_tensor_name(c->input), c->axis);
    for (int64_t index = box->spans[c->axis].begin; index < box->spans[c->axis].end; index++) {
        row.spans[c->axis] = part.spans[c->axis] = (fv_span){index, index + 1};
        FV_TRY(take_rows_up_to(c, index + 1));
        FV_TRY(fv_trace_box(c->engine, dense, box, c->row, &row, &part, fv_dtype_size(c->input->dtype)));
    }
    return FV_OK;
}

static fv_status bind_camera(camera *c, const fv_graph *graph, fv_binding *binding) {
    fv_trace *trace = c->engine->trace;
    c->input = fv_graph_input(graph, 0);
    FV_TRY(fv_resolve_axis(trace->tracer.axis, binding->shape.rank, &c->axis));
    const size_t rows = (size_t)fv_max(binding->shape.dims[c->axis], 1);
    *binding = (fv_binding){binding->dtype, binding->shape, .stream = read_rows, .user = c};
    return fv_trace_stand_in(trace, FV_IN_ROW, 0, fv_binding_bytes(binding) / rows, &c->row);
}

/* ---- Inputs of a fixed size ---- */

/* `ports` has room for the inputs and the outputs. */
static fv_status trace_runner(fv_runner *runner, fv_binding ports[]) {
    const fv_engine *engine = runner->schedule->pipeline.engine;
    const fv_graph *graph = runner->schedule->pipeline.graph;
    const int inputs = fv_graph_input_count(graph), outputs = fv_graph_output_count(graph);
    camera c = {engine};
    for (int i = 0; i < inputs + outputs; i++) {
        const fv_tensor *tensor = i < inputs ? fv_graph_input(graph, i) : fv_graph_output(graph, i - inputs);
        ports[i] = (fv_binding){tensor->dtype, tensor->shape};
        if (i >= inputs)
            FV_TRY(bind_stand_in(engine->trace, FV_IN_OUTPUT, i - inputs, &ports[i]));
        else
            FV_TRY(!i && fv_takes_rows(engine) ? bind_camera(&c, graph, ports)
                                               : bind_stand_in(engine->trace, FV_IN_INPUT, i, &ports[i]));
    }
    FV_TRY(fv_runner_run(runner, ports, ports + inputs));
    if (c.input) FV_TRY(take_rows_up_to(&c, c.input->shape.dims[c.axis]));
    for (int i = 0; i < outputs; i++) FV_TRY(give(engine->trace, i, &ports[inputs + i], 0));
    return FV_OK;
}

static fv_status trace_schedule(fv_plan *plan, fv_trace_report *report) {
    fv_graph *graph = plan->root.graph;
    const size_t count = graph->inputs.count + graph->outputs.count;
    fv_schedule *schedule = NULL;
    fv_runner *runner = NULL;
    fv_binding *ports = NULL;
    FV_TRY(fv_fix_shapes(&plan->engine, graph, "an export"));
    plan->root.graph = NULL;
    FV_TRY(fv_schedule_create(&plan->engine, graph, FV_TO_RUN, 0, &schedule));
    const fv_tally *tally = &schedule->tally;
    report->arena_bytes = tally->host_bytes;
    if (tally->whole_arithmetic > 0) report->recompute = tally->arithmetic / tally->whole_arithmetic;
    fv_status status = fv_runner_create(schedule, &runner);
    if (!status) status = fv_new(ports, count);
    if (!status) status = trace_runner(runner, ports);
    fv_runner_destroy(runner);
    free(ports);
    return status;
}

/* ---- Chunks ----
 * Near the start of a stream, pads and the filling of rings make each chunk's work another. Then it repeats. */

/* Equal for two ticks that do the same; 0 while some task is still waiting for its first rows. */
static uint64_t tick_key(const fv_sweep *sweep) {
    uint64_t key = 1;
    VECTOR_EACH (task, &sweep->tasks) {
        if (!task->fires && !task->finished) return 0;
        key = fv_hash_word(key, task->fires ? task->piece->key : 0);
        VECTOR_EACH (intake, &task->intakes) {
            const fv_line *line = intake->line;
            if (!line || line->axis == FV_NO_AXIS) continue;
            const int64_t rows[] = {line->made - line->oldest, line->kept - line->oldest,
                                    intake->edge->given.spans[line->axis].begin - line->oldest};
            key = fv_hash_bytes(key, rows, sizeof rows);
        }
    }
    return key;
}

/* Sizes the areas, counts the chunks up to the first that repeats, and goes back to the start. */
static fv_status rehearse(fv_live *live, int64_t chunk, int64_t *chunks) {
    fv_sweep *sweep = &live->sweep;
    for (uint64_t before = 0, key = 0; !key || key != before; fv_end_tick(sweep)) {
        FV_REQUIRE(++*chunks <= MOST_CHUNKS, "the stream settles only after more than %d chunks: use longer ones",
                   MOST_CHUNKS);
        FV_REQUIRE(*chunks * chunk < FV_LIVE_LENGTH / 2, "chunks of %" PRId64 " are too long", chunk);
        fv_live_reach(live, *chunks * chunk);
        fv_live_tick(live);
        FV_TRY(fv_measure_tick(sweep, &(bool){false}));
        before = key;
        key = tick_key(sweep);
    }
    VECTOR_EACH (task, &sweep->tasks) fv_infer_bounds(task->group, &task->wanted);
    fv_rewind(sweep);
    return fv_lay_out_areas(sweep);
}

/* The states of recurrences follow the areas. */
static fv_status reserve_arena(fv_track *track, uint64_t *bytes) {
    fv_engine *engine = track->live.pipeline.engine;
    *bytes = fv_sweep_host_bytes(&track->live.sweep);
    VECTOR_EACH (state, &track->states)
        *bytes += fv_align(fv_binding_bytes(&(fv_binding){state->dtype, state->shape}), ALIGNMENT);
    if (*bytes <= engine->host_limit) return fv_arena_reserve(engine, &engine->host, *bytes);
    return fv_node_blame(
        fv_hungriest_node(&track->live.sweep),
        fv_fail(FV_ERROR_MEMORY, "the memory budget is too small: the stream needs %" PRIu64 " bytes", *bytes));
}

static fv_status start_states(const fv_track *track) {
    const fv_engine *engine = track->live.pipeline.engine;
    const fv_graph *graph = track->live.pipeline.graph;
    char *next = fv_arena_memory(&engine->host, fv_sweep_host_bytes(&track->live.sweep), 0).buffer;
    VECTOR_EACH (state, &track->states) {
        const size_t back = (size_t)(track->states.items + track->states.count - state);
        const fv_binding binding = {state->dtype, state->shape, next};
        track->stores[graph->inputs.items[graph->inputs.count - back]->id] =
            track->stores[graph->outputs.items[graph->outputs.count - back].tensor->id] = fv_whole_store(&binding);
        FV_TRY(fv_trace_move(engine, next, state->data, fv_binding_bytes(&binding)));
        next += fv_align(fv_binding_bytes(&binding), ALIGNMENT);
    }
    return FV_OK;
}

static fv_status store_rows(const fv_track *track, const fv_tensor *tensor, int axis, fv_span rows, fv_space space,
                            int index) {
    fv_store *store = &track->stores[tensor->id];
    store->box = fv_region_whole(&tensor->shape);
    store->box.spans[axis] = rows;
    store->binding = (fv_binding){tensor->dtype, fv_region_shape(&store->box)};
    return bind_stand_in(track->live.pipeline.engine->trace, space, index, &store->binding);
}

static fv_status trace_chunk(fv_track *track, fv_span rows) {
    fv_live *live = &track->live;
    const fv_engine *engine = live->pipeline.engine;
    const fv_graph *graph = live->pipeline.graph;
    FV_TRY(fv_trace_begin(engine));
    if (!rows.begin) FV_TRY(start_states(track));
    FV_TRY(store_rows(track, live->input, live->axis, rows, FV_IN_INPUT, 0));
    fv_live_reach(live, rows.end);
    fv_live_tick(live);
    for (int i = 0; i < fv_graph_output_count(graph) - (int)track->states.count; i++) {
        const fv_tensor *output = fv_graph_output(graph, i);
        const fv_task *task = live->sweep.tasks.items;
        while (task->group->root != output->node) task++;
        const int axis = task->role->axis;
        const fv_span made = {task->box.spans[axis].begin, fv_pace_of(live, task)->reachable};
        FV_TRY(store_rows(track, output, axis, made, FV_IN_OUTPUT, i));
        FV_TRY(give(engine->trace, i, &track->stores[output->id].binding, axis));
    }
    FV_TRY(fv_measure_tick(&live->sweep, &(bool){false}));
    FV_TRY(fv_executor_start(&track->executor, &live->sweep, track->stores, 0));
    FV_TRY(fv_execute_tick(&track->executor));
    fv_end_tick(&live->sweep);
    return FV_OK;
}

static fv_status trace_track(fv_track *track, int64_t chunk, fv_trace_report *report) {
    const int64_t period = track->live.period;
    int64_t chunks = 0;
    FV_REQUIRE(chunk >= 0 && chunk % period == 0,
               "the model's strides call for chunks of a multiple of %" PRId64 ", not of %" PRId64, period, chunk);
    report->chunk = chunk = chunk ? chunk : period;
    FV_TRY(rehearse(&track->live, chunk, &chunks));
    FV_TRY(reserve_arena(track, &report->arena_bytes));
    for (int64_t i = 0; i < chunks; i++) FV_TRY(trace_chunk(track, (fv_span){i * chunk, (i + 1) * chunk}));
    return FV_OK;
}

static fv_status trace_stream(fv_plan *plan, fv_trace_report *report) {
    const fv_tracer *tracer = &plan->engine.trace->tracer;
    fv_stream *stream = NULL;
    FV_REQUIRE(plan->root.graph->inputs.count == 1, "an exported stream has one input, and the model has %zu",
               plan->root.graph->inputs.count);
    FV_TRY(fv_stream_create(plan, NULL, tracer->axis, NULL, &stream));
    const fv_status status = trace_track(fv_stream_track(stream), tracer->chunk, report);
    fv_stream_destroy(stream);
    return status;
}

/* ---- Either ---- */

static fv_status trace_plan(fv_plan *plan, fv_trace *trace, fv_trace_report *report) {
    fv_engine *engine = &plan->engine;
    const int64_t arrival = trace->tracer.arrival;
    FV_REQUIRE(engine->devices.count == 1 && fv_is_host(fv_engine_first(engine)->home) && !engine->options.arena,
               "a trace takes one backend, which works on host memory, and no arena of the caller's");
    FV_REQUIRE(arrival >= FV_ARRIVES_WHOLE && arrival <= FV_ARRIVES_IN_CHUNKS, "the arrival of the input is unknown");
    FV_REQUIRE(arrival == FV_ARRIVES_WHOLE || plan->root.graph->inputs.count, "the model has no input");
    engine->trace = trace;
    engine->options.flags |= FV_NO_SPILL;
    engine->host.limits.alignment = ALIGNMENT;
    return (arrival == FV_ARRIVES_IN_CHUNKS ? trace_stream : trace_schedule)(plan, report);
}

fv_status fv_graph_trace(const fv_graph *graph, const fv_options *options, const fv_tracer *tracer,
                         fv_trace_report *report) {
    fv_trace trace = {0};
    fv_plan *plan = NULL;
    *report = (fv_trace_report){.recompute = 1};
    FV_TRY(fv_copy_sized(&trace.tracer, sizeof trace.tracer, tracer, "a tracer"));
    FV_TRY(fv_compile(graph, options, &plan));
    const fv_status status = trace_plan(plan, &trace, report);
    fv_plan_destroy(plan);
    fv_trace_free(&trace);
    return status;
}
