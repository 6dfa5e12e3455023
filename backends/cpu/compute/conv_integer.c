#include "compute/conv_integer.h"

#include <string.h>

enum {
    PACKING_WORK = 64,
    WIDENING_WORK = 3,
    MOST_TRANSFORMED_CHANNELS = INT32_MAX / (4 * 9 * UINT8_MAX * UINT8_MAX), /* Winograd gives four times the sum */
    MOST_FLOAT_TAPS = (1 << 24) / (UINT8_MAX * UINT8_MAX),
};

static bool in_floats(const cpu_integer_conv *conv) { return conv->pairs.method == &cpu_conv_depthwise; }

static int64_t pixel_count(const cpu_conv *pairs) { return pairs->window.batch * cpu_volume(pairs->window.input); }

cpu_integer_conv cpu_integer_conv_plan(const cpu_machine *machine, cpu_window window, int64_t inputs, int64_t outputs,
                                       int64_t groups, bool small) {
    cpu_integer_conv conv = {.channels = inputs / groups};
    conv.pairs = (cpu_conv){
        .window = window, .inputs = groups * cpu_ceil_div(conv.channels, 2), .outputs = outputs, .groups = groups};
    conv.pairs.sources = 1;
    conv.pairs.source_channels[0] = conv.pairs.inputs;
    const bool transforms = small && inputs <= MOST_TRANSFORMED_CHANNELS && window.kernel[0] == 1 &&
                            window.kernel[1] == 3 && window.kernel[2] == 3;
    const bool slides = small && inputs == groups && cpu_volume(window.kernel) <= MOST_FLOAT_TAPS;
    const cpu_conv_method *second = slides ? &cpu_conv_depthwise : transforms ? &cpu_conv_winograd2x2 : NULL;
    cpu_conv_choose(machine, &conv.pairs, (const cpu_conv_method *[]){&cpu_conv_direct, second, NULL});
    conv.scratch_floats = conv.pairs.scratch_floats + pixel_count(&conv.pairs) * conv.pairs.inputs;
    return conv;
}

typedef struct {
    const cpu_isa *isa;
    const cpu_integer_conv *conv;
    const cpu_integer_filters *filters;
    float *packed;
} packing;

/* Twice Winograd's transform of three taps that are `step` apart, in place. */
static void transform_taps(int32_t *g, int64_t step) {
    int32_t first = g[0], middle = g[step], last = g[2 * step];
    g[0] = 2 * first;
    g[step] = first + middle + last;
    g[2 * step] = first - middle + last;
    g[3 * step] = 2 * last;
}

/* The positions of the transformed filter are `stride` apart. */
static void pack_transformed(const uint8_t *taps, bool is_signed, int32_t zero, int16_t *to, int64_t stride) {
    int32_t g[4 * 4];
    for (int64_t y = 0; y < 3; y++) {
        for (int64_t x = 0; x < 3; x++) g[x * 4 + y] = cpu_byte_value(taps[y * 3 + x], is_signed) - zero;
        transform_taps(g + y, 4);
    }
    for (int64_t x = 0; x < 4; x++) {
        transform_taps(g + x * 4, 1);
        for (int64_t y = 0; y < 4; y++) to[(x * 4 + y) * stride] = (int16_t)g[x * 4 + y];
    }
}

static int32_t zero_of(const cpu_integer_filters *filters, int64_t filter) {
    return (filters->zeros ? cpu_byte_value(filters->zeros[filter * filters->zero_step], filters->is_signed) : 0) -
           filters->offset;
}

static void pack_depthwise(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_integer_filters *filters = job->filters;
    const int64_t taps = cpu_volume(job->conv->pairs.window.kernel), lanes = job->isa->lanes;
    (void)worker;
    for (int64_t filter = begin; filter < end; filter++) {
        float *to = job->packed + (filter - filter % lanes) * taps + filter % lanes;
        for (int64_t tap = 0; tap < taps; tap++)
            to[tap * lanes] = (float)(cpu_byte_value(filters->data[filter * taps + tap], filters->is_signed) -
                                      zero_of(filters, filter));
    }
}

