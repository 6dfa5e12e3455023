/* Weights that stay in their files. */
#include "onnx/import.h"
#include "onnx/skim.h"

/* ---- The model's own file ---- */

/* Leaves `*model` NULL if there is nothing to gain, or the file is damaged. */
static fv_status read_skimmed(const fv_mapping *file, void **model) {
    const ProtobufCBinaryData whole = {file->bytes, (uint8_t *)file->data};
    ProtobufCBinaryData rest = {fv_onnx_skim(&whole, file, NULL, 0), NULL};
    if (!rest.len) return FV_OK;
    FV_TRY(fv_new(rest.data, rest.len));
    (void)fv_onnx_skim(&whole, file, rest.data, rest.len);
    fv_status status = fv_mapping_check(file);
    if (!status) status = fv_only_memory(fv_onnx_unpack(&rest, &onnx__model__descriptor, model));
    free(rest.data);
    return status;
}

fv_status fv_onnx_read_model(fv_onnx_files *files, void **model) {
    int descriptor = -1;
    uint64_t size = 0;
    FV_TRY(fv_open_regular(files->path, &descriptor, &size));
    const bool large = size >= FV_ONNX_LEAST_MAPPED && size <= FV_ONNX_MESSAGE_LIMIT;
    fv_status status = large ? fv_mapping_open(descriptor, files->path, &files->own) : FV_OK;
    if (!files->own) fv_close_descriptor(descriptor);
    if (files->own) status = read_skimmed(files->own, model);
    if (!status && *model) return FV_OK;
    fv_mapping_release(files->own);
    files->own = NULL;
    return status ? status : fv_onnx_read(files->path, &onnx__model__descriptor, "an ONNX model", model);
}

/* ---- One weight ---- */

/* 0 unless its bytes in a file are its elements, and are many. */
static size_t mappable_bytes(const Onnx__Tensor *tensor, fv_array *array) {
    size_t bytes = 0;
    if (fv_onnx_check_dtype(tensor->dtype) || !(FV_TYPE(tensor->dtype) & FV_NUMBER_TYPES)) return 0;
    if (tensor->n_dims > FV_MAX_RANK) return 0;
    *array = (fv_array){(fv_dtype)tensor->dtype, {(int64_t)tensor->n_dims, {0}}, NULL};
    for (size_t axis = 0; axis < tensor->n_dims; axis++) array->shape.dims[axis] = tensor->dims[axis];
    return !fv_shape_bytes(&array->shape, array->dtype, &bytes) && bytes >= FV_LEAST_MAPPED ? bytes : 0;
}

/* What has to be converted gets its bytes back. */
static fv_status restore(const fv_mapping *file, Onnx__Tensor *tensor) {
    void *data = NULL;
    FV_TRY(fv_allocate((size_t)tensor->raw_length, &data));
    free(tensor->raw.data);
    tensor->raw = (ProtobufCBinaryData){(size_t)tensor->raw_length, data};
    tensor->has_raw = true;
    return fv_mapping_read(file, file->data + tensor->raw_offset, tensor->raw.len, data);
}

static fv_status map(Onnx__Tensor *tensor, fv_onnx_files *files, fv_array *array, fv_blob **value) {
    fv_mapping *own = files->own;
    const size_t bytes = mappable_bytes(tensor, array), element = bytes ? fv_dtype_size(array->dtype) : 0;
    if (tensor->location == ONNX__TENSOR__LOCATION__EXTERNAL)
        return bytes ? fv_onnx_map_external(tensor, files, bytes, element, value) : FV_OK;
    if (!tensor->raw_length) return FV_OK;
    /* A crafted file could have these fields itself, and name its bytes many times. */
    FV_REQUIRE(own && tensor->raw_offset >= files->own_used && tensor->raw_offset <= own->bytes &&
                   tensor->raw_length <= own->bytes - tensor->raw_offset,
               "the file is damaged");
    files->own_used = tensor->raw_offset + tensor->raw_length;
    return bytes == tensor->raw_length ? fv_blob_map(own, tensor->raw_offset, bytes, element, value)
                                       : restore(own, tensor);
}

fv_status fv_onnx_map_weights(fv_onnx_scope *scope, Onnx__Tensor *message, fv_tensor **tensor) {
    fv_graph *graph = scope->target->graph;
    fv_blob *value = NULL;
    fv_array array = {0};
    const fv_status status = map(message, &scope->import->files, &array, &value);
    *tensor = value && !status ? fv_shared_constant(graph, message->name, array.dtype, &array.shape, value) : NULL;
    fv_blob_release(value);
    return status ? fv_fail(status, "tensor '%s': %s", message->name, fv_last_error()) : fv_graph_status(graph);
}
