/* Convolutions and matrix products of integers. Those of bytes are all one convolution; see kernels/integer.h. */
#include "ops/integer.h"

#include "kernels/integer.h"
#include "kernels/quantize.h"

#include <fovea/lower.h>
#include <fovea/ops/math.h>
#include <stdlib.h>

enum { UNSIGNED_SHIFT = 128, LEAST_TILED = 8, QUAD_BYTES = 16, SHIFT_BIT = 8, CARRY = 6, TILED_STEP_WORK = 2048 };

/* An input of bytes as [samples..., positions, groups, channels], with any steps. */
typedef struct byte_operand {
    int port, zero_port; /* -1 for no zero point */
    fv_shape samples;
    int64_t sample_steps[FV_MAX_RANK];
    int64_t positions, position_step;
    int64_t groups, channel_step;
} byte_operand;

typedef struct byte_convolution {
    byte_operand signal, weights;
    integer_params params;
    gpu_buffer bias, target;
} byte_convolution;

/* Reads the source in its own order, and scatters the words. */
static gpu_walk walk_to_pack(const byte_operand *x, int64_t channels, int64_t words) {
    gpu_walk walk = {0};
    const int64_t row = x->groups * words;
    for (int64_t i = 0; i < x->samples.rank; i++) {
        const int64_t step = fv_shape_product(&x->samples, i + 1, x->samples.rank) * x->positions * row;
        gpu_walk_append(&walk, (walk_axis){x->samples.dims[i], {x->sample_steps[i], 0, step}});
    }
    const walk_axis positions = {x->positions, {x->position_step, 0, row}};
    if (x->channel_step == 1) gpu_walk_append(&walk, positions);
    gpu_walk_append(&walk, (walk_axis){x->groups, {channels * x->channel_step, 0, words}});
    gpu_walk_append(&walk, (walk_axis){words, {4 * x->channel_step, 4, 1}});
    if (x->channel_step != 1) gpu_walk_append(&walk, positions);
    return walk;
}

static bool is_packed(const gpu_walk *walk) {
    for (int i = 0; i < walk->rank; i++)
        if (walk->axes[i].steps[0] != 4 * walk->axes[i].steps[2]) return false;
    return true;
}

static fv_status pack_operand(fv_call *call, const byte_operand *x, int channels, int64_t words, gpu_buffer *packed) {
    const bool is_unsigned = fv_input_dtype(fv_call_node(call), x->port) == FV_U8;
    const gpu_walk walk = walk_to_pack(x, channels, words);
    *packed = GPU_INPUT(x->port);
    if (!is_unsigned && channels == 4 * words && x->channel_step == 1 && is_packed(&walk)) return FV_OK;

    const int64_t bytes = fv_shape_count(&x->samples) * x->positions * x->groups * words * 4;
    if (bytes > INT32_MAX) return fv_fail(FV_ERROR_MEMORY, "a packed operand would pass 2 GiB: run it in tiles");
    const byte_pack_params params = {
        .channels = channels, .channel_step = (int)x->channel_step, .flip = is_unsigned ? UNSIGNED_SHIFT : 0};
    FV_TRY(gpu_scratch(call, bytes, packed));
    return gpu_add_walk(call, &walk, 1,
                        GPU_DISPATCH({"byte_pack", GPU_THREADS}, {GPU_INPUT(x->port), *packed}, GPU_PARAMS(params)));
}

static gpu_buffer describe_zero(const fv_node *node, const byte_operand *x, byte_bias_params *bias) {
    if (fv_input_dtype(node, x->port) == FV_U8) bias->bias += UNSIGNED_SHIFT;
    if (x->zero_port < 0 || !fv_node_input(node, x->zero_port)) return GPU_NONE;
    const bool varies = fv_shape_count(fv_input_shape(node, x->zero_port)) > 1;
    bias->zero = (int)fv_input_dtype(node, x->zero_port) + (varies ? ZERO_VARIES : 0);
    return GPU_INPUT(x->zero_port);
}

/* The turns of the tiled kernel's loop. */
static int64_t tiled_steps(const integer_params *params) {
    return fv_ceil_div(gpu_volume(params->window.taps) * fv_ceil_div(params->channels, QUAD_BYTES), 4);
}

/* The tiled kernel sums in 32 bits, where only a fixed-point result must not wrap, and pads with a byte. */
static bool suits_tiles(const integer_params *params) {
    if (params->channels < LEAST_TILED || params->filters < LEAST_TILED || tiled_steps(params) > MOST_TURNS)
        return false;
    if (!((unsigned)params->flags & INTEGER_FIXED_POINT)) return true;
    const double largest = (double)gpu_volume(params->window.taps) * params->channels *
                           (double)(UNSIGNED_SHIFT + llabs(params->signal.bias)) *
                           (double)(UNSIGNED_SHIFT + llabs(params->weights.bias));
    return largest <= INT32_MAX && params->signal.bias >= -INT8_MAX && params->signal.bias <= -INT8_MIN;
}

