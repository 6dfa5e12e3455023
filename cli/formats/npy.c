/* NumPy arrays: the file is its own store. */
#include "file.h"

static fv_status open_npy(data_file *file) {
    fv_array header;
    FV_TRY(fv_npy_open(file->source, &header, &file->npy));
    file->dtype = header.dtype;
    file->shape = header.shape;
    return FV_OK;
}

static fv_status create_npy(data_file *file) {
    return fv_npy_create(file->path, file->dtype, &file->shape, &file->npy);
}

static fv_status commit_npy(data_file *file) { return fv_npy_commit(file->npy); }

const file_format npy_format = {
    .types = FV_COMMON_TYPES | FV_TYPE(FV_STRING), .open = open_npy, .create = create_npy, .commit = commit_npy};
