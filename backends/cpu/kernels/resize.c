/* Resize of up to three neighbouring axes. What follows them are the channels, of which there may be one. */
#include "kernels/kernels.h"

#include <string.h>

enum { STRIP = 128, MOST_LINES = 64, MOST_TAPS = 8, MOST_PIXELS = 64, TAP_WORK = 6, PIXEL_WORK = 100 };

typedef struct {
    const cpu_isa *isa;
    fv_resize_axis axes[CPU_AXES];
    int64_t images, channels;
    int64_t band; /* lines in a block */
    const float *input;
    float *output;
} resizing;

/* The inputs of one output along an axis. */
typedef struct {
    int64_t count;
    int64_t indices[MOST_TAPS];
    float weights[MOST_TAPS];
} taps;

static fv_status describe(const fv_node *node, resizing *resize) {
    const fv_shape *shape = fv_input_shape(node, 0);
    int64_t end = shape->rank, pixels = 1;
    REFUSE_UNLESS(((const fv_resize_attrs *)fv_node_attrs(node))->coordinate_transformation_mode !=
                      FV_TF_CROP_AND_RESIZE,
                  "it may extrapolate");
    while (end > 0 && fv_node_resize_axis(node, end - 1).unchanged) end--;
    for (int64_t axis = 0; axis < end - CPU_AXES; axis++)
        REFUSE_UNLESS(fv_node_resize_axis(node, axis).unchanged, "its axes are far apart");
    for (int64_t i = 0, axis = end - CPU_AXES; i < CPU_AXES; i++, axis++) {
        resize->axes[i] =
            axis < 0 ? (fv_resize_axis){.input = 1, .output = 1, .unchanged = true} : fv_node_resize_axis(node, axis);
        if (resize->axes[i].unchanged) resize->axes[i].taps = 1;
        REFUSE_UNLESS(resize->axes[i].taps <= MOST_TAPS, "its filter is wide");
        pixels *= resize->axes[i].taps;
    }
    REFUSE_UNLESS(pixels <= MOST_PIXELS, "its filter is large");
    resize->images = fv_shape_product(shape, 0, cpu_max(0, end - CPU_AXES));
    resize->channels = fv_shape_product(shape, end, shape->rank);
    return FV_OK;
}

static fv_status supports(const fv_node *node) { return describe(node, &(resizing){0}); }

static fv_status prepare(fv_call *call) {
    CREATE_STATE(resizing, resize, call);
    resize->isa = cpu_machine_of(call)->isa;
    return describe(fv_call_node(call), resize);
}

static taps taps_at(const fv_resize_axis *axis, int64_t position) {
    taps result = {axis->taps, {position}, {1}};
    double weights[MOST_TAPS];
    if (axis->unchanged) return result;
    fv_resize_taps(axis, position, result.indices, weights);
    for (int64_t i = 0; i < result.count; i++) result.weights[i] = (float)weights[i];
    return result;
}

/* The input rows that a row of outputs reads. */
typedef struct {
    int64_t count;
    const float *starts[MOST_PIXELS];
    float weights[MOST_PIXELS];
    int64_t slots[MOST_PIXELS]; /* different for different rows, and the same for one while lines go on reading it */
} rows;

/* With one channel, input rows are resized across first, and kept for the lines that follow. */
typedef struct {
    const float *starts[MOST_PIXELS];
    float values[MOST_PIXELS][STRIP];
} row_cache;

static void list_rows(const resizing *resize, int64_t line, rows *list) {
    const fv_resize_axis *axes = resize->axes;
    int64_t plane = line / axes[1].output, image = plane / axes[0].output;
    taps deep = taps_at(&axes[0], plane % axes[0].output), down = taps_at(&axes[1], line % axes[1].output);
    list->count = 0;
    for (int64_t z = 0; z < deep.count; z++) {
        for (int64_t y = 0; y < down.count; y++) {
            int64_t row = (image * axes[0].input + deep.indices[z]) * axes[1].input + down.indices[y];
            list->starts[list->count] = resize->input + row * axes[2].input * resize->channels;
            list->slots[list->count] = z * down.count + down.indices[y] % down.count;
            list->weights[list->count++] = deep.weights[z] * down.weights[y];
        }
    }
}

