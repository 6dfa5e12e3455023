/* Holds each method of convolution to the plain sum, with any threads and any scratch. The suite `cpu_tuned` holds the
 * plain sum, and the choice of method, to the reference backend. */
#include "compute.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

COMPUTE_SUITE(compute_conv);

enum { FENCE = 64 };

static const cpu_conv_method *const winograd[] = {&cpu_conv_winograd4x4, &cpu_conv_winograd2x4, &cpu_conv_winograd2x2,
                                                  &cpu_conv_winograd1x4, &cpu_conv_winograd_long};

static cpu_conv random_conv(const cpu_conv_method *method) {
    cpu_conv conv = {
        .window.batch = between(1, 2), .outputs = between(8, 70), .groups = 1, .sources = (int)between(1, 3)};
    for (int i = 0; i < conv.sources; i++) conv.inputs += conv.source_channels[i] = i ? between(1, 8) : between(8, 20);
    cpu_window *w = &conv.window;
    for (int axis = 0; axis < CPU_AXES; axis++) {
        const bool transformed = axis && method->edges[axis - 1] > 1, usual = between(0, 2);
        w->kernel[axis] = transformed ? (usual ? 3 : between(4, 3 + 2 * axis))
                          : axis      ? between(1, 3)
                          : usual     ? 1
                                      : between(2, 3);
        if (method == &cpu_conv_winograd_long) w->kernel[axis] = transformed ? between(4, 13) : 1 + !between(0, 5);
        w->stride[axis] = transformed || between(0, 2) ? 1 : 2;
        w->dilation[axis] = between(0, 2) ? 1 : between(2, 3);
        w->output[axis] = between(1, axis ? 7 * axis : 2 * w->kernel[0]);
        const int64_t halo = (w->kernel[axis] - 1) * w->dilation[axis];
        w->pad[axis] = between(0, halo / 2);
        w->input[axis] = (w->output[axis] - 1) * w->stride[axis] + halo + 1 - w->pad[axis] - between(0, halo / 2);
    }
    return conv;
}

static int64_t output_count(const cpu_conv *conv) {
    return conv->window.batch * cpu_volume(conv->window.output) * conv->outputs;
}

/* Sets one value, or every value from some pixel on, or a few values of each such pixel. */
static void blemish(const cpu_conv *conv, float *input, float value) {
    const int64_t pixels = conv->window.batch * cpu_volume(conv->window.input), kind = between(0, 2);
    const int64_t first = between(0, pixels - 1), end = kind ? pixels : first + 1, channels = conv->source_channels[0];
    for (int64_t pixel = first; pixel < end; pixel++) {
        for (int64_t i = 0; i < (kind == 1 ? channels : 1); i++)
            input[pixel * channels + (kind == 1 ? i : between(0, channels - 1))] = value;
    }
}

/* So that no direct sum overflows. */
static float largest_weight(const cpu_conv *conv) { return (float)conv->outputs / (float)cpu_conv_weight_count(conv); }

/* For each output, the most that the inputs which it reads could add up to. Errors are relative to that. */
static float *bounds_of(const cpu_machine *machine, const cpu_conv *conv, cpu_conv_data data, float *input,
                        float *weights) {
    for (int64_t i = 0; i < conv->window.batch * cpu_volume(conv->window.input) * conv->inputs; i++)
        input[i] = fabsf(input[i]);
    for (int64_t i = 0; i < cpu_conv_weight_count(conv); i++) weights[i] = largest_weight(conv);
    data.output = floats(output_count(conv));
    data.epilogue = (cpu_epilogue){0};
    cpu_conv_sum_plainly(machine, conv, &data);
    return data.output;
}

static const float *as_given(const void *weights, int port) {
    (void)port;
    return weights;
}

