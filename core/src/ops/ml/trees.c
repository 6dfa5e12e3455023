/* TreeEnsemble, to which the older ensembles expand. Its kernel leaves `post_transform` to the expansion. */
#include "common.h"

static fv_status check_index(const char *name, int64_t index, int64_t limit) {
    FV_REQUIRE(index >= 0 && index < limit, "%s has %" PRId64 ", but there are %" PRId64, name, index, limit);
    return FV_OK;
}

static fv_status check_indices(const char *name, const fv_ints *list, int64_t limit) {
    for (int64_t i = 0; i < list->count; i++) FV_TRY(check_index(name, list->values[i], limit));
    return FV_OK;
}

static fv_status check_side(const fv_tree_ensemble_attrs *attrs, const char *name, const fv_ints *ids,
                            const fv_ints *leafs) {
    const int64_t nodes = attrs->nodes_featureids.count;
    FV_TRY(check_length(name, ids->count, nodes, false));
    FV_TRY(check_length("a list of which children are leaves", leafs->count, nodes, false));
    for (int64_t i = 0; i < nodes; i++)
        FV_TRY(check_index(name, ids->values[i], leafs->values[i] ? attrs->leaf_targetids.count : nodes));
    return FV_OK;
}

static fv_status check_nodes(const fv_tree_ensemble_attrs *attrs, int64_t features) {
    const int64_t nodes = attrs->nodes_featureids.count;
    FV_TRY(check_indices("tree_roots", &attrs->tree_roots, nodes));
    FV_TRY(check_indices("nodes_featureids", &attrs->nodes_featureids, features));
    FV_TRY(check_length("nodes_modes", length_of(attrs->nodes_modes), nodes, false));
    FV_TRY(check_length("nodes_splits", length_of(attrs->nodes_splits), nodes, false));
    FV_TRY(check_length("nodes_missing_value_tracks_true", attrs->nodes_missing_value_tracks_true.count, nodes, true));
    FV_REQUIRE(attrs->nodes_modes->dtype == FV_U8, "nodes_modes must be uint8");
    for (int64_t i = 0; i < nodes; i++)
        FV_TRY(check_index("nodes_modes", ((const uint8_t *)attrs->nodes_modes->data)[i], FV_BRANCH_MEMBER + 1));
    FV_TRY(check_side(attrs, "nodes_truenodeids", &attrs->nodes_truenodeids, &attrs->nodes_trueleafs));
    return check_side(attrs, "nodes_falsenodeids", &attrs->nodes_falsenodeids, &attrs->nodes_falseleafs);
}

static fv_status infer(fv_node *node) {
    const fv_tree_ensemble_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t leaves = attrs->leaf_targetids.count;
    FV_REQUIRE(x->rank == 2, "X has shape %s, but must be a matrix of samples", fv_shape_text(x).text);
    FV_TRY(check_nodes(attrs, x->dims[1]));
    FV_TRY(check_indices("leaf_targetids", &attrs->leaf_targetids, attrs->n_targets));
    FV_TRY(check_length("leaf_weights", length_of(attrs->leaf_weights), leaves, false));
    FV_TRY(check_length("leaf_lengths", attrs->leaf_lengths.count, leaves, true));
    for (int64_t i = 0; i < attrs->leaf_lengths.count; i++)
        FV_TRY(check_index("leaf_lengths", attrs->leaf_lengths.values[i], leaves - i + 1));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), FV_SHAPE(x->dims[0], attrs->n_targets));
}

static fv_status expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    fv_tree_ensemble_attrs attrs = *(const fv_tree_ensemble_attrs *)fv_node_attrs(node);
    const int64_t transform = attrs.post_transform;
    if (!transform) return fv_fail(FV_ERROR_UNSUPPORTED, "it has no simpler form");
    attrs.post_transform = FV_POST_NONE;
    return built(graph, fv_post_transform(graph, fv_apply_like(graph, node, &attrs, 1, inputs), transform), outputs);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[0].spans[0] = output->spans[0];
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    output->spans[1] = (fv_span){0, fv_output_shape(node, 0)->dims[1]};
    field(node, output, inputs);
}

#define ROW(field, ...) FV_ATTR(fv_tree_ensemble_attrs, field, __VA_ARGS__)

static const fv_attr attributes[] = {
    ROW(n_targets, .required = true, .min = 1, .doc = "Values to predict"),
    ROW(aggregate_function, .max = FV_TREES_MAX,
        .doc = "Average (0), sum (1), least (2) or greatest (3) of the leaves"),
    ROW(post_transform, .max = FV_POST_PROBIT,
        .doc = "None (0), softmax (1), logistic (2), softmax_zero (3) or probit (4)"),
    ROW(tree_roots, .required = true, .doc = "The first node of each tree"),
    ROW(nodes_featureids, .required = true, .doc = "What each node tests"),
    ROW(nodes_modes, .required = true, .doc = "How: <= (0), < (1), >= (2), > (3), == (4), != (5) or in a set (6)"),
    ROW(nodes_splits, .required = true, .doc = "Against what"),
    ROW(membership_values, .doc = "The sets, each ended by a NaN"),
    ROW(nodes_missing_value_tracks_true, .doc = "Whether a NaN passes"),
    ROW(nodes_truenodeids, .doc = "The child for a pass"),
    ROW(nodes_trueleafs, .doc = "Whether it is a leaf"),
    ROW(nodes_falsenodeids, .doc = "The other child"),
    ROW(nodes_falseleafs, .doc = "Whether it is a leaf"),
    ROW(nodes_hitrates, .doc = "Ignored"),
    ROW(leaf_targetids, .doc = "The target of each leaf"),
    ROW(leaf_weights, .required = true, .doc = "Its value"),
    ROW(leaf_lengths, .doc = "Not in ONNX: how many leaves count from each one on"),
};

/* clang-format off */
OPERATORS(trees,
    {.name = "TreeEnsemble", .domain = ML_DOMAIN, .doc = "Predictions of decision trees",
     FV_ATTR_TABLE(attributes, tree_ensemble), .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}), .outputs = FV_PORTS({"Y"}),
     .infer = infer, .expand = expand, .field = field, .cover = cover, .crop = fv_crop_aligned});
/* clang-format on */
