/* The time that the cpu backend's convolutions take on thin bands, for a pixel, over that on a whole image:
 *     bench_cpu_bands THREADS SCRATCH_KIB [NETWORK [ROWS COLUMNS]]
 * A network's layers take turns, as in a sweep, so that their weights do not stay in a core's cache. With a band's
 * shape it lists the layers. Columns are those of the finest layer; rows, or planes in a volume, are each layer's. */
#include "compute/conv.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { MOST_LAYERS = 32, LEAST_ROUNDS = 2, WHOLE_ROWS = 128, WHOLE_PLANES = 12, HUGE_PAGE = 2 << 20 };
static const double SECONDS_A_SHAPE = 0.1;

typedef struct {
    int64_t inputs, outputs, kernel, scale; /* the finest layer has `scale` times its columns */
    int64_t stride, dilation;               /* 0 for 1 */
    bool transposed, depthwise;
    int64_t sources; /* all but the first have `outputs` channels */
} layer;

typedef struct {
    const char *name;
    int axes;
    int64_t columns, strips[3]; /* of the whole, and of the bands */
    layer layers[MOST_LAYERS];
} network;

#define CONV(...)                                                                                                      \
    { .inputs = __VA_ARGS__ }
#define TWICE(...) __VA_ARGS__, __VA_ARGS__
#define UP(inputs, outputs, kernel, scale, stride) CONV(inputs, outputs, kernel, scale, stride, .transposed = true)
#define MERGE(channels, scale)                                                                                         \
    CONV(2 * (channels), channels, 3, scale, .sources = 2), CONV(channels, channels, 3, scale)
#define DILATED(channels, kernel, scale)                                                                               \
    CONV(channels, channels, kernel, scale), CONV(channels, channels, kernel, scale, 1, 5)
#define STAGE(channels, scale) DILATED(channels, 3, scale), DILATED(channels, 7, scale), DILATED(channels, 11, scale)
#define INVERTED(inputs, wide, outputs, kernel, scale, dilation)                                                       \
    CONV(inputs, wide, 1, scale), CONV(wide, wide, kernel, scale, 1, dilation, .depthwise = true),                     \
        CONV(wide, outputs, 1, scale)

/* clang-format off */
static const network networks[] = {
    {"upscaler", 2, 512, {512, 128, 48}, {CONV(3, 64, 3, 1), TWICE(TWICE(TWICE(TWICE(CONV(64, 64, 3, 1))))), CONV(64, 48, 3, 1)}},
    {"unet", 2, 1024, {1024, 512, 256}, {
        CONV(3, 32, 3, 1), CONV(32, 32, 3, 1), CONV(32, 64, 3, 2), CONV(64, 64, 3, 2), CONV(64, 128, 3, 4), CONV(128, 128, 3, 4),
        CONV(128, 256, 3, 8), CONV(256, 256, 3, 8), UP(256, 128, 2, 4, 2), MERGE(128, 4), UP(128, 64, 2, 2, 2), MERGE(64, 2),
        UP(64, 32, 2, 1, 2), MERGE(32, 1), CONV(32, 2, 1, 1)}},
    {"dense", 2, 384, {384, 128, 48}, {
        TWICE(TWICE(CONV(64, 32, 3, 1), CONV(96, 32, 3, 1, .sources = 2), CONV(128, 32, 3, 1, .sources = 3),
                    CONV(160, 32, 3, 1, .sources = 4), CONV(192, 64, 3, 1))), CONV(64, 3, 3, 1)}},
    {"deeplab", 2, 768, {768, 384, 192}, {
        CONV(3, 16, 3, 1, 2), CONV(16, 16, 3, 1, .depthwise = true), CONV(16, 16, 1, 1), INVERTED(24, 72, 24, 3, 2, 1),
        INVERTED(40, 120, 40, 5, 4, 1), INVERTED(112, 672, 112, 3, 8, 1), INVERTED(160, 960, 160, 5, 8, 2),
        CONV(960, 256, 3, 8, 1, 12), CONV(1280, 256, 1, 8), CONV(256, 256, 3, 8), CONV(256, 21, 1, 8)}},
    {"vae", 2, 512, {512, 256, 128}, {
        CONV(4, 256, 3, 4), TWICE(CONV(256, 256, 3, 4)), CONV(256, 128, 3, 2), TWICE(CONV(128, 128, 3, 2)), CONV(128, 64, 3, 1),
        TWICE(CONV(64, 64, 3, 1)), CONV(64, 3, 3, 1)}},
    {"vocoder", 1, 65536, {16384, 4096, 1024}, {
        CONV(80, 256, 7, 256), UP(256, 128, 16, 32, 8), STAGE(128, 32), UP(128, 64, 16, 4, 8), STAGE(64, 4),
        UP(64, 32, 8, 1, 4), STAGE(32, 1), CONV(32, 1, 7, 1)}},
    {"volume", 3, 128, {128, 64, 32}, {
        CONV(1, 32, 3, 1), CONV(32, 32, 3, 1), CONV(32, 64, 3, 2, 2), CONV(64, 64, 3, 2), UP(64, 32, 2, 1, 2), CONV(32, 32, 3, 1),
        CONV(32, 3, 1, 1)}},
};
/* clang-format on */

