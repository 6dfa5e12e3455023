/* Loop, Scan and SequenceMap. The body is compiled once, as a plan of its own on the same backends, and run for each
 * step. */
#include "../shape/elements.h"

#include <fovea/ops/flow.h>
#include <stdlib.h>

/* A value that outlives a run of the body. A carried one lies in the node's output; the memory of the others is kept
 * for the next run of the node. */
typedef struct held_value {
    fv_array array;
    size_t bytes, capacity; /* a stacked output holds `bytes` for each step */
} held_value;

/* The body's inputs are [leading, carried, scanned, captures], and its outputs [condition, carried, stacked].
 * Only Loop has leading inputs and a condition. The node's inputs are numbered as the body's. */
typedef struct repetition {
    const fv_graph *body;
    fv_plan *plan;
    int leading, conditions, carried, scanned, stacked;
    int mapped; /* SequenceMap's inputs before its captures, of which it passes the sequences on an item at a time */
    held_value values[]; /* carried, stacked, then scanned */
} repetition;

enum { TRIP_COUNT, CONDITION, LOOP_CARRIED };

/* ---- Compiling ---- */

static fv_dtype body_input_dtype(const fv_node *node, const repetition *job, int index) {
    const fv_dtype declared = fv_tensor_declared_dtype(fv_graph_input(job->body, index));
    const fv_dtype given = fv_input_dtype(node, index);
    if (index < job->mapped && given == FV_SEQUENCE) return declared;
    if (index >= job->leading) return declared == FV_OPTIONAL ? declared : given;
    return index == TRIP_COUNT ? FV_I64 : FV_BOOL;
}

static fv_status compile_body(fv_call *call, const repetition *layout) {
    const size_t count = (size_t)layout->carried + (size_t)layout->stacked + (size_t)layout->scanned;
    repetition *job = fv_call_create_state(call, sizeof *job + count * sizeof(held_value));
    if (!job) return fv_out_of_memory();
    *job = *layout;
    fv_graph *typed = NULL;
    fv_status status = fv_graph_clone(job->body, FV_SHARE_WEIGHTS, &typed);
    for (int i = 0; !status && i < fv_graph_input_count(typed); i++)
        status = fv_tensor_declare(fv_graph_input(typed, i), body_input_dtype(fv_call_node(call), job, i), NULL);
    if (!status) status = fv_compile(typed, fv_call_options(call), &job->plan);
    fv_graph_destroy(typed);
    return status;
}

static fv_status prepare_loop(fv_call *call) {
    const fv_loop_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int carried = fv_graph_input_count(attrs->body) - LOOP_CARRIED - (int)attrs->captures;
    return compile_body(call, &(repetition){attrs->body, .leading = LOOP_CARRIED, .conditions = 1, .carried = carried,
                                            .stacked = fv_node_output_count(fv_call_node(call)) - carried});
}

static fv_status prepare_scan(fv_call *call) {
    const fv_scan_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int carried = fv_graph_input_count(attrs->body) - (int)(attrs->num_scan_inputs + attrs->captures);
    return compile_body(call, &(repetition){attrs->body, .carried = carried, .scanned = (int)attrs->num_scan_inputs,
                                            .stacked = fv_node_output_count(fv_call_node(call)) - carried});
}

static fv_status prepare_map(fv_call *call) {
    const fv_loop_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int mapped = fv_graph_input_count(attrs->body) - (int)attrs->captures;
    return compile_body(call, &(repetition){attrs->body, .mapped = mapped});
}

static void release(void *context, void *state) {
    (void)context;
    repetition *job = state;
    if (!job) return;
    fv_plan_destroy(job->plan);
    for (int i = job->carried; i < job->carried + job->stacked + job->scanned; i++) free(job->values[i].array.data);
}

/* ---- Steps ---- */

