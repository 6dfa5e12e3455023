/* Any text as a query, to match and to rewrite, on a small graph with chains, forks, joins and constants. */
#include "fuzz.h"

static fv_graph *create_graph(void) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(2, 4));
    fv_tensor *gate = fv_apply(graph, "Sigmoid", NULL, FV_INPUTS(x));
    fv_tensor *y = fv_apply(graph, "Mul", NULL, FV_INPUTS(x, gate));
    y = fv_apply(graph, "Div", NULL, FV_INPUTS(y, fv_constant_scalar(graph, FV_F32, 2)));
    for (int i = 0; i < 3; i++) y = fv_apply(graph, "Add", NULL, FV_INPUTS(y, y));
    fv_tensor *branches[6];
    for (size_t i = 0; i < FV_COUNT(branches); i++)
        branches[i] = fv_apply(graph, i % 2 ? "Relu" : "Tanh", NULL, FV_INPUTS(y));
    y = fv_apply(graph, "Sum", NULL, FV_COUNT(branches), branches);
    fv_output(graph, "y", fv_apply(graph, "Clip", NULL, FV_INPUTS(y, NULL, fv_constant_scalar(graph, FV_F32, 6))));
    expect(fv_graph_status(graph) == FV_OK && fv_graph_infer(graph) == FV_OK);
    return graph;
}

static bool is_odd(const fv_node *node, void *user) {
    (void)user;
    return fv_node_id(node) / 2 % 2;
}

static fv_status visit(const fv_match *match, void *user) {
    (void)user;
    fv_match_node(match, "a");
    fv_match_tensor(match, "x");
    fv_view *view = NULL;
    FV_TRY(fv_match_create_view(match, &view));
    fv_view_destroy(view);
    return FV_OK;
}

/* So that every way to match is tried, and the graph stays as it is. */
static fv_tensor *decline(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    expect(fv_node_graph(fv_match_last(match)) == graph);
    return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const fv_predicate predicates[] = {{"odd", is_odd}, {NULL, NULL}};
    static fv_graph *graph;
    if (!graph) graph = create_graph();
    const int64_t nodes = fv_graph_node_count(graph);
    char *query = as_text(data, size);
    fv_graph_match(graph, query, predicates, visit, NULL);
    fv_graph_rewrite(graph, (const fv_rule[]){{query, decline}, {NULL, NULL}}, predicates, NULL);
    expect(fv_graph_node_count(graph) == nodes && fv_graph_status(graph) == FV_OK);
    free(query);
    return 0;
}