static void pack_filters(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_integer_filters filters = *job->filters;
    const cpu_conv *pairs = &job->conv->pairs;
    const bool direct = pairs->method == &cpu_conv_direct;
    const int64_t taps = cpu_volume(pairs->window.kernel), channels = job->conv->channels;
    const int64_t per_tap = pairs->inputs / pairs->groups, depth = direct ? taps * per_tap : per_tap;
    const int64_t columns = pairs->outputs / pairs->groups, layer = cpu_panels_size(job->isa, depth, columns);
    (void)worker;
    for (int64_t filter = begin; filter < end; filter++) {
        int64_t column = filter % columns, first = column - column % job->isa->panel;
        int64_t width = cpu_min(job->isa->panel, cpu_round_up(columns - first, job->isa->lanes));
        int16_t *start = (int16_t *)job->packed + 2 * (filter / columns * layer + first * depth + column - first);
        const int32_t zero = zero_of(&filters, filter);
        for (int64_t c = 0; c < channels; c++) {
            const uint8_t *from = filters.data + (filter * channels + c) * taps;
            int16_t *to = start + (c & ~1) * width + (c & 1);
            if (!direct) pack_transformed(from, filters.is_signed, zero, to, 2 * layer);
            for (int64_t tap = 0; direct && tap < taps; tap++)
                to[2 * tap * per_tap * width] = (int16_t)(cpu_byte_value(from[tap], filters.is_signed) - zero);
        }
    }
}

void cpu_integer_conv_pack(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           float *packed) {
    memset(packed, 0, (size_t)conv->pairs.packed_floats * sizeof *packed);
    cpu_for_ranges(machine, conv->pairs.outputs, conv->channels * cpu_volume(conv->pairs.window.kernel) * PACKING_WORK,
                   in_floats(conv) ? pack_depthwise : pack_filters, &(packing){machine->isa, conv, filters, packed});
}

typedef struct {
    const cpu_isa *isa;
    const cpu_integer_data *data;
    int64_t channels;
    float *widened;
} widening;

/* A run is the channels of one group of one pixel. An odd one gains a zero. */
static void widen_runs(const void *context, int64_t begin, int64_t end, int worker) {
    const widening *job = context;
    const int64_t length = job->channels, together = length % 2 ? 1 : end - begin;
    (void)worker;
    for (int64_t run = begin; run < end; run += together) {
        int16_t *to = (int16_t *)job->widened + run * (length + length % 2);
        job->isa->widen(job->data->input + run * length, together * length, job->data->encoding, to);
        if (length % 2) to[length] = 0;
    }
}

static void widen_to_floats(const void *context, int64_t begin, int64_t end, int worker) {
    const widening *job = context;
    cpu_encoding unscaled = job->data->encoding;
    unscaled.scale = 1;
    (void)worker;
    job->isa->dequantize(job->data->input + begin, end - begin, unscaled, job->widened + begin);
}

void cpu_integer_conv_run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    float *widened = data->scratch + conv->pairs.scratch_floats;
    cpu_for_ranges(machine, pixel_count(&conv->pairs) * conv->pairs.groups, conv->channels * WIDENING_WORK,
                   in_floats(conv) ? widen_to_floats : widen_runs,
                   &(widening){machine->isa, data, conv->channels, widened});
    cpu_isa isa = *machine->isa;
    cpu_machine of_integers = *machine;
    isa.multiply = isa.multiply_integers;
    isa.winograd_input = isa.winograd_input_integers;
    isa.winograd_output = isa.winograd_output_integers;
    of_integers.isa = &isa;
    cpu_conv_run(&of_integers, &conv->pairs,
                 &(cpu_conv_data){
                     {widened}, NULL, data->packed, data->output, data->scratch, {.integers = &data->requantization}});
}
