/* Keeps in 8 bits what lies between 8-bit layers: sums, clips, changes of encoding, and all that only moves data. */
#include "encodings.h"

#include <stdlib.h>

/* Without `b`, it is a change of encoding: a sum whose second term has a scale of 0. */
fv_tensor *lower_integer_add(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *a = fv_match_node(match, "a"), *second = fv_match_node(match, "b"), *sum = fv_match_last(match);
    const fv_node *b = second ? second : a;
    const fv_dtype dtype = fv_output_dtype(sum, 0);
    fv_fused_integer_add_attrs attrs =
        *FV_ATTRS(fused_integer_add, .scales = FV_FLOATS(scale_at(a, 0), second ? scale_at(b, 0) : 0, scale_at(sum, 0)),
                  .zeros = FV_INTS(zero_at(a, 0), zero_at(b, 0), zero_at(sum, 0)), .dtype = dtype,
                  .low = least_of(dtype), .high = least_of(dtype) + UINT8_MAX);
    if (!lower_fuses(how, FV_FUSE_INTEGER_ADD) || !fv_shape_equal(fv_input_shape(a, 0), fv_input_shape(b, 0)) ||
        !take_bounds(match, &attrs.low, &attrs.high))
        return NULL;
    return fv_apply(graph, "fused.IntegerAdd", &attrs, FV_INPUTS(fv_node_input(a, 0), fv_node_input(b, 0)));
}

/* Cutting the bytes lets what reads the part be fused, and lets a part of the weights stay 8-bit. */
fv_tensor *lower_integer_slice(fv_graph *graph, const fv_match *match, void *how) {
    enum { SLICE_PORTS = 5 };
    (void)how;
    const fv_node *slice = fv_match_last(match), *source = fv_match_node(match, "x");
    fv_tensor *inputs[SLICE_PORTS] = {fv_node_input(source, VALUES)};
    for (int i = 1; i < SLICE_PORTS; i++) inputs[i] = fv_node_input(slice, i);
    fv_tensor *bytes = fv_apply_like(graph, slice, NULL, SLICE_PORTS, inputs);
    return fv_apply_like(graph, source, NULL,
                         FV_INPUTS(bytes, fv_node_input(source, SCALE), fv_node_input(source, ZERO)));
}

static bool encodes_alike(const fv_node *dequantizer, const fv_node *quantizer) {
    const float scale = scale_at(quantizer, 0);
    return fv_input_dtype(dequantizer, VALUES) == fv_output_dtype(quantizer, 0) && scale_at(dequantizer, 0) == scale &&
           zero_at(dequantizer, 0) == zero_at(quantizer, 0) && isnormal(scale) && isfinite(scale * (UINT8_MAX + 1));
}

/* The bytes that the quantiser would make of `x`, if the graph has them. */
static fv_tensor *bytes_of(const fv_tensor *x, const fv_node *quantizer) {
    const fv_node *source = fv_tensor_node(x);
    const bool has =
        fv_node_has(source, FV_OP_DEQUANTIZES) && has_one_encoding(source, NULL) && encodes_alike(source, quantizer);
    return has ? fv_node_input(source, VALUES) : NULL;
}

fv_tensor *lower_round_trip(fv_graph *graph, const fv_match *match, void *how) {
    (void)graph, (void)how;
    return bytes_of(fv_node_input(fv_match_last(match), VALUES), fv_match_last(match));
}

/* A Relu or Clip that has an encoding of its own, but the same, becomes bounds of the layer before it. */
static fv_tensor *merge_bounds(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_node(match, "layer");
    if (!encodes_alike(fv_match_node(match, "x"), fv_match_last(match))) return NULL;
    fv_tensor *inputs[FV_INTEGER_PORTS];
    for (int i = 0; i < FV_INTEGER_PORTS; i++) inputs[i] = fv_node_input(node, i);
    fv_fused_attrs attrs = fv_fused_attrs_of(node);
    const bool taken = fv_node_has(node, FV_OP_INTEGER) ? take_bounds(match, &attrs.integer.low, &attrs.integer.high)
                                                        : take_bounds(match, &attrs.add.low, &attrs.add.high);
    return taken ? fv_apply_like(graph, node, &attrs, fv_node_input_count(node), inputs) : NULL;
}

/* Quantising commutes with an operator that only picks elements. The inputs of a join that have other encodings are
 * quantised on their own. */
fv_tensor *lower_integer_move(fv_graph *graph, const fv_match *match, void *how) {
    const fv_node *quantizer = fv_match_last(match), *node = fv_match_node(match, "move");
    const int count = fv_node_input_count(node), data = fv_node_has(node, FV_OP_JOIN) ? count : 1;
    if (!lower_fuses(how, FV_FUSE_INTEGER_MOVES) || fv_output_used(node, 1)) return NULL;
    fv_tensor **inputs = calloc((size_t)count, sizeof(fv_tensor *));
    if (!inputs) return fv_graph_fail(graph, fv_out_of_memory());
    bool any = false;
    for (int i = 0; i < count; i++) {
        fv_tensor *x = fv_node_input(node, i), *bytes = i < data ? bytes_of(x, quantizer) : x;
        any |= i < data && (bytes || (data > 1 && fv_node_has(fv_tensor_node(x), FV_OP_DEQUANTIZES)));
        inputs[i] = bytes || !x
                        ? bytes
                        : fv_apply_like(graph, quantizer, NULL,
                                        FV_INPUTS(x, fv_node_input(quantizer, SCALE), fv_node_input(quantizer, ZERO)));
    }
    fv_tensor *moved = any ? fv_apply_like(graph, node, NULL, count, inputs) : NULL;
    free(inputs);
    return moved;
}

fv_status lower_requantizers(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {{"bytes", has_one_encoding}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {QUANTIZED("DequantizeLinear#x[bytes](fused.IntegerConv|fused.IntegerGemm|fused.IntegerAdd#layer)"),
         merge_bounds},
        {QUANTIZED(BYTES("a")), lower_integer_add},
        {NULL, NULL},
    };
    return lower_fuses(how, LOWER_INTEGERS) ? fv_graph_rewrite(graph, rules, predicates, (void *)how) : FV_OK;
}
