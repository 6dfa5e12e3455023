/* For the build of cmake/minimal.cmake: links the cpu backend in, and runs a network in a static arena that is a
 * fraction of its activations, which therefore makes it tile. */
#include <fovea/fovea.h>
#include <fovea/plugin.h>
#include <stdalign.h>
#include <stdio.h>

FV_BEGIN_DECLS
extern const fv_plugin fv_plugin_cpu;
FV_END_DECLS

enum { EDGE = 256 };
alignas(64) static char arena[512 << 10];
static float image[EDGE][EDGE], smooth[EDGE - 4][EDGE - 4];

/* A convolution that takes the mean of its window. */
static fv_tensor *average(fv_graph *graph, fv_tensor *x, int64_t inputs, int64_t outputs) {
    fv_tensor *weights = fv_producer(graph, NULL, FV_F32, FV_SHAPE(outputs, inputs, 3, 3));
    const fv_status status = fv_fill_constant(weights, 1.0 / (double)(9 * inputs));
    return status ? fv_graph_fail(graph, status) : fv_conv_with(graph, x, weights, NULL, NULL);
}

static fv_status run(fv_graph *graph, fv_plan **plan) {
    const fv_shape *shape = FV_SHAPE(1, 1, EDGE, EDGE);
    FV_TRY(fv_plugin_add(&fv_plugin_cpu));
    fv_tensor *features = fv_relu(graph, average(graph, fv_input(graph, "image", FV_F32, shape), 1, 16));
    fv_output(graph, "smooth", average(graph, features, 16, 1));
    FV_TRY(fv_compile(graph, FV_OPTIONS(.arena = arena, .arena_size = sizeof arena, .flags = FV_NO_SPILL), plan));
    FV_TRY(fv_plan_bind_input(*plan, NULL, FV_DATA(.dtype = FV_F32, .shape = shape, .data = image)));
    FV_TRY(fv_plan_bind_output(*plan, NULL, FV_DATA(.data = smooth)));
    return fv_plan_run(*plan);
}

int main(void) {
    for (int row = 0; row < EDGE; row++)
        for (int column = 0; column < EDGE; column++) image[row][column] = (float)(row + column);
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    const fv_status status = run(graph, &plan);
    if (status)
        (void)fprintf(stderr, "%s\n", fv_last_error());
    else
        printf("%d tiles; pixel (200, 100) is %.1f\n", (int)fv_plan_report(plan)->tiles, smooth[200][100]);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status != FV_OK;
}
