/* Kernels on bytes that stand for real numbers. */
#include "compute/conv_integer.h"
#include "compute/loops.h"
#include "kernels/kernels.h"
#include "rewrite/steps.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { CONVERSION_WORK = 8 };

/* From a scale on `port` and a zero point on the next, either of which may be missing. */
static cpu_encoding encoding_on(const fv_call *call, int port, fv_dtype dtype) {
    const float *scale = cpu_optional_input(call, port);
    const uint8_t *zero = cpu_optional_input(call, port + 1);
    return (cpu_encoding){scale ? *scale : 1, zero ? cpu_byte_value(*zero, dtype == FV_I8) : 0, dtype == FV_I8};
}

typedef struct {
    cpu_integer_layer layer;
    cpu_integer_conv conv;
    const float *packed; /* NULL where the weights are computed */
} conv_state;

/* How far apart the values of two filters are, on a port that has one for each or one for all. */
static int64_t filter_step(const fv_node *node, int port) {
    return fv_node_input(node, port) && fv_shape_count(fv_input_shape(node, port)) > 1;
}

static cpu_integer_filters filters_of(const fv_node *node, const void *weights, const void *zeros) {
    return (cpu_integer_filters){weights, fv_input_dtype(node, FV_INTEGER_W) == FV_I8, zeros,
                                 filter_step(node, FV_INTEGER_W_ZERO), (int32_t)cpu_integer_layer_of(node).filter_bias};
}

static void pack(const fv_call *call, const void *weights, const void *zeros, float *packed) {
    const cpu_integer_filters filters = filters_of(fv_call_node(call), weights, zeros);
    cpu_integer_conv_pack(cpu_machine_of(call), &((const conv_state *)fv_call_state(call))->conv, &filters, packed);
}

static void fill(const fv_call *call, void *user, void *packed) {
    (void)user;
    pack(call, fv_input_data(fv_call_node(call), FV_INTEGER_W), fv_input_data(fv_call_node(call), FV_INTEGER_W_ZERO),
         packed);
}

/* The most by which a filter's zero point is off the middle of the weights' type. */
static int32_t largest_skew(const fv_node *node) {
    const cpu_integer_filters filters = filters_of(node, NULL, fv_input_data(node, FV_INTEGER_W_ZERO));
    if (!filters.zeros && fv_node_input(node, FV_INTEGER_W_ZERO)) return 128 + abs(filters.offset);
    int32_t skew = 0;
    for (int64_t i = 0, count = filters.zero_step ? fv_input_shape(node, FV_INTEGER_W)->dims[0] : 1; i < count; i++)
        skew = (int32_t)cpu_max(skew, abs(cpu_filter_zero(&filters, i) - (filters.is_signed ? 0 : 128)));
    return skew;
}

static cpu_integer_conv conv_of(const fv_node *node, const cpu_integer_layer *layer) {
    const int64_t *dims = fv_input_shape(node, FV_INTEGER_W)->dims, inputs = dims[1] * layer->groups;
    const int64_t signal_bias = layer->signal_bias; /* which comes without a zero point, on signed bytes */
    return (cpu_integer_conv){.shape = {.window = layer->window,
                                        .inputs = inputs,
                                        .outputs = dims[0],
                                        .groups = layer->groups,
                                        .sources = 1,
                                        .source_channels = {inputs}},
                              .is_signed = fv_input_dtype(node, FV_INTEGER_X) == FV_I8,
                              .zero_is_byte = -signal_bias >= INT8_MIN && -signal_bias <= INT8_MAX,
                              .weight_skew = largest_skew(node)};
}

