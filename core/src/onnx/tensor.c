#include "onnx/tensor.h"

#include "base/memory.h"
#include "formats/io.h"
#include "tensor/indirect.h"
#include <stdlib.h>

/* ---- Types of fewer than 8 bits, which files pack from the low bits of each byte up ---- */

static size_t packed_bytes(fv_dtype dtype, size_t bytes) {
    const int bits = fv_dtype_bits(dtype);
    return bits < 8 ? (size_t)fv_ceil_div((int64_t)bytes, 8 / bits) : bytes;
}

static fv_status unpack(fv_array *array, size_t count) {
    const size_t bits = (size_t)fv_dtype_bits(array->dtype);
    uint8_t *packed = array->data;
    void *elements = NULL;
    FV_TRY(fv_allocate(count, &elements));
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)elements)[i] = (uint8_t)(packed[i * bits / 8] >> i * bits % 8 & ((1U << bits) - 1));
    free(packed);
    array->data = elements;
    return FV_OK;
}

static fv_status pack(const fv_array *array, size_t count, void **packed) {
    const size_t bits = (size_t)fv_dtype_bits(array->dtype);
    const uint8_t *elements = array->data;
    uint8_t *bytes = NULL;
    FV_TRY(fv_new(bytes, packed_bytes(array->dtype, count)));
    for (size_t i = 0; i < count; i++)
        bytes[i * bits / 8] |= (uint8_t)((elements[i] & ((1U << bits) - 1)) << i * bits % 8);
    *packed = bytes;
    return FV_OK;
}

/* ---- Data in the message ---- */

static fv_status read_raw(Onnx__Tensor *tensor, bool take, size_t bytes, fv_array *array) {
    FV_REQUIRE(tensor->raw.len == bytes, "it has %zu bytes, but %s %s needs %zu", tensor->raw.len,
               fv_dtype_name(array->dtype), fv_shape_text(&array->shape).text, bytes);
    if (take) {
        array->data = tensor->raw.data;
        tensor->raw = (ProtobufCBinaryData){0};
        return FV_OK;
    }
    FV_TRY(fv_allocate(bytes, &array->data));
    memcpy(array->data, tensor->raw.data, bytes);
    return FV_OK;
}

typedef struct list {
    size_t count, element_size;
    const void *values;
} list;

static list list_of(const Onnx__Tensor *tensor, fv_dtype dtype) {
    switch (dtype) {
    case FV_F32: return (list){tensor->n_floats, sizeof *tensor->floats, tensor->floats};
    case FV_F64: return (list){tensor->n_doubles, sizeof *tensor->doubles, tensor->doubles};
    case FV_I64: return (list){tensor->n_ints, sizeof *tensor->ints, tensor->ints};
    case FV_U32:
    case FV_U64: return (list){tensor->n_unsigned_ints, sizeof *tensor->unsigned_ints, tensor->unsigned_ints};
    default: return (list){tensor->n_narrow_ints, sizeof *tensor->narrow_ints, tensor->narrow_ints};
    }
}

/* A narrow element, float16 included, is the low bytes of its entry. */
static fv_status read_list(const Onnx__Tensor *tensor, size_t bytes, fv_array *array) {
    const list source = list_of(tensor, array->dtype);
    const size_t size = fv_dtype_size(array->dtype);
    FV_REQUIRE(source.count == bytes / size, "it has %zu values, but the shape %s needs %zu", source.count,
               fv_shape_text(&array->shape).text, bytes / size);
    FV_TRY(fv_allocate(bytes, &array->data));
    for (size_t i = 0; i < source.count; i++)
        memcpy((char *)array->data + i * size, (const char *)source.values + i * source.element_size, size);
    return FV_OK;
}

static fv_status flatten(const fv_array *strings, void **copy) {
    FV_TRY(fv_allocate(fv_flat_bytes(strings), copy));
    fv_flatten_into(strings, *copy);
    return FV_OK;
}

static fv_status read_strings(const Onnx__Tensor *tensor, fv_array *array) {
    FV_REQUIRE(tensor->n_strings == (size_t)fv_shape_count(&array->shape), "it has %zu strings, but the shape is %s",
               tensor->n_strings, fv_shape_text(&array->shape).text);
    return flatten(FV_ARRAY(FV_STRING, &array->shape, tensor->strings), &array->data);
}

