/* Protobuf messages to and from files. */
#ifndef FOVEA_ONNX_MESSAGE_H
#define FOVEA_ONNX_MESSAGE_H

#include <fovea/draft.h>

#include <fovea/formats.h>
#include <onnx.pb-c.h>

enum {
    FV_ONNX_MESSAGE_LIMIT = INT32_MAX, /* bytes: protobuf's own limit */
    FV_ONNX_DEPTH_LIMIT = 32,          /* of subgraphs and function calls together */
    FV_ONNX_NEWEST_OPSET = 27,
};

/* Gives a model, a graph, a node or a tensor the doc string and the metadata of another, which it borrows. */
#define FV_ONNX_BORROW_REMARKS(target, source)                                                                         \
    ((target)->has_doc = (source)->has_doc, (target)->doc = (source)->doc,                                             \
     (target)->n_metadata = (source)->n_metadata, (target)->metadata = (source)->metadata)

/* Each part of the message comes from malloc(), so a caller may take a `bytes` field and leave NULL in its place.
 * `what`, such as "an ONNX model", is for messages. */
fv_status fv_onnx_read(const char *path, const ProtobufCMessageDescriptor *type, const char *what, void **message);
fv_status fv_onnx_unpack(const ProtobufCBinaryData *bytes, const ProtobufCMessageDescriptor *type, void **message);
void fv_onnx_free(void *message);

fv_status fv_onnx_write(const ProtobufCMessage *message, fv_draft *draft, const char *path);

#endif
