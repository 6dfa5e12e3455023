/* Integers that are packed several to a byte. Those of 4 bits are most of a model's weights, so one node makes them,
 * and a plan need not keep the steps on the way. */
#include "common.h"

static fv_tensor *shift_and_mask(fv_graph *graph, fv_tensor *packed, int bits) {
    fv_tensor *column = fv_reshape(graph, packed, FV_SHAPE(-1, 1)), *fields[4];
    fv_tensor *mask = fv_constant_scalar(graph, FV_U8, (1 << bits) - 1);
    for (int i = 0; i < 8 / bits; i++) {
        fv_tensor *shifted = !i ? column
                                : fv_apply(graph, "BitShift", FV_ATTRS(bit_shift, .direction = FV_SHIFT_RIGHT),
                                           FV_INPUTS(column, fv_constant_scalar(graph, FV_U8, i * bits)));
        fields[i] = i + 1 == 8 / bits ? shifted : fv_apply(graph, "BitwiseAnd", NULL, FV_INPUTS(shifted, mask));
    }
    return fv_cast(graph, fv_concat(graph, 1, 8 / bits, fields), FV_U4);
}

fv_tensor *fv_unpack(fv_graph *graph, fv_tensor *packed, int bits) {
    if (bits == 4) return fv_apply(graph, "packed.Nibbles", NULL, 1, &packed);
    return bits == 8 ? packed : shift_and_mask(graph, packed, bits);
}

static fv_status infer(fv_node *node) {
    return fv_set_output(node, 0, FV_U4, FV_SHAPE(fv_shape_count(fv_input_shape(node, 0)), 2));
}

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    (void)node;
    outputs[0] = shift_and_mask(graph, inputs[0], 4);
    return fv_graph_status(graph);
}

OPERATORS(unpack, {.name = "packed.Nibbles",
                   .doc = "A row for each byte, with its low and its high half",
                   .flags = FV_OP_PRIVATE,
                   .inputs = FV_PORTS({"bytes", 0, FV_TYPE(FV_U8)}),
                   .outputs = FV_PORTS({"nibbles"}),
                   .infer = infer,
                   .expand = expand});
