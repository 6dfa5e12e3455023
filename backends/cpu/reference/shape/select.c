/* Kernels in which values decide which elements are kept, and where. */
#include "elements.h"

#include <stdlib.h>

static fv_status trilu(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_output_shape(node, 0);
    const bool upper = ((const fv_trilu_attrs *)fv_node_attrs(node))->upper;
    const int64_t rows = shape->dims[shape->rank - 2], columns = shape->dims[shape->rank - 1];
    const int64_t *k = fv_node_input(node, 1) ? fv_call_input(call, 1) : NULL;
    const int64_t diagonal = k ? fv_min(fv_max(*k, -rows), columns) : 0;
    const size_t size = element_size(call);
    char *line = fv_call_output(call, 0);
    memcpy(line, fv_call_input(call, 0), (size_t)fv_shape_count(shape) * size);
    for (int64_t matrix = fv_shape_product(shape, 0, shape->rank - 2); matrix > 0; matrix--) {
        for (int64_t row = 0; row < rows; row++, line += columns * size) {
            const int64_t edge = fv_min(fv_max(row + diagonal + !upper, 0), columns);
            reference_fill(upper ? line : line + edge * size, upper ? edge : columns - edge, size, NULL);
        }
    }
    return FV_OK;
}

static fv_status reverse_sequence(const fv_call *call) {
    const fv_reverse_sequence_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_shape *shape = fv_output_shape(fv_call_node(call), 0);
    const int64_t *lengths = fv_call_input(call, 1), steps = shape->dims[attrs->time_axis];
    const size_t size = element_size(call), block = (size_t)stride_of(shape, 1) * size;
    const size_t step_bytes = (size_t)stride_of(shape, attrs->time_axis) * size;
    for (int64_t batch = 0; batch < shape->dims[attrs->batch_axis]; batch++) {
        const int64_t length = lengths[batch];
        FV_REQUIRE(length >= 0 && length <= steps, "a sequence length of %lld is not within 0 to %lld",
                   (long long)length, (long long)steps);
        const size_t offset = (size_t)(batch * stride_of(shape, attrs->batch_axis)) * size;
        const char *input = (const char *)fv_call_input(call, 0) + offset;
        char *output = (char *)fv_call_output(call, 0) + offset;
        for (int64_t step = 0; step < steps; step++)
            copy_element(output + step * step_bytes, input + (step < length ? length - 1 - step : step) * step_bytes,
                         block);
    }
    return FV_OK;
}

static fv_status non_zero(const fv_call *call) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), 0);
    const void *input = fv_call_input(call, 0);
    const int64_t count = fv_shape_count(shape);
    int64_t found = 0, position[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < count; i++) found += read_real(input, dtype, i) != 0;
    void *output = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, FV_I64, FV_SHAPE(shape->rank, found), &output));
    for (int64_t i = 0, column = 0; i < count; i++, next_position(position, shape->dims, shape->rank)) {
        if (read_real(input, dtype, i) == 0) continue;
        for (int64_t axis = 0; axis < shape->rank; axis++) ((int64_t *)output)[axis * found + column] = position[axis];
        column++;
    }
    return FV_OK;
}

/* ---- Compress and Unique, which pick slices along an axis, or elements of the flattened input ---- */

typedef struct slices {
    const char *data;
    fv_dtype dtype;
    fv_shape shape;
    int64_t axis, count, outer, inner;
} slices;

static slices slices_of(const fv_call *call, int64_t axis) {
    const fv_node *node = fv_call_node(call);
    slices all = {fv_call_input(call, 0), fv_input_dtype(node, 0), *fv_input_shape(node, 0)};
    if (axis == FV_ABSENT) {
        all.shape = *FV_SHAPE(fv_shape_count(&all.shape));
    } else {
        all.axis = input_axis(node, axis);
    }
    all.count = all.shape.dims[all.axis];
    all.outer = fv_shape_product(&all.shape, 0, all.axis);
    all.inner = stride_of(&all.shape, all.axis);
    return all;
}

static fv_status output_slices(const fv_call *call, const slices *all, const int64_t picked[], int64_t count) {
    fv_shape shape = all->shape;
    shape.dims[all->axis] = count;
    void *output = NULL;
    FV_TRY(fv_call_allocate_output(call, 0, fv_input_dtype(fv_call_node(call), 0), &shape, &output));
    const size_t block = (size_t)all->inner * fv_dtype_size(all->dtype);
    for (int64_t row = 0; block && row < all->outer; row++)
        for (int64_t i = 0; i < count; i++)
            copy_element((char *)output + (row * count + i) * block, all->data + (row * all->count + picked[i]) * block,
                         block);
    return FV_OK;
}

