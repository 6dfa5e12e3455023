/* Convolutions of bytes that are float methods at heart. Their scratch follows a pixel of padding, and their packs end
 * with the sum of each filter. */
#include "compute/conv_integer.h"

#include <stdlib.h>
#include <string.h>

static int64_t padding_floats(const cpu_integer_conv *conv) {
    return cpu_round_up(cpu_ceil_div(conv->shape.inputs, sizeof(float)), CPU_LINE_FLOATS);
}

/* `as` is how the `methods` see the convolution, and becomes its shape. */
static bool choose(const cpu_machine *machine, cpu_integer_conv *conv, cpu_conv *as,
                   const cpu_conv_method *const methods[]) {
    cpu_machine rest = *machine;
    rest.scratch_floats = cpu_max(0, machine->scratch_floats - padding_floats(conv));
    cpu_conv_choose(&rest, as, methods);
    as->scratch_floats += padding_floats(conv);
    conv->shape = *as;
    return as->method;
}

/* The method takes `origin` from each byte; the rest of the zero point is taken from the sums. */
static void run_as(const cpu_machine *machine, const cpu_integer_conv *conv, cpu_conv as, const cpu_integer_data *data,
                   int32_t origin) {
    const cpu_byte_input input = {data->input, (const uint8_t *)data->scratch, conv->shape.inputs, conv->is_signed};
    cpu_requantization how = data->requantization;
    how.filter_sums = (const int32_t *)data->packed + as.packed_floats - as.outputs;
    how.input_zero = data->input_zero - origin;
    memset(data->scratch, (uint8_t)data->input_zero, (size_t)conv->shape.inputs);
    as.scratch_floats -= padding_floats(conv);
    as.method->run(machine, &as,
                   &(cpu_conv_data){.bytes = &input,
                                    .packed = data->packed,
                                    .output = data->output,
                                    .scratch = data->scratch + padding_floats(conv),
                                    .epilogue.integers = &how});
}

/* ---- Depthwise: weights are int16 in the low half of a word ---- */

static bool plan_depthwise(const cpu_machine *machine, cpu_integer_conv *conv) {
    cpu_conv as = conv->shape;
    return conv->zero_is_byte && as.inputs == as.groups &&
           choose(machine, conv, &as, (const cpu_conv_method *[]){&cpu_conv_depthwise, NULL});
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

static void run_depthwise(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    run_as(machine, conv, conv->shape, data, 0);
}

const cpu_integer_method cpu_integer_depthwise = {NULL, plan_depthwise, pack_depthwise, run_depthwise};

/* ---- Winograd for 3x3, with a pair of int16 channels in each float's place ---- */

enum {
    LARGEST = CPU_WIDEST_EDGE + 2,
    CONVERSION_CYCLES = 7, /* that the transforms take for a vector of a pixel, beyond those of floats */
};

/* Along one axis, for an edge of 2 and of 4. */
static const struct {
    int32_t filter[LARGEST][3];
    int32_t filter_gain, even_factor;
} transforms[] = {
    {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}, 3, 2},
    {{{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 3}}, 12, 8},
};

/* Whether the largest possible values fit, if no filter's magnitudes add up to more than `total`:
 * simd/winograd_integers.c tells where. */
static bool is_exact(const cpu_integer_conv *conv, const cpu_conv_method *form, int64_t total) {
    int64_t weight = 128 + conv->weight_skew, sum = 128 * total;
    for (int axis = 0; axis < 2; axis++) {
        weight *= transforms[form->edges[axis] / 4].filter_gain;
        sum *= transforms[form->edges[axis] / 4].even_factor;
    }
    return weight <= INT16_MAX && sum <= INT32_MAX;
}

static int64_t largest_total(const cpu_integer_conv *conv) {
    enum { BLOCK = 64 }; /* a loop of constant length is one that compilers vectorise */
    const cpu_integer_filters *filters = conv->filters;
    const int64_t count = 9 * conv->shape.inputs;
    const uint8_t flip = filters->is_signed ? 128 : 0;
    int64_t largest = 0;
    for (int64_t filter = 0; filter < conv->shape.outputs; filter++) {
        const uint8_t *weights = filters->data + filter * count;
        int64_t total = count % BLOCK * 128 + count * conv->weight_skew;
        for (int64_t i = 0; i + BLOCK <= count; i += BLOCK) {
            int32_t part = 0;
            for (int j = 0; j < BLOCK; j++) part += abs((uint8_t)(weights[i + j] ^ flip) - 128);
            total += part;
        }
        largest = cpu_max(largest, total);
    }
    return largest;
}

