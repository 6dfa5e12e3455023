/* Convolution with one filter for each channel, or with groups of a few channels, which are nearly the same. */
#include "compute/conv.h"

#include <string.h>

enum {
    TAP_WORK = 3, /* a tap costs this many of a product's, which reuses what it loads */
    LEAST_SPACED = CPU_DEPTHWISE_PIXELS * 3 / 4,
};

/* How the taps are grouped into lines: whole rows of the filter where they can slide, otherwise one by one. */
typedef struct {
    int width, step;
    int64_t per_row, lines, span;
    int64_t spacing; /* of the outputs of one call: a dilated filter slides over each of so many interleaved lines */
} grouping;

static grouping group_taps(const cpu_window *w) {
    const bool spaces = w->stride[2] == 1 && w->output[2] >= LEAST_SPACED * w->dilation[2];
    bool slides = (w->dilation[2] == 1 || spaces) && cpu_depthwise_slides(w->kernel[2], w->stride[2]);
    int width = slides ? (int)w->kernel[2] : 1, step = slides ? (int)w->stride[2] : 1;
    return (grouping){width,
                      step,
                      w->kernel[2] / width,
                      cpu_volume(w->kernel) / width,
                      (CPU_DEPTHWISE_PIXELS - 1) * step + width,
                      slides ? w->dilation[2] : 1};
}

static int64_t worker_floats(const cpu_window *w) {
    grouping taps = group_taps(w);
    return cpu_round_up(taps.lines * taps.span * CPU_POINTER_FLOATS, CPU_LINE_FLOATS);
}

static int64_t group_size(const cpu_conv *conv) { return conv->inputs / conv->groups; }

static int64_t weight_floats(const cpu_isa *isa, const cpu_conv *conv) {
    return cpu_panels_size(isa, cpu_volume(conv->window.kernel) * group_size(conv), conv->outputs);
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    const int64_t group = group_size(conv), lanes = machine->isa->lanes;
    if (conv->transposed || conv->sources > 1 || conv->inputs != conv->outputs) return false;
    const bool mixes = conv->groups > 1 && cpu_depthwise_mixes(group_taps(&conv->window).width, group, lanes);
    if (group > 1 && !mixes) return false;
    conv->packed_floats = weight_floats(machine->isa, conv) + conv->inputs;
    cpu_conv_share_scratch(machine, conv, worker_floats(&conv->window));
    return true;
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const int64_t depth = cpu_volume(conv->window.kernel) * group_size(conv), lanes = machine->isa->lanes;
    memset(packed, 0, (size_t)conv->packed_floats * sizeof *packed);
    for (int64_t channel = 0; channel < conv->outputs; channel += lanes) {
        machine->isa->transpose(weights + channel * depth, depth, packed + channel * depth, lanes,
                                cpu_min(lanes, conv->outputs - channel), depth);
    }
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    grouping taps;
    const char *input, *zeros;
    int64_t pixel_size; /* in bytes */
} depthwise_job;

/* Whether any padding that they include is at the end of their rows. */
static bool list_inputs(const depthwise_job *job, cpu_line line, int64_t x, const void **inputs) {
    const cpu_window *w = &job->conv->window;
    const int64_t size = job->pixel_size, span = job->taps.span,
                  step = job->taps.width > 1 ? job->taps.spacing : w->stride[2];
    const char *input = job->input, *zeros = job->zeros;
    bool inside = x * w->stride[2] >= w->pad[2];
    for (int64_t z = 0; z < w->kernel[0]; z++) {
        for (int64_t y = 0; y < w->kernel[1]; y++) {
            int64_t start = cpu_input_line(w, line, z, y), width = start < 0 ? 0 : w->input[2];
            inside &= start >= 0;
            for (int64_t tap = 0; tap < job->taps.per_row; tap++) {
                int64_t at = cpu_tap_position(w, 2, x, tap);
                for (int64_t i = 0; i < span; i++, at += step)
                    *inputs++ = cpu_inside(at, width) ? input + (start + at) * size : zeros;
            }
        }
    }
    return inside;
}

/* In each of a line's interleaved parts, though some may need one less. */
static int64_t calls_a_part(const cpu_window *w, const grouping *taps) {
    return cpu_ceil_div(w->output[2], taps->spacing * CPU_DEPTHWISE_PIXELS);
}

static void convolve_lines(const void *context, int64_t begin, int64_t end, int worker) {
    const depthwise_job *job = context;
    const cpu_window *w = &job->conv->window;
    const void **inputs = (const void **)(job->data->scratch + worker * worker_floats(w));
    const int64_t channels = job->conv->outputs, spacing = job->taps.spacing, calls = calls_a_part(w, &job->taps);
    const int64_t advance = spacing * CPU_DEPTHWISE_PIXELS;
    cpu_depthwise_run run = {
        .channels = channels,
        .lines = job->taps.lines,
        .group = group_size(job->conv),
        .width = job->taps.width,
        .step = job->taps.step,
        .is_signed = job->data->bytes && job->data->bytes->is_signed,
        .inputs = inputs,
        .weights = job->data->packed,
        .target = {.base = job->data->output, .stride = spacing * channels, .epilogue = &job->data->epilogue},
    };
    while (begin < end) {
        const int64_t part = begin / calls, index = part / spacing, stop = cpu_min(end, (part + 1) * calls);
        int64_t x = part % spacing + (begin - part * calls) * advance;
        cpu_line line = cpu_line_at(w, index);
        /* Away from the padding, one list serves the rest of a line. */
        for (bool listed = false; x < w->output[2] && begin < stop; x += advance, begin++) {
            run.pixels = x + advance <= w->output[2] ? CPU_DEPTHWISE_PIXELS : cpu_ceil_div(w->output[2] - x, spacing);
            run.target.offset = (index * w->output[2] + x) * channels;
            listed = listed && cpu_tap_position(w, 2, x + advance - spacing, w->kernel[2] - 1) < w->input[2];
            run.shift = listed ? run.shift + advance * w->stride[2] * channels : 0;
            if (!listed) listed = list_inputs(job, line, x, inputs);
            job->isa->depthwise(&run);
        }
        begin = stop;
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_window *w = &conv->window;
    depthwise_job job = {machine->isa,
                         conv,
                         data,
                         group_taps(w),
                         (const char *)data->sources[0],
                         (const char *)(data->packed + weight_floats(machine->isa, conv)),
                         conv->inputs * (int64_t)sizeof(float)};
    if (data->bytes) {
        job.input = (const char *)data->bytes->data;
        job.zeros = (const char *)data->bytes->padding;
        job.pixel_size = conv->inputs;
    }
    cpu_for_ranges(machine, cpu_line_count(w) * job.taps.spacing * calls_a_part(w, &job.taps),
                   CPU_DEPTHWISE_PIXELS * weight_floats(machine->isa, conv) * TAP_WORK, convolve_lines, &job);
}

const cpu_conv_method cpu_conv_depthwise = {"depthwise", plan, pack, run, {0}};
