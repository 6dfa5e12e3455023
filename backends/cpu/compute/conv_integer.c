#include "compute/conv_integer.h"

#include <string.h>

enum { PACKING_WORK = 64 };

void cpu_integer_conv_plan(const cpu_machine *machine, cpu_integer_conv *conv) {
    static const cpu_integer_method *const methods[] = {&cpu_integer_depthwise, &cpu_integer_quads, &cpu_integer_pairs,
                                                        &cpu_integer_winograd, NULL};
    const cpu_integer_conv given = *conv;
    conv->method = NULL;
    for (const cpu_integer_method *const *method = methods; *method; method++) {
        cpu_integer_conv trial = given;
        trial.method = *method;
        if (trial.method->plan(machine, &trial) && (!conv->method || trial.shape.cycles < conv->shape.cycles))
            *conv = trial;
    }
}

typedef struct {
    const cpu_isa *isa;
    const cpu_integer_conv *conv;
    const cpu_integer_filters *filters;
    float *packed;
} packing;

static void pack_filters(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    (void)worker;
    for (int64_t filter = begin; filter < end; filter++)
        job->conv->method->pack(job->isa, job->conv, job->filters, filter, job->packed);
}

void cpu_integer_conv_pack(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           float *packed) {
    const cpu_conv *shape = &conv->shape;
    memset(packed, 0, (size_t)shape->packed_floats * sizeof *packed);
    cpu_for_ranges(machine, shape->outputs, cpu_conv_weight_count(shape) / cpu_max(1, shape->outputs) * PACKING_WORK,
                   pack_filters, &(packing){machine->isa, conv, filters, packed});
}

void cpu_integer_conv_run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    cpu_machine team = *machine;
    team.threads = conv->shape.threads;
    conv->method->run(&team, conv, data);
}

/* ---- Float methods that read bytes. Their scratch follows a pixel of padding. ---- */

static int64_t padding_floats(const cpu_integer_conv *conv) {
    return cpu_round_up(cpu_ceil_div(conv->shape.inputs, sizeof(float)), CPU_LINE_FLOATS);
}

bool cpu_integer_choose(const cpu_machine *machine, cpu_integer_conv *conv, cpu_conv *as,
                        const cpu_conv_method *const methods[]) {
    cpu_machine rest = *machine;
    rest.scratch_floats = cpu_max(0, machine->scratch_floats - padding_floats(conv));
    cpu_conv_choose(&rest, as, methods);
    as->scratch_floats += padding_floats(conv);
    conv->shape = *as;
    return as->method;
}

void cpu_integer_run_as(const cpu_machine *machine, const cpu_integer_conv *conv, cpu_conv as,
                        const cpu_integer_data *data) {
    const cpu_byte_input input = {
        data->input, (const uint8_t *)data->scratch, conv->shape.inputs, {1, data->input_zero, conv->is_signed}};
    memset(data->scratch, (uint8_t)data->input_zero, (size_t)conv->shape.inputs);
    as.scratch_floats -= padding_floats(conv);
    as.method->run(machine, &as,
                   &(cpu_conv_data){.bytes = &input,
                                    .packed = data->packed,
                                    .output = data->output,
                                    .scratch = data->scratch + padding_floats(conv),
                                    .epilogue.integers = &data->requantization});
}

/* ---- Depthwise: weights are int16 in the low half of a word, and their sums follow them ---- */

static bool plan_depthwise(const cpu_machine *machine, cpu_integer_conv *conv) {
    cpu_conv as = conv->shape;
    return conv->zero_is_byte && as.inputs == as.groups &&
           cpu_integer_choose(machine, conv, &as, (const cpu_conv_method *[]){&cpu_conv_depthwise, NULL});
}

static void pack_depthwise(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                           int64_t filter, float *packed) {
    const int64_t taps = cpu_volume(conv->shape.window.kernel), lane = filter % isa->lanes;
    uint32_t *to = (uint32_t *)packed + (filter - lane) * taps + lane, sum = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const int32_t weight =
            cpu_byte_value(filters->data[filter * taps + tap], filters->is_signed) - cpu_filter_zero(filters, filter);
        to[tap * isa->lanes] = (uint16_t)weight;
        sum += (uint32_t)weight;
    }
    ((uint32_t *)packed)[conv->shape.packed_floats - conv->shape.outputs + filter] = sum;
}

static void run_depthwise(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *given) {
    cpu_integer_data data = *given;
    data.requantization.filter_sums = (const int32_t *)data.packed + conv->shape.packed_floats - conv->shape.outputs;
    data.requantization.input_zero = data.input_zero;
    cpu_integer_run_as(machine, conv, conv->shape, &data);
}

const cpu_integer_method cpu_integer_depthwise = {NULL, plan_depthwise, pack_depthwise, run_depthwise};
