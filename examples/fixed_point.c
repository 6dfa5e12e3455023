/* An int8 convolution whose result has the same bits on every backend.
 *
 *     fixed_point [BACKEND]      prints 4 2 -3 -5 */
#include <fovea/fovea.h>

#include <stdio.h>

static fv_status build(fv_graph *graph) {
    static const int8_t filter[] = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    const int64_t bit_shift = 8;
    int64_t scale = 0;
    FV_TRY(fv_fixed_point_scale(0.1, bit_shift, &scale));

    fv_tensor *x = fv_input(graph, "x", FV_I8, FV_SHAPE(1, 2, 2, 1));
    fv_tensor *filters = fv_constant(graph, "filters", FV_ARRAY(FV_I8, FV_SHAPE(1, 3, 3, 1), filter));
    const fv_fixed_point_conv_attrs *attrs =
        FV_ATTRS(fixed_point_conv, .layout = FV_NHWC, .pads = FV_INTS(1, 1, 1, 1), .signal_bias = 3, .filter_bias = -1,
                 .output_bias = -10, .scale = scale, .bit_shift = bit_shift);
    fv_output(graph, "y", fv_fixed_point_conv(graph, x, filters, NULL, attrs));
    return fv_graph_status(graph);
}

/* The filters go to the device once. The signal and the result share pinned memory, which it copies at full speed. */
static fv_status convolve(fv_plan *plan, const fv_buffer *pinned) {
    int8_t *x = fv_buffer_data(pinned);
    int8_t *y = x + 4;
    for (int i = 0; i < 4; i++) x[i] = (int8_t)(i + 1);
    FV_TRY(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_I8, .shape = FV_SHAPE(1, 2, 2, 1), .data = x)));
    FV_TRY(fv_plan_bind_output(plan, "y", FV_DATA(.data = y)));
    FV_TRY(fv_plan_run(plan));
    printf("%d %d %d %d\n", y[0], y[1], y[2], y[3]);
    return FV_OK;
}

int main(int argc, char **argv) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_buffer *pinned = NULL;
    const bool failed = build(graph) || fv_compile(graph, FV_OPTIONS(.backend = argc > 1 ? argv[1] : "cpu"), &plan) ||
                        fv_buffer_create(plan, FV_BUFFER_PINNED, 8, &pinned) || convolve(plan, pinned);
    if (failed) (void)fprintf(stderr, "%s\n", fv_last_error());
    fv_buffer_destroy(pinned);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return failed;
}
