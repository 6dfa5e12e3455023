/* The 8-bit layers; see kernels/product_bytes.h. Those whose weights or scales come with the run are refused here, and
 * expand to what ops/integer.c runs. */
#include "ops/integer.h"
#include "product.h"

#include "kernels/requantize.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { UNSIGNED_SHIFT = 128, VECTOR_BYTES = 16, QUAD = 4 };

static int unsigned_shift(const fv_node *node, int port) {
    return fv_input_dtype(node, port) == FV_U8 ? UNSIGNED_SHIFT : 0;
}

/* Of a constant with one value, or one for each filter; 0 if it is omitted. */
static double value_at(const fv_node *node, int port, int64_t filter) {
    if (!fv_node_input(node, port)) return 0;
    const int64_t index = fv_shape_count(fv_input_shape(node, port)) > 1 ? filter : 0;
    return fv_load_real(fv_input_data(node, port), fv_input_dtype(node, port), index);
}

static int32_t weight_bias(const fv_node *node, int64_t filter) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    return (int32_t)attrs->filter_bias + unsigned_shift(node, FV_INTEGER_W) -
           (int32_t)value_at(node, FV_INTEGER_W_ZERO, filter);
}

static int64_t count_filters(const fv_node *node) { return fv_input_shape(node, FV_INTEGER_W)->dims[0]; }

/* ---- Weights ---- */

typedef struct byte_weights {
    const fv_node *node;
    const product *problem;
    const product_tiling *tiling;
    bool ones; /* in place of the node's: one filter for each group, which sums the rows */
    int64_t depths, end, bytes;
    int8_t *packed;
} byte_weights;

/* Returns what it stored: on matrices the byte, and otherwise that with its bias. */
static int32_t store_weight(const byte_weights *how, int64_t filter, int64_t tap, int64_t channel, int8_t weight,
                            int32_t bias) {
    const int64_t columns = how->tiling->columns, first = tap * how->tiling->channel_pitch;
    const int64_t column = filter % how->problem->params.filters;
    const int64_t matrix = filter / how->problem->params.filters * how->depths * columns;
    if (how->tiling->pieces) {
        const int64_t pair = matrix + blocked_index((int)how->depths, 1, (int)(first + channel / 2), (int)column);
        return how->packed[2 * pair + channel % 2] = weight;
    }
    const int64_t index = matrix + (first + channel) * columns + column;
    if (how->problem->depthwise)
        ((int32_t *)how->packed)[index] = weight + bias;
    else
        ((uint16_t *)how->packed)[index] = fv_half_from_double(weight + bias);
    return weight + bias;
}

static void arrange_filter(const void *context, int64_t index, int worker) {
    (void)worker;
    const byte_weights *how = context;
    const weights_params *w = &how->problem->weights;
    const int64_t taps = product_taps(how->problem), columns = how->tiling->columns;
    const int64_t batch = index / how->problem->params.filters, column = index % how->problem->params.filters;
    const uint8_t *source = (const uint8_t *)fv_input_data(how->node, FV_INTEGER_W) + index * w->filter_stride;
    const int flip = unsigned_shift(how->node, FV_INTEGER_W);
    const int32_t bias = how->ones ? 0 : weight_bias(how->node, index);
    int32_t *words = (int32_t *)how->packed;
    uint32_t sum = 0;
    for (int64_t channel = 0; channel < w->channels; channel++)
        for (int64_t tap = 0; tap < taps; tap++) {
            const int8_t weight = (int8_t)(how->ones ? 1 : source[channel * taps + tap] ^ flip);
            sum += (uint32_t)store_weight(how, index, tap, channel, weight, bias);
        }
    int32_t *ending = words + how->end / QUAD + (batch * columns + column / QUAD * QUAD) * 2 + column % QUAD;
    ending[0] = (int32_t)sum;
    ending[QUAD] = bias;
}

static void fill_pack(const fv_call *call, void *user, void *packed) {
    byte_weights *how = user;
    how->packed = memset(packed, 0, (size_t)how->bytes);
    gpu_run_on_host(fv_call_context(call), (int64_t)how->problem->params.batches * how->problem->params.filters,
                    arrange_filter, how);
}

