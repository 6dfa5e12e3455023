/* Before ONNX had GroupNormalization, exporters made each group an instance, and scaled the channels afterwards. That
 * hides the pixels behind a Reshape, where neither a layout nor a band can follow them. */
#include "lower.h"
#include "passes.h"

static fv_tensor *regroup(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *norm = fv_match_last(match);
    fv_tensor *inputs[3] = {fv_match_tensor(match, "x")};
    const fv_shape *x = fv_tensor_shape(inputs[0]), *grouped = fv_output_shape(norm, 0);
    if (!grouped || !fv_shape_count(grouped) || x->rank < 3 || grouped->dims[0] != x->dims[0]) return NULL;
    const int64_t groups = grouped->dims[1], channels = x->dims[1];
    if (channels % groups) return NULL;
    for (int i = 1; i < 3; i++) {
        fv_tensor *column = fv_reshaped(graph, fv_node_input(norm, i), FV_SHAPE(groups, 1));
        inputs[i] =
            fv_reshaped(graph, fv_expand(graph, column, FV_SHAPE(groups, channels / groups)), FV_SHAPE(channels));
    }
    const float epsilon = ((const fv_norm_attrs *)fv_node_attrs(norm))->epsilon;
    const fv_norm_attrs *attrs = FV_ATTRS(norm, .num_groups = groups, .epsilon = epsilon);
    return fv_reshape(graph, fv_apply(graph, "GroupNormalization", attrs, 3, inputs), grouped);
}

static fv_tensor *skip_views(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_shape *shape = fv_output_shape(fv_match_last(match), 0);
    return shape ? fv_reshaped(graph, fv_match_tensor(match, "norm"), shape) : NULL;
}

static fv_tensor *absorb(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *norm = fv_match_node(match, "norm"), *last = fv_match_last(match);
    const fv_shape *y = fv_output_shape(last, 0);
    fv_tensor *operand = fv_match_tensor(match, "operand"), *scale = fv_node_input(norm, 1);
    if (!y || !fv_shape_equal(y, fv_output_shape(norm, 0)) || !lower_varies_along(operand, y, 1)) return NULL;
    if (!fv_shape_equal(fv_tensor_shape(scale), FV_SHAPE(y->dims[1])) ||
        fv_tensor_dtype(scale) != fv_tensor_dtype(operand))
        return NULL;
    operand = fv_reshaped(graph, operand, FV_SHAPE(fv_shape_count(fv_tensor_shape(operand))));
    if (fv_match_node(match, "scaling")) scale = fv_mul(graph, scale, operand);
    fv_tensor *bias = fv_apply_like(graph, last, NULL, FV_INPUTS(fv_node_input(norm, 2), operand));
    return fv_apply_like(graph, norm, NULL, FV_INPUTS(fv_node_input(norm, 0), scale, bias));
}

static bool is_view(const fv_node *node, void *user) {
    (void)user;
    return fv_node_has(node, FV_OP_VIEW) && !fv_output_used(node, 1);
}

fv_status fv_regroup_instances(fv_graph *graph) {
    static const fv_predicate predicates[] = {{"view", is_view}, {NULL, NULL}};
    static const fv_rule rules[] = {
        {"InstanceNormalization(.[view]($x)&)", regroup},
        {".[view](.[view](GroupNormalization#norm))", skip_views},
        {"Mul#scaling{GroupNormalization#norm, $operand[constant]}", absorb},
        {"Add{GroupNormalization#norm, $operand[constant]}", absorb},
        {NULL, NULL},
    };
    return fv_graph_rewrite(graph, rules, predicates, NULL);
}
