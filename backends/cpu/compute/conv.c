#include "compute/conv.h"

/* Filters whose magnitudes add up to more might overflow in a transform. */
static const double LARGEST_TAME_SUM = 1e20;

static void try_method(const cpu_machine *machine, cpu_conv *conv, const cpu_conv_method *method) {
    cpu_conv trial = *conv;
    trial.method = method;
    trial.cycles = 0;
    if (method->edges[1] > 1 && machine->form == CPU_PLAIN_FORM) return;
    if (method->plan(machine, &trial) && (!conv->method || trial.cycles < conv->cycles)) *conv = trial;
}

void cpu_conv_choose(const cpu_machine *machine, cpu_conv *conv, const cpu_conv_method *const methods[]) {
    for (conv->method = NULL; *methods && !(conv->method && conv->cycles == 0); methods++)
        try_method(machine, conv, *methods);
}

const cpu_conv_method *const cpu_conv_methods[] = {&cpu_conv_thin,
                                                   &cpu_conv_planar,
                                                   &cpu_conv_depthwise,
                                                   &cpu_conv_narrow,
                                                   &cpu_conv_direct,
                                                   &cpu_conv_winograd4x4,
                                                   &cpu_conv_winograd2x4,
                                                   &cpu_conv_winograd2x2,
                                                   &cpu_conv_winograd1x4,
                                                   &cpu_conv_winograd_long,
                                                   &cpu_conv_bfloat,
                                                   &cpu_conv_amx,
                                                   NULL};

void cpu_conv_plan(const cpu_machine *machine, cpu_conv *conv) {
    static const cpu_conv_method *const expanded[] = {&cpu_conv_winograd4x4, &cpu_conv_winograd_long,
                                                      &cpu_conv_winograd1x4, NULL};
    conv->method = NULL;
    for (int i = 0; machine->form == CPU_EXPANDED_FORM && expanded[i] && !conv->method; i++)
        try_method(machine, conv, expanded[i]);
    if (!conv->method) cpu_conv_choose(machine, conv, cpu_conv_methods);
}

/* After the method's floats comes one that tells whether the weights are wild. */
void cpu_conv_pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    conv->method->pack(machine, conv, weights, packed);
    const double sum = machine->isa->fold_row(CPU_SUM_OF_MAGNITUDES, weights, cpu_conv_weight_count(conv), 0);
    packed[conv->packed_floats] = sum < LARGEST_TAME_SUM ? 0 : 1;
}

/* The methods take padding as zeros, which an infinite weight would turn into NaNs. The plain sum takes only floats. */
void cpu_conv_run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    cpu_machine team = *machine;
    team.threads = conv->threads;
    const bool in_floats = !conv->bfloats.input && !conv->bfloats.residual && !conv->bfloats.output;
    if (data->packed[conv->packed_floats] != 0 && in_floats && !cpu_conv_is_product(conv))
        cpu_conv_sum_plainly(machine, conv, data);
    else
        conv->method->run(&team, conv, data);
}
