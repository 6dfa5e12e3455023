/* ONNX tensors as arrays. */
#ifndef FOVEA_ONNX_TENSOR_H
#define FOVEA_ONNX_TENSOR_H

#include "onnx/external.h"

enum { FV_ONNX_STRING = 8 };

/* Refuses, by name, an ONNX element type that Fovea does not have. */
fv_status fv_onnx_check_dtype(int64_t dtype);

/* An array without data: FV_NO_DTYPE, rank -1 and FV_DYNAMIC where `type`, which may be NULL, does not say. */
fv_status fv_onnx_decode_type(const Onnx__Type *type, fv_array *declared);

/* The data is the caller's, to free(). With `take`, the message may lose its bytes, which saves a copy. */
fv_status fv_onnx_decode_tensor(Onnx__Tensor *tensor, bool take, fv_onnx_files *files, fv_array *array);

/* The message borrows the name, and the array's shape and data. */
fv_status fv_onnx_encode_tensor(const fv_array *array, const char *name, Onnx__Tensor *tensor);

#endif
