/* QuantizeLinear and DequantizeLinear. Storing reals in an integer type does the saturating. */
#include "../math/lanes.h"

#include <math.h>

enum { X, SCALE, ZERO, INPUTS };

typedef void (*conversion)(const fv_node *node, lane values[INPUTS][LANES], int64_t count);

static double rounded_to(fv_dtype dtype, double x) {
    if (dtype == FV_F16) return fv_half_to_float(fv_half_from_double(x));
    return dtype == FV_F32 ? (float)x : x;
}

/* The quotient is rounded as its type would round it, since that decides the ties. */
static void quantize(const fv_node *node, lane values[INPUTS][LANES], int64_t count) {
    fv_dtype precision = (fv_dtype)((const fv_quantize_attrs *)fv_node_attrs(node))->precision;
    if (!precision) precision = fv_input_dtype(node, SCALE) == FV_F16 ? FV_F32 : fv_input_dtype(node, SCALE);
    for (int64_t i = 0; i < count; i++)
        values[X][i].real =
            rint(rounded_to(precision, values[X][i].real / values[SCALE][i].real)) + values[ZERO][i].real;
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
