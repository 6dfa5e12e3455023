/* Weights that lie in files beside the model. */
#ifndef FOVEA_ONNX_EXTERNAL_H
#define FOVEA_ONNX_EXTERNAL_H

#include "onnx/message.h"
#include "tensor/blob.h"

/* A smaller model is read whole, and so does not depend on its files once it is loaded. */
enum { FV_ONNX_LEAST_MAPPED = 16 << 20 };

typedef struct fv_onnx_files {
    const char *path; /* of the model: external data must be in its folder */
    struct fv_onnx_file *seen;
    double stored, read; /* bytes in the files so far, and bytes taken from them */
    fv_mapping *own;     /* the model's file, if it has been skimmed */
    uint64_t own_used;   /* where the last weight in it ended */
} fv_onnx_files;

/* The data is the caller's to free(), also on failure. */
fv_status fv_onnx_read_external(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, void **data);
/* The same as a blob, which is mapped unless the files so far are small. It is the caller's, also on failure. */
fv_status fv_onnx_map_external(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, size_t element,
                               fv_blob **value);
void fv_onnx_forget_files(fv_onnx_files *files);

#endif
