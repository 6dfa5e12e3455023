/* Builds a depthwise network on the caller's weights, asks what a pixel depends on, and runs it tile by tile. */
#include <fovea/fovea.h>
#include <stdio.h>

enum { CHANNELS = 2, EDGE = 100 };
static float image[CHANNELS][EDGE][EDGE], features[CHANNELS][EDGE][EDGE];
static const float filters[CHANNELS][9] = {{1, 2, 1, 2, 4, 2, 1, 2, 1}, {-1, 0, 1, -2, 0, 2, -1, 0, 1}};

static fv_status run(fv_graph *graph, fv_plan **plan) {
    image[0][32][32] = 1;
    const fv_shape *shape = FV_SHAPE(1, CHANNELS, EDGE, EDGE);
    const fv_conv_depthwise_attrs *same = FV_ATTRS(conv_depthwise, .auto_pad = FV_SAME_UPPER);
    fv_tensor *x = fv_input(graph, "image", FV_F32, shape);
    fv_tensor *weights = fv_constant(graph, "filters", FV_ARRAY(FV_F32, FV_SHAPE(CHANNELS, 1, 3, 3), filters));
    fv_tensor *y = fv_relu(graph, fv_conv_depthwise_with(graph, x, weights, NULL, same));
    y = fv_output(graph, "features", fv_conv_depthwise_with(graph, y, weights, NULL, same));
    FV_TRY(fv_graph_status(graph));

    fv_region field;
    FV_TRY(fv_receptive_field(y, FV_REGION({0, 1}, {0, 1}, {32, 33}, {32, 33}), x, &field));
    printf("pixel (32, 32) of channel 0 reads %s\n", fv_region_text(&field).text);

    FV_TRY(fv_compile(graph, FV_OPTIONS(FV_TILE(32, 32)), plan));
    FV_TRY(fv_plan_bind_input(*plan, "image", FV_DATA(.dtype = FV_F32, .shape = shape, .data = image)));
    FV_TRY(fv_plan_bind_output(*plan, "features", FV_DATA(.data = features)));
    FV_TRY(fv_plan_run(*plan));
    printf("it is %g, from %d tiles\n", features[0][32][32], (int)fv_plan_report(*plan)->tiles);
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
