/* Direct sums from the weights as their owner stores them, for values that the methods would get wrong. */
#include "compute/conv.h"

#include <math.h>

enum {
    PIXELS = CPU_WIDEST_EDGE * CPU_WIDEST_EDGE,
    FILTERS = 64, /* that are summed at once */
    TERM_WORK = 64,
};

/* The input that a tap adds to an output along one axis, or -1. */
static int64_t input_of(const cpu_conv *conv, int axis, int64_t output, int64_t tap) {
    const cpu_window *w = &conv->window;
    if (!conv->transposed) return cpu_tap_position(w, axis, output, tap);
    const int64_t stretched = output + w->pad[axis] - tap * w->dilation[axis];
    return stretched % w->stride[axis] ? -1 : stretched / w->stride[axis];
}

/* Likewise the pixel. */
static int64_t input_pixel(const cpu_conv *conv, cpu_line line, int64_t x, const int64_t tap[CPU_AXES]) {
    const cpu_line from = {line.image, input_of(conv, 0, line.z, tap[0]), input_of(conv, 1, line.y, tap[1])};
    const int64_t start = cpu_line_start(&conv->window, from), column = input_of(conv, 2, x, tap[2]);
    return start >= 0 && cpu_inside(column, conv->window.input[2]) ? start + column : -1;
}

/* False after the last. */
static bool next_tap(const cpu_window *w, int64_t tap[CPU_AXES]) {
    for (int axis = CPU_AXES - 1; axis >= 0; tap[axis--] = 0) {
        if (++tap[axis] < w->kernel[axis]) return true;
    }
    return false;
}

/* ---- A few outputs: the filters are the left matrix of a product, and each pixel is a column ---- */

/* Up to a vector of outputs, and the sums of some filters for them. */
typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    int64_t count;
    cpu_line lines[PIXELS];
    int64_t columns[PIXELS];
    float sums[FILTERS * PIXELS]; /* [filters][lanes] */
} outputs;

/* Fills [channels][taps][lanes]. */
static void gather(const outputs *o, const float *source, int64_t stride, int64_t channels, float *panel) {
    const int64_t lanes = o->isa->lanes, step = cpu_volume(o->conv->window.kernel) * lanes;
    int64_t tap[CPU_AXES] = {0};
    do {
        for (int64_t lane = 0; lane < lanes; lane++, panel++) {
            const int64_t pixel = lane < o->count ? input_pixel(o->conv, o->lines[lane], o->columns[lane], tap) : -1;
            for (int64_t c = 0; c < channels; c++) panel[c * step] = pixel < 0 ? 0 : source[pixel * stride + c];
        }
    } while (next_tap(&o->conv->window, tap));
}

static bool all_are_nan(const outputs *o, int64_t filters) {
    for (int64_t filter = 0; filter < filters; filter++) {
        for (int64_t lane = 0; lane < o->count; lane++) {
            if (!isnan(o->sums[filter * o->isa->lanes + lane])) return false;
        }
    }
    return true;
}

/* Among infinities every sum is soon a NaN, and there it stops. */
static void sum_filters(outputs *o, int64_t first, int64_t filters) {
    const cpu_conv *conv = o->conv;
    const int64_t taps = cpu_volume(conv->window.kernel), lanes = o->isa->lanes, at_once = CPU_MOST_BOX_TAPS / taps;
    const float *weights = o->data->weights(o->data->owner, o->data->port) + first * conv->inputs * taps;
    float panel[CPU_MOST_BOX_TAPS * PIXELS];
    cpu_epilogue adding = {0};
    for (int source = 0; source < conv->sources; source++) {
        for (int64_t c = 0, channels = conv->source_channels[source]; c < channels; c += at_once) {
            const int64_t count = cpu_min(at_once, channels - c);
            gather(o, o->data->sources[source] + c, channels, count, panel);
            o->isa->multiply(&(cpu_product){filters, lanes, count * taps, 1, weights, conv->inputs * taps,
                                            .panels = panel, .target = {o->sums, 0, 0, lanes, &adding}});
            if (all_are_nan(o, filters)) return;
            adding.residual = o->sums;
            weights += count * taps;
        }
    }
}

