/* Lowering whose result serves other sizes than those that it saw. Rules compare extents, and the fused operators check
 * the same again as they are inferred. So it is enough to keep out the nodes that state an extent. */
#include "passes.h"

static bool has_fixed_padding(const fv_node *window) {
    const window_form form = window_form_of(window);
    return form.auto_pad != FV_SAME_UPPER && form.auto_pad != FV_SAME_LOWER && !form.ceil_mode &&
           !form.output_shape.count;
}

/* The inputs that decide their shapes are axes, amounts and factors, where those of others are extents or places. */
static bool is_relative(const fv_node *node) {
    return fv_node_has(node, FV_OP_REDUCTION) || fv_node_is(node, "Pad") || fv_node_is(node, "Resize");
}

bool lower_suits_any_size(const fv_node *node) {
    if (!node->inferred || !fv_node_ready(node, FV_SHAPE_KNOWN)) return false;
    if (!fv_output_shape(node, 0) || fv_node_has(node, FV_OP_DYNAMIC)) return false;
    if (fv_tensor_is_constant(fv_node_output(node, 0))) return true;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        const bool is_fixed = is_relative(node) && fv_node_has(fv_tensor_node(input), FV_OP_PRODUCER);
        if (input && fv_input_has(node, i, FV_PORT_STATIC | FV_PORT_SHAPE_ONLY) && !is_fixed) return false;
    }
    if (fv_node_has(node, FV_OP_WINDOW)) return has_fixed_padding(node);
    return is_relative(node) ||
           fv_node_has(node, FV_OP_ELEMENTWISE | FV_OP_PRODUCT | FV_OP_FUSED | FV_OP_TRANSPOSITION | FV_OP_JOIN |
                                 FV_OP_NORMALIZATION | FV_OP_QUANTIZES | FV_OP_DEQUANTIZES) ||
           fv_node_is(node, "BatchNormalization") || fv_node_is(node, "Softmax");
}

/* Or it would be fused first with its neighbours, in a form that states extents: a mean or an upsampling of bytes, or
 * the normalisation of groups that a Reshape has made. */
static bool needs_size(const fv_node *node) {
    const fv_node *maker = fv_tensor_node(fv_node_input(node, 0));
    if (fv_node_has(node, FV_OP_REDUCTION | FV_OP_SPREADS) && fv_node_has(maker, FV_OP_DEQUANTIZES)) return true;
    return (fv_node_has(node, FV_OP_GROUPED) && fv_node_has(maker, FV_OP_VIEW)) || !lower_suits_any_size(node);
}

bool fv_waits_for_size(const fv_node *node) {
    bool waits = needs_size(node);
    const fv_node *maker = fv_tensor_node(fv_node_input(node, 0));
    if (fv_node_has(node, FV_OP_QUANTIZES)) waits |= !fv_node_has(maker, FV_OP_SOURCE) && needs_size(maker);
    if (fv_node_has(node, FV_OP_DEQUANTIZES))
        VECTOR_EACH (use, &fv_node_output(node, 0)->uses) waits |= needs_size(use->node);
    return waits;
}

/* Heads that are side by side have a size that their Reshape checks. Any masks that it would make have extents. */
bool fv_expands_for_any_size(const fv_node *node) {
    enum { QUERY, KEY, VALUE, MASK, PAST_KEY, KEY_LENGTHS = 6 };
    if (!node->inferred || !fv_node_is(node, "Attention")) return false;
    const fv_attention_attrs *attrs = fv_node_attrs(node);
    for (int port = QUERY; port <= VALUE; port++)
        if (fv_input_shape(node, port)->rank != 3 || !fv_shape_count(fv_input_shape(node, port))) return false;
    const fv_shape *mask = fv_input_shape(node, MASK);
    if (mask && mask->dims[mask->rank - 1] != fv_input_shape(node, KEY)->dims[1]) return false;
    return attrs->q_num_heads == attrs->kv_num_heads && !attrs->is_causal && !fv_node_input(node, PAST_KEY) &&
           !fv_node_input(node, KEY_LENGTHS);
}
