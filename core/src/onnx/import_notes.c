/* What the file says that the graph has no use for is kept for the exporter, as messages that hold nothing else: a
 * Model for a graph, a Node for a node or a weight, and a Value for a tensor or an output. */
#include "onnx/import.h"

static fv_status keep(const ProtobufCMessage *message, fv_blob **notes) {
    fv_blob_release(*notes);
    *notes = NULL;
    FV_TRY(fv_blob_allocate(protobuf_c_message_get_packed_size(message), notes));
    protobuf_c_message_pack(message, (*notes)->data);
    return FV_OK;
}

fv_status fv_onnx_note_value(const Onnx__Value *value, fv_blob **notes) { return keep(&value->base, notes); }

fv_status fv_onnx_note_graph(const Onnx__Model *model, const Onnx__Graph *message, fv_graph *graph) {
    Onnx__Graph inner = ONNX__GRAPH__INIT;
    FV_ONNX_BORROW_REMARKS(&inner, message);
    inner.name = message->name;
    inner.n_quantizations = message->n_quantizations;
    inner.quantizations = message->quantizations;

    Onnx__Model notes = model ? *model : (Onnx__Model)ONNX__MODEL__INIT;
    notes.base.n_unknown_fields = 0;
    notes.n_opsets = notes.n_functions = 0;
    notes.graph = &inner;
    return keep(&notes.base, &graph->notes);
}

fv_status fv_onnx_note_weights(const Onnx__Tensor *tensor, fv_node *producer) {
    Onnx__Node notes = ONNX__NODE__INIT;
    FV_ONNX_BORROW_REMARKS(&notes, tensor);
    return notes.has_doc || notes.n_metadata ? keep(&notes.base, &producer->notes) : FV_OK;
}

fv_status fv_onnx_note_node(const Onnx__Node *message, fv_node *node) {
    Onnx__Attribute attributes[FV_ONNX_ATTRIBUTE_LIMIT], *list[FV_ONNX_ATTRIBUTE_LIMIT];
    Onnx__Node notes = ONNX__NODE__INIT;
    FV_ONNX_BORROW_REMARKS(&notes, message);
    notes.attributes = list;
    for (size_t i = 0; i < message->n_attributes; i++) {
        if (!message->attributes[i]->has_doc) continue;
        onnx__attribute__init(&attributes[i]);
        attributes[i].name = message->attributes[i]->name;
        attributes[i].has_doc = true;
        attributes[i].doc = message->attributes[i]->doc;
        list[notes.n_attributes++] = &attributes[i];
    }
    return notes.has_doc || notes.n_metadata || notes.n_attributes ? keep(&notes.base, &node->notes) : FV_OK;
}
