/* A build without protobuf-c keeps the same interface. */
#include <fovea/formats.h>

#ifndef FOVEA_ONNX
static fv_status refuse(const char *path) {
    return fv_fail(FV_ERROR_UNSUPPORTED, "'%s': this build of Fovea has no ONNX support", path);
}

fv_status fv_onnx_load(const char *path, fv_graph **graph) {
    *graph = NULL;
    return refuse(path);
}

fv_status fv_onnx_load_memory(const void *bytes, size_t size, fv_graph **graph) {
    (void)bytes;
    (void)size;
    return fv_onnx_load("the model given as bytes", graph);
}

fv_status fv_onnx_save(const fv_graph *graph, const char *path) {
    (void)graph;
    return refuse(path);
}

fv_status fv_onnx_load_array(const char *path, fv_array *array) {
    *array = (fv_array){0};
    return refuse(path);
}

fv_status fv_onnx_save_array(const fv_array *array, const char *name, const char *path) {
    (void)array;
    (void)name;
    return refuse(path);
}
#endif
