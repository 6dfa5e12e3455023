/* TreeEnsembleRegressor and TreeEnsembleClassifier, which name a node by its tree and its number there. They expand to
 * a TreeEnsemble with a node for each of theirs: a leaf becomes a test whose sides both lead to its weights. */
#include "base/memory.h"
#include "common.h"

#include <stdlib.h>
#include <string.h>

/* A node's name, and an index into the lists of nodes or of weights. */
typedef struct label {
    int64_t tree, node, index;
} label;

static int by_name(const void *left, const void *right) {
    const label *a = left, *b = right;
    return a->tree != b->tree ? (a->tree > b->tree) - (a->tree < b->tree) : (a->node > b->node) - (a->node < b->node);
}

static int by_name_and_index(const void *left, const void *right) {
    const label *a = left, *b = right;
    return by_name(a, b) ? by_name(a, b) : (a->index > b->index) - (a->index < b->index);
}

static void sort_labels(const fv_ints *trees, const fv_ints *nodes, label labels[]) {
    for (int64_t i = 0; i < trees->count; i++) labels[i] = (label){trees->values[i], nodes->values[i], i};
    qsort(labels, (size_t)trees->count, sizeof *labels, by_name_and_index);
}

/* The lists of the TreeEnsemble. After the last weight comes a leaf that has none. */
typedef struct flattened {
    int64_t node_count, weight_count, tree_count;
    label *nodes, *weights;
    int64_t *roots, *features, *children[2], *is_leaf, *targets, *lengths;
    uint8_t *modes;
    double *values;
} flattened;

static fv_status allocate(flattened *flat) {
    FV_TRY(fv_new(flat->nodes, flat->node_count + flat->weight_count));
    FV_TRY(fv_new(flat->roots, 5 * flat->node_count + 2 * (flat->weight_count + 1)));
    FV_TRY(fv_new(flat->modes, flat->node_count));
    flat->weights = flat->nodes + flat->node_count;
    flat->features = flat->roots + flat->node_count;
    flat->children[0] = flat->features + flat->node_count;
    flat->children[1] = flat->children[0] + flat->node_count;
    flat->is_leaf = flat->children[1] + flat->node_count;
    flat->targets = flat->is_leaf + flat->node_count;
    flat->lengths = flat->targets + flat->weight_count + 1;
    return fv_new(flat->values, flat->weight_count + 1);
}

static fv_status find_node(const flattened *flat, int64_t tree, int64_t node, int64_t *index) {
    const label *found = bsearch(&(label){tree, node}, flat->nodes, (size_t)flat->node_count, sizeof *found, by_name);
    FV_REQUIRE(found, "tree %" PRId64 " has no node %" PRId64, tree, node);
    *index = found->index;
    return FV_OK;
}