/* Gives the value a type and a shape, and room for `count` such arrays, keeping what it holds. */
static fv_status make_room(held_value *value, fv_dtype dtype, const fv_shape *shape, int64_t count) {
    size_t needed = 0;
    FV_TRY(fv_shape_bytes(shape, dtype, &value->bytes));
    if (__builtin_mul_overflow(value->bytes, count, &needed) || needed > SIZE_MAX / 4) return fv_out_of_memory();
    if (needed >= value->capacity) {
        const size_t capacity = needed + value->capacity + 1;
        void *data = realloc(value->array.data, capacity);
        if (!data) return fv_out_of_memory();
        value->array.data = data;
        value->capacity = capacity;
    }
    value->array.dtype = dtype;
    value->array.shape = *shape;
    return FV_OK;
}

static fv_status hold(held_value *value, const fv_array *array, int64_t slot) {
    FV_TRY(make_room(value, array->dtype, &array->shape, slot + 1));
    if (value->bytes) memcpy((char *)value->array.data + slot * value->bytes, array->data, value->bytes);
    return FV_OK;
}

static fv_status carry(const fv_call *call, int index, held_value *value, const fv_array *array) {
    value->array = *array;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &value->bytes));
    FV_TRY(fv_call_allocate_output(call, index, array->dtype, &array->shape, &value->array.data));
    if (value->bytes) memcpy(value->array.data, array->data, value->bytes);
    return FV_OK;
}

static fv_status bind_input(const repetition *job, int index, const fv_array *array) {
    return fv_plan_bind_input(job->plan, fv_tensor_name(fv_graph_input(job->body, index)),
                              FV_DATA(.dtype = array->dtype, .shape = &array->shape, .data = array->data));
}

static fv_status result(const repetition *job, int index, fv_array *array) {
    return fv_plan_output(job->plan, fv_graph_output_name(job->body, index), array);
}

static fv_status start(const fv_call *call, repetition *job) {
    const fv_node *node = fv_call_node(call);
    for (int i = job->leading; i < fv_node_input_count(node); i++) {
        const fv_array *input = FV_ARRAY(fv_input_dtype(node, i), fv_input_shape(node, i), fv_call_input(call, i));
        if (i - job->leading < job->carried)
            FV_TRY(carry(call, i - job->leading, &job->values[i - job->leading], input));
        FV_TRY(bind_input(job, i, input));
    }
    return FV_OK;
}

static fv_status run_body(const fv_call *call, const repetition *job) {
    const fv_status status = fv_plan_run(job->plan);
    if (status == FV_ERROR_MEMORY && fv_call_options(call)->arena)
        return fv_fail(status, "in its body, which has half of the budget: %s", fv_last_error());
    return status;
}

static fv_status run_step(const fv_call *call, repetition *job, int64_t step) {
    FV_TRY(run_body(call, job));
    for (int i = 0; i < job->carried + job->stacked; i++) {
        held_value *value = &job->values[i];
        const bool carried = i < job->carried;
        fv_array output;
        FV_TRY(result(job, job->conditions + i, &output));
        const bool optional = output.dtype == FV_OPTIONAL || value->array.dtype == FV_OPTIONAL;
        FV_REQUIRE(carried || !(FV_TYPE(output.dtype) & FV_CONTAINER_TYPES), "output %d cannot stack a %s", i,
                   fv_dtype_name(output.dtype));
        FV_REQUIRE((carried ? optional : !step) || output.dtype == value->array.dtype,
                   "output %d changes from %s to %s", i, fv_dtype_name(value->array.dtype),
                   fv_dtype_name(output.dtype));
        FV_REQUIRE(carried || !step || fv_shape_equal(&output.shape, &value->array.shape),
                   "output %d cannot stack steps of %s and %s", i, fv_shape_text(&value->array.shape).text,
                   fv_shape_text(&output.shape).text);
        if (!carried && output.dtype == FV_STRING) FV_TRY(fv_call_hold_array(call, &output));
        FV_TRY(carried ? carry(call, i, value, &output) : hold(value, &output, step));
    }
    for (int i = 0; i < job->carried; i++) FV_TRY(bind_input(job, job->leading + i, &job->values[i].array));
    return FV_OK;
}

static int64_t entry(const fv_ints *list, int index) { return list->count ? list->values[index] : 0; }

