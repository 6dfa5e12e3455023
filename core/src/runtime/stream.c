/* Live streams: takes chunks, and gives what they make final. */
#include "runtime/track.h"

#include <fovea/stream.h>
#include <inttypes.h>
#include <math.h>

/* A long chunk goes through in ticks whose largest band has about this many bytes, or that part of the budget. */
enum { BAND_BYTES = 4 << 20, BUDGET_SHARE = 8 };

typedef struct outlet {
    fv_stream_output told;
    size_t task;
    int64_t given; /* rows so far, in the track's positions */
    fv_block block;
} outlet;

struct fv_stream {
    fv_plan *plan;
    fv_binding *inputs; /* with copies of the values of those that are not streamed */
    int streamed, axis;
    outlet *outlets;
    fv_track track;
    int64_t position; /* rows of the input so far, less what the track has moved back */
    int64_t rows_a_tick;
    fv_array history; /* all of the input, until the track is warm */
    enum { OPEN, FINISHED, FAILED } state;
};

static size_t outlet_count(const fv_stream *s) { return s->plan->root.graph->outputs.count; }
static const char *input_name(const fv_stream *s) {
    return fv_tensor_name(s->plan->root.graph->inputs.items[s->streamed]);
}

static fv_status make_track(const fv_stream *s, int64_t length, fv_track *track) {
    s->inputs[s->streamed].shape.dims[s->axis] = length;
    return fv_track_init(track, s->plan, s->inputs, s->streamed, s->axis);
}

/* ---- Starting ---- */

static fv_status copy_binding(const fv_plan *plan, size_t index, fv_binding *copy) {
    const fv_binding *bound = &plan->inputs[index];
    const fv_region whole = fv_region_whole(&bound->shape);
    FV_REQUIRE(bound->dtype && (fv_binding_is_set(bound) || !fv_binding_bytes(bound)),
               "input '%s' is neither streamed nor bound", fv_tensor_name(plan->root.graph->inputs.items[index]));
    *copy = (fv_binding){bound->dtype, bound->shape};
    FV_TRY(fv_allocate(fv_binding_bytes(bound), &copy->data));
    return fv_binding_read(bound, &whole, copy->data);
}

static fv_status take_inputs(fv_stream *s, int64_t axis, const fv_shape *shape) {
    const fv_graph *graph = s->plan->root.graph;
    const fv_tensor *input = graph->inputs.items[s->streamed];
    const fv_shape *declared = input->declared_shape;
    if (!shape) shape = declared;
    FV_REQUIRE(shape && input->declared_dtype, "input '%s' needs a type and a shape", input_name(s));
    FV_REQUIRE(!declared || declared->rank == shape->rank,
               "input '%s' takes shape %s, and %s has another number of axes", input_name(s),
               fv_shape_text(declared).text, fv_shape_text(shape).text);
    FV_TRY(fv_resolve_axis(axis, shape->rank, &axis));
    for (int64_t other = 0; other < shape->rank; other++)
        FV_REQUIRE(other == axis || shape->dims[other] > 0,
                   "input '%s' is %s, and a stream needs its extent on axis %" PRId64, input_name(s),
                   fv_shape_text(shape).text, other);
    s->axis = (int)axis;
    FV_TRY(fv_new(s->inputs, graph->inputs.count));
    s->inputs[s->streamed] = (fv_binding){input->declared_dtype, *shape};
    s->history = (fv_array){input->declared_dtype, *shape};
    s->history.shape.dims[axis] = 0;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (i != (size_t)s->streamed) FV_TRY(copy_binding(s->plan, i, &s->inputs[i]));
    return FV_OK;
}

