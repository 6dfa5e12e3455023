/* Runs MobileNetV2 on the accelerator, whose memory holds the weights but not the activations of a whole image. */
#include "device.h"
#include "mobilenet.h"

#include <fovea/plugin.h>
#include <stdio.h>

enum { EDGE = 224 };

static fv_status run(fv_graph *graph, fv_plan **plan) {
    static float image[3 * EDGE * EDGE];
    for (size_t i = 0; i < FV_COUNT(image); i++) image[i] = (float)(i % 251) / 251;
    const fv_shape *shape = FV_SHAPE(1, 3, EDGE, EDGE);
    FV_TRY(fv_plugin_add(&fv_plugin_entry));
    FV_TRY(mobilenet_build(graph, shape));
    FV_TRY(fv_compile(graph, FV_OPTIONS(.backend = "accelerator,cpu"), plan));
    FV_TRY(fv_plan_bind_input(*plan, "image", FV_DATA(.dtype = FV_F32, .shape = shape, .data = image)));
    FV_TRY(fv_plan_run(*plan));

    for (int i = 0; fv_plan_stage(*plan, i); i++) {
        const fv_stage_info *stage = fv_plan_stage(*plan, i);
        printf("%s: %d nodes in %d tiles\n", stage->name, (int)stage->nodes, (int)stage->tiles);
    }
    printf("at most %ju of %d bytes on the device\n", (uintmax_t)device_count().most_allocated, DEVICE_CAPACITY);
    return FV_OK;
}

int main(void) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    const fv_status status = run(graph, &plan);
    if (status) (void)fprintf(stderr, "%s\n", fv_last_error());
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status != FV_OK;
}
