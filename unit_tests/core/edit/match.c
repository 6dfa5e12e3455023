#include "support/rewriting.h"

#include <stdio.h>

static fv_graph *g;
static char found[512];

static void destroy_graph(void) { fv_graph_destroy(g); }

TestSuite(match, .fini = destroy_graph);

static fv_status list_nodes(const fv_match *match, void *user) {
    (void)user;
    fv_view *view = NULL;
    FV_TRY(fv_match_create_view(match, &view));
    for (int i = 0; i < fv_view_node_count(view); i++)
        snprintf(found + strlen(found), sizeof found - strlen(found), "%s%s",
                 i        ? " "
                 : *found ? ", "
                          : "",
                 fv_node_name(fv_view_node(view, i)));
    fv_view_destroy(view);
    return FV_OK;
}

static bool has_one_tap(const fv_node *node, void *user) {
    (void)user;
    return fv_node_window(node).axes[0].kernel == 1;
}

static const fv_predicate predicates[] = {{"pointwise", has_one_tap}, {NULL, NULL}};

static void assert_finds(const char *query, const char *want) {
    found[0] = '\0';
    assert_ok(fv_graph_match(g, query, predicates, list_nodes, NULL));
    cr_assert_str_eq(found, want, "%s found '%s', not '%s'", query, found, want);
}

#define NAMED(name, tensor) fv_named(g, name, tensor)

static void build_network(void) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 2, 6, 6));
    x = NAMED("r1", fv_relu(g, NAMED("b1", fv_batch_norm(g, NAMED("c1", same_conv(g, x, 2, 3)), NULL))));
    x = NAMED("r2", fv_relu(g, NAMED("c2", same_conv(g, x, 2, 1))));
    x = NAMED("c3", same_conv(g, x, 2, 3));
    fv_tensor *gate = NAMED("s", fv_sigmoid(g, x));
    x = NAMED("d", fv_div(g, NAMED("m", fv_mul(g, gate, x)), scalar(g, 2.5)));
    fv_output(g, "y", x);
}

Test(match, follows_chains_with_optional_nodes_and_alternatives) {
    build_network();
    assert_finds("Conv->BatchNormalization?->Relu", "c1 b1 r1, c2 r2");
    assert_finds("Conv -> BatchNormalization? -> Relu?", "c1 b1 r1, c2 r2, c3");
    assert_finds("BatchNormalization?->Relu", "b1 r1, r2");
    assert_finds("Conv | BatchNormalization->Relu", "b1 r1, c2 r2");
    assert_finds("Relu->.->Relu", "r1 c2 r2");
    assert_finds("Con", "");
}

Test(match, asks_predicates) {
    build_network();
    assert_finds("Conv[pointwise]", "c2");
    assert_finds("Div($, $[constant])", "d");
    assert_finds("Div($[constant], $)", "");
}

Test(match, keeps_inner_nodes_private_unless_told) {
    build_network();
    assert_finds("Conv->Sigmoid", "");
    assert_finds("Conv&->Sigmoid", "c3 s");
    fv_output(g, "inner", fv_graph_find_tensor(g, "c2"));
    assert_finds("Conv->Relu", "");
}

Test(match, matches_inputs_by_port_or_in_any_order) {
    build_network();
    assert_finds("Mul{$x, Sigmoid($x)}", "s m");
    assert_finds("Mul($x, Sigmoid($x))", "");
    assert_finds("Mul{$x, $x}", "");
    assert_finds("Div($, 2.5)", "d");
    assert_finds("Div($, -2.5)", "");
}

Test(match, joins_branches_by_name) {
    build_network();
    assert_finds("Conv#c->Sigmoid->Mul#m; #c->#m", "c3 s m");
    fv_tensor *fork = NAMED("e", fv_exp(g, fv_graph_output(g, 0)));
    fv_output(g, "a", NAMED("t", fv_tanh(g, fork)));
    fv_output(g, "b", NAMED("n", fv_neg(g, NAMED("abs", fv_abs(g, fork)))));
    assert_finds("Exp#e->Tanh; #e->Abs->Neg->Relu?", "e t abs n");
    assert_finds("$x->Tanh; $x->Abs", "t abs");
    assert_finds("Exp#e->Tanh; #e->Neg", "");
}

Test(match, gives_the_column_of_a_fault) {
    build_network();
    const char *const faults[][2] = {
        {"", "column 1 "},
        {"Conv->", "column 7 "},
        {"Conv-Relu", "column 5 "},
        {"Conv|->Relu", "column 6 "},
        {"Conv[big]", "column 6 "},
        {"Conv[pointwise", "column 15 "},
        {"Add(Conv, Relu", "column 15 "},
        {"Conv#a->Relu#a", "column 14 "},
        {"Conv->#b", "column 7 "},
        {"Conv#a->Relu->#a", "cycle"},
        {"Conv; Relu", "column 7 "},
        {"Conv->$x", "only a node"},
        {"$x", "no node reads"},
        {"A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(A(", "at most 32"},
    };
    for (size_t i = 0; i < FV_COUNT(faults); i++)
        assert_refused(fv_graph_match(g, faults[i][0], predicates, list_nodes, NULL), faults[i][1]);
}

static fv_status remove_named(const fv_match *match, void *user) {
    (void)user;
    cr_assert_eq(fv_match_tensor(match, "x"), fv_node_input(fv_match_node(match, "relu"), 0));
    cr_assert_null(fv_match_node(match, "absent"));
    return fv_node_remove(fv_match_node(match, "relu"));
}

Test(match, lets_the_visitor_edit_neighbouring_matches) {
    fv_tensor *x = start_graph(&g, FV_SHAPE(3));
    x = fv_tanh(g, fv_relu(g, fv_relu(g, fv_relu(g, x))));
    fv_output(g, "y", x);
    assert_ok(fv_graph_match(g, "Relu#relu($x)", NULL, remove_named, NULL));
    assert_census(g, "Tanh");
}

static fv_tensor *swish_if_told(fv_graph *graph, const fv_match *match, void *user) {
    fv_tensor *y = fv_swish(graph, fv_match_tensor(match, "x"), NULL);
    return *(bool *)user ? y : NULL;
}

Test(match, rewrites_or_leaves_no_trace) {
    build_network();
    const fv_rule rules[] = {{"Mul{$x, Sigmoid($x)}", swish_if_told}, {NULL, NULL}};
    const int64_t count = fv_graph_node_count(g);
    assert_ok(fv_graph_rewrite(g, rules, NULL, &(bool){false}));
    cr_assert_eq(fv_graph_node_count(g), count);

    assert_ok(fv_node_set_backend(fv_graph_find_node(g, "m"), "reference"));
    assert_ok(fv_graph_rewrite(g, rules, NULL, &(bool){true}));
    cr_assert_eq(fv_graph_node_count(g), count);

    assert_ok(fv_node_set_backend(fv_graph_find_node(g, "s"), "reference"));
    assert_ok(fv_graph_rewrite(g, rules, NULL, &(bool){true}));
    assert_census(g, "BatchNormalization Conv*3 Div Relu*2 Swish");
    cr_assert_str_eq(fv_operator_backend(fv_node_operator(fv_graph_find_node(g, "m"))), "reference");
}