static void describe_outlet(fv_stream *s, size_t index, int64_t rows) {
    const fv_live *live = &s->track.live;
    const fv_tensor *tensor = fv_graph_output(live->pipeline.graph, (int)index);
    const fv_task *task = live->sweep.tasks.items;
    while (task->group->root != tensor->node) task++;
    const fv_pace *pace = fv_pace_of(live, task);
    s->outlets[index] = (outlet){{{tensor->dtype, tensor->shape},
                                  task->role->axis,
                                  1 / pace->stride,
                                  rows - (int64_t)floor((double)pace->reachable * pace->stride + 1e-6)},
                                 (size_t)(task - live->sweep.tasks.items)};
    s->outlets[index].told.array.shape.dims[task->role->axis] = 0;
}

static int64_t rows_a_tick(const fv_live *live) {
    const fv_engine *engine = live->pipeline.engine;
    double row_bytes = 1, room = BAND_BYTES;
    VECTOR_EACH (task, &live->sweep.tasks)
        VECTOR_EACH (line, &task->lines)
            if (line->axis != FV_NO_AXIS)
                row_bytes = fmax(row_bytes, (double)fv_row_bytes(line) / fv_pace_of(live, task)->stride);
    VECTOR_EACH (device, &engine->devices)
        room = fmin(room, (double)fv_memory_limit(engine, (*device)->home) / BUDGET_SHARE);
    return fv_min(fv_max((int64_t)(room / row_bytes), 1), FV_LIVE_LENGTH / 8);
}

static fv_status try_length(fv_stream *s, int64_t excess) {
    fv_track longer = {0};
    fv_status status = make_track(s, 2 * FV_LIVE_LENGTH + excess, &longer);
    const bool taken = status != FV_ERROR_INVALID || excess == s->track.live.period;
    if (!status) status = fv_live_imitate(&longer.live, &s->track.live);
    fv_track_free(&longer);
    return taken ? status : FV_OK;
}

/* To bring out whatever depends on the length: a period more, and one row more at each rate, if the model takes that.
 */
static fv_status try_other_lengths(fv_stream *s) {
    const fv_live *live = &s->track.live;
    for (int64_t excess = 1; excess < live->period; excess++) {
        bool is_stride = false;
        for (size_t i = 0; i < live->sweep.tasks.count; i++) is_stride |= ceil(live->paces[i].stride) == (double)excess;
        if (is_stride) FV_TRY(try_length(s, excess));
    }
    return try_length(s, live->period);
}

static fv_status start(fv_stream *s, const char *input, int64_t axis, const fv_shape *shape) {
    fv_live *live = &s->track.live;
    FV_REQUIRE(!s->plan->engine.options.window.rank, "a live stream cannot have a sliding window");
    VECTOR_EACH (each, &s->plan->root.graph->inputs)
        FV_REQUIRE(!fv_is_indirect((*each)->declared_dtype), "input '%s' is a %s, which a live stream cannot take",
                   fv_tensor_name(*each), fv_dtype_name((*each)->declared_dtype));
    FV_TRY(fv_find_input(s->plan, input, &s->streamed));
    FV_TRY(fv_engine_wait(&s->plan->engine));
    FV_TRY(take_inputs(s, axis, shape));
    FV_TRY(make_track(s, FV_LIVE_LENGTH, &s->track));
    FV_TRY(fv_live_follow(live));
    FV_TRY(try_other_lengths(s));
    FV_TRY(fv_new(s->outlets, outlet_count(s)));
    const int64_t rows = FV_LIVE_LENGTH / 2 / live->period * live->period;
    fv_live_reach(live, rows);
    for (size_t i = 0; i < outlet_count(s); i++) describe_outlet(s, i, rows);
    s->rows_a_tick = rows_a_tick(live);
    return FV_OK;
}

fv_status fv_stream_create(fv_plan *plan, const char *input, int64_t axis, const fv_shape *shape, fv_stream **stream) {
    *stream = NULL;
    FV_TRY(fv_plan_enter(plan));
    fv_status status = fv_new(*stream, 1);
    if (!status) (*stream)->plan = plan;
    if (!status) status = start(*stream, input, axis, shape);
    fv_plan_leave(plan, status);
    if (status) {
        fv_stream_destroy(*stream);
        *stream = NULL;
    }
    return status;
}

