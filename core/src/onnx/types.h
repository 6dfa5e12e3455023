/* ONNX's types of values. */
#ifndef FOVEA_ONNX_TYPES_H
#define FOVEA_ONNX_TYPES_H

#include "onnx/message.h"

/* A type followed by what it holds, as for fv_tensor_declare_contents(). */
typedef struct fv_onnx_chain {
    fv_dtype types[1 + FV_MOST_CONTENTS + 1];
} fv_onnx_chain;

/* Refuses, by name, an ONNX element type that Fovea does not have. */
fv_status fv_onnx_check_dtype(int64_t dtype);

/* An array without data: FV_NO_DTYPE, rank -1 and FV_DYNAMIC where `type`, which may be NULL, does not say. */
fv_status fv_onnx_decode_type(const Onnx__Type *type, fv_array *declared);
/* It ends early where the file does not say. */
fv_status fv_onnx_decode_chain(const Onnx__Type *type, fv_onnx_chain *chain);
/* The same from a packed Type. */
fv_status fv_onnx_unpack_chain(const ProtobufCBinaryData *bytes, fv_onnx_chain *chain);

enum { FV_ONNX_CHAIN_BYTES = 64 };
/* Packs the Type of a chain, with no shapes, and gives its size. */
size_t fv_onnx_pack_chain(const fv_dtype types[], uint8_t bytes[FV_ONNX_CHAIN_BYTES]);

#endif
