#include "models.h"

FILE *start_model(const char *path) {
    char command[4096];
    snprintf(command, sizeof command, "'%s' --proto_path='%s' --encode=onnx.Model text.proto > '%s'", PROTOC,
             SCHEMA_FOLDER, path);
    FILE *text = popen(command, "w"); /* NOLINT(cert-env33-c): a fixed command */
    cr_assert(text);
    fputs("ir_version: 8 opsets { version: 17 } opsets { domain: 'unused.domain' version: 3 } ", text);
    return text;
}

void write_model(const char *path, const char *graph, const char *rest) {
    FILE *text = start_model(path);
    fprintf(text, "graph { %s } %s", graph, rest);
    cr_assert(pclose(text) == 0);
}

fv_status try_loading(const char *path) {
    fv_graph *graph = NULL;
    const fv_status status = fv_onnx_load(path, &graph);
    cr_assert((status == FV_OK) == (graph != NULL));
    fv_graph_destroy(graph);
    return status;
}
