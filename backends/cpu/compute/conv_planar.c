/* Convolution of images with so few channels that the vectors must run along the rows. A block of the input is split
 * into planes, one for each channel and phase of the stride, and a row of the result is a weighted sum of their rows.
 */
#include "compute/conv.h"

#include <string.h>

enum { MOST_INPUTS = 7, WIDEST_STRIP = 128, STRIP_UNIT = 32, BAND = 16, TAP_WORK = 3, PIXEL_WORK = 40 };

/* The sizes of a block, and where the parts of a worker's scratch begin. */
typedef struct {
    int64_t strip;               /* outputs in one of its rows */
    int64_t planes, rows, width; /* of the split input, which is [rows][planes][width] */
    int64_t terms;               /* of one output */
    int64_t split, pixels, sums, floats;
} layout;

static layout lay_out(const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    const int64_t strip = cpu_min(WIDEST_STRIP, cpu_round_up(w->output[2], STRIP_UNIT));
    layout l = {.strip = strip,
                .planes = conv->inputs * w->stride[2],
                .rows = (conv->batch_size - 1) * w->stride[1] + (w->kernel[1] - 1) * w->dilation[1] + 1,
                .width = strip + (w->kernel[2] - 1) * w->dilation[2] / w->stride[2],
                .terms = conv->inputs / conv->groups * cpu_volume(w->kernel)};
    l.sums = cpu_round_up(l.terms * CPU_POINTER_FLOATS, CPU_LINE_FLOATS);
    l.pixels = l.sums + conv->outputs * strip;
    l.split = l.pixels + cpu_round_up(cpu_max(conv->outputs * strip, l.planes * l.width), CPU_LINE_FLOATS);
    l.floats = l.split + cpu_round_up(l.rows * l.planes * l.width, CPU_LINE_FLOATS);
    return l;
}

static bool applies(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 1; axis < CPU_AXES; axis++) {
        if (w->stride[axis] > w->kernel[axis] || w->dilation[axis] > BAND) return false; /* most would go unread */
    }
    return !conv->transposed && conv->sources == 1 && w->kernel[0] == 1 && conv->inputs <= MOST_INPUTS &&
           conv->outputs <= isa->lanes * 3 / 4 && w->output[2] >= isa->lanes;
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    if (!applies(machine->isa, conv)) return false;
    const int64_t limit = cpu_min(machine->scratch_floats / machine->threads, machine->cache_floats);
    conv->batch_size = cpu_min(BAND, conv->window.output[1]);
    while (conv->batch_size > 1 && lay_out(conv).floats > limit) conv->batch_size /= 2;
    const layout l = lay_out(conv);
    conv->packed_floats = conv->outputs * l.terms;
    cpu_conv_share_scratch(machine, conv, l.floats);
    return l.floats <= limit;
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    (void)machine;
    memcpy(packed, weights, (size_t)conv->packed_floats * sizeof *packed);
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    layout l;
} planar_job;

/* Splits the input row `y` below the first that `line` reads, from the first pixel that output `x` reads. */
static void split_row(const planar_job *job, cpu_line line, int64_t x, int64_t y, float *scratch) {
    cpu_window w = job->conv->window;
    w.dilation[1] = 1;
    const layout *l = &job->l;
    const int64_t channels = job->conv->inputs, count = l->width * w.stride[2];
    const int64_t start = cpu_input_line(&w, line, 0, y), left = cpu_tap_position(&w, 2, x, 0);
    const int64_t begin = cpu_max(left, 0), inside = start < 0 ? 0 : cpu_min(left + count, w.input[2]) - begin;
    float *padded = scratch + l->pixels;
    const float *pixels = inside > 0 ? job->data->sources[0] + (start + begin) * channels : NULL;
    if (inside < count) {
        memset(padded, 0, (size_t)(count * channels) * sizeof *padded);
        if (pixels) memcpy(padded + (begin - left) * channels, pixels, (size_t)(inside * channels) * sizeof *padded);
        pixels = padded;
    }
    job->isa->transpose(pixels, l->planes, scratch + l->split + y * l->planes * l->width, l->width, l->width,
                        l->planes);
}

/* In the order of a filter's weights. `top` is the group's first plane in the first row that is read. */
static void list_terms(const planar_job *job, const float *top, const float **terms) {
    const cpu_conv *conv = job->conv;
    const cpu_window *w = &conv->window;
    const int64_t lines = conv->inputs / conv->groups * w->kernel[1], width = job->l.width;
    for (int64_t x = 0; x < w->kernel[2]; x++) {
        const int64_t at = x * w->dilation[2];
        const float *plane = top + at % w->stride[2] * conv->inputs * width + at / w->stride[2];
        for (int64_t line = 0; line < lines; plane += width) {
            for (int64_t y = 0; y < w->kernel[1]; y++)
                terms[line++ * w->kernel[2] + x] = plane + y * w->dilation[1] * job->l.planes * width;
        }
    }
}

static void convolve_row(const planar_job *job, int64_t row, int64_t count, int64_t pixel, float *scratch) {
    const cpu_conv *conv = job->conv;
    const layout *l = &job->l;
    const int64_t outputs = conv->outputs, per_group = outputs / conv->groups;
    const float **terms = (const float **)scratch;
    const float *top = scratch + l->split + row * conv->window.stride[1] * l->planes * l->width;
    for (int64_t i = 0; i < outputs; i++) {
        if (i % per_group == 0) list_terms(job, top + i / per_group * (conv->inputs / conv->groups) * l->width, terms);
        job->isa->blend(terms, job->data->packed + i * l->terms, l->terms, cpu_round_up(count, STRIP_UNIT),
                        scratch + l->sums + i * l->strip);
    }
    job->isa->transpose(scratch + l->sums, l->strip, scratch + l->pixels, outputs, outputs, count);
    job->isa->finish(scratch + l->pixels, outputs, count, outputs,
                     &(cpu_target){job->data->output, pixel * outputs, 0, outputs, &job->data->epilogue});
}

static void convolve_blocks(const void *context, int64_t begin, int64_t end, int worker) {
    const planar_job *job = context;
    const cpu_window *w = &job->conv->window;
    const int64_t band = job->conv->batch_size, height = w->output[1], width = w->output[2];
    const int64_t down = cpu_ceil_div(height, band), across = cpu_ceil_div(width, job->l.strip);
    float *scratch = job->data->scratch + worker * job->l.floats;
    for (int64_t block = begin; block < end; block++) {
        const int64_t x = block % across * job->l.strip, y = block / across % down * band;
        const int64_t first = block / across / down * height + y, rows = cpu_min(band, height - y);
        const cpu_line line = cpu_line_at(w, first);
        for (int64_t row = 0; row < job->l.rows - (band - rows) * w->stride[1]; row++)
            split_row(job, line, x, row, scratch);
        for (int64_t row = 0; row < rows; row++)
            convolve_row(job, row, cpu_min(job->l.strip, width - x), (first + row) * width + x, scratch);
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_window *w = &conv->window;
    const planar_job job = {machine->isa, conv, data, lay_out(conv)};
    const int64_t bands = w->batch * w->output[0] * cpu_ceil_div(w->output[1], conv->batch_size);
    cpu_for_ranges(machine, bands * cpu_ceil_div(w->output[2], job.l.strip),
                   conv->batch_size * job.l.strip * (conv->packed_floats * TAP_WORK + PIXEL_WORK), convolve_blocks,
                   &job);
}

const cpu_conv_method cpu_conv_planar = {"planar", plan, pack, run, {0}};