static fv_region slice_at(const fv_shape *whole, int64_t axis, int64_t step, bool backwards) {
    const int64_t position = backwards ? whole->dims[axis] - 1 - step : step;
    fv_region box = fv_region_whole(whole);
    box.spans[axis] = (fv_span){position, position + 1};
    return box;
}

/* ---- Results ---- */

static fv_status output_stacked(const fv_call *call, int index, const held_value *value, int64_t steps, int64_t axis,
                                bool backwards) {
    const fv_shape *slice = &value->array.shape;
    FV_REQUIRE(slice->rank < FV_MAX_RANK, "output %d would have more than %d axes", index, FV_MAX_RANK);
    fv_shape shape = {slice->rank + 1};
    FV_TRY(fv_resolve_axis(axis, shape.rank, &axis));
    for (int64_t i = 0; i < shape.rank; i++) shape.dims[i] = i == axis ? steps : slice->dims[i - (i > axis)];
    void *output = NULL;
    FV_TRY(fv_call_allocate_output(call, index, value->array.dtype, &shape, &output));
    for (int64_t step = 0; output && value->bytes && step < steps; step++) {
        const fv_region box = slice_at(&shape, axis, step, backwards);
        fv_region_write(output, &shape, fv_dtype_size(value->array.dtype), &box,
                        (char *)value->array.data + step * value->bytes);
    }
    return FV_OK;
}

/* With no step to show it, a slice is as the first would have been; failing that, a scalar of the declared type. */
static fv_status predict_slices(const fv_call *call, repetition *job) {
    const bool prepared = fv_plan_prepare(job->plan) == FV_OK;
    for (int i = job->carried; i < job->carried + job->stacked; i++) {
        fv_array slice;
        if (!prepared || result(job, job->conditions + i, &slice) != FV_OK)
            slice = (fv_array){fv_output_dtype(fv_call_node(call), i)};
        FV_REQUIRE(slice.dtype, "the body never ran, and does not declare the element type of output %d", i);
        FV_TRY(make_room(&job->values[i], slice.dtype, &slice.shape, 0));
    }
    return FV_OK;
}

static fv_status finish(const fv_call *call, repetition *job, int64_t steps, const fv_ints *axes,
                        const fv_ints *directions) {
    for (int i = 0; i < job->carried; i++) { /* what they point to is the body's */
        fv_array last = job->values[i].array;
        if (!(FV_TYPE(last.dtype) & FV_INDIRECT_TYPES)) continue;
        FV_TRY(fv_call_hold_array(call, &last));
        FV_TRY(carry(call, i, &job->values[i], &last));
    }
    if (!steps && job->stacked) FV_TRY(predict_slices(call, job));
    for (int i = 0, index = job->carried; i < job->stacked; i++, index++)
        FV_TRY(output_stacked(call, index, &job->values[index], steps, entry(axes, i), entry(directions, i)));
    return FV_OK;
}

/* ---- Kernels ---- */

static fv_status loop(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    repetition *job = fv_call_state(call);
    const bool conditional = fv_node_input(node, CONDITION);
    const int64_t most =
        fv_node_input(node, TRIP_COUNT) ? *(const int64_t *)fv_call_input(call, TRIP_COUNT) : INT64_MAX;
    uint8_t condition = !conditional || *(const uint8_t *)fv_call_input(call, CONDITION);
    int64_t step = 0;
    FV_TRY(start(call, job));
    FV_TRY(bind_input(job, TRIP_COUNT, FV_ARRAY(FV_I64, FV_SCALAR, &step)));
    FV_TRY(bind_input(job, CONDITION,
                      FV_ARRAY(FV_BOOL, conditional ? fv_input_shape(node, CONDITION) : FV_SCALAR, &condition)));
    for (; step < most && condition; step++) {
        FV_TRY(run_step(call, job, step));
        fv_array more;
        FV_TRY(result(job, 0, &more));
        FV_REQUIRE(more.dtype == FV_BOOL && fv_shape_count(&more.shape) == 1, "the body's condition is not one bool");
        condition = *(const uint8_t *)more.data;
    }
    return finish(call, job, step, &(fv_ints){0}, &(fv_ints){0});
}

