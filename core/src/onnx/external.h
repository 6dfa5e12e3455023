/* Weights that lie in files beside the model. */
#ifndef FOVEA_ONNX_EXTERNAL_H
#define FOVEA_ONNX_EXTERNAL_H

#include "onnx/message.h"

typedef struct fv_onnx_files {
    const char *path; /* of the model: external data must be in its folder */
    struct fv_onnx_file *seen;
    double stored, read; /* bytes in the files so far, and bytes taken from them */
} fv_onnx_files;

/* The data is the caller's to free(), also on failure. */
fv_status fv_onnx_read_external(const Onnx__Tensor *tensor, fv_onnx_files *files, size_t bytes, void **data);
void fv_onnx_forget_files(fv_onnx_files *files);

#endif
