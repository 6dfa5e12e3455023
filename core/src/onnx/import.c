#include "onnx/import.h"

#include "formats/io.h"

static fv_status import_model(fv_onnx_import *import, const Onnx__Model *model) {
    FV_REQUIRE(model->graph, "it holds no graph: the file is truncated or not an ONNX model");
    FV_REQUIRE(model->n_opsets > 0 || model->ir_version < 3, "it names no opset: the file is truncated or damaged");
    FV_TRY(fv_onnx_index_functions(import, model));
    const fv_onnx_scope scope = {.import = import, .opset_count = model->n_opsets, .opsets = model->opsets};
    int inputs = 0;
    const fv_status status = fv_onnx_import_graph(scope, model->graph, import->root, &inputs);
    FV_TRY(status == FV_ERROR_UNSUPPORTED ? fv_onnx_refuse_with_missing(import, model) : status);
    return fv_onnx_note_graph(model, model->graph, import->root);
}

/* Frees the model. */
static fv_status make_graph(fv_onnx_import *import, void *model, fv_graph **graph) {
    import->root = fv_graph_create();
    const fv_status status = import->root ? import_model(import, model) : fv_out_of_memory();
    fv_onnx_forget_functions(import);
    fv_onnx_forget_files(&import->files);
    fv_onnx_free(model);
    if (status == FV_OK)
        *graph = import->root;
    else
        fv_graph_destroy(import->root);
    return status;
}

fv_status fv_onnx_load(const char *path, fv_graph **graph) {
    *graph = NULL;
    void *model = NULL;
    fv_onnx_import import = {.files.path = path};
    FV_TRY(fv_onnx_read_model(&import.files, &model));
    const fv_status status = make_graph(&import, model, graph);
    return status == FV_OK ? FV_OK : fv_fail(status, "'%s': %s", path, fv_last_error());
}

fv_status fv_onnx_load_memory(const void *bytes, size_t size, fv_graph **graph) {
    *graph = NULL;
    void *model = NULL;
    FV_REQUIRE(size > 0 && size <= FV_ONNX_MESSAGE_LIMIT, "the model given as bytes is empty, or over ONNX's 2 GiB");
    fv_status status = fv_onnx_unpack(&(ProtobufCBinaryData){size, (uint8_t *)bytes}, &onnx__model__descriptor, &model);
    const char *kind = status == FV_ERROR_INVALID ? fv_recognize_file(bytes, size) : NULL;
    FV_REQUIRE(!kind, "the model given as bytes is not an ONNX model: it is %s", kind);
    if (status == FV_OK) status = make_graph(&(fv_onnx_import){0}, model, graph);
    return status == FV_OK ? FV_OK : fv_fail(status, "the model given as bytes: %s", fv_last_error());
}