static fv_status add_convolution(fv_call *call, byte_convolution *c) {
    integer_params *params = &c->params;
    const gpu_buffer signal_zero = describe_zero(fv_call_node(call), &c->signal, &params->signal);
    const gpu_buffer weight_zero = describe_zero(fv_call_node(call), &c->weights, &params->weights);
    const bool tiled = suits_tiles(params);
    const int64_t words = tiled ? 4 * fv_ceil_div(params->channels, QUAD_BYTES) : fv_ceil_div(params->channels, 4);
    gpu_buffer signal;
    gpu_buffer weights;
    FV_TRY(pack_operand(call, &c->signal, params->channels, words, &signal));
    FV_TRY(pack_operand(call, &c->weights, params->channels, words, &weights));

    const int64_t products = (int64_t)params->matrices * params->groups;
    const int64_t tiles = fv_ceil_div(params->rows, INTEGER_TILE) * fv_ceil_div(params->filters, INTEGER_TILE);
    const gpu_program program =
        tiled ? (gpu_program){"integer_tiled", GPU_THREADS} : (gpu_program){"integer_direct", GPU_THREADS};
    gpu_label(call, "%s", program.kernel);
    const int64_t results = products * params->rows * params->filters;
    gpu_dispatch dispatch = {
        program,
        {gpu_read_only(signal), gpu_read_only(weights), signal_zero, weight_zero, c->bias, c->target},
        tiled ? gpu_flat_grid(products * tiles) : gpu_thread_grid(results),
        GPU_PARAMS(*params),
        .work = tiled_steps(params) * TILED_STEP_WORK};
    if (!tiled)
        FV_TRY(gpu_spread_turns(call, gpu_volume(params->window.taps) * params->channels, MOST_TURNS / 2, CARRY,
                                results * (int64_t)sizeof(int64_t), &dispatch));
    return gpu_add(call, &dispatch);
}

/* ---- Convolutions ---- */

static byte_operand describe_operand(int64_t samples, int64_t positions, int64_t groups, int64_t channels,
                                     bool planar) {
    return (byte_operand){.zero_port = -1,
                          .samples = *FV_SHAPE(samples),
                          .sample_steps = {positions * groups * channels},
                          .positions = positions,
                          .position_step = planar ? 1 : groups * channels,
                          .groups = groups,
                          .channel_step = planar ? positions : 1};
}

fv_status gpu_pack_signal(fv_call *call, int64_t groups, int64_t channels, gpu_buffer *packed) {
    const int64_t positions = fv_shape_count(fv_input_shape(fv_call_node(call), 0)) / (groups * channels);
    const byte_operand signal = describe_operand(1, positions, groups, channels, false);
    FV_TRY(pack_operand(call, &signal, (int)channels, 4 * fv_ceil_div(channels, QUAD_BYTES), packed));
    *packed = gpu_read_only(*packed);
    return FV_OK;
}

static byte_convolution describe_convolution(const fv_node *node, bool planar_signal, bool planar_weights) {
    const fv_window window = fv_node_window(node);
    const sliding_params sliding = gpu_sliding(&window);
    const int64_t channels = window.input_channels / window.groups;
    byte_convolution c = {
        describe_operand(window.batch, gpu_volume(sliding.inputs), window.groups, channels, planar_signal),
        describe_operand(window.output_channels, gpu_volume(sliding.taps), 1, channels, planar_weights),
        {.window = sliding,
         .rows = (int)(window.batch * gpu_volume(sliding.outputs)),
         .matrices = 1,
         .groups = (int)window.groups,
         .channels = (int)channels,
         .filters = (int)(window.output_channels / window.groups),
         .flags = planar_signal ? INTEGER_PLANAR : 0},
        .target = GPU_OUTPUT(0)};
    c.weights.port = 1;
    return c;
}

static fv_status add_fixed_point(fv_call *call, byte_convolution c, int bias_port,
                                 const fv_fixed_point_conv_attrs *attrs) {
    c.bias = GPU_INPUT(bias_port);
    c.params.signal.bias = (int)attrs->signal_bias;
    c.params.weights.bias = (int)attrs->filter_bias;
    c.params.flags += INTEGER_FIXED_POINT + (fv_node_input(fv_call_node(call), bias_port) ? INTEGER_HAS_BIAS : 0) +
                      (int)((uint64_t)attrs->bit_shift << SHIFT_BIT);
    c.params.scale = (int)attrs->scale;
    c.params.output_bias = (int)attrs->output_bias;
    return add_convolution(call, &c);
}

static fv_status prepare_fixed_point(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_fixed_point_conv_attrs *attrs = fv_node_attrs(node);
    return add_fixed_point(call, describe_convolution(node, attrs->layout == FV_NCHW, false), 2, attrs);
}

fv_status gpu_add_fused_fixed_point(fv_call *call) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    byte_convolution c = describe_convolution(fv_call_node(call), false, true);
    c.weights.port = FV_INTEGER_W;
    return add_fixed_point(call, c, FV_INTEGER_BIAS,
                           FV_ATTRS(fixed_point_conv, .signal_bias = attrs->signal_bias,
                                    .filter_bias = attrs->filter_bias, .output_bias = attrs->output_bias,
                                    .scale = attrs->scale, .bit_shift = attrs->bit_shift));
}

