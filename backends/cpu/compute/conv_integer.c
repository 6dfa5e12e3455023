#include "compute/conv_integer.h"

#include <string.h>

enum { PACKING_WORK = 64, WIDENING_WORK = 3 };

static int64_t pixel_count(const cpu_conv *pairs) { return pairs->window.batch * cpu_volume(pairs->window.input); }

cpu_integer_conv cpu_integer_conv_plan(const cpu_machine *machine, cpu_window window, int64_t inputs, int64_t outputs,
                                       int64_t groups) {
    cpu_integer_conv conv = {.channels = inputs / groups};
    conv.pairs = (cpu_conv){
        .window = window, .inputs = groups * cpu_ceil_div(conv.channels, 2), .outputs = outputs, .groups = groups};
    cpu_conv_direct.plan(machine, &conv.pairs);
    conv.scratch_floats = conv.pairs.scratch_floats + pixel_count(&conv.pairs) * conv.pairs.inputs;
    return conv;
}

typedef struct {
    const cpu_isa *isa;
    const cpu_integer_conv *conv;
    const cpu_integer_filters *filters;
    int16_t *packed;
} packing;

static void pack_filters(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_integer_filters filters = *job->filters;
    const cpu_conv *pairs = &job->conv->pairs;
    const int64_t taps = cpu_volume(pairs->window.kernel), channels = job->conv->channels;
    const int64_t depth = pairs->inputs / pairs->groups, columns = pairs->outputs / pairs->groups;
    (void)worker;
    for (int64_t filter = begin; filter < end; filter++) {
        int64_t column = filter % columns, first = column - column % job->isa->panel;
        int64_t width = cpu_min(job->isa->panel, cpu_round_up(columns - first, job->isa->lanes));
        int64_t start =
            filter / columns * cpu_panels_size(job->isa, taps * depth, columns) + first * taps * depth + column - first;
        int32_t zero = filters.zeros ? cpu_byte_value(filters.zeros[filter * filters.zero_step], filters.is_signed) : 0;
        for (int64_t tap = 0; tap < taps; tap++) {
            const uint8_t *from = filters.data + filter * channels * taps + tap;
            int16_t *to = job->packed + 2 * (start + tap * depth * width);
            for (int64_t c = 0; c < channels; c++)
                to[(c & ~1) * width + (c & 1)] =
                    (int16_t)(cpu_byte_value(from[c * taps], filters.is_signed) - zero + filters.offset);
        }
    }
}

void cpu_integer_conv_pack(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           float *packed) {
    memset(packed, 0, (size_t)conv->pairs.packed_floats * sizeof *packed);
    cpu_for_ranges(machine, conv->pairs.outputs, conv->channels * cpu_volume(conv->pairs.window.kernel) * PACKING_WORK,
                   pack_filters, &(packing){machine->isa, conv, filters, (int16_t *)packed});
}

typedef struct {
    const cpu_isa *isa;
    const cpu_integer_data *data;
    int64_t channels;
    int16_t *widened;
} widening;

/* A run is the channels of one group of one pixel. An odd one gains a zero. */
static void widen_runs(const void *context, int64_t begin, int64_t end, int worker) {
    const widening *job = context;
    const int64_t length = job->channels, together = length % 2 ? 1 : end - begin;
    (void)worker;
    for (int64_t run = begin; run < end; run += together) {
        int16_t *to = job->widened + run * (length + length % 2);
        job->isa->widen(job->data->input + run * length, together * length, job->data->encoding, to);
        if (length % 2) to[length] = 0;
    }
}

void cpu_integer_conv_run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    float *widened = data->scratch + conv->pairs.scratch_floats;
    cpu_for_ranges(machine, pixel_count(&conv->pairs) * conv->pairs.groups, conv->channels * WIDENING_WORK, widen_runs,
                   &(widening){machine->isa, data, conv->channels, (int16_t *)widened});
    cpu_isa isa = *machine->isa;
    cpu_machine of_integers = *machine;
    isa.multiply = isa.multiply_integers;
    of_integers.isa = &isa;
    cpu_conv_direct.run(
        &of_integers, &conv->pairs,
        &(cpu_conv_data){{widened}, data->packed, data->output, data->scratch, {.integers = &data->requantization}});
}
