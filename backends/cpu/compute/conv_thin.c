/* Convolution of few channels to at most a vector of them. A product's rows would be too short to point at, and dearer
 * to copy than to multiply. So a block of the input is copied once with its padding, and read by a list of offsets.
 * Where the filters fill only half a vector, a term is two neighbouring inputs. */
#include "compute/conv.h"

#include <string.h>

enum { MOST_INPUTS = 8, MOST_TERMS = 1024, WIDEST_STRIP = 256, BAND = 16, TERM_WORK = 8 };

/* The sizes of a block, and of a worker's scratch: the offsets, and then the input. */
typedef struct {
    int64_t strip, terms;
    int64_t run, span; /* the inputs in a row of the kernel, and in a term */
    int64_t pitch, input, floats;
} layout;

static int64_t reach(const cpu_window *w, int axis, int64_t outputs) {
    return (outputs - 1) * w->stride[axis] + (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

static layout lay_out(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    layout l = {.strip = cpu_min(WIDEST_STRIP, w->output[2]), .run = conv->inputs * w->kernel[2]};
    l.span = 2 * conv->outputs <= isa->lanes && l.run > 1 && w->dilation[2] == 1 ? 2 : 1;
    l.terms = w->kernel[1] * cpu_ceil_div(l.run, l.span);
    l.pitch = reach(w, 2, l.strip) * conv->inputs;
    l.input = cpu_round_up(l.terms, CPU_LINE_FLOATS);
    l.floats = l.input + cpu_round_up(reach(w, 1, conv->batch_size) * l.pitch, CPU_LINE_FLOATS);
    return l;
}

static bool applies(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 1; axis < CPU_AXES; axis++) {
        if (w->stride[axis] > w->kernel[axis] || w->dilation[axis] > BAND || !w->output[axis]) return false;
    }
    const int64_t taps = cpu_volume(w->kernel);
    return !conv->transposed && conv->sources == 1 && conv->groups == 1 && w->kernel[0] == 1 && taps > 1 &&
           conv->inputs <= MOST_INPUTS && conv->inputs * taps <= MOST_TERMS && conv->outputs <= isa->lanes &&
           conv->outputs > cpu_max(isa->lanes / 4, 3);
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    if (!applies(machine->isa, conv)) return false;
    const int64_t limit = cpu_min(machine->scratch_floats / machine->threads, machine->cache_floats);
    const int64_t height = conv->window.output[1];
    conv->batch_size = cpu_ceil_div(height, cpu_round_up(cpu_ceil_div(height, BAND), machine->threads));
    while (conv->batch_size > 1 && lay_out(machine->isa, conv).floats > limit) conv->batch_size /= 2;
    const layout l = lay_out(machine->isa, conv);
    conv->packed_floats = l.terms * machine->isa->lanes;
    cpu_conv_share_scratch(machine, conv, l.floats);
    return l.floats <= limit;
}

/* In an odd run the last two terms share an input, each with half its weight: a zero would make NaN of an infinity. */
static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const layout l = lay_out(machine->isa, conv);
    const int64_t height = conv->window.kernel[1], width = conv->window.kernel[2], channels = conv->inputs;
    memset(packed, 0, (size_t)conv->packed_floats * sizeof *packed);
    for (int64_t y = 0; y < height; y++) {
        for (int64_t first = 0; first < l.run; first += l.span, packed += machine->isa->lanes) {
            for (int64_t lane = 0; lane < conv->outputs * l.span; lane++) {
                const int64_t filter = lane / l.span, at = cpu_min(first, l.run - l.span) + lane % l.span;
                const float share = l.run % l.span && at == l.run - 2 ? 0.5F : 1;
                packed[lane] =
                    share * weights[((filter * channels + at % channels) * height + y) * width + at / channels];
            }
        }
    }
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    layout l;
} thin_job;

static void list_offsets(const thin_job *job, int32_t *offsets) {
    const cpu_window *w = &job->conv->window;
    const int64_t channels = job->conv->inputs, gap = (w->dilation[2] - 1) * channels;
    const layout l = job->l;
    for (int64_t y = 0; y < w->kernel[1]; y++) {
        for (int64_t first = 0; first < l.run; first += l.span) {
            const int64_t at = cpu_min(first, l.run - l.span);
            *offsets++ = (int32_t)(y * w->dilation[1] * l.pitch + at + (gap ? at / channels * gap : 0));
        }
    }
}

/* What `rows` rows of outputs read, from `line` and from output `x` on. */
static void copy_input(const thin_job *job, cpu_line line, int64_t x, int64_t rows, float *copy) {
    const cpu_window *w = &job->conv->window;
    const int64_t channels = job->conv->inputs, pitch = job->l.pitch, left = cpu_tap_position(w, 2, x, 0);
    const int64_t begin = cpu_max(left, 0), inside = (cpu_min(left + pitch / channels, w->input[2]) - begin) * channels;
    line = (cpu_line){line.image, cpu_tap_position(w, 0, line.z, 0), cpu_tap_position(w, 1, line.y, 0)};
    for (const int64_t end = line.y + reach(w, 1, rows); line.y < end; line.y++, copy += pitch) {
        const int64_t start = inside > 0 ? cpu_line_start(w, line) : -1;
        if (start < 0 || inside < pitch) memset(copy, 0, (size_t)pitch * sizeof *copy);
        if (start >= 0)
            memcpy(copy + (begin - left) * channels, job->data->sources[0] + (start + begin) * channels,
                   (size_t)inside * sizeof *copy);
    }
}

static void convolve_blocks(const void *context, int64_t begin, int64_t end, int worker) {
    const thin_job *job = context;
    const cpu_conv *conv = job->conv;
    const cpu_window *w = &conv->window;
    const int64_t band = conv->batch_size, height = w->output[1], width = w->output[2];
    const int64_t down = cpu_ceil_div(height, band), across = cpu_ceil_div(width, job->l.strip);
    float *scratch = job->data->scratch + worker * job->l.floats;
    list_offsets(job, (int32_t *)scratch);
    for (int64_t block = begin; block < end; block++) {
        const int64_t x = block % across * job->l.strip, y = block / across % down * band;
        const int64_t first = block / across / down * height + y, rows = cpu_min(band, height - y);
        cpu_thin_block part = {.rows = across > 1 ? 1 : rows,
                               .columns = cpu_min(job->l.strip, width - x),
                               .outputs = conv->outputs,
                               .input = scratch + job->l.input,
                               .row_step = w->stride[1] * job->l.pitch,
                               .column_step = w->stride[2] * conv->inputs,
                               .terms = job->l.terms,
                               .paired = job->l.span == 2,
                               .offsets = (const int32_t *)scratch,
                               .weights = job->data->packed};
        copy_input(job, cpu_line_at(w, first), x, rows, scratch + job->l.input);
        for (int64_t row = 0; row < rows; row += part.rows, part.input += part.row_step) {
            const int64_t offset = ((first + row) * width + x) * conv->outputs;
            part.target = (cpu_target){job->data->output, offset, 0, conv->outputs, &job->data->epilogue};
            job->isa->convolve_thin(&part);
        }
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_window *w = &conv->window;
    const thin_job job = {machine->isa, conv, data, lay_out(machine->isa, conv)};
    const int64_t bands = w->batch * w->output[0] * cpu_ceil_div(w->output[1], conv->batch_size);
    cpu_for_ranges(machine, bands * cpu_ceil_div(w->output[2], job.l.strip),
                   conv->batch_size * job.l.strip * job.l.terms * TERM_WORK, convolve_blocks, &job);
}

const cpu_conv_method cpu_conv_thin = {"thin", plan, pack, run, {0}};