static fv_status prepare_conv_integer(fv_call *call) {
    byte_convolution c = describe_convolution(fv_call_node(call), true, true);
    c.signal.zero_port = 2;
    c.weights.zero_port = 3;
    return add_convolution(call, &c);
}

enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };

static fv_status prepare_linear_conv(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *y = fv_output_shape(node, 0);
    byte_convolution c = describe_convolution(node, true, true);
    c.signal.zero_port = X_ZERO;
    c.weights.port = W;
    c.weights.zero_port = W_ZERO;
    FV_TRY(gpu_scratch(call, fv_shape_count(y) * (int64_t)sizeof(int32_t), &c.target));
    FV_TRY(add_convolution(call, &c));

    const quantize_params params = {.count = (int)fv_shape_count(y),
                                    .extent = (int)y->dims[1],
                                    .inner = (int)fv_shape_product(y, 2, y->rank),
                                    .block = 1,
                                    .block_step = fv_shape_count(fv_input_shape(node, W_SCALE)) > 1,
                                    .direction = REQUANTIZE,
                                    .scale_type = FV_F32,
                                    .zero_type = fv_input_dtype(node, Y_ZERO),
                                    .target_type = fv_output_dtype(node, 0),
                                    .has_bias = fv_node_input(node, BIAS) != NULL};
    return gpu_add(call, GPU_DISPATCH({"quantize", GPU_THREADS},
                                      {gpu_read_only(c.target), GPU_INPUT(W_SCALE), GPU_INPUT(Y_ZERO), GPU_OUTPUT(0),
                                       GPU_INPUT(BIAS), GPU_INPUT(X_SCALE), GPU_INPUT(Y_SCALE)},
                                      gpu_thread_grid(params.count), GPU_PARAMS(params)));
}

/* ---- Matrix products ---- */

static fv_status supports_byte_product(const fv_node *node) {
    for (int port = 2; port < 4; port++) {
        const fv_shape *zero = fv_input_shape(node, port);
        if (zero && zero->rank > 2 && fv_shape_product(zero, 0, zero->rank - 2) > 1)
            return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel has the same zero points for the whole batch");
    }
    return FV_OK;
}

/* A convolution of one tap, with a sample and a matrix of filters for each product. */
static fv_status prepare_byte_product(fv_call *call) {
    const fv_product product = fv_node_product(fv_call_node(call));
    const fv_window window = {.rank = 1, .axes = {{product.rows, product.rows, 1, 1, 1}}};
    byte_convolution c = {{0, 2, product.batch, .positions = product.rows, product.a_row, 1, product.a_depth},
                          {1, 3, product.batch, .positions = product.columns, product.b_column, 1, product.b_depth},
                          {.window = gpu_sliding(&window),
                           .rows = (int)product.rows,
                           .matrices = (int)fv_shape_count(&product.batch),
                           .groups = 1,
                           .channels = (int)product.depth,
                           .filters = (int)product.columns},
                          .target = GPU_OUTPUT(0)};
    for (int64_t i = 0; i < product.batch.rank; i++) {
        c.signal.sample_steps[i] = product.a_batch[i];
        c.weights.sample_steps[i] = product.b_batch[i];
    }
    return add_convolution(call, &c);
}

static fv_status prepare_wide_product(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_product product = fv_node_product(node);
    gpu_walk walk = {0};
    for (int64_t i = 0; i < product.batch.rank; i++)
        gpu_walk_append(&walk, (walk_axis){product.batch.dims[i], {product.a_batch[i], product.b_batch[i]}});
    gpu_walk_append(&walk, (walk_axis){product.rows, {product.a_row, 0}});
    gpu_walk_append(&walk, (walk_axis){product.columns, {0, product.b_column}});
    wide_product_params params = {.a_step = (int)product.a_depth, .b_step = (int)product.b_depth};
    do {
        params.begin = params.end;
        params.end = (int)fv_min(params.begin + MOST_TURNS, product.depth);
        FV_TRY(gpu_add_walk(call, &walk, 1,
                            GPU_DISPATCH({"wide_product", GPU_THREADS, {fv_input_dtype(node, 0)}},
                                         {GPU_INPUT(0), GPU_INPUT(1), GPU_OUTPUT(0)}, GPU_PARAMS(params),
                                         .work = (int64_t)(params.end - params.begin) * GPU_TURN_WORK)));
    } while (params.end < product.depth);
    return FV_OK;
}

const gpu_operator gpu_integer_operators[] = {
    {"ConvInteger", GPU_BYTE_TYPES, prepare_conv_integer, gpu_supports_window},
    {"FixedPointConv", GPU_BYTE_TYPES, prepare_fixed_point, gpu_supports_window},
    {"MatMul", FV_TYPE(FV_I32) | FV_TYPE(FV_I64), prepare_wide_product},
    {"MatMulInteger", GPU_BYTE_TYPES, prepare_byte_product, supports_byte_product},
    {"QLinearConv", GPU_BYTE_TYPES, prepare_linear_conv, gpu_supports_window},
    {NULL},
};