static fv_status pack_weights(fv_call *call, byte_weights how, gpu_buffer *weights) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(how.node);
    const int64_t columns = how.problem->params.batches * how.tiling->columns, taps = product_taps(how.problem);
    how.depths = taps * how.tiling->channel_pitch;
    if (how.tiling->pieces) how.depths = WEIGHT_BLOCKS(how.depths) * PRODUCT_EDGE;
    how.end = columns * how.depths * (how.problem->depthwise ? QUAD : 2);
    how.bytes = how.end + columns * 2 * QUAD;
    if ((uint64_t)how.bytes > gpu_device_of(call)->largest_tensor)
        return fv_fail(FV_ERROR_MEMORY, "the weights, padded to whole vectors, are too large for the device");
    char key[64];
    (void)snprintf(key, sizeof key, "bytes %d %d %d %d", how.ones, how.problem->depthwise, how.problem->params.batches,
                   (int)attrs->filter_bias);
    const uint64_t inputs =
        1 << FV_INTEGER_W | (fv_node_input(how.node, FV_INTEGER_W_ZERO) ? 1 << FV_INTEGER_W_ZERO : 0);
    *weights = GPU_PACK((fv_memory){0});
    return fv_call_pack(
        call, FV_PACK(.inputs = inputs, .key = key, .bytes = (size_t)how.bytes, .fill = fill_pack, .user = &how),
        &weights->memory);
}

/* ---- Results ---- */

static int result_kind(const fv_node *node) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    return attrs->fixed_point                        ? RESULT_FIXED_POINT
           : fv_node_input(node, FV_INTEGER_W_SCALE) ? RESULT_SCALED
                                                     : RESULT_SUMS;
}

static void find_terms(const fv_node *node, int64_t filter, int32_t terms[QUAD]) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    terms[0] = (int32_t)value_at(node, FV_INTEGER_BIAS, filter);
    if (attrs->fixed_point) {
        terms[1] = (int32_t)attrs->scale;
        terms[2] = (int32_t)attrs->output_bias;
        terms[3] = (int32_t)attrs->bit_shift;
        return;
    }
    const float factor = (float)value_at(node, FV_INTEGER_X_SCALE, 0) *
                         (float)value_at(node, FV_INTEGER_W_SCALE, filter) /
                         (float)value_at(node, FV_INTEGER_Y_SCALE, 0);
    memcpy(&terms[1], &factor, sizeof factor);
    terms[2] = (int32_t)value_at(node, FV_INTEGER_Y_ZERO, 0);
    terms[3] = (int32_t)BOUNDS(attrs->low, attrs->high);
}

static fv_status make_terms(fv_call *call, gpu_buffer *table) {
    const fv_node *node = fv_call_node(call);
    int32_t(*terms)[QUAD] = calloc((size_t)count_filters(node), sizeof *terms);
    if (!terms) return fv_out_of_memory();
    for (int64_t filter = 0; filter < count_filters(node); filter++) find_terms(node, filter, terms[filter]);
    const fv_status status = gpu_table(call, terms, (size_t)count_filters(node) * sizeof *terms, table);
    free(terms);
    return status;
}

/* ---- Dispatches ---- */

/* `buffers` has all but the weights. */
static fv_status add_kernel(fv_call *call, const product *problem, bool ones, const gpu_buffer buffers[SLOT_Y + 1]) {
    product_tiling tiling;
    product_params params;
    FV_TRY(product_choose_tiling(call, problem, &tiling));
    product_label(call, problem, &tiling);
    gpu_dispatch dispatch = product_main_dispatch(gpu_device_of(call), problem, &tiling, &params);
    memcpy(dispatch.buffers, buffers, (SLOT_Y + 1) * sizeof *buffers);
    FV_TRY(pack_weights(call, (byte_weights){fv_call_node(call), problem, &tiling, ones},
                        &dispatch.buffers[FV_FUSED_WEIGHTS]));
    return gpu_add(call, &dispatch);
}

static fv_status add_row_sums(fv_call *call, product problem, gpu_buffer buffers[SLOT_Y + 1]) {
    problem.params.filters = 1;
    problem.weights.filter_stride = 0;
    problem.y_type = FV_I32;
    FV_TRY(gpu_scratch(call, (int64_t)problem.params.rows * problem.params.batches * QUAD, &buffers[SLOT_Y]));
    FV_TRY(add_kernel(call, &problem, true, buffers));
    buffers[FV_FUSED_RESIDUAL] = gpu_read_only(buffers[SLOT_Y]);
    return FV_OK;
}

