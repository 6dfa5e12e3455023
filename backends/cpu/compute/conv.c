#include "compute/conv.h"

void cpu_conv_plan(const cpu_machine *machine, cpu_conv *conv) {
    /* The last takes everything. */
    static const cpu_conv_method *const methods[] = {&cpu_conv_planar,    &cpu_conv_depthwise, &cpu_conv_winograd4,
                                                     &cpu_conv_winograd2, &cpu_conv_narrow,    &cpu_conv_direct};
    const cpu_conv_method *const *method = methods;
    while (!(*method)->plan(machine, conv)) method++;
    conv->method = *method;
}
