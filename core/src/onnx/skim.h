/* protobuf-c copies all that it reads. So a large model is first skimmed: in a copy of it, the bytes of each large
 * weight give way to `raw_offset` and `raw_length`, which say where they are in the file. */
#ifndef FOVEA_ONNX_SKIM_H
#define FOVEA_ONNX_SKIM_H

#include "onnx/message.h"
#include "tensor/mapping.h"

/* Gives the length of the copy, and writes it unless `copy` is NULL, but never past `room`. 0 if no weight is large, or
 * if the model is damaged. The pages of `file`, which may be NULL, are dropped on the way. */
size_t fv_onnx_skim(const ProtobufCBinaryData *model, const fv_mapping *file, uint8_t *copy, size_t room);

#endif
