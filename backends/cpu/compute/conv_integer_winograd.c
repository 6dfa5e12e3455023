/* 3x3 convolution of bytes by the float code's Winograd, with a pair of int16 channels in each float's place. It is
 * exact wherever the largest possible values fit: simd/winograd_integers.c tells how. */
#include "compute/conv_integer.h"

enum { LARGEST = CPU_WIDEST_EDGE + 2 };

/* Along one axis, for an edge of 2 and of 4. */
static const struct {
    int32_t filter[LARGEST][3];
    int32_t filter_gain, even_factor;
} transforms[] = {
    {{{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}, 3, 2},
    {{{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 3}}, 12, 8},
};

static bool is_exact(const cpu_integer_conv *conv, const cpu_conv_method *form) {
    int64_t weight = 128 + conv->weight_skew, sum = 9 * conv->shape.inputs * UINT8_MAX * weight;
    for (int axis = 0; axis < 2; axis++) {
        weight *= transforms[form->edges[axis] / 4].filter_gain;
        sum *= transforms[form->edges[axis] / 4].even_factor;
    }
    return weight <= INT16_MAX && sum <= INT32_MAX;
}

static cpu_conv in_pairs(const cpu_conv *shape) {
    cpu_conv pairs = *shape;
    pairs.inputs = pairs.source_channels[0] = cpu_ceil_div(shape->inputs, 2);
    return pairs;
}

static bool plan(const cpu_machine *machine, cpu_integer_conv *conv) {
#define LIST_FORM(height, width) &cpu_conv_winograd##height##x##width,
    static const cpu_conv_method *const forms[] = {CPU_INTEGER_FORMS(LIST_FORM) NULL};
    const int64_t *kernel = conv->shape.window.kernel, channels = conv->shape.inputs;
    if (!conv->zero_is_byte || kernel[0] != 1 || kernel[1] != 3 || kernel[2] != 3) return false;
    const cpu_conv_method *const *form = forms; /* each asks less than the one before */
    while (*form && !is_exact(conv, *form)) form++;
    cpu_conv pairs = in_pairs(&conv->shape);
    if (!cpu_integer_choose(machine, conv, &pairs, form)) return false;
    conv->shape.inputs = conv->shape.source_channels[0] = channels;
    return conv->shape.scratch_floats <= machine->scratch_floats;
}

static void pack(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters, int64_t filter,
                 float *packed) {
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

static void run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    cpu_integer_run_as(machine, conv, in_pairs(&conv->shape), data);
}

const cpu_integer_method cpu_integer_winograd = {NULL, plan, pack, run};