/* `conv` is planned. The residual is added in place. */
static void check(const cpu_machine *machine, const cpu_conv *conv, float odd_value) {
    const int64_t pixels = conv->window.batch * cpu_volume(conv->window.input), count = output_count(conv);
    float *input = floats(pixels * conv->inputs), *weights = floats(cpu_conv_weight_count(conv)),
          *bias = floats(conv->outputs);
    float *packed = floats(cpu_conv_pack_size(conv)), *scratch = floats(conv->scratch_floats + FENCE);
    float *got = floats(count), *want = floats(count);
    for (int64_t i = 0; i < cpu_conv_weight_count(conv); i++) weights[i] *= largest_weight(conv);
    if (odd_value != 0) blemish(conv, input, odd_value);
    for (int64_t i = 0; i < count; i++) got[i] *= 1e-3F;
    for (int64_t i = 0; i < conv->outputs; i++) bias[i] *= 1e-3F;
    for (int64_t i = 0; i < conv->scratch_floats + FENCE; i++) scratch[i] = INFINITY;
    cpu_conv_data data = {.weights = as_given,
                          .owner = weights,
                          .packed = packed,
                          .output = want,
                          .scratch = scratch,
                          .epilogue = {.bias = bias, .residual = got, .function = CPU_LEAKY, .alpha = 0.5F}};
    for (int64_t i = 0, first = 0; i < conv->sources; first += conv->source_channels[i++])
        data.sources[i] = input + first * pixels;
    cpu_conv_sum_plainly(machine, conv, &data);
    data.output = got;
    cpu_conv_pack(machine, conv, weights, packed);
    cpu_conv_run(machine, conv, &data);
    float *bounds = bounds_of(machine, conv, data, input, weights);
    for (int64_t i = 0; i < count; i++) {
        const bool close = isfinite(want[i]) && fabsf(got[i] - want[i]) <= 5e-5F * bounds[i] + 1e-6F;
        if (!close && got[i] != want[i] && !(isnan(got[i]) && isnan(want[i])))
            cr_assert_fail("%s on %s with %g: output %ld is %g, not %g", conv->method->packing, machine->isa->name,
                           odd_value, (long)i, got[i], want[i]);
    }
    for (int64_t i = 0; i < FENCE; i++) cr_assert(scratch[conv->scratch_floats + i] == INFINITY);
    float *const all[] = {input, weights, bias, packed, scratch, got, want, bounds};
    for (size_t i = 0; i < FV_COUNT(all); i++) free(all[i]);
}

static void check_winograd(int rounds, float odd_value) {
    for (int round = 0; round < rounds;) {
        const cpu_machine machine = random_machine(between(0, 1) ? INT64_MAX : 1 << between(11, 16));
        const cpu_conv_method *method = winograd[round % FV_COUNT(winograd)];
        cpu_conv conv = random_conv(method);
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){method, NULL});
        if (!conv.method) continue; /* too little scratch */
        cr_assert(conv.scratch_floats <= machine.scratch_floats);
        check(&machine, &conv, odd_value);
        round++;
    }
}

Test(compute_conv, every_form_of_winograd) { check_winograd(80, 0); }

Test(compute_conv, every_way_to_share_a_batch) {
    int met[CPU_SHARED_IN_PLACE + 1] = {0};
    for (int round = 0; round < 3000; round++) {
        const cpu_machine machine = random_machine(1 << between(13, 18));
        const cpu_conv_method *method = winograd[round % FV_COUNT(winograd)];
        cpu_conv conv = random_conv(method);
        conv.outputs *= 2;
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){method, NULL});
        if (conv.method && conv.threads > 1 && met[conv.sharing]++ < 8) check(&machine, &conv, round % 3 ? 0 : NAN);
    }
    for (size_t i = 0; i < FV_COUNT(met); i++) cr_assert(met[i] >= 8);
}

Test(compute_conv, threads_take_the_columns_of_a_band) {
    for (int round = 0; round < 10;) {
        const cpu_machine machine = random_machine(INT64_MAX);
        const cpu_conv_method *method = winograd[round % FV_COUNT(winograd)];
        cpu_conv conv = random_conv(method);
        const int64_t more = between(150, 200);
        conv.window.batch = 1;
        conv.window.output[2] += more;
        conv.window.input[2] += more * conv.window.stride[2];
        conv.outputs = 8;
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){method, NULL});
        if (conv.method && conv.threads > 1 && conv.sharing == CPU_OWN_BATCHES)
            check(&machine, &conv, round++ % 4 ? 0 : NAN);
    }
}