static fv_status flatten_node(const fv_forest_attrs *attrs, flattened *flat, int64_t i) {
    static const char *const modes[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                        "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
    const char *mode = attrs->nodes_modes.values[i];
    const int64_t tree = attrs->nodes_treeids.values[i];
    if (!i || tree != attrs->nodes_treeids.values[i - 1]) flat->roots[flat->tree_count++] = i;
    flat->is_leaf[i] = strcmp(mode, "LEAF") == 0;
    flat->children[0][i] = flat->children[1][i] = flat->weight_count;
    if (flat->is_leaf[i]) return FV_OK;
    while (flat->modes[i] < FV_COUNT(modes) && strcmp(mode, modes[flat->modes[i]]) != 0) flat->modes[i]++;
    FV_REQUIRE(flat->modes[i] < FV_COUNT(modes), "nodes_modes has '%.40s', which is no kind of node", mode);
    flat->features[i] = attrs->nodes_featureids.values[i];
    FV_TRY(find_node(flat, tree, attrs->nodes_falsenodeids.values[i], &flat->children[0][i]));
    return find_node(flat, tree, attrs->nodes_truenodeids.values[i], &flat->children[1][i]);
}

static fv_status flatten(const fv_forest_attrs *attrs, flattened *flat) {
    const fv_array weights = floats_or(&attrs->target_weights, attrs->target_weights_as_tensor);
    FV_TRY(allocate(flat));
    sort_labels(&attrs->nodes_treeids, &attrs->nodes_nodeids, flat->nodes);
    sort_labels(&attrs->target_treeids, &attrs->target_nodeids, flat->weights);
    for (int64_t i = 0; i < flat->node_count; i++) FV_TRY(flatten_node(attrs, flat, i));
    int64_t trees = 1;
    for (int64_t i = 1; i < flat->node_count; i++) trees += flat->nodes[i].tree != flat->nodes[i - 1].tree;
    FV_REQUIRE(trees == flat->tree_count, "the nodes of each tree must be listed together");
    for (int64_t i = flat->weight_count - 1, leaf = 0; i >= 0; i--) {
        const label *weight = &flat->weights[i];
        FV_TRY(find_node(flat, weight->tree, weight->node, &leaf));
        flat->targets[i] = attrs->target_ids.values[weight->index];
        flat->values[i] = fv_load_real(weights.data, weights.dtype, weight->index);
        flat->lengths[i] = 1 + (i + 1 < flat->weight_count && !by_name(weight, weight + 1) ? flat->lengths[i + 1] : 0);
        if (flat->is_leaf[leaf]) flat->children[0][leaf] = flat->children[1][leaf] = i;
    }
    return FV_OK;
}

/* [samples, targets], before the base values. */
static fv_tensor *raw_scores(const fv_node *node, fv_graph *graph, fv_tensor *x, int64_t targets) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    const fv_array splits = floats_or(&attrs->nodes_values, attrs->nodes_values_as_tensor);
    const int64_t nodes = attrs->nodes_treeids.count, leaves = attrs->target_treeids.count + 1;
    flattened flat = {nodes, leaves - 1};
    fv_shape matrix;
    fv_status status = sample_matrix(node, 0, &matrix);
    if (!status) status = flatten(attrs, &flat);
    fv_tensor *scores = fv_graph_fail(graph, status);
    if (!status) {
        const fv_tree_ensemble_attrs *ensemble =
            FV_ATTRS(tree_ensemble, .n_targets = targets, .aggregate_function = attrs->aggregate_function,
                     .tree_roots = {flat.tree_count, flat.roots}, .nodes_featureids = {nodes, flat.features},
                     .nodes_modes = FV_ARRAY(FV_U8, FV_SHAPE(nodes), flat.modes), .nodes_splits = &splits,
                     .nodes_missing_value_tracks_true = attrs->nodes_missing_value_tracks_true,
                     .nodes_falsenodeids = {nodes, flat.children[0]}, .nodes_falseleafs = {nodes, flat.is_leaf},
                     .nodes_truenodeids = {nodes, flat.children[1]}, .nodes_trueleafs = {nodes, flat.is_leaf},
                     .leaf_targetids = {leaves, flat.targets}, .leaf_lengths = {leaves, flat.lengths},
                     .leaf_weights = FV_ARRAY(FV_F64, FV_SHAPE(leaves), flat.values));
        fv_tensor *reals = fv_as(graph, x, fv_tensor_dtype(x) == FV_F32 ? FV_F32 : FV_F64);
        scores = fv_apply(graph, "TreeEnsemble", ensemble, FV_INPUTS(fv_shaped(graph, reals, &matrix)));
    }
    free(flat.nodes);
    free(flat.roots);
    free(flat.modes);
    free(flat.values);
    return scores;
}

static fv_tensor *with_base(const fv_node *node, fv_graph *graph, fv_tensor *scores) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    const fv_array base = floats_or(&attrs->base_values, attrs->base_values_as_tensor);
    if (!length_of(&base)) return scores;
    return fv_add(graph, scores, fv_as(graph, fv_constant(graph, NULL, &base), fv_tensor_dtype(scores)));
}

static fv_status check_lists(const fv_node *node, int64_t targets) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    const int64_t nodes = attrs->nodes_treeids.count, weights = attrs->target_treeids.count;
    const fv_array splits = floats_or(&attrs->nodes_values, attrs->nodes_values_as_tensor);
    const fv_array values = floats_or(&attrs->target_weights, attrs->target_weights_as_tensor);
    const fv_array base = floats_or(&attrs->base_values, attrs->base_values_as_tensor);
    FV_TRY(check_length("nodes_nodeids", attrs->nodes_nodeids.count, nodes, false));
    FV_TRY(check_length("nodes_featureids", attrs->nodes_featureids.count, nodes, false));
    FV_TRY(check_length("nodes_truenodeids", attrs->nodes_truenodeids.count, nodes, false));
    FV_TRY(check_length("nodes_falsenodeids", attrs->nodes_falsenodeids.count, nodes, false));
    FV_TRY(check_length("nodes_modes", attrs->nodes_modes.count, nodes, false));
    FV_TRY(check_length("nodes_values", length_of(&splits), nodes, false));
    FV_TRY(check_length("the list of the weights' nodes", attrs->target_nodeids.count, weights, false));
    FV_TRY(check_length("the list of the weights' targets", attrs->target_ids.count, weights, false));
    FV_TRY(check_length("the list of weights", length_of(&values), weights, false));
    return length_of(&base) == 1 ? FV_OK : check_length("base_values", length_of(&base), targets, true);
}

