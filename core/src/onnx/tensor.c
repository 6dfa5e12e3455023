#include "onnx/tensor.h"

#include "base/memory.h"
#include "formats/io.h"
#include <inttypes.h>
#include <stdlib.h>

fv_status fv_onnx_check_dtype(int64_t dtype) {
    static const char *const names[] = {
        [FV_ONNX_STRING] = "string",
        [14] = "complex64",
        "complex128",
        "bfloat16",
        "float8e4m3fn",
        "float8e4m3fnuz",
        "float8e5m2",
        "float8e5m2fnuz",
        "uint4",
        "int4",
        "float4e2m1",
        "float8e8m0",
        "uint2",
        "int2",
    };
    const bool named = dtype > 0 && dtype < (int64_t)FV_COUNT(names);
    if (named && !names[dtype]) return FV_OK;
    if (named) return fv_fail(FV_ERROR_UNSUPPORTED, "the element type %s is not supported", names[dtype]);
    return fv_fail(FV_ERROR_INVALID, "%" PRId64 " is not an element type", dtype);
}

fv_status fv_onnx_decode_type(const Onnx__Type *type, fv_array *declared) {
    *declared = (fv_array){.shape.rank = -1};
    if (type && (type->has_sequence || type->has_map || type->has_sparse || type->has_maybe))
        return fv_fail(FV_ERROR_UNSUPPORTED, "sequences, maps, optionals and sparse tensors are not supported");
    if (!type || !type->tensor || type->tensor->dtype == FV_NO_DTYPE) return FV_OK;
    FV_TRY(fv_onnx_check_dtype(type->tensor->dtype));
    declared->dtype = (fv_dtype)type->tensor->dtype;

    const Onnx__Shape *shape = type->tensor->shape;
    if (!shape) return FV_OK;
    FV_REQUIRE(shape->n_extents <= FV_MAX_RANK, "it has %zu axes, but the limit is %d", shape->n_extents, FV_MAX_RANK);
    declared->shape.rank = (int64_t)shape->n_extents;
    for (size_t axis = 0; axis < shape->n_extents; axis++) {
        const Onnx__Extent *extent = shape->extents[axis];
        declared->shape.dims[axis] = extent->has_value && extent->value >= 0 ? extent->value : FV_DYNAMIC;
    }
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

static fv_status decode(Onnx__Tensor *tensor, bool take, fv_onnx_files *files, fv_array *array) {
    FV_TRY(fv_onnx_check_dtype(tensor->dtype));
    FV_REQUIRE(tensor->n_dims <= FV_MAX_RANK, "it has %zu axes, but the limit is %d", tensor->n_dims, FV_MAX_RANK);
    array->dtype = (fv_dtype)tensor->dtype;
    array->shape.rank = (int64_t)tensor->n_dims;
    for (size_t axis = 0; axis < tensor->n_dims; axis++) array->shape.dims[axis] = tensor->dims[axis];
    size_t bytes = 0;
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &bytes));

    if (tensor->location == ONNX__TENSOR__LOCATION__EXTERNAL)
        FV_TRY(fv_onnx_read_external(tensor, files, bytes, &array->data));
    else
        FV_TRY(tensor->raw.len ? read_raw(tensor, take, bytes, array) : read_list(tensor, bytes, array));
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

fv_status fv_onnx_encode_tensor(const fv_array *array, const char *name, Onnx__Tensor *tensor) {
    onnx__tensor__init(tensor);
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, &tensor->raw.len));
    FV_REQUIRE(array->data || tensor->raw.len == 0, "'%s' has no values", name ? name : "the array");
    tensor->name = (char *)name;
    tensor->n_dims = (size_t)array->shape.rank;
    tensor->dims = (int64_t *)array->shape.dims;
    tensor->dtype = (int32_t)array->dtype;
    tensor->raw.data = array->data;
    tensor->has_dtype = tensor->has_raw = true;
    return FV_OK;
}

/* ---- Files of one tensor ---- */

fv_status fv_onnx_load_array(const char *path, fv_array *array) {
    *array = (fv_array){0};
    void *tensor = NULL;
    FV_TRY(fv_onnx_read(path, &onnx__tensor__descriptor, "an ONNX tensor", &tensor));
    fv_onnx_files files = {.path = path};
    const fv_status status = fv_onnx_decode_tensor(tensor, true, &files, array);
    fv_onnx_forget_files(&files);
    fv_onnx_free(tensor);
    if (status != FV_OK) return fv_fail(status, "'%s': %s", path, fv_last_error());
    return fv_hand_over(&array->data, (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype));
}

fv_status fv_onnx_save_array(const fv_array *array, const char *name, const char *path) {
    Onnx__Tensor tensor;
    FV_TRY(fv_onnx_encode_tensor(array, name, &tensor));
    fv_draft *draft = NULL;
    FV_TRY(fv_draft_create(path, &draft));
    fv_status status = fv_onnx_write(&tensor.base, draft, path);
    if (status == FV_OK) status = fv_draft_commit(draft);
    fv_draft_destroy(draft);
    return status;
}