void fv_stream_destroy(fv_stream *stream) {
    if (!stream || fv_plan_enter(stream->plan)) return;
    fv_track_free(&stream->track);
    for (size_t i = 0; stream->inputs && i < stream->plan->root.graph->inputs.count; i++) free(stream->inputs[i].data);
    for (size_t i = 0; stream->outlets && i < outlet_count(stream); i++) free(stream->outlets[i].block.data);
    fv_plan_leave(stream->plan, FV_OK);
    free(stream->inputs);
    free(stream->outlets);
    free(stream->history.data);
    free(stream);
}

fv_track *fv_stream_track(fv_stream *stream) { return &stream->track; }

/* ---- Stores ---- */

static fv_store rows_in(const fv_array *array, int64_t axis, int64_t first) {
    fv_store store = fv_whole_store(&(fv_binding){array->dtype, array->shape, array->data});
    store.box.spans[axis] = (fv_span){first, first + array->shape.dims[axis]};
    return store;
}

static fv_status size_outlet(outlet *out, int64_t rows) {
    fv_array *array = &out->told.array;
    size_t bytes = 0;
    array->shape.dims[out->told.axis] = rows;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));
    FV_TRY(fv_block_reserve(&out->block, bytes));
    array->data = out->block.data;
    return FV_OK;
}

/* The chunk starts at `position`, and each outlet's array at the rows that it has given. */
static void set_stores(const fv_stream *s, fv_track *track, const fv_array *chunk, int64_t position) {
    const fv_graph *graph = track->live.pipeline.graph;
    track->stores[track->live.input->id] = rows_in(chunk, s->axis, position);
    for (size_t i = 0; i < outlet_count(s); i++) {
        const outlet *out = &s->outlets[i];
        track->stores[graph->outputs.items[i].tensor->id] = rows_in(&out->told.array, out->told.axis, out->given);
    }
}

/* ---- Pushing ---- */

static fv_status check_open(const fv_stream *s) {
    FV_REQUIRE(s->state == OPEN, "the stream has %s", s->state == FINISHED ? "finished" : "failed");
    return FV_OK;
}

static fv_status check_chunk(const fv_stream *s, const fv_array *chunk) {
    fv_shape wanted = s->history.shape;
    size_t bytes = 0;
    FV_TRY(check_open(s));
    FV_TRY(fv_shape_bytes(&chunk->shape, chunk->dtype, &bytes));
    FV_REQUIRE(chunk->dtype == s->history.dtype, "input '%s' takes %s, not %s", input_name(s),
               fv_dtype_name(s->history.dtype), fv_dtype_name(chunk->dtype));
    wanted.dims[s->axis] = chunk->shape.dims[s->axis];
    const bool fits = fv_shape_equal(&wanted, &chunk->shape);
    wanted.dims[s->axis] = FV_DYNAMIC;
    FV_REQUIRE(fits, "the chunks of input '%s' are %s, not %s", input_name(s), fv_shape_text(&wanted).text,
               fv_shape_text(&chunk->shape).text);
    FV_REQUIRE(chunk->data || !bytes, "the chunk has no data");
    return FV_OK;
}

static fv_status remember(fv_stream *s, const fv_array *chunk, int64_t position) {
    const size_t size = fv_dtype_size(chunk->dtype);
    fv_array joined = s->history;
    joined.shape.dims[s->axis] += chunk->shape.dims[s->axis];
    FV_TRY(fv_allocate((size_t)fv_shape_count(&joined.shape) * size, &joined.data));
    const fv_store before = rows_in(&s->history, s->axis, 0), after = rows_in(chunk, s->axis, position);
    fv_region_write(joined.data, &joined.shape, size, &before.box, s->history.data);
    fv_region_write(joined.data, &joined.shape, size, &after.box, chunk->data);
    free(s->history.data);
    s->history = joined;
    return FV_OK;
}

