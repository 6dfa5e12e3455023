/* Finding all matches of a query, and reading one. */
#include "base/error.h"
#include "pattern.h"

#include <stdlib.h>
#include <string.h>

static int term_named(const fv_match *match, const char *name) {
    return pattern_find(match->pattern, (word){name, strlen(name)});
}

fv_node *fv_match_node(const fv_match *match, const char *name) {
    const int index = term_named(match, name);
    return index >= 0 && match->pattern->terms[index].kind == TERM_NODE ? match->nodes[index] : NULL;
}

fv_tensor *fv_match_tensor(const fv_match *match, const char *name) {
    const int index = term_named(match, name);
    if (index < 0 || !match->nodes[index]) return NULL;
    if (match->pattern->terms[index].kind == TERM_NODE) return fv_node_output(match->nodes[index], 0);
    return fv_node_input(match->nodes[index], match->ports[index]);
}

fv_node *fv_match_last(const fv_match *match) { return match->last; }

fv_status fv_match_create_view(const fv_match *match, fv_view **view) {
    fv_node *nodes[MOST_TERMS];
    int count = 0;
    uint32_t listed = 0;
    for (int i = 0; i < match->pattern->term_count; i++) {
        const term *next = &match->pattern->terms[i];
        if ((next->ancestors & ~listed) != 1U << (unsigned)i) continue;
        listed |= next->ancestors;
        if (next->kind == TERM_NODE && match->nodes[i]) nodes[count++] = match->nodes[i];
        i = -1;
    }
    return fv_view_create(count, nodes, view);
}

typedef struct found {
    fv_match match;
    struct found *next;
} found;

typedef struct finder {
    found *first;
    bool *taken;
    fv_status status;
} finder;

static bool keep(const fv_match *match, void *by) {
    finder *matches = by;
    found *kept = malloc(sizeof *kept);
    if (!kept) {
        matches->status = fv_out_of_memory();
        return true;
    }
    *kept = (found){*match, matches->first};
    matches->first = kept;
    for (int i = 0; i < match->pattern->term_count; i++)
        if (match->nodes[i] && match->pattern->terms[i].kind == TERM_NODE)
            matches->taken[fv_node_id(match->nodes[i])] = true;
    return true;
}

fv_status fv_graph_match(fv_graph *graph, const char *query, const fv_predicate predicates[],
                         fv_status (*visit)(const fv_match *match, void *user), void *user) {
    pattern parsed;
    FV_TRY(pattern_parse(query, predicates, &parsed));
    FV_TRY(fv_graph_status(graph));
    FV_TRY(fv_graph_sort(graph));
    finder matches = {.taken = calloc((size_t)fv_graph_id_limit(graph) + 1, sizeof(bool))};
    if (!matches.taken) return fv_out_of_memory();

    /* Backwards, so that a match takes its optional last nodes before a shorter one can claim the rest. */
    search state = {
        .user = user, .taken = matches.taken, .accept = keep, .by = &matches, .steps_left = pattern_steps(graph)};
    for (fv_node *node = fv_graph_last(graph); node && !matches.status; node = fv_node_previous(node)) {
        const fv_status status = pattern_search(&state, &parsed, node, &(bool){false});
        if (status) matches.status = status;
    }
    free(matches.taken);

    while (matches.first) {
        found *next = matches.first->next;
        if (!matches.status) matches.status = FV_CALL_OUT("the visitor of a match", visit(&matches.first->match, user));
        free(matches.first);
        matches.first = next;
    }
    return matches.status;
}
