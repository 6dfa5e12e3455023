/* How much of a tile's transfers a GPU backend hides behind the other tiles' work: bench_overlap BACKEND...
 * The layers are pointwise, so that tiles recompute nothing, and the streams do nothing, so that the host keeps up. */
#include <fovea/fovea.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { CHANNELS = 32, HIDDEN = 256, LAYERS = 3, HEIGHT = 256, WIDTH = 512, TILES = 64, RUNS = 9 };

static void check(fv_status status) {
    if (status == FV_OK) return;
    (void)fprintf(stderr, "%s\n", fv_last_error());
    exit(1);
}

static fv_plan *compile(const fv_shape *shape, const fv_options *options) {
    static float zeros[HIDDEN * HIDDEN];
    fv_graph *graph = fv_graph_create();
    fv_tensor *y = fv_input(graph, "x", FV_F32, shape);
    for (int layer = 0; layer <= LAYERS; layer++) {
        const fv_shape *filters = FV_SHAPE(layer < LAYERS ? HIDDEN : CHANNELS, layer > 0 ? HIDDEN : CHANNELS, 1, 1);
        fv_tensor *weights = fv_constant(graph, NULL, FV_ARRAY(FV_F32, filters, zeros));
        y = fv_relu(graph, fv_conv_with(graph, y, weights, NULL, NULL));
    }
    fv_output(graph, "y", y);
    fv_plan *plan = NULL;
    check(fv_compile(graph, options, &plan));
    fv_graph_destroy(graph);
    return plan;
}

static double fastest_ms(fv_plan *plan, const fv_data *input, const fv_data *output) {
    double least = 0;
    check(fv_plan_bind_input(plan, "x", input));
    check(fv_plan_bind_output(plan, "y", output));
    for (int run = 0; run < RUNS; run++) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        check(fv_plan_run(plan));
        clock_gettime(CLOCK_MONOTONIC, &end);
        const double ms = (double)(end.tv_sec - start.tv_sec) * 1e3 + (double)(end.tv_nsec - start.tv_nsec) * 1e-6;
        if (run == 0 || ms < least) least = ms;
    }
    return least;
}

static double one_tile_ms(const char *backend, fv_buffer_kind kind) {
    const fv_shape *shape = FV_SHAPE(1, CHANNELS, HEIGHT, WIDTH);
    fv_plan *plan = compile(shape, FV_OPTIONS(.backend = backend));
    fv_buffer *buffers[2];
    fv_data ends[2];
    for (int i = 0; i < 2; i++) {
        check(fv_buffer_create(plan, kind, (size_t)fv_shape_count(shape) * sizeof(float), &buffers[i]));
        void *data = fv_buffer_data(buffers[i]);
        ends[i] = *FV_DATA(.dtype = FV_F32, .shape = shape, .data = data, .buffer = data ? NULL : buffers[i]);
    }
    const double ms = fastest_ms(plan, &ends[0], &ends[1]);
    for (int i = 0; i < 2; i++) fv_buffer_destroy(buffers[i]);
    fv_plan_destroy(plan);
    return ms;
}

static fv_status ignore_box(void *user, const fv_region *box, void *dense) {
    (void)user, (void)box, (void)dense;
    return FV_OK;
}

static double tiled_ms(const char *backend) {
    const fv_shape *shape = FV_SHAPE(1, CHANNELS, (int64_t)TILES * HEIGHT, WIDTH);
    const fv_data *stream = FV_DATA(.dtype = FV_F32, .shape = shape, .stream = ignore_box);
    fv_plan *plan = compile(shape, FV_OPTIONS(.backend = backend, FV_TILE(HEIGHT, WIDTH)));
    const double ms = fastest_ms(plan, stream, stream);
    fv_plan_destroy(plan);
    return ms / TILES;
}

int main(int count, char **words) {
    puts("| A tile, ms | On the device | Alone, host to host | One of 64, host to host |\n|---|--:|--:|--:|");
    for (int i = 1; i < count; i++) {
        const double resident = one_tile_ms(words[i], FV_BUFFER_DEVICE);
        const double alone = one_tile_ms(words[i], FV_BUFFER_PINNED);
        printf("| %s | %.2f | %.2f | %.2f |\n", words[i], resident, alone, tiled_ms(words[i]));
    }
    return 0;
}
