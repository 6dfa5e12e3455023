#include "recipes.h"

static fv_tensor *first_input(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    const fv_node *node = fv_match_last(match);
    return fv_output_used(node, 1) ? NULL : fv_node_input(node, 0);
}

static fv_tensor *only_input(fv_graph *graph, const fv_match *match, void *user) {
    return fv_node_input_count(fv_match_last(match)) == 1 ? first_input(graph, match, user) : NULL;
}

static fv_tensor *idle_dropout(fv_graph *graph, const fv_match *match, void *user) {
    const fv_tensor *training = fv_node_input(fv_match_last(match), 2);
    double value = 0;
    return !training || (fv_tensor_scalar(training, &value) && value == 0) ? first_input(graph, match, user) : NULL;
}

static fv_tensor *same_type(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    const fv_dtype dtype = fv_input_dtype(node, 0);
    return dtype && dtype == fv_output_dtype(node, 0) ? first_input(graph, match, user) : NULL;
}

static fv_tensor *no_border(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    if (!fv_input_data(node, 1)) return NULL;
    for (int64_t i = 0; i < fv_shape_count(fv_input_shape(node, 1)); i++)
        if (fv_load_integer(fv_input_data(node, 1), fv_input_dtype(node, 1), i)) return NULL;
    return first_input(graph, match, user);
}

/* A parameter that happens to be 0 or 1 counts too, as any folded weights do. */
static fv_tensor *neutral_operand(fv_graph *graph, const fv_match *match, void *user) {
    (void)graph, (void)user;
    fv_tensor *x = fv_match_tensor(match, "x");
    return keeps_rank(fv_match_last(match), x) ? x : NULL;
}

fv_status fv_remove_identities(fv_graph *graph) {
    return REWRITE(graph, NULL, {"Identity", first_input}, {"Dropout", idle_dropout}, {"Cast|CastLike", same_type},
                   {"Concat|Sum|Mean|Max|Min", only_input}, {"Pad", no_border}, {"Add{$x, 0}", neutral_operand},
                   {"Sub($x, 0)", neutral_operand}, {"Mul{$x, 1}", neutral_operand},
                   {"Div|Pow($x, 1)", neutral_operand});
}