/* Computed weights are packed after the convolution's own scratch. */
static fv_status prepare_conv(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const cpu_machine machine = cpu_machine_for(call);
    CREATE_STATE(conv_state, state, call);
    state->layer = cpu_integer_layer_of(node);
    state->conv = conv_of(node, &state->layer);
    const fv_tensor *addend = fv_node_input(node, CPU_INTEGER_ADDEND);
    if (addend && addend != fv_node_input(node, FV_INTEGER_X)) fv_call_allow_in_place(call, CPU_INTEGER_ADDEND);
    const cpu_integer_filters filters = filters_of(node, fv_input_data(node, FV_INTEGER_W), NULL);
    state->conv.filters = filters.data ? &filters : NULL;
    cpu_integer_conv_plan(&machine, &state->conv);
    state->conv.filters = NULL;
    const cpu_conv *shape = &state->conv.shape;
    const char *label = shape->method ? shape->method->packing : state->conv.method->packing;
    fv_call_set_label(call, label);
    const bool has_zeros = fv_node_input(node, FV_INTEGER_W_ZERO);
    const bool constant = fv_input_data(node, FV_INTEGER_W) && (!has_zeros || fv_input_data(node, FV_INTEGER_W_ZERO));
    cpu_reserve_floats(call, shape->scratch_floats + (constant ? 0 : shape->packed_floats));
    if (!constant) return FV_OK;
    fv_text key;
    snprintf(key.text, sizeof key.text, "integer %s %" PRId64 " %" PRId64 " %" PRId64, label, shape->groups,
             state->layer.filter_bias, shape->packed_floats);
    return cpu_pack(call, 1U << FV_INTEGER_W | (has_zeros ? 1U << FV_INTEGER_W_ZERO : 0), key.text,
                    shape->packed_floats, fill, NULL, &state->packed);
}

static fv_status run_conv(const fv_call *call) {
    const conv_state *state = fv_call_state(call);
    const fv_node *node = fv_call_node(call);
    const cpu_integer_layer *layer = &state->layer;
    const cpu_encoding x = encoding_on(call, FV_INTEGER_X_SCALE, fv_input_dtype(node, FV_INTEGER_X));
    const cpu_encoding y = encoding_on(call, FV_INTEGER_Y_SCALE, layer->is_signed ? FV_I8 : FV_U8);
    cpu_integer_data data = {.input = fv_call_input(call, FV_INTEGER_X),
                             .input_zero = x.zero - (int32_t)layer->signal_bias,
                             .packed = state->packed,
                             .output = fv_call_output(call, 0),
                             .scratch = fv_call_scratch(call),
                             .requantization = {.bias = cpu_optional_input(call, FV_INTEGER_BIAS),
                                                .scales = cpu_optional_input(call, FV_INTEGER_W_SCALE),
                                                .one_scale = !filter_step(node, FV_INTEGER_W_SCALE),
                                                .input_scale = x.scale,
                                                .output_scale = y.scale,
                                                .fixed_point = layer->fixed_point,
                                                .multiplier = layer->multiplier,
                                                .shift = layer->shift,
                                                .zero = y.zero + layer->output_bias,
                                                .low = (int32_t)layer->low,
                                                .high = (int32_t)layer->high,
                                                .then = layer->has_sum ? &layer->sum : NULL,
                                                .addend = cpu_optional_input(call, CPU_INTEGER_ADDEND)}};
    if (!data.packed) {
        float *packed = data.scratch + state->conv.shape.scratch_floats;
        pack(call, fv_call_input(call, FV_INTEGER_W), cpu_optional_input(call, FV_INTEGER_W_ZERO), packed);
        data.packed = packed;
    }
    cpu_integer_conv_run(cpu_machine_of(call), &state->conv, &data);
    return FV_OK;
}

typedef struct {
    const cpu_isa *isa;
    const void *input;
    void *output;
    cpu_encoding encoding;
} conversion;

static fv_status convert(const fv_call *call, conversion job, cpu_piece_task *task) {
    job.isa = cpu_machine_of(call)->isa;
    job.input = fv_call_input(call, 0);
    job.output = fv_call_output(call, 0);
    cpu_for_pieces(cpu_machine_of(call), &(cpu_nest){1, {{fv_call_output_elements(call, 0), {1}}}}, INT64_MAX,
                   CONVERSION_WORK, task, &job);
    return FV_OK;
}

