/* ONNX tensors: one protobuf message, and so held in memory. */
#include "file.h"

static fv_status open_pb(data_file *file) {
    fv_array array;
    FV_TRY(fv_onnx_load_array(file->source, &array));
    file->dtype = array.dtype;
    file->shape = array.shape;
    file->memory = array.data ? array.data : allocate(0, 1);
    return FV_OK;
}

static fv_status create_pb(data_file *file) {
    FV_REQUIRE(file_bytes(file) < INT32_MAX, "%s: a .pb file holds less than 2 GiB; use .npy", file->path);
    file->memory = allocate(file_bytes(file), 1);
    /* The library writes the file in one call. Until then a draft holds its place on the disk. */
    FV_TRY(fv_draft_create(file->path, &file->draft));
    return fv_draft_reserve(file->draft, file_bytes(file));
}

static fv_status commit_pb(data_file *file) {
    fv_draft_destroy(file->draft);
    file->draft = NULL;
    return fv_onnx_save_array(FV_ARRAY(file->dtype, &file->shape, file->memory), file->tensor_name, file->path);
}

const file_format pb_format = {.types = FV_TENSOR_TYPES, .open = open_pb, .create = create_pb, .commit = commit_pb};