static fv_status expand_regressor(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                  fv_tensor *outputs[]) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    FV_TRY(check_lists(node, attrs->n_targets));
    fv_tensor *scores = with_base(node, graph, raw_scores(node, graph, inputs[0], attrs->n_targets));
    return built(graph, fv_post_transform(graph, fv_as(graph, scores, FV_F32), attrs->post_transform), outputs);
}

/* A binary model may have weights for one class alone, which then score the second: as a probability if none is
 * negative and no logistic follows, and otherwise as a margin. */
static fv_tensor *both_classes(const fv_node *node, fv_graph *graph, fv_tensor *scores) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    const fv_array weights = floats_or(&attrs->class_weights, attrs->class_weights_as_tensor);
    bool is_probability = attrs->post_transform == FV_POST_NONE || attrs->post_transform == FV_POST_PROBIT;
    for (int64_t i = 0; i < attrs->class_ids.count; i++) {
        if (attrs->class_ids.values[i] != attrs->class_ids.values[0]) return with_base(node, graph, scores);
        is_probability &= fv_load_real(weights.data, weights.dtype, i) >= 0;
    }
    fv_tensor *based = with_base(node, graph, fv_reduce_over(graph, "ReduceSum", scores, AXIS_BIT(1), true));
    fv_tensor *second = fv_slice(graph, based, 1, -1, INT64_MAX, 1);
    return fv_concat(graph, 1, FV_INPUTS(fv_with_scalar(graph, "Add", fv_neg(graph, second), is_probability), second));
}

static fv_status expand_classifier(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                   fv_tensor *outputs[]) {
    const fv_forest_attrs *attrs = fv_node_attrs(node);
    const fv_ints *labels = &attrs->classlabels_int64s;
    FV_TRY(check_lists(node, labels->count));
    fv_tensor *scores = raw_scores(node, graph, inputs[0], labels->count);
    scores = labels->count == 2 ? both_classes(node, graph, scores) : with_base(node, graph, scores);
    fv_tensor *best = fv_arg_max(graph, scores, FV_ATTRS(arg, .axis = 1, .keepdims = 0));
    outputs[1] = fv_post_transform(graph, fv_as(graph, scores, FV_F32), attrs->post_transform);
    return built(graph, fv_gather(graph, fv_constant_ints(graph, labels->count, labels->values), best, 0), outputs);
}

#define ROW(field, ...) FV_ATTR(fv_forest_attrs, field, __VA_ARGS__)
#define REALS(field, text) ROW(field, .doc = (text)), ROW(field##_as_tensor, .doc = "The same")
#define ROWS(kind)                                                                                                     \
    ROW(nodes_treeids, .required = true, .doc = "The tree of each node"),                                              \
        ROW(nodes_nodeids, .doc = "Its number there"), ROW(nodes_featureids, .doc = "What it tests"),                  \
        ROW(nodes_modes, .doc = "How, or LEAF"), REALS(nodes_values, "Against what"),                                  \
        ROW(nodes_missing_value_tracks_true, .doc = "Whether a NaN passes"),                                           \
        ROW(nodes_truenodeids, .doc = "The child for a pass"), ROW(nodes_falsenodeids, .doc = "The other child"),      \
        REALS(nodes_hitrates, "Ignored"), ROW(kind##_treeids, .doc = "The tree of each weight"),                       \
        ROW(kind##_nodeids, .doc = "Its leaf"), ROW(kind##_ids, .doc = "Its " #kind),                                  \
        REALS(kind##_weights, "Its value"), REALS(base_values, "Added to the scores"),                                 \
        POST_TRANSFORM_ROW(fv_forest_attrs)

static const fv_attr regressor[] = {
    ROWS(target),
    ROW(n_targets, .required = true, .min = 1, .doc = "Values to predict"),
    ROW(aggregate_function, FV_CHOICES("AVERAGE", "SUM", "MIN", "MAX"), .doc = "How the leaves combine"),
};

static const fv_attr classifier[] = {ROWS(class),
                                     ROW(classlabels_int64s, .required = true, .doc = "A label for each class")};

/* clang-format off */
OPERATORS(forest,
    {.name = "TreeEnsembleRegressor", .doc = "Predictions of decision trees", ON_NUMBERS,
     FV_ATTR_TABLE(regressor, forest), .outputs = FV_PORTS({"Y"}), .expand = expand_regressor},
    {.name = "TreeEnsembleClassifier", .doc = "The class that decision trees score highest, and all scores", ON_NUMBERS,
     FV_ATTR_TABLE(classifier, forest), .outputs = FV_PORTS({"Y"}, {"Z"}), .expand = expand_classifier});
/* clang-format on */
