/* ONNX tensors as arrays. */
#ifndef FOVEA_ONNX_TENSOR_H
#define FOVEA_ONNX_TENSOR_H

#include "onnx/external.h"
#include "onnx/types.h"

/* The data is the caller's, to free(). With `take`, the message may lose its bytes, which saves a copy. */
fv_status fv_onnx_decode_tensor(Onnx__Tensor *tensor, bool take, fv_onnx_files *files, fv_array *array);

/* The message borrows the name, and the array's shape and data. Data that files keep in another form is in
 * `converted` instead, which the caller frees after the message. */
fv_status fv_onnx_encode_tensor(const fv_array *array, const char *name, Onnx__Tensor *tensor, void **converted);

#endif
