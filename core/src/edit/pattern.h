/* A parsed query, and the search for it. */
#ifndef FOVEA_EDIT_PATTERN_H
#define FOVEA_EDIT_PATTERN_H

#include <fovea/edit.h>

enum { MOST_TERMS = 32, MOST_OPERANDS = 8, MOST_TESTS = 4, ANY_PORT = -1 };

/* A piece of the query's text. */
typedef struct word {
    const char *start;
    size_t length;
} word;

typedef enum term_kind { TERM_NODE, TERM_TENSOR, TERM_NUMBER } term_kind;

typedef struct operand {
    int term, port;
} operand;

typedef struct term {
    term_kind kind;
    const char *place; /* in the query, for messages */
    word types;        /* separated by bars; empty for any */
    word name;
    double number;
    bool optional, shared, read;
    int operand_count, test_count;
    operand operands[MOST_OPERANDS];
    const fv_predicate *tests[MOST_TESTS];
    uint32_t ancestors; /* a bit for this term and each from which it can be reached */
} term;

typedef struct pattern {
    int term_count, end_count;
    term terms[MOST_TERMS];
    int ends[MOST_TERMS]; /* the terms that nothing reads; each shares an ancestor with one before it */
} pattern;

/* A tensor is held by a port that reads it, so a match outlives the replacement of what comes before it. */
struct fv_match {
    const pattern *pattern;
    fv_node *last;
    fv_node *nodes[MOST_TERMS];
    int ports[MOST_TERMS];
};

typedef struct search {
    fv_match match;
    void *user;                                      /* of the predicates */
    const bool *taken;                               /* by node id: may not be matched. NULL for none */
    bool (*accept)(const fv_match *match, void *by); /* returns false to hear of the next way to match */
    void *by;
    int ports[MOST_TERMS][MOST_OPERANDS];
    int64_t steps_left; /* the search gives up below 0 */
} search;

/* The pattern borrows the query and the predicates. */
fv_status pattern_parse(const char *query, const fv_predicate predicates[], pattern *parsed);
/* The index of the term with that name, or -1. */
int pattern_find(const pattern *parsed, word name);
/* False if no node of that type can be the last of a match. */
bool pattern_may_end_in(const pattern *parsed, const fv_operator_type *type);
/* What a search of the graph for one pattern may spend. */
int64_t pattern_steps(const fv_graph *graph);
/* Says whether a match that ends at `last` was accepted. The search starts with no node matched, and is left so. */
fv_status pattern_search(search *state, const pattern *parsed, fv_node *last, bool *accepted);

#endif
