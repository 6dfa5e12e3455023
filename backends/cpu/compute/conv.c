#include "compute/conv.h"

void cpu_conv_plan(const cpu_machine *machine, cpu_conv *conv) {
    /* The last takes everything. */
    static const cpu_conv_method *const methods[] = {&cpu_conv_planar,    &cpu_conv_depthwise, &cpu_conv_winograd4,
                                                     &cpu_conv_winograd2, &cpu_conv_narrow,    &cpu_conv_direct};
    const cpu_conv_method *const *method = methods;
    while (!(*method)->plan(machine, conv)) method++;
    conv->method = *method;
}

void cpu_conv_share_scratch(const cpu_machine *machine, cpu_conv *conv, int64_t worker_floats) {
    conv->threads = cpu_affordable_threads(machine, worker_floats);
    conv->scratch_floats = conv->threads * worker_floats;
}

void cpu_conv_run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    cpu_machine team = *machine;
    team.threads = conv->threads;
    conv->method->run(&team, conv, data);
}