Test(compute_conv, thin_layers) {
    for (int round = 0; round < 60;) {
        const cpu_machine machine = random_machine(between(0, 1) ? INT64_MAX : 1 << between(9, 13));
        cpu_conv conv = random_conv(&cpu_conv_thin);
        const int64_t more = round % 6 ? 0 : 300; /* several strips */
        conv.window.output[2] += more;
        conv.window.input[2] += more * conv.window.stride[2];
        conv.sources = 1;
        conv.source_channels[0] = conv.inputs = between(1, 8);
        conv.outputs = between(2, machine.isa->lanes);
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){&cpu_conv_thin, NULL});
        if (!conv.method) continue;
        cr_assert(conv.scratch_floats <= machine.scratch_floats);
        check(&machine, &conv, round++ % 4 ? 0 : NAN);
    }
}

Test(compute_conv, odd_values_reach_only_the_outputs_that_read_them) {
    static const float values[] = {NAN, INFINITY, -INFINITY, -FLT_MAX, 1e9F, -9999, 2000, 500};
    for (size_t i = 0; i < FV_COUNT(values); i++) check_winograd(i ? 16 : 48, values[i]);
}

/* Its panels overflow the cache, and the taps of a wide dilation lie mostly in the padding. */
Test(compute_conv, a_deep_product_is_taken_in_stretches) {
    for (int round = 0; round < 12; round++) {
        cpu_machine machine = random_machine(INT64_MAX);
        machine.cache_floats = 1 << 10;
        const int64_t taps = round % 3 ? 3 : 1, step = between(1, 9), width = between(8, 25), inputs = between(70, 90);
        cpu_conv conv = {.window = {1,
                                    {1, 5, width},
                                    {1, 5, width},
                                    {1, taps, taps},
                                    {1, 1, 1},
                                    {1, step, step},
                                    {0, taps / 2 * step, taps / 2 * step}},
                         .inputs = inputs,
                         .outputs = between(9, 80),
                         .groups = 1,
                         .sources = 1,
                         .source_channels = {inputs}};
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){&cpu_conv_direct, NULL});
        check(&machine, &conv, round % 4 ? 0 : NAN);
    }
}

/* Stretches of several taps, of one and of half of one; rows that are copied, pointed at or in several sources. */
Test(compute_conv, factored_products) {
    static const int64_t channels[] = {14, 40, 216, 644};
    for (int round = 0; round < 12; round++) {
        const cpu_machine machine = factoring_machine(round % 5 ? INT64_MAX : 1 << 16);
        const int64_t inputs = channels[round % 4], height = inputs < 100 ? 9 : 1, width = between(13, 20);
        const int64_t step = inputs < 100 ? 1 : between(1, 9), sources = 1 + round / 8;
        cpu_conv conv = {
            .window = {1, {1, 2, width}, {1, 2, width}, {1, height, 3}, {1, 1, 1}, {1, 1, step}, {0, height / 2, step}},
            .inputs = inputs,
            .outputs = between(48, 80),
            .groups = 1,
            .sources = (int)sources,
            .source_channels = {inputs / sources, inputs / 2}};
        cpu_conv_choose(&machine, &conv, (const cpu_conv_method *[]){&cpu_conv_direct, NULL});
        cr_assert(conv.scratch_floats <= machine.scratch_floats);
        cr_assert(conv.factored.rows || round % 5 == 0 || !machine.isa->factoring);
        check(&machine, &conv, round % 3 ? 0 : NAN);
    }
}

Test(compute_conv, scratch_is_within_the_limit_or_the_least) {
    for (int round = 0; round < 60; round++) {
        cpu_machine machine = random_machine(0);
        cpu_conv conv = random_conv(round % 2 ? &cpu_conv_direct : &cpu_conv_winograd4x4);
        if (round % 3 == 0) {
            conv.sources = 1;
            conv.source_channels[0] = conv.inputs = conv.outputs = between(1, 20);
            conv.groups = between(0, 1) ? 1 : conv.inputs;
        }
        cpu_conv_plan(&machine, &conv);
        const int64_t least = conv.scratch_floats;
        cr_assert(least <= (conv.groups > 1    ? 4
                            : conv.sources > 1 ? 2 * conv.inputs
                                               : 16) *
                                   cpu_volume(conv.window.kernel) * 4 +
                               16);
        machine.scratch_floats = round % 5 ? 1 << between(4, 15) : 0;
        cpu_conv_plan(&machine, &conv);
        cr_assert(conv.scratch_floats <= cpu_max(least, machine.scratch_floats));
        check(&machine, &conv, round % 4 ? 0 : NAN);
    }
}
