#include "onnx/import.h"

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

fv_status fv_onnx_load(const char *path, fv_graph **graph) {
    *graph = NULL;
    void *model = NULL;
    fv_onnx_import import = {.files.path = path};
    FV_TRY(fv_onnx_read_model(&import.files, &model));
    import.root = fv_graph_create();
    const fv_status status = import.root ? import_model(&import, model) : fv_out_of_memory();
    fv_onnx_forget_functions(&import);
    fv_onnx_forget_files(&import.files);
    fv_onnx_free(model);
    if (status != FV_OK) {
        fv_graph_destroy(import.root);
        return fv_fail(status, "'%s': %s", path, fv_last_error());
    }
    *graph = import.root;
    return FV_OK;
}