static void quantize_piece(const void *context, const cpu_piece *piece) {
    const conversion *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->quantize((const float *)job->input + at, piece->columns.extent, job->encoding,
                       (uint8_t *)job->output + at);
}

static void dequantize_piece(const void *context, const cpu_piece *piece) {
    const conversion *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->dequantize((const uint8_t *)job->input + at, piece->columns.extent, job->encoding,
                         (float *)job->output + at);
}

static fv_status run_quantize(const fv_call *call) {
    return convert(call, (conversion){.encoding = encoding_on(call, 1, fv_output_dtype(fv_call_node(call), 0))},
                   quantize_piece);
}

static fv_status run_dequantize(const fv_call *call) {
    return convert(call, (conversion){.encoding = encoding_on(call, 1, fv_input_dtype(fv_call_node(call), 0))},
                   dequantize_piece);
}

static void cast_piece(const void *context, const cpu_piece *piece) {
    const conversion *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->cast_integers((const int32_t *)job->input + at, piece->columns.extent, (float *)job->output + at);
}

static void widen_piece(const void *context, const cpu_piece *piece) {
    const conversion *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->widen_halves((const uint16_t *)job->input + at, piece->columns.extent, (float *)job->output + at);
}

static void round_piece(const void *context, const cpu_piece *piece) {
    const conversion *job = context;
    const int64_t at = piece->offsets[0];
    job->isa->round_to_halves((const float *)job->input + at, piece->columns.extent, (uint16_t *)job->output + at);
}

static fv_status run_cast(const fv_call *call) {
    const fv_dtype dtype = fv_input_dtype(fv_call_node(call), 0);
    if (dtype == FV_F16 || dtype == FV_F32)
        return convert(call, (conversion){0}, dtype == FV_F16 ? widen_piece : round_piece);
    return convert(call, (conversion){.encoding = {1, 0, dtype == FV_I8}},
                   dtype == FV_I32 ? cast_piece : dequantize_piece);
}

static fv_status supports_cast(const fv_node *node) {
    REFUSE_UNLESS(fv_output_dtype(node, 0) == (fv_input_dtype(node, 0) == FV_F32 ? FV_F16 : FV_F32),
                  "it is not to float32, or from that to float16");
    return FV_OK;
}

#define BYTES (FV_TYPE(FV_U8) | FV_TYPE(FV_I8))

static fv_status supports_conversion(const fv_node *node) {
    uint32_t types = FV_TYPE(fv_input_dtype(node, 0)) | FV_TYPE(fv_output_dtype(node, 0));
    REFUSE_UNLESS((types & FLOATS) && (types & BYTES), "it is not between float32 and bytes");
    REFUSE_UNLESS(fv_input_dtype(node, 1) == FV_F32 && fv_shape_count(fv_input_shape(node, 1)) == 1,
                  "its scale is not one float32");
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    REFUSE_UNLESS(!attrs->precision || attrs->precision == FV_F32, "it divides in another precision than float32");
    return FV_OK;
}

CPU_KERNELS(integer, {.op = "fused.IntegerConv", .prepare = prepare_conv, .run = run_conv},
            {.op = "fused.IntegerGemm", .prepare = prepare_conv, .run = run_conv},
            {.op = "cpu.IntegerSum", .prepare = prepare_conv, .run = run_conv},
            {.op = "Cast",
             .types = BYTES | FLOATS | FV_TYPE(FV_F16) | FV_TYPE(FV_I32),
             .supports = supports_cast,
             .run = run_cast},
            {.op = "QuantizeLinear", .supports = supports_conversion, .run = run_quantize},
            {.op = "DequantizeLinear", .supports = supports_conversion, .run = run_dequantize});
