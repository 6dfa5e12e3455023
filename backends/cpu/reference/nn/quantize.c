/* QuantizeLinear and DequantizeLinear. Storing reals in an integer type does the saturating. */
#include "../math/lanes.h"

#include <math.h>

enum { X, SCALE, ZERO, INPUTS };

typedef void (*conversion)(const fv_node *node, lane values[INPUTS][LANES], int64_t count);

static double rounded_to(fv_dtype dtype, double x) {
    uint16_t half = 0;
    if (fv_dtype_size(dtype) != sizeof half) return dtype == FV_F32 ? (float)x : x;
    fv_store_real(&half, dtype, 0, x);
    return fv_load_real(&half, dtype, 0);
}

/* The quotient is rounded as its type would round it, since that decides the ties. */
static void quantize(const fv_node *node, lane values[INPUTS][LANES], int64_t count) {
    const fv_quantize_attrs *attrs = fv_node_attrs(node);
    const fv_dtype scale = fv_input_dtype(node, SCALE), result = fv_output_dtype(node, 0);
    const fv_dtype at_least_single = fv_dtype_size(scale) < sizeof(float) ? FV_F32 : scale;
    const fv_dtype precision = attrs->precision ? (fv_dtype)attrs->precision : at_least_single;
    const bool whole = lane_kind_of(result) != REAL;
    for (int64_t i = 0; i < count; i++) {
        const double quotient = rounded_to(precision, values[X][i].real / values[SCALE][i].real);
        values[X][i].real = (whole ? rint(quotient) : quotient) + values[ZERO][i].real;
    }
    if (attrs->saturate) lanes_saturate(values[X], result, count);
}

static void dequantize(const fv_node *node, lane values[INPUTS][LANES], int64_t count) {
    (void)node;
    for (int64_t i = 0; i < count; i++)
        values[X][i].real = (values[X][i].real - values[ZERO][i].real) * values[SCALE][i].real;
}

/* The walk follows x and the parameters, from the given offsets. */
static void convert_part(const fv_call *call, conversion convert, walk path, int64_t x_start, int64_t scale_start) {
    do {
        lane values[INPUTS][LANES];
        const int64_t offset = x_start + path.offsets[X];
        lanes_load(values[X], REAL, strand_of_input(call, X, offset, path.steps[X]), path.count);
        for (int i = SCALE; i < INPUTS; i++)
            lanes_load(values[i], REAL, strand_of_input(call, i, scale_start + path.offsets[SCALE], path.steps[SCALE]),
                       path.count);
        convert(fv_call_node(call), values, path.count);
        lanes_store(values[X], REAL, strand_of_output(call, 0, offset, path.steps[X]), path.count);
    } while (walk_next(&path));
}

/* Without blocks the whole tensor is one part; with them, each block of the axis is. */
static fv_status run(const fv_call *call, conversion convert) {
    const fv_quantization layout = fv_node_quantization(fv_call_node(call));
    const int64_t length = layout.block == 1 ? layout.extent : fv_min(layout.block, layout.extent);
    const int64_t x_strides[] = {layout.extent * layout.inner, layout.inner, 1};
    const int64_t scale_strides[] = {layout.outer_step, layout.block == 1 ? layout.block_step : 0, layout.inner_step};
    for (int64_t first = 0; first < layout.extent; first += length) {
        const fv_shape part = {3, {layout.outer, fv_min(length, layout.extent - first), layout.inner}};
        convert_part(call, convert, walk_over(&part, LANES, 2, (const int64_t *[]){x_strides, scale_strides}),
                     first * layout.inner, first / layout.block * layout.block_step);
    }
    return FV_OK;
}

static fv_status run_quantize(const fv_call *call) { return run(call, quantize); }

static fv_status run_dequantize(const fv_call *call) { return run(call, dequantize); }

KERNELS(quantize, {.op = "QuantizeLinear", .run = run_quantize}, {.op = "DequantizeLinear", .run = run_dequantize});
