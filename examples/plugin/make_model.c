/* Writes a model that uses the plugin's operator, and an input for it. Run it with FOVEA_PLUGIN_PATH set. */
#include "box_blur.h"

#include <fovea/fovea.h>
#include <stdio.h>

enum { ROWS = 60, COLUMNS = 90 };

static fv_status save(fv_graph *graph, const char *model, const char *input) {
    static float image[ROWS * COLUMNS];
    for (int i = 0; i < ROWS * COLUMNS; i++) image[i] = (float)(i * 37 % 101 - 50);
    const fv_shape *shape = FV_SHAPE(1, 1, ROWS, COLUMNS);
    fv_tensor *x = fv_relu(graph, fv_input(graph, "image", FV_F32, shape));
    fv_output(graph, "blurred", fv_apply(graph, "BoxBlur", FV_ATTRS(box_blur, .radius = 2), FV_INPUTS(x)));
    FV_TRY(fv_onnx_save(graph, model));
    return fv_onnx_save_array(FV_ARRAY(FV_F32, shape, image), "image", input);
}

int main(int argc, char **argv) {
    fv_graph *graph = fv_graph_create();
    const fv_status status = argc == 3 ? save(graph, argv[1], argv[2])
                                       : fv_fail(FV_ERROR_INVALID, "usage: make_blur_model MODEL.onnx INPUT.pb");
    if (status) (void)fprintf(stderr, "%s\n", fv_last_error());
    fv_graph_destroy(graph);
    return status != FV_OK;
}