static fv_status decode(Onnx__Tensor *tensor, bool take, fv_onnx_files *files, fv_array *array) {
    FV_TRY(fv_onnx_check_dtype(tensor->dtype));
    FV_REQUIRE(tensor->n_dims <= FV_MAX_RANK, "it has %zu axes, but the limit is %d", tensor->n_dims, FV_MAX_RANK);
    array->dtype = (fv_dtype)tensor->dtype;
    array->shape.rank = (int64_t)tensor->n_dims;
    for (size_t axis = 0; axis < tensor->n_dims; axis++) array->shape.dims[axis] = tensor->dims[axis];
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));
    if (array->dtype == FV_STRING) return read_strings(tensor, array);

    const size_t stored = packed_bytes(array->dtype, bytes);
    if (tensor->location == ONNX__TENSOR__LOCATION__EXTERNAL)
        FV_TRY(fv_onnx_read_external(tensor, files, stored, &array->data));
    else
        FV_TRY(tensor->raw.len ? read_raw(tensor, take, stored, array) : read_list(tensor, stored, array));
    if (fv_dtype_bits(array->dtype) < 8) FV_TRY(unpack(array, bytes));
    if (array->dtype == FV_BOOL) fv_normalize_bools(array->data, bytes);
    return FV_OK;
}

fv_status fv_onnx_decode_tensor(Onnx__Tensor *tensor, bool take, fv_onnx_files *files, fv_array *array) {
    *array = (fv_array){0};
    const fv_status status = decode(tensor, take, files, array);
    if (status == FV_OK) return FV_OK;
    free(array->data);
    array->data = NULL;
    return *tensor->name ? fv_fail(status, "tensor '%s': %s", tensor->name, fv_last_error()) : status;
}

fv_status fv_onnx_encode_tensor(const fv_array *array, const char *name, Onnx__Tensor *tensor, void **converted) {
    onnx__tensor__init(tensor);
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &tensor->raw.len));
    FV_REQUIRE(array->data || tensor->raw.len == 0, "'%s' has no values", name ? name : "the array");
    FV_REQUIRE(!fv_is_container(array->dtype), "a %s is no tensor", fv_dtype_name(array->dtype));
    tensor->name = (char *)name;
    tensor->n_dims = (size_t)array->shape.rank;
    tensor->dims = (int64_t *)array->shape.dims;
    tensor->dtype = (int32_t)array->dtype;
    tensor->raw.data = array->data;
    tensor->has_dtype = tensor->has_raw = true;
    if (fv_dtype_bits(array->dtype) < 8) {
        FV_TRY(pack(array, tensor->raw.len, converted));
        tensor->raw = (ProtobufCBinaryData){packed_bytes(array->dtype, tensor->raw.len), *converted};
    } else if (array->dtype == FV_STRING) {
        FV_TRY(flatten(array, converted));
        tensor->n_strings = (size_t)fv_shape_count(&array->shape);
        tensor->strings = (char **)*converted;
        tensor->raw.len = tensor->has_raw = false;
    }
    return FV_OK;
}

/* ---- Files of one tensor ---- */

/* They point into their own block, which must not move once they are in it. */
static fv_status hand_over_strings(fv_array *array) {
    void *block = NULL;
    fv_status status = fv_allocate(fv_flat_bytes(array), &block);
    if (status == FV_OK) status = fv_hand_over(&block, fv_flat_bytes(array));
    if (status == FV_OK) fv_flatten_into(array, block);
    free(array->data);
    array->data = block;
    return status;
}

fv_status fv_onnx_load_array(const char *path, fv_array *array) {
    *array = (fv_array){0};
    void *tensor = NULL;
    FV_TRY(fv_onnx_read(path, &onnx__tensor__descriptor, "an ONNX tensor", &tensor));
    fv_onnx_files files = {.path = path};
    const fv_status status = fv_onnx_decode_tensor(tensor, true, &files, array);
    fv_onnx_forget_files(&files);
    fv_onnx_free(tensor);
    if (status != FV_OK) return fv_fail(status, "'%s': %s", path, fv_last_error());
    return array->dtype == FV_STRING ? hand_over_strings(array) : fv_hand_over(&array->data, fv_flat_bytes(array));
}

fv_status fv_onnx_save_array(const fv_array *array, const char *name, const char *path) {
    Onnx__Tensor tensor;
    void *converted = NULL;
    FV_TRY(fv_onnx_encode_tensor(array, name, &tensor, &converted));
    fv_draft *draft = NULL;
    fv_status status = fv_draft_create(path, &draft);
    if (status == FV_OK) status = fv_onnx_write(&tensor.base, draft, path);
    if (status == FV_OK) status = fv_draft_commit(draft);
    fv_draft_destroy(draft);
    free(converted);
    return status;
}
