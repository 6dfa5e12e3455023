/* Applies rules in one pass. A rule builds only on what comes before its last node, and new nodes go to the end of the
 * list, so a rewrite never destroys a node that the pass has yet to reach. */
#include "graph/internal.h"
#include "pattern.h"
#include "prune.h"

#include <fovea/operator_type.h>
#include <stdlib.h>
#include <string.h>

typedef struct rewriter {
    fv_graph *graph;
    const fv_rule *rule;
    void *user;
    const fv_node *mark; /* the last node before the rule built any */
    fv_match match;
    fv_tensor *replacement;
} rewriter;

static const char *backend_of(const fv_node *node) { return fv_operator_backend(fv_node_operator(node)); }

static bool same_backend(const fv_node *a, const fv_node *b) {
    const char *first = backend_of(a), *second = backend_of(b);
    return first && second ? strcmp(first, second) == 0 : first == second;
}

static const fv_node *matched_node(const fv_match *match, int index) {
    return match->pattern->terms[index].kind == TERM_NODE ? match->nodes[index] : NULL;
}

/* The node whose name `heir` takes: the one that does the most work, of the match and of those that it extends. */
static const fv_node *namesake(const fv_match *match, const fv_node *heir) {
    const fv_node *heaviest = match->last;
    for (int i = 0; i < match->pattern->term_count; i++) {
        if (!match->nodes[i] || match->pattern->terms[i].shared) continue;
        const fv_node *node = matched_node(match, i);
        if (!node) node = fv_tensor_node(fv_node_input(match->nodes[i], match->ports[i]));
        const bool eligible = matched_node(match, i) || fv_node_type(node) == fv_node_type(heir);
        if (eligible && fv_node_arithmetic(node) > fv_node_arithmetic(heaviest)) heaviest = node;
    }
    return heaviest;
}

static bool admits_added(const fv_graph *graph, const fv_node *mark) {
    for (const fv_node *node = mark->next; graph->admits && node; node = node->next)
        if (!fv_node_has(node, FV_OP_SOURCE) && !graph->admits(node)) return false;
    return true;
}

static bool build(const fv_match *match, void *by) {
    rewriter *r = by;
    for (int i = 0; i < match->pattern->term_count; i++)
        if (matched_node(match, i) && (match->nodes[i]->kept || !same_backend(match->nodes[i], match->last)))
            return false;
    const fv_tensor *old = fv_node_output(match->last, 0);
    r->mark = fv_graph_last(r->graph);
    r->replacement = r->rule->build(r->graph, match, r->user);
    if (r->replacement == old || !admits_added(r->graph, r->mark)) r->replacement = NULL;

    /* An output of the graph keeps a node of its own. */
    if (r->replacement && fv_tensor_is_output(old) &&
        (fv_tensor_is_output(r->replacement) || fv_node_has(fv_tensor_node(r->replacement), FV_OP_INPUT)))
        r->replacement = fv_apply(r->graph, "Identity", NULL, FV_INPUTS(r->replacement));

    if (r->replacement)
        r->match = *match;
    else
        prune_added(r->graph, r->mark);
    return r->replacement || fv_graph_status(r->graph);
}

fv_tensor *fv_match_replace_outputs(const fv_match *match, fv_tensor *const outputs[]) {
    fv_graph *graph = fv_node_graph(match->last);
    if (!outputs[0] || fv_graph_status(graph)) return NULL;
    for (int i = 1; graph->admits && i < fv_node_output_count(match->last); i++)
        if (fv_output_used(match->last, i)) return NULL; /* it could not be undone */
    for (int i = 1; i < fv_node_output_count(match->last); i++) {
        fv_tensor *old = fv_node_output(match->last, i);
        const fv_status status = fv_tensor_is_used(old) ? fv_tensor_replace(old, outputs[i]) : FV_OK;
        if (status) return fv_graph_fail(graph, status);
    }
    return outputs[0];
}