static void resize_pixel(const resizing *resize, const rows *from, const taps *across, float *output) {
    const float *pixels[MOST_PIXELS];
    float weights[MOST_PIXELS];
    int64_t count = 0;
    for (int64_t row = 0; row < from->count; row++) {
        for (int64_t x = 0; x < across->count; x++) {
            pixels[count] = from->starts[row] + across->indices[x] * resize->channels;
            weights[count++] = from->weights[row] * across->weights[x];
        }
    }
    resize->isa->blend(pixels, weights, count, resize->channels, output);
}

/* Inlined with a constant `count` of taps. */
static inline __attribute__((always_inline)) void resize_values(const float *input, const taps *across, int64_t count,
                                                                int64_t columns, float *output) {
    for (int64_t x = 0; x < columns; x++) {
        float sum = input[across[x].indices[0]] * across[x].weights[0];
        _Pragma("GCC unroll 4") for (int64_t i = 1; i < count; i++) sum +=
            input[across[x].indices[i]] * across[x].weights[i];
        output[x] = sum;
    }
}

static void resize_across(const float *input, const taps *across, int64_t columns, float *output) {
    switch (across->count) {
    case 1: resize_values(input, across, 1, columns, output); break;
    case 2: resize_values(input, across, 2, columns, output); break;
    case 4: resize_values(input, across, 4, columns, output); break;
    default: resize_values(input, across, across->count, columns, output);
    }
}

static void resize_strip(const resizing *resize, const rows *from, const taps *across, int64_t columns,
                         row_cache *cache, float *output) {
    if (resize->channels > 1) {
        for (int64_t x = 0; x < columns; x++) resize_pixel(resize, from, &across[x], output + x * resize->channels);
        return;
    }
    const float *resized[MOST_PIXELS];
    for (int64_t row = 0; row < from->count; row++) {
        const int64_t slot = from->slots[row];
        if (cache->starts[slot] != from->starts[row])
            resize_across(from->starts[row], across, columns, cache->values[slot]);
        cache->starts[slot] = from->starts[row];
        resized[row] = cache->values[slot];
    }
    resize->isa->blend(resized, from->weights, from->count, columns, output);
}

static int64_t line_count(const resizing *resize) {
    return resize->images * resize->axes[0].output * resize->axes[1].output;
}

/* A block is a strip of columns, whose taps are worked out once, by a band of lines. */
static void resize_blocks(const void *context, int64_t begin, int64_t end, int worker) {
    const resizing *resize = context;
    const int64_t width = resize->axes[2].output, strips = cpu_ceil_div(width, STRIP);
    taps across[STRIP];
    rows from;
    row_cache cache;
    (void)worker;
    for (int64_t block = begin; block < end; block++) {
        int64_t left = block % strips * STRIP, columns = cpu_min(STRIP, width - left),
                top = block / strips * resize->band;
        for (int64_t x = 0; x < columns; x++) across[x] = taps_at(&resize->axes[2], left + x);
        memset(cache.starts, 0, sizeof cache.starts);
        for (int64_t line = top; line < cpu_min(top + resize->band, line_count(resize)); line++) {
            float *output = resize->output + (line * width + left) * resize->channels;
            list_rows(resize, line, &from);
            resize_strip(resize, &from, across, columns, &cache, output);
        }
    }
}

static fv_status run(const fv_call *call) {
    resizing resize = *(const resizing *)fv_call_state(call);
    resize.input = fv_call_input(call, 0);
    resize.output = fv_call_output(call, 0);
    const cpu_machine *machine = cpu_machine_of(call);
    const int64_t width = resize.axes[2].output, strips = cpu_ceil_div(width, STRIP);
    resize.band = cpu_min(MOST_LINES, line_count(&resize) * strips / (2 * machine->threads) + 1);
    int64_t work =
        resize.axes[0].taps * resize.axes[1].taps * resize.axes[2].taps * resize.channels * TAP_WORK + PIXEL_WORK;
    cpu_for_ranges(machine, cpu_ceil_div(line_count(&resize), resize.band) * strips,
                   resize.band * cpu_min(width, STRIP) * work, resize_blocks, &resize);
    return FV_OK;
}

CPU_KERNELS(resize, {.op = "Resize", .types = FLOATS, .supports = supports, .prepare = prepare, .run = run});