static fv_status prepare_compress(fv_call *call) {
    fv_call_reserve_scratch(call, (size_t)fv_input_shape(fv_call_node(call), 1)->dims[0] * sizeof(int64_t));
    return FV_OK;
}

static fv_status compress(const fv_call *call) {
    const slices all = slices_of(call, ((const fv_compress_attrs *)fv_node_attrs(fv_call_node(call)))->axis);
    const uint8_t *condition = fv_call_input(call, 1);
    int64_t *picked = fv_call_scratch(call), count = 0;
    for (int64_t i = 0, length = fv_input_shape(fv_call_node(call), 1)->dims[0]; i < length; i++) {
        if (!condition[i]) continue;
        FV_REQUIRE(i < all.count, "the condition picks slice %lld of %lld", (long long)i, (long long)all.count);
        picked[count++] = i;
    }
    return output_slices(call, &all, picked, count);
}

static int compare_elements(const slices *all, int64_t a, int64_t b) {
    return reference_compare((element_ref){all->data, all->dtype, a}, (element_ref){all->data, all->dtype, b});
}

static int compare_slices(const slices *all, int64_t a, int64_t b) {
    for (int64_t row = 0; row < all->outer; row++) {
        for (int64_t i = 0; i < all->inner; i++) {
            const int order =
                compare_elements(all, (row * all->count + a) * all->inner + i, (row * all->count + b) * all->inner + i);
            if (order) return order;
        }
    }
    return 0;
}

/* Equal slices stay in their order. */
static int compare_indices(const void *first, const void *second, void *all) {
    const int64_t a = *(const int64_t *)first, b = *(const int64_t *)second;
    const int order = compare_slices(all, a, b);
    return order ? order : (a > b) - (a < b);
}

static fv_status output_list(const fv_call *call, int index, const int64_t list[], int64_t count) {
    void *output = NULL;
    if (!fv_output_used(fv_call_node(call), index)) return FV_OK;
    FV_TRY(fv_call_allocate_output(call, index, FV_I64, FV_SHAPE(count), &output));
    if (count) memcpy(output, list, (size_t)count * sizeof *list);
    return FV_OK;
}

enum { UNIQUE_LISTS = 4 };

static fv_status prepare_unique(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_input_shape(node, 0);
    const int64_t axis = ((const fv_unique_attrs *)fv_node_attrs(node))->axis;
    const int64_t count = axis == FV_ABSENT ? fv_shape_count(shape) : shape->dims[input_axis(node, axis)];
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(FV_SHAPE(UNIQUE_LISTS, fv_max(count, 1)), FV_I64, &bytes));
    fv_call_reserve_scratch(call, bytes);
    return FV_OK;
}

static fv_status unique(const fv_call *call) {
    const fv_unique_attrs *attrs = fv_node_attrs(fv_call_node(call));
    slices all = slices_of(call, attrs->axis);
    const int64_t count = all.count;
    int64_t *order = fv_call_scratch(call), *inverse = order + count, *firsts = inverse + count,
            *tallies = firsts + count;
    for (int64_t i = 0; i < count; i++) order[i] = i;
    qsort_r(order, (size_t)count, sizeof *order, compare_indices, &all);
    /* `inverse` names each slice's first equal, until that has been given a number. */
    for (int64_t i = 0; i < count; i++)
        inverse[order[i]] = i && !compare_slices(&all, order[i - 1], order[i]) ? inverse[order[i - 1]] : order[i];
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t slice = attrs->sorted ? order[i] : i, first = inverse[slice];
        if (first == slice) {
            firsts[found] = slice;
            tallies[found] = 0;
        }
        inverse[slice] = first == slice ? found++ : inverse[first];
        tallies[inverse[slice]]++;
    }
    FV_TRY(output_slices(call, &all, firsts, found));
    FV_TRY(output_list(call, 1, firsts, found));
    FV_TRY(output_list(call, 2, inverse, count));
    return output_list(call, 3, tallies, found);
}

/* clang-format off */
KERNELS(select,
    {.op = "Trilu", .run = trilu},
    {.op = "ReverseSequence", .run = reverse_sequence},
    {.op = "NonZero", .run = non_zero},
    {.op = "Compress", .prepare = prepare_compress, .run = compress},
    {.op = "Unique", .prepare = prepare_unique, .run = unique});
/* clang-format on */