static int64_t scanned_axis(const fv_node *node, const repetition *job, int index) {
    const int64_t axis = entry(&((const fv_scan_attrs *)fv_node_attrs(node))->scan_input_axes, index);
    return axis < 0 ? axis + fv_input_shape(node, job->carried + index)->rank : axis;
}

static fv_status bind_slice(const fv_call *call, repetition *job, int index) {
    const fv_node *node = fv_call_node(call);
    held_value *value = &job->values[job->carried + job->stacked + index];
    fv_shape shape = *fv_input_shape(node, job->carried + index);
    shape.rank--;
    for (int64_t i = scanned_axis(node, job, index); i < shape.rank; i++) shape.dims[i] = shape.dims[i + 1];
    FV_TRY(make_room(value, fv_input_dtype(node, job->carried + index), &shape, 1));
    return bind_input(job, job->carried + index, &value->array);
}

static void read_slice(const fv_call *call, const repetition *job, int index, int64_t step) {
    const fv_node *node = fv_call_node(call);
    const fv_scan_attrs *attrs = fv_node_attrs(node);
    const fv_shape *whole = fv_input_shape(node, job->carried + index);
    const fv_array *slice = &job->values[job->carried + job->stacked + index].array;
    const fv_region box =
        slice_at(whole, scanned_axis(node, job, index), step, entry(&attrs->scan_input_directions, index));
    fv_region_read(fv_call_input(call, job->carried + index), whole, fv_dtype_size(slice->dtype), &box, slice->data);
}

static fv_status scan(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_scan_attrs *attrs = fv_node_attrs(node);
    repetition *job = fv_call_state(call);
    const int64_t steps = fv_input_shape(node, job->carried)->dims[scanned_axis(node, job, 0)];
    FV_TRY(start(call, job));
    for (int i = 0; i < job->scanned; i++) FV_TRY(bind_slice(call, job, i));
    for (int64_t step = 0; step < steps; step++) {
        for (int i = 0; i < job->scanned; i++) read_slice(call, job, i, step);
        FV_TRY(run_step(call, job, step));
    }
    return finish(call, job, steps, &attrs->scan_output_axes, &attrs->scan_output_directions);
}

static fv_status bind_items(const fv_call *call, const repetition *job, int64_t step, int64_t steps) {
    const fv_node *node = fv_call_node(call);
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_array *input = FV_ARRAY(fv_input_dtype(node, i), fv_input_shape(node, i), fv_call_input(call, i));
        const fv_arrays *items = i < job->mapped && input->dtype == FV_SEQUENCE ? input->data : NULL;
        FV_REQUIRE(!items || items->count == steps, "the sequences have %lld and %lld items", (long long)steps,
                   (long long)items->count);
        FV_TRY(bind_input(job, i, items ? &items->values[step] : input));
    }
    return FV_OK;
}

static fv_status sequence_map(const fv_call *call) {
    const repetition *job = fv_call_state(call);
    const int64_t steps = ((const fv_arrays *)fv_call_input(call, 0))->count;
    const int outputs = fv_node_output_count(fv_call_node(call));
    void *memory = NULL;
    FV_TRY(fv_call_hold(call, (size_t)(outputs * steps) * sizeof(fv_array), &memory));
    fv_array *items = memory;
    for (int i = 0; i < outputs; i++) *(fv_arrays *)fv_call_output(call, i) = (fv_arrays){steps, items + i * steps};
    for (int64_t step = 0; step < steps; step++) {
        FV_TRY(bind_items(call, job, step, steps));
        FV_TRY(run_body(call, job));
        for (int i = 0; i < outputs; i++) {
            FV_TRY(result(job, i, &items[i * steps + step]));
            FV_TRY(fv_call_hold_array(call, &items[i * steps + step]));
        }
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(flow,
    {.op = "Loop", .prepare = prepare_loop, .run = loop, .release = release},
    {.op = "Scan", .prepare = prepare_scan, .run = scan, .release = release},
    {.op = "SequenceMap", .prepare = prepare_map, .run = sequence_map, .release = release});
/* clang-format on */
