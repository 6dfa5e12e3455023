/* Every convolution, in any layout. Floats are summed in double precision, and integers in 64 bits. */
#include "taps.h"

#include <math.h>

enum { X, W, B };
enum { INTEGER_X_ZERO = 2, INTEGER_W_ZERO };
enum { Q_X_SCALE = 1, Q_X_ZERO, Q_W, Q_W_SCALE, Q_W_ZERO, Q_Y_SCALE, Q_Y_ZERO, Q_B };

/* Strides, in elements. In filters, a pixel is a tap. */
typedef struct spacing {
    int64_t channel, pixel;
} spacing;

typedef struct convolution convolution;

/* Stores a filter's row of sums, from output element `first` on. */
typedef void (*finish_fn)(const convolution *job, int64_t filter, int64_t first);

struct convolution {
    const fv_call *call;
    finish_fn finish;
    int64_t layout, filter_layout;
    bool transposed;
    int weights_port, weights_zero_port; /* 0 for no zero point */
    int64_t signal_bias, filter_bias;

    row_walk rows;
    spacing x, w, y;
    int64_t depth; /* input channels in a group */
    fv_dtype weights_dtype;
    const void *signal, *weights;
    void *sums;
};

/* Adds one tap of a filter, over all channels of its group. The offsets are those of the group's first channel. */
#define ACCUMULATE(name, element_type, sum_type, SIGNAL, WEIGHT)                                                       \
    static void name(const convolution *job, const tap_run *run, int64_t signal_offset, int64_t weight_offset) {       \
        const int64_t count = run->count, step = run->input_step * job->x.pixel, sum_step = run->output_step;          \
        const element_type *x = (const element_type *)job->signal + signal_offset + run->input * job->x.pixel;         \
        for (int64_t channel = 0; channel < job->depth; channel++) {                                                   \
            const sum_type weight = WEIGHT(weight_offset + channel * job->w.channel + run->tap * job->w.pixel);        \
            for (int64_t i = 0; i < count; i++)                                                                        \
                ((sum_type *)job->sums)[run->output + i * sum_step] +=                                                 \
                    weight * SIGNAL(x[channel * job->x.channel + i * step]);                                           \
        }                                                                                                              \
    }

#define REAL_WEIGHT(index) read_real(job->weights, job->weights_dtype, index)
#define BIASED_WEIGHT(index) (fv_load_integer(job->weights, job->weights_dtype, index) + job->filter_bias)
#define BRAIN_FLOAT(element) fv_load_real(&(element), FV_BF16, 0)
#define BIASED(element) ((element) + job->signal_bias)

ACCUMULATE(accumulate_f16, uint16_t, double, fv_half_to_float, REAL_WEIGHT)
ACCUMULATE(accumulate_bf16, uint16_t, double, BRAIN_FLOAT, REAL_WEIGHT)
ACCUMULATE(accumulate_f32, float, double, (double), REAL_WEIGHT)
ACCUMULATE(accumulate_f64, double, double, (double), REAL_WEIGHT)
ACCUMULATE(accumulate_i8, int8_t, int64_t, BIASED, BIASED_WEIGHT)
ACCUMULATE(accumulate_u8, uint8_t, int64_t, BIASED, BIASED_WEIGHT)

static void (*const accumulators[])(const convolution *, const tap_run *, int64_t, int64_t) = {
    [FV_F16] = accumulate_f16, [FV_BF16] = accumulate_bf16, [FV_F32] = accumulate_f32,
    [FV_F64] = accumulate_f64, [FV_I8] = accumulate_i8,     [FV_U8] = accumulate_u8,
};

/* An input's value for one filter: its own, the shared one, or 0 if the input is omitted. */
static double parameter(const fv_call *call, int port, int64_t filter) {
    const fv_shape *shape = fv_input_shape(fv_call_node(call), port);
    if (!shape) return 0;
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), port);
    return read_real(fv_call_input(call, port), dtype, fv_shape_count(shape) > 1 ? filter : 0);
}

static spacing spacing_of(bool channels_last, int64_t channels, int64_t pixels) {
    return channels_last ? (spacing){1, channels} : (spacing){pixels, 1};
}

static void convolve_row(convolution *job, int64_t image, int64_t filter) {
    row_walk *rows = &job->rows;
    const fv_window *window = &rows->window;
    const int64_t each = window->output_channels / window->groups, channel = filter / each * job->depth;
    const int64_t signal = image * window->input_channels * rows->input_pixels + channel * job->x.channel;
    const int64_t weights = (job->transposed ? channel * each + filter % each : filter * job->depth) * rows->taps;
    const fv_dtype dtype = fv_input_dtype(fv_call_node(job->call), X);
    if (job->weights_zero_port) job->filter_bias = -(int64_t)parameter(job->call, job->weights_zero_port, filter);
    reference_fill(job->sums, rows->width, sizeof(int64_t), NULL);
    for (tap_run run; job->depth && reference_next_run(rows, &run);) accumulators[dtype](job, &run, signal, weights);
    job->finish(job, filter,
                image * window->output_channels * rows->output_pixels + filter * job->y.channel +
                    rows->first_pixel * job->y.pixel);
}

