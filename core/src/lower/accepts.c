/* What a backend's declaration allows, and what becomes of fused nodes that were made for another. */
#include "passes.h"

/* Hooks may look at every port that their type has. */
enum { MOST_PORTS = FV_INTEGER_PORTS };

bool lower_accepts(const lowering *how, const fv_node *node) {
    const fv_shape *result = fv_output_shape(node, 0);
    const bool takes_bytes = lower_fuses(how, FV_FUSE_INTEGER_MOVES) && !fv_node_has(node, FV_OP_PRODUCT);
    const uint64_t types = (how->asked.types & FV_FLOAT_TYPES) | (takes_bytes ? BYTE_TYPES : 0);
    if (!result || !fv_shape_count(result) || !(FV_TYPE(fv_output_dtype(node, 0)) & types)) return false;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_shape(node, i) && !fv_shape_count(fv_input_shape(node, i))) return false;
    return true;
}

bool lower_takes_activation(const lowering *how, const fv_epilogue *epilogue) {
    const bool tiny_bound =
        epilogue->activation == FV_ACTIVATION_CLIP && (lower_is_tiny(epilogue->alpha) || lower_is_tiny(epilogue->beta));
    if (tiny_bound && how->asked.precision == FV_FP16) return false;
    return epilogue->activation == FV_ACTIVATION_NONE ||
           how->asked.activations & FV_ACTIVATION_BIT(epilogue->activation);
}

bool lower_varies_along(const fv_tensor *operand, const fv_shape *result, int64_t axis) {
    const fv_shape *shape = fv_tensor_shape(operand);
    const int64_t count = fv_shape_count(shape), own = axis - result->rank + shape->rank;
    return shape->rank <= result->rank &&
           (count == 1 || (count == result->dims[axis] && own >= 0 && shape->dims[own] == count));
}

fv_tensor *lower_expansion(fv_graph *graph, const fv_node *node) {
    fv_tensor **ports = calloc((size_t)fv_node_input_count(node) + MOST_PORTS + MOST_PORTS, sizeof(fv_tensor *));
    if (!ports) return fv_graph_fail(graph, fv_out_of_memory());
    for (int i = 0; i < fv_node_input_count(node); i++) ports[MOST_PORTS + i] = fv_node_input(node, i);
    fv_tensor *first = fv_node_type(node)->expand(node, graph, ports + MOST_PORTS, ports) ? NULL : ports[0];
    free(ports);
    return first;
}

static bool takes_as_fused(const lowering *how, const fv_node *node) {
    const fv_fused_family *family = fv_fused_family_of(node);
    const fv_epilogue *epilogue = fv_fused_epilogue(node, fv_node_attrs(node));
    if (!lower_fuses(how, family->fusion)) return false;
    if (fv_node_has(node, FV_OP_WINDOW) && fv_node_window(node).rank > how->asked.most_spatial_axes) return false;
    if (family->fusion & LOWER_INTEGERS) return true;
    if (family->fusion == FV_FUSE_GEMM && fv_node_input(node, FV_FUSED_SCALES)) {
        if (!lower_fuses(how, FV_FUSE_NARROW_WEIGHTS)) return false;
    } else if (fv_node_input_count(node) > FV_FUSED_MORE - 1 + fv_max(how->asked.most_sources, 1)) {
        return false;
    }
    if (epilogue && fv_node_input(node, FV_FUSED_RESIDUAL) && !lower_fuses(how, FV_FUSE_RESIDUAL)) return false;
    return lower_accepts(how, node) && (!epilogue || lower_takes_activation(how, epilogue));
}

static fv_tensor *conform(fv_graph *graph, const fv_match *match, void *user) {
    const lowering *how = user;
    const fv_node *node = fv_match_last(match);
    if (!takes_as_fused(how, node)) return lower_expansion(graph, node);
    if (!fv_node_has(node, FV_OP_WINDOW) || window_form_of(node).layout == how->asked.layout) return NULL;
    const int count = fv_node_input_count(node);
    if (!fv_node_has(node, FV_OP_INTEGER) && count > FV_FUSED_MORE) return lower_expansion(graph, node);

    const int64_t own = window_form_of(node).layout;
    fv_fused_attrs attrs = fv_fused_attrs_of(node);
    attrs.window.window.layout = how->asked.layout;
    fv_tensor *inputs[FV_INTEGER_PORTS];
    for (int i = 0; i < count; i++) {
        const bool is_data = !(fv_operator_type_input(fv_node_type(node), i)->flags & FV_PORT_PARAMETER);
        inputs[i] =
            is_data ? fv_move_channels(graph, fv_node_input(node, i), how->asked.layout) : fv_node_input(node, i);
    }
    return fv_move_channels(graph, fv_apply_like(graph, node, &attrs, count, inputs), own);
}

static bool is_fused(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_FUSED);
}

fv_status lower_conform(fv_graph *graph, const lowering *how) {
    static const fv_predicate predicates[] = {{"fused", is_fused}, {NULL, NULL}};
    static const fv_rule rules[] = {{".[fused]", conform}, {NULL, NULL}};
    return fv_graph_rewrite(graph, rules, predicates, (void *)how);
}
