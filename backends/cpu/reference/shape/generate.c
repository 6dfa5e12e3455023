/* Kernels that make elements rather than move them. */
#include "elements.h"

static fv_status shape(const fv_call *call) {
    const fv_shape *input = fv_input_shape(fv_call_node(call), 0);
    const int64_t start = ((const fv_shape_attrs *)fv_node_attrs(fv_call_node(call)))->start;
    const int64_t *first = &input->dims[fv_max(input_axis(fv_call_node(call), start), 0)];
    memcpy(fv_call_output(call, 0), first, (size_t)fv_call_output_elements(call, 0) * sizeof *first);
    return FV_OK;
}

static fv_status size(const fv_call *call) {
    *(int64_t *)fv_call_output(call, 0) = fv_shape_count(fv_input_shape(fv_call_node(call), 0));
    return FV_OK;
}

static fv_status constant_of_shape(const fv_call *call) {
    const fv_array *value = ((const fv_constant_of_shape_attrs *)fv_node_attrs(fv_call_node(call)))->value;
    reference_fill(fv_call_output(call, 0), fv_call_output_elements(call, 0), element_size(call),
                   value ? value->data : NULL);
    return FV_OK;
}

static fv_status range(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_dtype dtype = fv_output_dtype(node, 0);
    const void *start = fv_input_data(node, 0), *delta = fv_input_data(node, 2);
    void *output = fv_call_output(call, 0);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) {
        if (FV_TYPE(dtype) & FV_FLOAT_TYPES) {
            write_real(output, dtype, i, read_real(start, dtype, 0) + (double)i * read_real(delta, dtype, 0));
        } else {
            const uint64_t distance = (uint64_t)i * (uint64_t)fv_load_integer(delta, dtype, 0);
            fv_store_integer(output, dtype, i, (int64_t)((uint64_t)fv_load_integer(start, dtype, 0) + distance));
        }
    }
    return FV_OK;
}

static fv_status eye_like(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t rows = fv_output_shape(node, 0)->dims[0], columns = fv_output_shape(node, 0)->dims[1];
    const int64_t k = fv_max(((const fv_eye_like_attrs *)fv_node_attrs(node))->k, -rows);
    reference_fill(fv_call_output(call, 0), rows * columns, element_size(call), NULL);
    for (int64_t row = fv_max(-k, 0); row < fv_min(rows, columns - k); row++)
        fv_store_real(fv_call_output(call, 0), fv_output_dtype(node, 0), row * columns + row + k, 1);
    return FV_OK;
}

/* As ONNX defines it, an index out of range leaves its row all off. */
static fv_status one_hot(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *result = fv_output_shape(node, 0);
    int64_t axis = 0;
    FV_TRY(fv_resolve_axis(((const fv_one_hot_attrs *)fv_node_attrs(node))->axis, result->rank, &axis));
    const int64_t depth = result->dims[axis], inner = stride_of(result, axis);
    const size_t bytes = element_size(call);
    const fv_dtype index_dtype = fv_input_dtype(node, 0);
    const char *indices = fv_call_input(call, 0), *values = fv_call_input(call, 2);
    char *output = fv_call_output(call, 0);
    reference_fill(output, fv_shape_count(result), bytes, values);
    for (int64_t row = 0, rows = fv_shape_product(result, 0, axis); row < rows; row++) {
        for (int64_t i = 0; i < inner; i++) {
            int64_t index = fv_load_integer(indices, index_dtype, row * inner + i);
            if (index < 0 && index_dtype != FV_U64) index += depth;
            if (index >= 0 && index < depth)
                copy_element(output + ((row * depth + index) * inner + i) * bytes, values + bytes, bytes);
        }
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(generate,
    {.op = "Shape", .run = shape},
    {.op = "Size", .run = size},
    {.op = "ConstantOfShape", .run = constant_of_shape},
    {.op = "Range", .run = range},
    {.op = "EyeLike", .run = eye_like},
    {.op = "OneHot", .run = one_hot});
/* clang-format on */