static cpu_conv in_pairs(const cpu_conv *shape) {
    cpu_conv pairs = *shape;
    pairs.inputs = pairs.source_channels[0] = cpu_ceil_div(shape->inputs, 2);
    return pairs;
}

static bool plan_forms(const cpu_machine *machine, cpu_integer_conv *conv, int64_t total) {
#define LIST_FORM(height, width) &cpu_conv_winograd##height##x##width,
    static const cpu_conv_method *const forms[] = {CPU_INTEGER_FORMS(LIST_FORM) NULL};
    const int64_t channels = conv->shape.inputs;
    const cpu_conv_method *const *form = forms; /* each asks less than the one before */
    while (*form && !is_exact(conv, *form, total)) form++;
    cpu_conv pairs = in_pairs(&conv->shape);
    if (!choose(machine, conv, &pairs, form)) return false;
    conv->shape.inputs = conv->shape.source_channels[0] = channels;
    conv->shape.packed_floats += conv->shape.outputs;
    const int64_t lanes = machine->isa->lanes,
                  vectors = cpu_ceil_div(pairs.inputs, lanes) + cpu_ceil_div(pairs.outputs, lanes);
    const double pixels = (double)(pairs.window.batch * cpu_volume(pairs.window.output));
    conv->shape.cycles += CONVERSION_CYCLES * pixels * (double)vectors / (double)pairs.threads;
    return conv->shape.scratch_floats <= machine->scratch_floats;
}

/* The weights are read only where that could allow a form that beats `conv->shape.cycles`, if that is set. */
static bool plan_winograd(const cpu_machine *machine, cpu_integer_conv *conv) {
    const int64_t *kernel = conv->shape.window.kernel;
    if (!conv->zero_is_byte || kernel[0] != 1 || kernel[1] != 3 || kernel[2] != 3) return false;
    int64_t total = 9 * conv->shape.inputs * (128 + conv->weight_skew);
    cpu_integer_conv hopeful = *conv;
    if (conv->filters && plan_forms(machine, &hopeful, 0) && !is_exact(conv, hopeful.shape.method, total) &&
        (!conv->shape.cycles || hopeful.shape.cycles < conv->shape.cycles))
        total = largest_total(conv);
    return plan_forms(machine, conv, total);
}

static void pack_winograd(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters,
                          int64_t filter, float *packed) {
    const cpu_conv *shape = &conv->shape;
    const int height = shape->method->edges[0], width = shape->method->edges[1];
    const int64_t depth = cpu_ceil_div(shape->inputs, 2), position_size = cpu_panels_size(isa, depth, shape->outputs);
    const cpu_panel_column place = cpu_find_column(isa, depth, shape->outputs, filter);
    const int32_t zero = cpu_filter_zero(filters, filter);
    for (int64_t c = 0; c < shape->inputs; c++) {
        int16_t *to = (int16_t *)(packed + place.start + c / 2 * place.step) + c % 2;
        int32_t g[3][3];
        for (int tap = 0; tap < 9; tap++)
            g[tap / 3][tap % 3] =
                cpu_byte_value(filters->data[(filter * shape->inputs + c) * 9 + tap], filters->is_signed) - zero;
        for (int tap = 0; tap < 9; tap++)
            ((int32_t *)packed)[shape->packed_floats - shape->outputs + filter] += g[tap / 3][tap % 3];
        for (int x = 0; x < width + 2; x++) {
            const int32_t *across = transforms[width / 4].filter[x];
            int32_t half[3];
            for (int y = 0; y < 3; y++) half[y] = across[0] * g[y][0] + across[1] * g[y][1] + across[2] * g[y][2];
            for (int y = 0; y < height + 2; y++, to += 2 * position_size) {
                const int32_t *down = transforms[height / 4].filter[y];
                *to = (int16_t)(down[0] * half[0] + down[1] * half[1] + down[2] * half[2]);
            }
        }
    }
}

static void run_winograd(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    run_as(machine, conv, in_pairs(&conv->shape), data, conv->is_signed ? 0 : 128);
}

const cpu_integer_method cpu_integer_winograd = {NULL, plan_winograd, pack_winograd, run_winograd};