/* A layer at one shape. */
typedef struct {
    cpu_conv conv;
    float *weights, *packed, *input;
    double seconds; /* the least of any call */
} step;

static float *random_floats(int64_t count, float largest) {
    const int64_t unit = count * 2 < HUGE_PAGE ? 64 : HUGE_PAGE; /* as the library allocates */
    const size_t bytes = (size_t)cpu_round_up(count * 4 + 1, unit);
    float *values = aligned_alloc((size_t)unit, bytes);
    if (!values) abort();
    if (unit == HUGE_PAGE) madvise(values, bytes, MADV_HUGEPAGE);
    for (int64_t i = 0; i < count; i++) values[i] = largest * ((float)((uint32_t)i * 2654435761U) / 0x1p31F - 1);
    return values;
}

/* The first axis is cut, and so has no padding. */
static cpu_conv conv_of(const layer *l, int axes, int64_t rows, int64_t columns) {
    cpu_conv conv = {.window.batch = 1, .transposed = l->transposed, .inputs = l->inputs, .outputs = l->outputs};
    conv.groups = l->depthwise ? l->inputs : 1;
    conv.sources = (int)cpu_max(1, l->sources);
    for (int i = 0; i < conv.sources; i++)
        conv.source_channels[i] = i ? l->outputs : l->inputs - (conv.sources - 1) * l->outputs;
    cpu_window *w = &conv.window;
    for (int i = 0; i < CPU_AXES; i++) {
        const bool used = i >= CPU_AXES - axes, cut = i == CPU_AXES - axes;
        w->kernel[i] = used ? l->kernel : 1;
        w->stride[i] = used ? cpu_max(1, l->stride) : 1;
        w->dilation[i] = used ? cpu_max(1, l->dilation) : 1;
        w->output[i] = !used ? 1 : cut && axes > 1 ? rows : cpu_max(1, columns / l->scale);
        const int64_t halo = (w->kernel[i] - 1) * w->dilation[i];
        w->pad[i] = l->transposed ? w->kernel[i] - w->stride[i] : cut ? 0 : halo / 2;
        w->input[i] = l->transposed ? cpu_ceil_div(w->output[i] + w->pad[i], w->stride[i])
                                    : (w->output[i] - 1) * w->stride[i] + halo + 1 - 2 * w->pad[i];
    }
    return conv;
}