static int64_t outlet_rows(const outlet *out, int64_t input_rows) {
    return llround((double)input_rows * out->told.rate);
}

/* A chunk that would run off the track is measured as if it were whole periods shorter. */
static fv_status size_outlets(fv_stream *s, int64_t end) {
    fv_live *live = &s->track.live;
    const int64_t excess = fv_max(end - FV_LIVE_LENGTH / 4 * 3, 0) / live->period * live->period;
    fv_live_reach(live, end - excess);
    for (outlet *out = s->outlets; out < s->outlets + outlet_count(s); out++)
        FV_TRY(size_outlet(out, live->paces[out->task].reachable + outlet_rows(out, excess) - out->given));
    return FV_OK;
}

static fv_status push(fv_stream *s, const fv_array *chunk) {
    fv_live *live = &s->track.live;
    int64_t first = s->position, end = first + chunk->shape.dims[s->axis];
    FV_TRY(size_outlets(s, end));
    while (s->position < end) {
        s->position = fv_min(s->position + s->rows_a_tick, end);
        fv_live_reach(live, s->position);
        set_stores(s, &s->track, chunk, first);
        FV_TRY(fv_track_advance(&s->track));
        const int64_t excess = fv_live_excess(live, s->position);
        fv_live_move_back(live, excess);
        for (outlet *out = s->outlets; out < s->outlets + outlet_count(s); out++)
            out->given -= outlet_rows(out, excess);
        s->position -= excess;
        first -= excess;
        end -= excess;
    }
    for (outlet *out = s->outlets; out < s->outlets + outlet_count(s); out++)
        out->given += out->told.array.shape.dims[out->told.axis];
    return FV_OK;
}

static fv_status push_and_remember(fv_stream *s, const fv_array *chunk) {
    const int64_t position = s->position;
    FV_TRY(push(s, chunk));
    return fv_live_is_warm(&s->track.live) ? FV_OK : remember(s, chunk, position);
}

static fv_status settle(fv_stream *s, fv_status status) {
    if (status) s->state = FAILED;
    if (status) fv_engine_wait(&s->plan->engine); /* so that the caller's memory is free again */
    return fv_plan_leave(s->plan, status);
}

fv_status fv_stream_push(fv_stream *stream, const fv_array *chunk) {
    FV_TRY(check_chunk(stream, chunk));
    FV_TRY(fv_plan_enter(stream->plan));
    return settle(stream, push_and_remember(stream, chunk));
}

/* ---- Finishing ---- */

/* A warm track hands over its rows and states. Before that, all of the input is still there to be run at once. */
static fv_status drain(fv_stream *s, fv_track *last) {
    const bool warm = fv_live_is_warm(&s->track.live);
    FV_TRY(make_track(s, s->position, last));
    if (warm) {
        FV_TRY(fv_live_imitate(&last->live, &s->track.live));
        fv_track_take_over(last, &s->track);
    }
    for (size_t i = 0; i < outlet_count(s); i++) {
        const fv_shape *shape = &fv_graph_output(last->live.pipeline.graph, (int)i)->shape;
        FV_TRY(size_outlet(&s->outlets[i], shape->dims[s->outlets[i].told.axis] - s->outlets[i].given));
    }
    set_stores(s, last, &s->history, 0);
    fv_live_reach(&last->live, s->position);
    return fv_track_advance(last);
}

fv_status fv_stream_finish(fv_stream *stream) {
    fv_track last = {0};
    FV_TRY(check_open(stream));
    FV_TRY(fv_plan_enter(stream->plan));
    const fv_status status = stream->position ? drain(stream, &last) : FV_OK;
    fv_track_free(&last);
    stream->state = FINISHED;
    return settle(stream, status);
}

fv_status fv_stream_result(const fv_stream *stream, const char *name, const fv_stream_output **output) {
    int index = 0;
    *output = NULL;
    FV_TRY(fv_find_output(stream->plan, name, &index));
    *output = &stream->outlets[index].told;
    return FV_OK;
}
