/* Resize of up to three neighbouring axes. What follows them are the channels, of which there may be one. */
#include "kernels/kernels.h"

enum { MOST_TAPS = 8, STRIP = 256, LARGEST_TABLE = 1 << 14, TAP_WORK = 6, PIXEL_WORK = 100 };

/* The taps along the last axis take longer to work out than to apply to a few rows, so a step keeps them. Where they
 * are too many, a worker makes those of one strip at a time. */
typedef struct {
    const cpu_isa *isa;
    fv_resize_axis axes[CPU_AXES];
    int64_t images, channels;
    int64_t strip;    /* columns in a table */
    int32_t *indices; /* NULL where it is not kept */
    float *weights;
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
    REFUSE_UNLESS(pixels <= CPU_MOST_RESAMPLED, "its filter is large");
    REFUSE_UNLESS(resize->axes[2].input <= INT32_MAX, "its rows are too long");
    resize->images = fv_shape_product(shape, 0, cpu_max(0, end - CPU_AXES));
    resize->channels = fv_shape_product(shape, end, shape->rank);
    return FV_OK;
}

static fv_status supports(const fv_node *node) { return describe(node, &(resizing){0}); }

static taps taps_at(const fv_resize_axis *axis, int64_t position) {
    taps result = {axis->taps, {position}, {1}};
    double weights[MOST_TAPS];
    if (axis->unchanged) return result;
    fv_resize_taps(axis, position, result.indices, weights);
    for (int64_t i = 0; i < result.count; i++) result.weights[i] = (float)weights[i];
    return result;
}

static void tabulate(const resizing *resize, int64_t first, int32_t *indices, float *weights) {
    for (int64_t x = 0; x < cpu_min(resize->strip, resize->axes[2].output - first); x++) {
        const taps across = taps_at(&resize->axes[2], first + x);
        for (int64_t i = 0; i < across.count; i++) {
            indices[i * resize->strip + x] = (int32_t)across.indices[i];
            weights[i * resize->strip + x] = across.weights[i];
        }
    }
}

static fv_status prepare(fv_call *call) {
    resizing plain = {.isa = cpu_machine_of(call)->isa, .strip = STRIP};
    if (fv_call_is_sizing(call)) return FV_OK;
    FV_TRY(describe(fv_call_node(call), &plain));
    const int64_t entries =
        plain.axes[2].output <= LARGEST_TABLE / plain.axes[2].taps ? plain.axes[2].output * plain.axes[2].taps : 0;
    resizing *resize = fv_call_create_state(call, sizeof plain + (size_t)entries * (sizeof(int32_t) + sizeof(float)));
    if (!resize) return fv_out_of_memory();
    *resize = plain;
    if (!entries) return FV_OK;
    resize->strip = plain.axes[2].output;
    resize->indices = (int32_t *)(resize + 1);
    resize->weights = (float *)(resize->indices + entries);
    tabulate(resize, 0, resize->indices, resize->weights);
    return FV_OK;
}

/* The input rows that a row of outputs reads. Returns their number. */
static int64_t list_rows(const resizing *resize, int64_t line, const float **rows, float *weights) {
    const fv_resize_axis *axes = resize->axes;
    const int64_t plane = line / axes[1].output, image = plane / axes[0].output;
    const taps deep = taps_at(&axes[0], plane % axes[0].output), down = taps_at(&axes[1], line % axes[1].output);
    for (int64_t z = 0; z < deep.count; z++) {
        for (int64_t y = 0; y < down.count; y++) {
            const int64_t row = (image * axes[0].input + deep.indices[z]) * axes[1].input + down.indices[y];
            *rows++ = resize->input + row * axes[2].input * resize->channels;
            *weights++ = deep.weights[z] * down.weights[y];
        }
    }
    return deep.count * down.count;
}

static int64_t line_count(const resizing *resize) {
    return resize->images * resize->axes[0].output * resize->axes[1].output;
}

/* Outputs are counted by strip, then by line, then by column; the last strip as if it were whole. */
static void resize_outputs(const void *context, int64_t begin, int64_t end, int worker) {
    const resizing *resize = context;
    const int64_t width = resize->axes[2].output, strip = resize->strip, lines = line_count(resize);
    const float *rows[CPU_MOST_RESAMPLED];
    float row_weights[CPU_MOST_RESAMPLED], weights[MOST_TAPS * STRIP];
    int32_t indices[MOST_TAPS * STRIP];
    (void)worker;
    for (int64_t tabulated = -1; begin < end; begin += strip - begin % strip) {
        const int64_t x = begin % strip, line = begin / strip % lines, left = begin / strip / lines * strip;
        if (!resize->indices && tabulated != left) tabulate(resize, tabulated = left, indices, weights);
        const cpu_resampling row = {.columns = cpu_min(cpu_min(strip, width - left) - x, end - begin),
                                    .channels = resize->channels,
                                    .row_count = list_rows(resize, line, rows, row_weights),
                                    .rows = rows,
                                    .row_weights = row_weights,
                                    .taps = resize->axes[2].taps,
                                    .tap_stride = strip,
                                    .indices = (resize->indices ? resize->indices : indices) + x,
                                    .weights = (resize->indices ? resize->weights : weights) + x};
        if (row.columns > 0) resize->isa->resample(&row, resize->output + (line * width + left + x) * resize->channels);
    }
}

static fv_status run(const fv_call *call) {
    resizing resize = *(const resizing *)fv_call_state(call);
    resize.input = fv_call_input(call, 0);
    resize.output = fv_call_output(call, 0);
    const int64_t terms = resize.axes[0].taps * resize.axes[1].taps * resize.axes[2].taps;
    cpu_for_ranges(cpu_machine_of(call), line_count(&resize) * cpu_round_up(resize.axes[2].output, resize.strip),
                   terms * resize.channels * TAP_WORK + (resize.channels > 1 ? PIXEL_WORK : 0), resize_outputs,
                   &resize);
    return FV_OK;
}

CPU_KERNELS(resize, {.op = "Resize", .types = FLOATS, .supports = supports, .prepare = prepare, .run = run});
