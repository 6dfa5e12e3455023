/* Does at once, on several threads, all that the headers allow: the registrar's first use, and then reading, copying,
 * saving, compiling and running one graph. */
#include <fovea/fovea.h>
#include <fovea/plugin.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 4, CHANNELS = 16, EDGE = 40, ELEMENTS = CHANNELS * EDGE * EDGE, RUNS = 3 };

static const fv_shape *const shape = FV_SHAPE(1, CHANNELS, EDGE, EDGE);
static const fv_options *const options[THREADS] = {
    FV_OPTIONS(.threads = 3),
    FV_OPTIONS(.threads = 2, FV_TILE(16, 24)),
    FV_OPTIONS(.threads = 2, .memory = 96 << 10),
    FV_OPTIONS(.backend = "reference", .flags = FV_PROFILE),
};
static float image[ELEMENTS], results[THREADS][ELEMENTS];
static fv_graph *shared;
static pthread_barrier_t barrier;

FV_PLUGIN(registrar) { return fv_register_backend(registrar, FV_BACKEND(.name = "late")); }

static fv_status build(fv_graph *g) {
    const fv_conv_attrs *same = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER);
    fv_tensor *x = fv_input(g, "x", FV_F32, shape);
    fv_tensor *y = fv_relu(g, fv_batch_norm(g, fv_conv(g, x, 2 * CHANNELS, same), NULL));
    y = fv_conv_depthwise(g, y, FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
    y = fv_instance_norm(g, fv_conv(g, y, CHANNELS, FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))), NULL);
    y = fv_mul(g, y, fv_sigmoid(g, fv_global_average_pool(g, x)));
    fv_output(g, "y", fv_softmax(g, fv_add(g, x, y), FV_ATTRS(softmax, .axis = 1)));
    FV_TRY(fv_graph_fill(g, 1));
    return fv_graph_infer(g);
}

static fv_status read_shared(int index) {
    const fv_tensor *x = fv_graph_input(shared, 0), *y = fv_graph_output(shared, 0);
    const fv_region whole = fv_region_whole(shape);
    fv_field_summary *summary = NULL;
    fv_graph *copy = NULL, *loaded = NULL, *tiled = NULL;
    fv_region box;
    char path[32];
    snprintf(path, sizeof path, "concurrent_%d.onnx", index);
    const bool failed = fv_receptive_field(y, &whole, x, &box) || fv_influence(x, &whole, y, &box) ||
                        fv_field_summary_create(x, &summary) || fv_graph_clone(shared, FV_SHARE_WEIGHTS, &copy) ||
                        fv_optimize(copy) || fv_onnx_save(shared, path) || fv_onnx_load(path, &loaded) ||
                        fv_graph_create_tiled(shared, options[1], &tiled);
    fv_field_summary_destroy(summary);
    fv_graph_destroy(copy);
    fv_graph_destroy(loaded);
    fv_graph_destroy(tiled);
    remove(path);
    return failed ? FV_ERROR_INVALID : FV_OK;
}

static fv_status run(fv_plan *plan, float result[]) {
    FV_TRY(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = shape, .data = image)));
    FV_TRY(fv_plan_bind_output(plan, "y", FV_DATA(.data = result)));
    for (int i = 0; i < RUNS; i++) FV_TRY(fv_plan_run(plan));
    return FV_OK;
}

static void require(fv_status status) {
    if (!status) return;
    (void)fprintf(stderr, "%s\n", fv_last_error());
    _Exit(1);
}

static void *work(void *result) {
    const int index = (int)((float(*)[ELEMENTS])result - results);
    fv_graph *own = fv_graph_create();
    fv_plan *plan = NULL;
    require(build(own));
    if (index == 0) shared = own;
    pthread_barrier_wait(&barrier);
    require(fv_plugin_add(&FV_PLUGIN_SYMBOL));
    require(read_shared(index));
    require(fv_compile(shared, options[index], &plan));
    pthread_barrier_wait(&barrier);
    fv_graph_destroy(own); /* while the plans still share its weights */
    require(run(plan, result));
    fv_plan_destroy(plan);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < ELEMENTS; i++) image[i] = sinf((float)i);
    pthread_barrier_init(&barrier, NULL, THREADS);
    for (int i = 0; i < THREADS; i++)
        if (pthread_create(&threads[i], NULL, work, results[i])) return 1;
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    const float *want = results[THREADS - 1];
    for (int i = 0; i < THREADS - 1; i++)
        for (int k = 0; k < ELEMENTS; k++)
            if (!(want[k] > 0 && fabsf(results[i][k] - want[k]) < 1e-4F))
                require(fv_fail(FV_ERROR_INVALID, "plan %d gave %g for %g", i, results[i][k], want[k]));
    return 0;
}