/* The kernel on matrices fetches whole vectors of each group's channels. */
static fv_status take_signal(fv_call *call, product *problem, gpu_buffer *signal) {
    const int64_t channels = problem->params.channels, groups = problem->params.batches;
    problem->params.channels = (int)round_up(channels, VECTOR_BYTES) / 2;
    if (channels % VECTOR_BYTES == 0) return FV_OK;
    problem->x_type = FV_I8;
    return gpu_pack_signal(call, groups, channels, signal);
}

static fv_status add_layer(fv_call *call, product problem) {
    const fv_node *node = fv_call_node(call);
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    problem.type = FV_I8;
    problem.x_type = fv_input_dtype(node, FV_INTEGER_X);
    problem.params.flags = ((int)attrs->signal_bias + unsigned_shift(node, FV_INTEGER_X)) * PRODUCT_SIGNAL_BIAS +
                           (int)fv_input_dtype(node, FV_INTEGER_X_ZERO);
    gpu_buffer buffers[SLOT_Y + 1] = {GPU_INPUT(FV_INTEGER_X), [FV_FUSED_SLOPE] = GPU_INPUT(FV_INTEGER_X_ZERO)};
    const bool on_matrices = !problem.depthwise && gpu_matrix_pieces(gpu_device_of(call), FV_I8);
    if (on_matrices) FV_TRY(take_signal(call, &problem, &buffers[FV_FUSED_X]));

    bool biased = false;
    for (int64_t filter = 0; on_matrices && filter < count_filters(node); filter++)
        biased |= weight_bias(node, filter) != 0;
    if (biased) FV_TRY(add_row_sums(call, problem, buffers));
    problem.residual = biased ? RESIDUAL_FIRST : NO_RESIDUAL;
    problem.y_type = fv_output_dtype(node, 0);
    problem.epilogue.activation = result_kind(node);
    if (result_kind(node) != RESULT_SUMS) FV_TRY(make_terms(call, &buffers[FV_FUSED_BIAS]));
    buffers[SLOT_Y] = GPU_OUTPUT(0);
    return add_kernel(call, &problem, false, buffers);
}

/* Only matrices take the wide biases of a fixed-point layer. */
static fv_status prepare_conv(fv_call *call) {
    if (result_kind(fv_call_node(call)) == RESULT_FIXED_POINT && !gpu_matrix_pieces(gpu_device_of(call), FV_I8))
        return gpu_add_fused_fixed_point(call);
    const fv_window window = fv_node_window(fv_call_node(call));
    return add_layer(
        call, product_of_window(&window, product_is_depthwise(&window) && window.output_channels == window.groups));
}

static fv_status prepare_gemm(fv_call *call) {
    const fv_shape *w = fv_input_shape(fv_call_node(call), FV_INTEGER_W);
    product problem = product_of_matrices(w->dims[1], w->dims[0]);
    problem.params.rows = (int)(fv_call_output_elements(call, 0) / w->dims[0]);
    problem.weights.filter_stride = problem.weights.channels;
    return add_layer(call, problem);
}

static fv_status supports(const fv_node *node) {
    const fv_fused_integer_attrs *attrs = fv_node_attrs(node);
    const fv_shape *w = fv_input_shape(node, FV_INTEGER_W);
    for (int port = FV_INTEGER_X_SCALE; port < FV_INTEGER_PORTS; port++)
        if (port != FV_INTEGER_X_ZERO && fv_node_input(node, port) && !fv_input_has_data(node, port))
            return fv_fail(FV_ERROR_UNSUPPORTED, "the kernel needs constant weights and scales");
    if (attrs->signal_bias < -INT8_MAX || attrs->signal_bias > -INT8_MIN)
        return fv_fail(FV_ERROR_UNSUPPORTED, "no byte can stand for its padding");
    const int64_t depth = round_up(w->dims[1], (int64_t)2 * VECTOR_BYTES) * fv_shape_product(w, 2, w->rank);
    if (depth > (int64_t)MOST_TURNS * 2 * VECTOR_BYTES)
        return fv_fail(FV_ERROR_UNSUPPORTED, "its sums are too long for one launch");
    return fv_node_has(node, FV_OP_WINDOW) ? gpu_supports_window(node) : FV_OK;
}

const gpu_operator gpu_bytes_operators[] = {
    {"fused.IntegerConv", GPU_BYTE_TYPES, prepare_conv, supports},
    {"fused.IntegerGemm", GPU_BYTE_TYPES, prepare_gemm, supports},
    {NULL},
};