/* Gives the new nodes the backend of the old, and finds the one that does the most work. */
static fv_status adopt(const rewriter *r, const fv_node *old, fv_node **heir) {
    double most = -1;
    for (fv_node *node = fv_node_next(r->mark); node; node = fv_node_next(node)) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        if (backend_of(old)) FV_TRY(fv_node_set_backend(node, backend_of(old)));
        if (fv_node_arithmetic(node) < most || fv_tensor_is_constant(fv_node_output(node, 0))) continue;
        most = fv_node_arithmetic(node);
        *heir = node;
    }
    return FV_OK;
}

static fv_status commit(const rewriter *r, fv_node *old) {
    fv_node *heir = NULL;
    FV_TRY(fv_tensor_replace(fv_node_output(old, 0), r->replacement));
    prune_added(r->graph, r->mark);
    FV_TRY(adopt(r, old, &heir));
    if (!heir) return prune_from(old);
    const char *name = fv_name_retain(namesake(&r->match, heir)->name);
    fv_status status = prune_from(old);
    if (!status && !fv_graph_find_node(r->graph, name)) status = fv_node_set_name(heir, name);
    fv_name_release(name);
    return status;
}

/* Most nodes are of a type in which no rule ends, and a graph has few types. */
enum { KNOWN_TYPE_BITS = 7, RULE_BITS = 64 };

typedef struct candidates {
    const fv_operator_type *type;
    uint64_t rules; /* a bit for each, modulo their number */
} candidates;

static uint64_t rules_for(const fv_node *node, const fv_rule rules[], const pattern patterns[], candidates known[]) {
    candidates *entry = &known[fv_hash_word(0, (uintptr_t)node->type) >> (64 - KNOWN_TYPE_BITS)];
    if (entry->type == node->type) return entry->rules;
    *entry = (candidates){node->op->own ? NULL : node->type, 0}; /* the address of a node's own may be used again */
    for (size_t i = 0; rules[i].query; i++)
        entry->rules |= (uint64_t)pattern_may_end_in(&patterns[i], node->type) << i % RULE_BITS;
    return entry->rules;
}

static fv_status rewrite_nodes(fv_graph *graph, const fv_rule rules[], const pattern patterns[], void *user) {
    rewriter r = {.graph = graph, .user = user};
    search state = {.user = user, .accept = build, .by = &r};
    for (const fv_rule *rule = rules; rule->query; rule++) state.steps_left += pattern_steps(graph);
    candidates known[1 << KNOWN_TYPE_BITS] = {0};
    fv_node *next = fv_graph_first(graph);
    for (int64_t left = fv_graph_node_count(graph); left > 0; left--) {
        fv_node *node = next;
        next = node->next;
        const uint64_t possible = node->type->flags & FV_OP_SOURCE ? 0 : rules_for(node, rules, patterns, known);
        if (!possible || !node_is_read(node)) continue;
        for (r.rule = rules; r.rule->query; r.rule++) {
            bool accepted = false;
            if (!(possible >> (r.rule - rules) % RULE_BITS & 1)) continue;
            FV_TRY(pattern_search(&state, &patterns[r.rule - rules], node, &accepted));
            if (!accepted) continue;
            FV_TRY(fv_graph_status(graph));
            FV_TRY(commit(&r, node));
            break;
        }
    }
    return FV_OK;
}

static fv_status parse_rules(const fv_rule rules[], const fv_predicate predicates[], pattern patterns[]) {
    for (int i = 0; rules[i].query; i++) {
        FV_TRY(pattern_parse(rules[i].query, predicates, &patterns[i]));
        FV_REQUIRE(patterns[i].end_count == 1, "the query '%s' has %d last nodes, but a rule replaces one",
                   rules[i].query, patterns[i].end_count);
    }
    return FV_OK;
}

fv_status fv_graph_rewrite(fv_graph *graph, const fv_rule rules[], const fv_predicate predicates[], void *user) {
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_graph_sort(graph));
    size_t count = 0;
    while (rules[count].query) count++;
    pattern *patterns = malloc((count + 1) * sizeof *patterns);
    if (!patterns) return fv_out_of_memory();
    fv_status status = parse_rules(rules, predicates, patterns);
    if (!status) status = rewrite_nodes(graph, rules, patterns, user);
    free(patterns);
    return status;
}