static void sum_outputs(outputs *o) {
    const cpu_conv *conv = o->conv;
    float pixels[PIXELS][FILTERS];
    for (int64_t first = 0; first < conv->outputs; first += FILTERS) {
        const int64_t filters = cpu_min(FILTERS, conv->outputs - first);
        sum_filters(o, first, filters);
        o->isa->transpose(o->sums, o->isa->lanes, pixels[0], FILTERS, filters, o->count);
        for (int64_t i = 0; i < o->count; i++) {
            const int64_t offset = cpu_output_pixel(&conv->window, o->lines[i], o->columns[i]) * conv->outputs + first;
            o->isa->finish(pixels[i], 0, 1, filters,
                           &(cpu_target){o->data->output, offset, first, 0, &o->data->epilogue});
        }
    }
}

void cpu_conv_sum_box(const cpu_isa *isa, const cpu_conv *conv, const cpu_conv_data *data, const cpu_box *box) {
    outputs o = {.isa = isa, .conv = conv, .data = data};
    for (int64_t i = 0, total = box->height * box->width; i < total; i++) {
        o.lines[o.count] = box->line;
        o.lines[o.count].y += i / box->width * conv->window.dilation[1];
        o.columns[o.count++] = box->x + i % box->width * conv->window.dilation[2];
        if (o.count < isa->lanes && i + 1 < total) continue;
        sum_outputs(&o);
        o.count = 0;
    }
}

/* ---- All the outputs, a term at a time ---- */

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    const float *weights;
} plain_job;

/* Adds one tap of one input pixel to the sums of `count` filters from `first`. */
static void add_terms(const plain_job *job, int64_t pixel, int64_t tap, int64_t first, int64_t count, float *sums) {
    const cpu_conv *conv = job->conv;
    const int64_t taps = cpu_volume(conv->window.kernel);
    const int64_t depth = conv->inputs / conv->groups, columns = conv->outputs / conv->groups;
    const int64_t step = conv->transposed ? columns * taps : taps;
    for (int64_t filter = first; filter < first + count; filter++, sums++) {
        const int64_t group = filter / columns;
        const float *weight = job->weights + tap +
                              taps * (conv->transposed ? group * depth * columns + filter % columns : filter * depth);
        for (int source = 0; source < conv->sources; source++) {
            const int64_t channels = conv->source_channels[source], terms = cpu_min(channels, depth);
            const float *input = job->data->sources[source] + pixel * channels + group * depth;
            for (int64_t c = 0; c < terms && !isnan(*sums); c++) *sums += input[c] * weight[c * step];
            weight += source + 1 < conv->sources ? terms * step : 0;
        }
    }
}

static void sum_pixels(const void *context, int64_t begin, int64_t end, int worker) {
    const plain_job *job = context;
    const cpu_conv *conv = job->conv;
    (void)worker;
    for (int64_t output = begin; output < end; output++) {
        const cpu_line line = cpu_line_at(&conv->window, output / conv->window.output[2]);
        for (int64_t first = 0; first < conv->outputs; first += FILTERS) {
            const int64_t count = cpu_min(FILTERS, conv->outputs - first);
            float sums[FILTERS] = {0};
            int64_t tap[CPU_AXES] = {0}, index = 0;
            do {
                const int64_t pixel = input_pixel(conv, line, output % conv->window.output[2], tap);
                if (pixel >= 0) add_terms(job, pixel, index, first, count, sums);
                index++;
            } while (next_tap(&conv->window, tap));
            job->isa->finish(
                sums, 0, 1, count,
                &(cpu_target){job->data->output, output * conv->outputs + first, first, 0, &job->data->epilogue});
        }
    }
}

void cpu_conv_sum_plainly(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    cpu_for_ranges(machine, conv->window.batch * cpu_volume(conv->window.output),
                   cpu_conv_weight_count(conv) * TERM_WORK, sum_pixels,
                   &(plain_job){machine->isa, conv, data, data->weights(data->owner, data->port)});
}
