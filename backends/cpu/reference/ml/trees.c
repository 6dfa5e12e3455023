/* TreeEnsemble. Inference has checked every index, but not that the trees end. */
#include "../shape/elements.h"

#include <fovea/ops/ml.h>
#include <math.h>

static fv_status supports(const fv_node *node) {
    if (!((const fv_tree_ensemble_attrs *)fv_node_attrs(node))->post_transform) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "it applies no post_transform");
}

/* The scores of a sample; with sets, where that of each node begins. */
static fv_status prepare(fv_call *call) {
    const fv_tree_ensemble_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const size_t starts = attrs->membership_values ? (size_t)attrs->nodes_featureids.count : 0;
    fv_call_reserve_scratch(call, (size_t)attrs->n_targets * sizeof(double) + starts * sizeof(int64_t));
    return FV_OK;
}

/* NaN ends a set, and also lies past the last. */
static double member(const fv_array *sets, int64_t index) {
    return index < fv_shape_count(&sets->shape) ? read_real(sets->data, sets->dtype, index) : NAN;
}

static void find_sets(const fv_tree_ensemble_attrs *attrs, int64_t starts[]) {
    for (int64_t node = 0, next = 0; node < attrs->nodes_featureids.count; node++) {
        starts[node] = next;
        if (((const uint8_t *)attrs->nodes_modes->data)[node] != FV_BRANCH_MEMBER) continue;
        while (!isnan(member(attrs->membership_values, next))) next++;
        next++;
    }
}

static bool passes(const fv_tree_ensemble_attrs *attrs, const int64_t starts[], int64_t node, double x) {
    const double split = read_real(attrs->nodes_splits->data, attrs->nodes_splits->dtype, node);
    const fv_ints *missing = &attrs->nodes_missing_value_tracks_true;
    if (isnan(x) && missing->count && missing->values[node]) return true;
    switch (((const uint8_t *)attrs->nodes_modes->data)[node]) {
    case FV_BRANCH_LEQ: return x <= split;
    case FV_BRANCH_LT: return x < split;
    case FV_BRANCH_GTE: return x >= split;
    case FV_BRANCH_GT: return x > split;
    case FV_BRANCH_EQ: return x == split;
    case FV_BRANCH_NEQ: return x != split;
    default: break;
    }
    if (!attrs->membership_values) return false;
    for (int64_t i = starts[node]; !isnan(member(attrs->membership_values, i)); i++)
        if (member(attrs->membership_values, i) == x) return true;
    return false;
}

/* -1 if the path runs in a circle. */
static int64_t leaf_of(const fv_tree_ensemble_attrs *attrs, const int64_t starts[], int64_t node, const void *sample,
                       fv_dtype dtype) {
    for (int64_t steps = 0; steps < attrs->nodes_featureids.count; steps++) {
        const bool pass = passes(attrs, starts, node, read_real(sample, dtype, attrs->nodes_featureids.values[node]));
        const bool ends = (pass ? attrs->nodes_trueleafs : attrs->nodes_falseleafs).values[node];
        node = (pass ? attrs->nodes_truenodeids : attrs->nodes_falsenodeids).values[node];
        if (ends) return node;
    }
    return -1;
}

static void count_leaf(const fv_tree_ensemble_attrs *attrs, int64_t leaf, double scores[]) {
    const int64_t end = leaf + (attrs->leaf_lengths.count ? attrs->leaf_lengths.values[leaf] : 1);
    for (; leaf < end; leaf++) {
        const double weight = read_real(attrs->leaf_weights->data, attrs->leaf_weights->dtype, leaf);
        double *score = &scores[attrs->leaf_targetids.values[leaf]];
        *score = attrs->aggregate_function == FV_TREES_MIN   ? fmin(*score, weight)
                 : attrs->aggregate_function == FV_TREES_MAX ? fmax(*score, weight)
                                                             : *score + weight;
    }
}

/* A least or a greatest starts as NaN, and is 0 if no leaf counts for it. */
static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_tree_ensemble_attrs *attrs = fv_node_attrs(node);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    const int64_t *x = fv_input_shape(node, 0)->dims, targets = attrs->n_targets;
    const bool extreme = attrs->aggregate_function >= FV_TREES_MIN;
    const double divisor = attrs->aggregate_function == FV_TREES_AVERAGE ? (double)attrs->tree_roots.count : 1;
    double *scores = fv_call_scratch(call);
    int64_t *starts = (int64_t *)(scores + targets);
    if (attrs->membership_values) find_sets(attrs, starts);
    for (int64_t row = 0; row < x[0]; row++) {
        const void *sample = (const char *)fv_call_input(call, 0) + (size_t)(row * x[1]) * fv_dtype_size(dtype);
        for (int64_t i = 0; i < targets; i++) scores[i] = extreme ? NAN : 0;
        for (int64_t tree = 0; tree < attrs->tree_roots.count; tree++) {
            const int64_t leaf = leaf_of(attrs, starts, attrs->tree_roots.values[tree], sample, dtype);
            FV_REQUIRE(leaf >= 0, "tree %lld has a cycle", (long long)tree);
            count_leaf(attrs, leaf, scores);
        }
        for (int64_t i = 0; i < targets; i++)
            write_real(fv_call_output(call, 0), dtype, row * targets + i,
                       extreme && isnan(scores[i]) ? 0 : scores[i] / divisor);
    }
    return FV_OK;
}

KERNELS(trees, {.op = "TreeEnsemble", .supports = supports, .prepare = prepare, .run = run});
