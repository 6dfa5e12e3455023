/* Sequences. A new one has a list of its own, but shares the data of the items that it keeps. */
#include "../shape/elements.h"

#include <fovea/ops/sequences.h>
#include <inttypes.h>

static const fv_arrays *input_sequence(const fv_call *call) { return fv_call_input(call, 0); }

/* Makes the output a sequence of `count` items, for the caller to fill. */
static fv_status output_sequence(const fv_call *call, int64_t count, fv_array **items) {
    void *memory = NULL;
    FV_TRY(fv_call_hold(call, (size_t)count * sizeof **items, &memory));
    *items = memory;
    *(fv_arrays *)fv_call_output(call, 0) = (fv_arrays){count, *items};
    return FV_OK;
}

static fv_status hold_input(const fv_call *call, int port, fv_array *item) {
    const fv_node *node = fv_call_node(call);
    *item = *FV_ARRAY(fv_input_dtype(node, port), fv_input_shape(node, port), fv_call_input(call, port));
    return fv_call_hold_array(call, item);
}

/* One of `places`, which is the last if the port is not connected. */
static fv_status find_position(const fv_call *call, int port, int64_t places, int64_t *position) {
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), port);
    const int64_t count = input_sequence(call)->count;
    const int64_t given = dtype ? fv_load_integer(fv_call_input(call, port), dtype, 0) : places - 1;
    *position = given < 0 ? given + count : given;
    FV_REQUIRE(*position >= 0 && *position < places, "position %" PRId64 " is outside a sequence of %" PRId64 " items",
               given, count);
    return FV_OK;
}

static fv_status empty(const fv_call *call) {
    *(fv_arrays *)fv_call_output(call, 0) = (fv_arrays){0};
    return FV_OK;
}

static fv_status supports_none(const fv_node *node) {
    return fv_node_input(node, 0) ? fv_fail(FV_ERROR_UNSUPPORTED, "it makes only an empty one") : FV_OK;
}

static fv_status construct(const fv_call *call) {
    const int count = fv_node_input_count(fv_call_node(call));
    fv_array *items = NULL;
    FV_TRY(output_sequence(call, count, &items));
    for (int i = 0; i < count; i++) FV_TRY(hold_input(call, i, &items[i]));
    return FV_OK;
}

static fv_status insert(const fv_call *call) {
    const fv_arrays old = *input_sequence(call);
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), 1);
    fv_array *items = NULL;
    int64_t position = 0;
    FV_REQUIRE(!old.count || old.values->dtype == dtype, "the tensor is %s, but the sequence holds %s",
               fv_dtype_name(dtype), fv_dtype_name(old.values->dtype));
    FV_TRY(find_position(call, 2, old.count + 1, &position));
    FV_TRY(output_sequence(call, old.count + 1, &items));
    for (int64_t i = 0; i < old.count; i++) items[i + (i >= position)] = old.values[i];
    return hold_input(call, 1, &items[position]);
}

static fv_status erase(const fv_call *call) {
    const fv_arrays old = *input_sequence(call);
    fv_array *items = NULL;
    int64_t position = 0;
    FV_TRY(find_position(call, 1, old.count, &position));
    FV_TRY(output_sequence(call, old.count - 1, &items));
    for (int64_t i = 0; i < old.count - 1; i++) items[i] = old.values[i + (i >= position)];
    return FV_OK;
}

static fv_status at(const fv_call *call) {
    int64_t position = 0;
    void *output = NULL;
    FV_TRY(find_position(call, 1, input_sequence(call)->count, &position));
    const fv_array *item = &input_sequence(call)->values[position];
    const size_t bytes = (size_t)fv_shape_count(&item->shape) * fv_dtype_size(item->dtype);
    FV_TRY(fv_call_allocate_output(call, 0, item->dtype, &item->shape, &output));
    if (bytes) memcpy(output, item->data, bytes);
    return FV_OK;
}

static fv_status length(const fv_call *call) {
    *(int64_t *)fv_call_output(call, 0) = input_sequence(call)->count;
    return FV_OK;
}

/* ---- ConcatFromSequence ---- */

static fv_status joined_shape(const fv_arrays *items, bool stacked, int64_t axis, fv_shape *shape) {
    const fv_shape *first = &items->values->shape;
    *shape = (fv_shape){first->rank + stacked};
    for (int64_t i = 0; i < shape->rank; i++) shape->dims[i] = i == axis ? 0 : first->dims[i - (stacked && i > axis)];
    for (int64_t i = 0; i < items->count; i++) {
        const fv_shape *own = &items->values[i].shape;
        fv_shape wanted = *first;
        if (!stacked) wanted.dims[axis] = own->dims[axis];
        FV_REQUIRE(fv_shape_equal(own, &wanted), "item %" PRId64 " is %s, which cannot join the first, %s", i,
                   fv_shape_text(own).text, fv_shape_text(first).text);
        FV_REQUIRE(stacked || own->dims[axis] <= INT64_MAX - shape->dims[axis], "the result is too long");
        shape->dims[axis] += stacked ? 1 : own->dims[axis];
    }
    return FV_OK;
}

static fv_status concat(const fv_call *call) {
    const fv_concat_from_sequence_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_arrays *items = input_sequence(call);
    FV_REQUIRE(items->count && FV_TYPE(items->values->dtype) & FV_TENSOR_TYPES, "the sequence holds no tensor");
    const int64_t rank = items->values->shape.rank + attrs->new_axis;
    fv_shape shape;
    int64_t axis = 0;
    void *output = NULL;
    FV_REQUIRE(rank <= FV_MAX_RANK, "the result would have more than %d axes", FV_MAX_RANK);
    FV_TRY(fv_resolve_axis(attrs->axis, rank, &axis));
    FV_TRY(joined_shape(items, attrs->new_axis, axis, &shape));
    FV_TRY(fv_call_allocate_output(call, 0, items->values->dtype, &shape, &output));
    fv_region box = fv_region_whole(&shape);
    box.spans[axis].end = 0;
    for (const fv_array *item = items->values; item < items->values + items->count; item++) {
        box.spans[axis].begin = box.spans[axis].end;
        box.spans[axis].end += attrs->new_axis ? 1 : item->shape.dims[axis];
        if (!fv_region_empty(&box)) fv_region_write(output, &shape, fv_dtype_size(item->dtype), &box, item->data);
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(sequence,
    {.op = "Optional", .supports = supports_none, .run = empty},
    {.op = "SequenceEmpty", .run = empty},
    {.op = "SequenceConstruct", .run = construct},
    {.op = "SequenceInsert", .run = insert},
    {.op = "SequenceErase", .run = erase},
    {.op = "SequenceAt", .run = at},
    {.op = "SequenceLength", .run = length},
    {.op = "ConcatFromSequence", .run = concat});
/* clang-format on */