static fv_status convolve(convolution *job) {
    const fv_node *node = fv_call_node(job->call);
    job->rows = reference_rows(node, job->transposed);
    const fv_window *window = &job->rows.window;
    job->depth = window->input_channels / window->groups;
    job->x = spacing_of(job->layout == FV_NHWC, window->input_channels, job->rows.input_pixels);
    job->y = spacing_of(job->layout == FV_NHWC, window->output_channels, job->rows.output_pixels);
    job->w = spacing_of(job->filter_layout == FV_OHWI, job->depth, job->rows.taps);
    if (job->transposed) job->w.channel *= window->output_channels / window->groups;
    job->signal = fv_call_input(job->call, X);
    job->weights = fv_call_input(job->call, job->weights_port);
    job->weights_dtype = fv_input_dtype(node, job->weights_port);
    job->sums = fv_call_scratch(job->call);
    for (int64_t image = 0; image < window->batch; image++) {
        do {
            for (int64_t filter = 0; filter < window->output_channels; filter++) convolve_row(job, image, filter);
        } while (reference_next_row(&job->rows));
    }
    return FV_OK;
}

/* ---- Floats ---- */

static void finish_real(const convolution *job, int64_t filter, int64_t first) {
    const double *sums = job->sums, bias = parameter(job->call, B, filter);
    void *output = fv_call_output(job->call, 0);
    for (int64_t i = 0; i < job->rows.width; i++)
        write_real(output, job->weights_dtype, first + i * job->y.pixel, sums[i] + bias);
}

static fv_status conv(const fv_call *call) {
    const fv_conv_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return convolve(&(convolution){call, finish_real, attrs->layout, attrs->filter_layout, .weights_port = W});
}

static fv_status conv_depthwise(const fv_call *call) {
    return convolve(&(convolution){call, finish_real, .weights_port = W});
}

static fv_status conv_transpose(const fv_call *call) {
    return convolve(&(convolution){call, finish_real, .transposed = true, .weights_port = W});
}

/* ---- Integers ---- */

static void finish_integer(const convolution *job, int64_t filter, int64_t first) {
    (void)filter;
    int32_t *output = fv_call_output(job->call, 0);
    for (int64_t i = 0; i < job->rows.width; i++) output[first + i] = (int32_t)((const int64_t *)job->sums)[i];
}

static fv_status conv_integer(const fv_call *call) {
    return convolve(&(convolution){call, finish_integer, .weights_port = W, .weights_zero_port = INTEGER_W_ZERO,
                                   .signal_bias = -(int64_t)parameter(call, INTEGER_X_ZERO, 0)});
}

/* In single precision, in which quantised models are calibrated. */
static void finish_quantised(const convolution *job, int64_t filter, int64_t first) {
    const fv_call *call = job->call;
    const float scale = (float)parameter(call, Q_X_SCALE, 0) * (float)parameter(call, Q_W_SCALE, filter) /
                        (float)parameter(call, Q_Y_SCALE, 0);
    const int64_t *sums = job->sums, bias = (int64_t)parameter(call, Q_B, filter);
    const double zero = parameter(call, Q_Y_ZERO, 0);
    const fv_dtype dtype = fv_output_dtype(fv_call_node(call), 0);
    void *output = fv_call_output(call, 0);
    for (int64_t i = 0; i < job->rows.width; i++)
        fv_store_real(output, dtype, first + i, nearbyintf((float)(sums[i] + bias) * scale) + zero);
}

static fv_status qlinear_conv(const fv_call *call) {
    return convolve(&(convolution){call, finish_quantised, .weights_port = Q_W, .weights_zero_port = Q_W_ZERO,
                                   .signal_bias = -(int64_t)parameter(call, Q_X_ZERO, 0)});
}

static int64_t shift_to_nearest_even(int64_t value, int64_t shift) {
    const int64_t unit = INT64_C(1) << shift, below = fv_floor_div(value, unit);
    const int64_t twice_the_rest = 2 * (int64_t)((uint64_t)value % (uint64_t)unit);
    return below + (twice_the_rest > unit || (twice_the_rest == unit && below % 2));
}

static void finish_fixed_point(const convolution *job, int64_t filter, int64_t first) {
    const fv_node *node = fv_call_node(job->call);
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    const int64_t *sums = job->sums;
    const int64_t bias = fv_node_input(node, B) ? ((const int32_t *)fv_call_input(job->call, B))[filter] : 0;
    int8_t *output = fv_call_output(job->call, 0);
    for (int64_t i = 0; i < job->rows.width; i++) {
        const int64_t y = shift_to_nearest_even(sums[i] * attrs->scale + bias, attrs->bit_shift) + attrs->output_bias;
        output[first + i * job->y.pixel] = (int8_t)fv_min(fv_max(y, INT8_MIN), INT8_MAX);
    }
}

static fv_status fixed_point_conv(const fv_call *call) {
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return convolve(&(convolution){call, finish_fixed_point, attrs->layout, FV_OHWI, .weights_port = W,
                                   .signal_bias = attrs->signal_bias, .filter_bias = attrs->filter_bias});
}

/* clang-format off */
KERNELS(conv,
    {.op = "Conv", .prepare = reference_reserve_row, .run = conv},
    {.op = "ConvDepthWise", .prepare = reference_reserve_row, .run = conv_depthwise},
    {.op = "ConvTranspose", .prepare = reference_reserve_row, .run = conv_transpose},
    {.op = "ConvInteger", .prepare = reference_reserve_row, .run = conv_integer},
    {.op = "QLinearConv", .prepare = reference_reserve_row, .run = qlinear_conv},
    {.op = "FixedPointConv", .prepare = reference_reserve_row, .run = fixed_point_conv});
/* clang-format on */