/* Others may share the processor with one thread, whose own time is then the better measure. */
static double now(const cpu_machine *machine) {
    struct timespec time;
    clock_gettime(machine->threads > 1 ? CLOCK_MONOTONIC : CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static const float *as_given(const void *weights, int port) {
    (void)port;
    return weights;
}

static void time_step(const cpu_machine *machine, step *s, float *output, float *scratch) {
    cpu_conv_data data = {
        .weights = as_given, .owner = s->weights, .packed = s->packed, .output = output, .scratch = scratch};
    data.epilogue = (cpu_epilogue){.bias = s->weights, .function = CPU_CLIP, .alpha = -1, .beta = 1};
    for (int64_t i = 0, first = 0; i < s->conv.sources; first += s->conv.source_channels[i++])
        data.sources[i] = s->input + first * cpu_volume(s->conv.window.input);
    const double start = now(machine);
    cpu_conv_run(machine, &s->conv, &data);
    s->seconds = fmin(s->seconds, now(machine) - start);
}

/* Each layer writes the next one's input. Returns their number. */
static int time_network(const cpu_machine *machine, const network *net, int64_t rows, int64_t columns, step *steps) {
    int64_t written = 0, scratch_floats = 0;
    int count = 0;
    for (const layer *l = net->layers; l->outputs; l++) {
        step *s = &steps[count++];
        *s = (step){conv_of(l, net->axes, rows, columns), .seconds = INFINITY};
        const int64_t depth = cpu_volume(s->conv.window.kernel) * l->inputs / s->conv.groups;
        cpu_conv_plan(machine, &s->conv);
        s->weights = random_floats(depth * l->outputs, 2 / sqrtf((float)depth));
        s->packed = random_floats(cpu_conv_pack_size(&s->conv), 0);
        cpu_conv_pack(machine, &s->conv, s->weights, s->packed);
        s->input = random_floats(cpu_max(written, cpu_volume(s->conv.window.input) * l->inputs), 1);
        written = cpu_volume(s->conv.window.output) * l->outputs;
        scratch_floats = cpu_max(scratch_floats, s->conv.scratch_floats);
    }
    float *result = random_floats(written, 0), *scratch = random_floats(scratch_floats, 0);
    const double end = now(machine) + SECONDS_A_SHAPE;
    for (int round = 0; round < LEAST_ROUNDS || now(machine) < end; round++) {
        for (int i = 0; i < count; i++)
            time_step(machine, &steps[i], i + 1 < count ? steps[i + 1].input : result, scratch);
    }
    for (step *s = steps; s < steps + count; s++) free(s->weights), free(s->packed), free(s->input);
    free(result);
    free(scratch);
    return count;
}

/* For a pixel of the finest layer. */
static double share_of(const network *net, const step *steps, int i) {
    return steps[i].seconds / (double)cpu_volume(steps[i].conv.window.output) /
           pow((double)net->layers[i].scale, net->axes);
}

static double total_of(const network *net, const step *steps, int count) {
    double total = 0;
    for (int i = 0; i < count; i++) total += share_of(net, steps, i);
    return total;
}

static void list_layers(const network *net, const step *whole, const step *band, int count) {
    for (int i = 0; i < count; i++) {
        const cpu_conv *conv = &band[i].conv;
        printf("%4d > %-4d k%-2d %5.1f%% of the whole, %7.2f ns by %-11s %7.1f us a band by %-11s on %2d (%s) %5.2f\n",
               (int)conv->inputs, (int)conv->outputs, (int)conv->window.kernel[2],
               100 * share_of(net, whole, i) / total_of(net, whole, count), 1e9 * share_of(net, whole, i),
               whole[i].conv.method->packing, 1e6 * band[i].seconds, conv->method->packing, (int)conv->threads,
               conv->sharing ? "shared" : "own", share_of(net, band, i) / share_of(net, whole, i));
    }
}

static void report(cpu_machine machine, const network *net, int64_t rows, int64_t columns) {
    static const int64_t heights[][CPU_AXES + 2] = {{1}, {1, 2, 4, 8, 16}, {1, 2, 4}};
    step whole[MOST_LAYERS], band[MOST_LAYERS];
    cpu_machine ample = machine;
    ample.scratch_floats = INT64_MAX;
    const int count = time_network(&ample, net, net->axes == 3 ? WHOLE_PLANES : WHOLE_ROWS, net->columns, whole);
    printf("%s: %.0f ns a pixel\n", net->name, 1e9 * total_of(net, whole, count));
    if (rows) {
        time_network(&machine, net, rows, columns, band);
        list_layers(net, whole, band, count);
        printf("all: %.2f\n", total_of(net, band, count) / total_of(net, whole, count));
    }
    for (int strip = 0; !rows && strip < 3; strip++) {
        printf("%7d columns", (int)net->strips[strip]);
        for (const int64_t *height = heights[net->axes - 1]; height < heights[net->axes - 1] + CPU_AXES + 2 && *height;
             height++) {
            time_network(&machine, net, *height, net->strips[strip], band);
            printf(" | %2d: %5.2f", (int)*height, total_of(net, band, count) / total_of(net, whole, count));
        }
        puts("");
    }
}

int main(int count, char **words) {
    const cpu_isa *isa = cpu_find_isa(getenv("FOVEA_CPU_ISA"));
    cpu_pool *pool = count > 2 && isa ? cpu_pool_create((int)strtol(words[1], NULL, 10)) : NULL;
    if (!pool) return (void)fputs("usage: bench_cpu_bands THREADS SCRATCH_KIB [NETWORK [ROWS COLUMNS]]\n", stderr), 2;
    const cpu_machine machine = {.isa = isa,
                                 .pool = pool,
                                 .threads = cpu_pool_size(pool),
                                 .cache_floats = cpu_cache_bytes() / (int64_t)sizeof(float),
                                 .scratch_floats = strtol(words[2], NULL, 10) * 1024 / (int64_t)sizeof(float),
                                 .trails = calloc((size_t)cpu_pool_size(pool), sizeof(cpu_trail))};
    for (const network *net = networks; net < networks + sizeof networks / sizeof *networks; net++) {
        if (count > 3 && strcmp(words[3], net->name) != 0) continue;
        report(machine, net, count > 5 ? strtol(words[4], NULL, 10) : 0, count > 5 ? strtol(words[5], NULL, 10) : 0);
    }
    free(machine.trails);
    cpu_pool_destroy(pool);
    return 0;
}
