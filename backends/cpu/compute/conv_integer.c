#include "compute/conv_integer.h"

#include <string.h>

enum { PACKING_WORK = 64 };

void cpu_integer_conv_plan(const cpu_machine *machine, cpu_integer_conv *conv) {
    static const cpu_integer_method *const methods[] = {
        &cpu_integer_depthwise, &cpu_integer_quads, &cpu_integer_pairs, &cpu_integer_amx, &cpu_integer_winograd, NULL};
    const cpu_integer_conv given = *conv;
    conv->method = NULL;
    for (const cpu_integer_method *const *method = methods; *method; method++) {
        cpu_integer_conv trial = given;
        trial.method = *method;
        if (*method == &cpu_integer_winograd) trial.shape.cycles = conv->shape.cycles;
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
