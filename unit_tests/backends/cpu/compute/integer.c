#include "compute.h"
#include "compute/conv_integer.h"

#include <stdlib.h>

COMPUTE_SUITE(compute_integer);

static cpu_integer_conv conv_3x3(int64_t inputs, int64_t outputs, int64_t groups, int64_t height, int64_t width) {
    const cpu_window window = {1,         {1, height, width}, {1, height, width}, {1, 3, 3},
                               {1, 1, 1}, {1, 1, 1},          {0, 1, 1},          0};
    return (cpu_integer_conv){.shape = {.window = window,
                                        .inputs = inputs,
                                        .outputs = outputs,
                                        .groups = groups,
                                        .sources = 1,
                                        .source_channels = {inputs}},
                              .is_signed = between(0, 1),
                              .zero_is_byte = true};
}

/* All `value`, or random if that is negative. */
static uint8_t *bytes(int64_t count, int value) {
    uint8_t *values = malloc((size_t)count);
    cr_assert(values);
    for (int64_t i = 0; i < count; i++) values[i] = (uint8_t)(value < 0 ? between(0, UINT8_MAX) : value);
    return values;
}

static int64_t plain_sum(const cpu_integer_conv *conv, const cpu_integer_filters *filters, const cpu_integer_data *data,
                         int64_t index) {
    const cpu_conv *shape = &conv->shape;
    const int64_t *extents = shape->window.input, depth = shape->inputs / shape->groups;
    const int64_t filter = index % shape->outputs, pixel = index / shape->outputs,
                  first = filter / (shape->outputs / shape->groups) * depth;
    int64_t sum = 0;
    for (int64_t tap = 0; tap < 9; tap++) {
        const int64_t y = pixel / extents[2] + tap / 3 - 1, x = pixel % extents[2] + tap % 3 - 1;
        for (int64_t c = 0; c < depth && cpu_inside(y, extents[1]) && cpu_inside(x, extents[2]); c++) {
            const int64_t value =
                cpu_byte_value(data->input[(y * extents[2] + x) * shape->inputs + first + c], conv->is_signed);
            sum += (value - data->input_zero) * (cpu_byte_value(filters->data[(filter * depth + c) * 9 + tap], true) -
                                                 cpu_filter_zero(filters, filter));
        }
    }
    return sum;
}

/* `conv` is planned. With `extreme` the sums are the largest that can be. */
static void check(const cpu_machine *machine, const cpu_integer_conv *conv, bool extreme) {
    const cpu_conv *shape = &conv->shape;
    const int64_t pixels = cpu_volume(shape->window.input);
    uint8_t *input = bytes(pixels * shape->inputs, !extreme ? -1 : conv->is_signed ? 128 : 0);
    uint8_t *weights = bytes(cpu_conv_weight_count(shape), extreme ? 128 : -1);
    float *packed = floats(shape->packed_floats), *scratch = floats(shape->scratch_floats + 1);
    int32_t *sums = (int32_t *)floats(pixels * shape->outputs);
    const cpu_integer_filters filters = {weights, true, NULL, 0, -conv->weight_skew};
    const int32_t zero = (int32_t)(extreme ? UINT8_MAX : between(0, UINT8_MAX)) - (conv->is_signed ? 128 : 0);
    const cpu_integer_data data = {
        .input = input, .input_zero = zero, .packed = packed, .output = sums, .scratch = scratch};
    scratch[shape->scratch_floats] = 7;
    cpu_integer_conv_pack(machine, conv, &filters, packed);
    cpu_integer_conv_run(machine, conv, &data);
    int64_t wrong = 0;
    for (int64_t i = 0; i < pixels * shape->outputs; i++) wrong += sums[i] != plain_sum(conv, &filters, &data, i);
    cr_assert(!wrong && scratch[shape->scratch_floats] == 7, "%s with %d channels", machine->isa->name,
              (int)shape->inputs);
    void *const all[] = {input, weights, packed, scratch, sums};
    for (size_t i = 0; i < FV_COUNT(all); i++) free(all[i]);
}

/* Around the most channels that each form takes, and well within them. */
Test(compute_integer, winograd_is_exact_up_to_its_limits) {
    static const int64_t channels[] = {17, 48, 227, 228, 456, 457, 910, 911, 1827};
    uint32_t forms = 0;
    for (size_t round = 0; round < 4 * FV_COUNT(channels); round++) {
        const cpu_machine machine = random_machine(INT64_MAX);
        cpu_integer_conv conv =
            conv_3x3(channels[round / 4], between(8, 20), 1, round < 16 ? between(11, 12) : 6, between(15, 16));
        conv.weight_skew = round % 4 < 2 ? 0 : 127;
        conv.method = &cpu_integer_winograd;
        if (!conv.method->plan(&machine, &conv)) continue;
        forms |= 1U << (conv.shape.method->edges[0] + conv.shape.method->edges[1]);
        check(&machine, &conv, round % 2);
    }
    cr_assert_eq(forms, 1U << 4 | 1U << 6 | 1U << 8);
}

/* Beyond 227 channels the largest tile is exact only for some weights. */
Test(compute_integer, known_weights_may_allow_a_larger_tile) {
    for (int extreme = 0; extreme < 2; extreme++) {
        cpu_machine machine = random_machine(INT64_MAX);
        machine.threads = 1;
        machine.cache_floats = 1 << 18;
        cpu_integer_conv conv = conv_3x3(256, 16, 1, 16, 16);
        uint8_t *weights = bytes(cpu_conv_weight_count(&conv.shape), -1);
        if (extreme) memset(weights + 15 * 9 * 256, 128, 9 * 256);
        conv.filters = &(cpu_integer_filters){.data = weights, .is_signed = true};
        conv.method = &cpu_integer_winograd;
        cr_assert(conv.method->plan(&machine, &conv));
        cr_assert_eq(conv.shape.method->edges[0], extreme ? 2 : 4);
        check(&machine, &conv, extreme);
        free(weights);
    }
}

Test(compute_integer, threads_may_share_a_batch_of_winograd) {
    for (int met = 0, round = 0; met < 4; round++) {
        const cpu_machine machine = random_machine(INT64_MAX);
        cpu_integer_conv conv = conv_3x3(between(60, 90), between(100, 140), 1, 4, between(4, 8));
        conv.method = &cpu_integer_winograd;
        cr_assert_lt(round, 1000);
        if (!conv.method->plan(&machine, &conv) || conv.shape.sharing == CPU_OWN_BATCHES) continue;
        check(&machine, &conv, false);
        met++;
    }
}

Test(compute_integer, one_row_needs_little_scratch) {
    for (int round = 0; round < 24; round++) {
        const cpu_machine machine = random_machine(round < 12 ? 0 : 1 << between(6, 12));
        const int64_t inputs = round % 2 ? between(2, 336) : between(1, 16);
        cpu_integer_conv conv =
            conv_3x3(inputs, round % 2 ? inputs : between(1, 70), round % 2 ? inputs : 1, 1, between(1, 72));
        cpu_integer_conv_plan(&machine, &conv);
        cr_assert(conv.shape.scratch_floats <= cpu_max(machine.scratch_floats, 640 / sizeof(float)));
        check(&machine, &conv, false);
    }
}
