/* Matches a pattern backwards from its last node, with backtracking. The recursion is as deep as the pattern. */
#include "pattern.h"

#include <fovea/operator_type.h>
#include <math.h>
#include <string.h>

/* A query can have exponentially many ways to match. */
enum { FIRST_STEPS = 1 << 22, STEPS_A_NODE = 1 << 10 };

/* What is left to match: the operands of a term from `operand` on, then `next`; after them all, the ends from `end`. */
typedef struct goal {
    int term, operand, end;
    const struct goal *next;
} goal;

static bool solve(search *s, const goal *todo);

static const term *term_at(const search *s, int index) { return &s->match.pattern->terms[index]; }

static bool has_type(word types, const char *name) {
    const char *rest = name; /* that the current word has yet to spell, or NULL if it is another */
    for (const char *at = types.start; at < types.start + types.length; at++) {
        const bool between = *at == '|' || (unsigned char)*at <= ' ';
        if (between && rest && !*rest) return true;
        rest = between ? name : rest && *rest == *at ? rest + 1 : NULL;
    }
    return !types.length || (rest && !*rest);
}

static bool passes_tests(const search *s, const term *wanted, const fv_node *node) {
    for (int i = 0; i < wanted->test_count; i++)
        if (!wanted->tests[i]->test(node, s->user)) return false;
    return true;
}

static bool is_matched(const search *s, const fv_node *node) {
    for (int i = 0; i < s->match.pattern->term_count; i++)
        if (s->match.nodes[i] == node && term_at(s, i)->kind == TERM_NODE) return true;
    return false;
}

static bool read_outside(const search *s, const fv_node *node) {
    for (int port = 0; port < fv_node_output_count(node); port++) {
        const fv_tensor *tensor = fv_node_output(node, port);
        if (fv_tensor_is_output(tensor)) return true;
        for (int i = 0; i < fv_tensor_consumer_count(tensor); i++)
            if (!is_matched(s, fv_tensor_consumer(tensor, i, NULL))) return true;
    }
    return false;
}

static bool read_inside(const search *s, const fv_node *node) {
    for (int i = 0; i < s->match.pattern->term_count; i++) {
        const fv_node *reader = s->match.nodes[i];
        for (int k = 0; reader && k < term_at(s, i)->operand_count; k++)
            if (s->ports[i][k] >= 0 && fv_tensor_node(fv_node_input(reader, s->ports[i][k])) == node) return true;
    }
    return false;
}

static bool finish(const search *s) {
    for (int i = 0; i < s->match.pattern->term_count; i++) {
        const fv_node *node = s->match.nodes[i];
        const term *matched = term_at(s, i);
        if (!node || matched->kind != TERM_NODE || matched->shared || !matched->read) continue;
        if (read_inside(s, node) && read_outside(s, node)) return false;
    }
    return s->accept(&s->match, s->by);
}

static bool try_node(search *s, int index, fv_node *node, const goal *rest) {
    const term *wanted = term_at(s, index);
    if (--s->steps_left < 0) return false;
    if (s->match.nodes[index]) return s->match.nodes[index] == node && solve(s, rest);
    if (!has_type(wanted->types, fv_node_type(node)->name)) return false;
    if ((s->taken && s->taken[fv_node_id(node)]) || is_matched(s, node) || !passes_tests(s, wanted, node)) return false;
    s->match.nodes[index] = node;
    const bool found = solve(s, &(goal){index, 0, 0, rest});
    s->match.nodes[index] = NULL;
    return found;
}

static double as_half(double number) {
    uint16_t bits = 0;
    fv_store_real(&bits, FV_F16, 0, number);
    return fv_load_real(&bits, FV_F16, 0);
}

/* Files hold constants such as the root of 2 to the precision of their type, which a backend may have widened, or to a
 * few digits. */
static bool is_number(const fv_tensor *tensor, double number) {
    double value = 0;
    const bool whole = number == floor(number);
    const double tolerance = whole ? 0 : fv_tensor_dtype(tensor) == FV_F16 ? 1e-3 : 1e-6;
    if (!fv_tensor_scalar(tensor, &value)) return false;
    return fabs(value - number) <= tolerance * fabs(number) || (!whole && value == as_half(number));
}

static bool try_input(search *s, int index, fv_node *reader, int port, const goal *rest) {
    const term *wanted = term_at(s, index);
    const fv_tensor *tensor = fv_node_input(reader, port);
    fv_match *match = &s->match;
    if (wanted->kind == TERM_NODE) return try_node(s, index, fv_tensor_node(tensor), rest);
    if (--s->steps_left < 0) return false;
    if (match->nodes[index]) return fv_node_input(match->nodes[index], match->ports[index]) == tensor && solve(s, rest);
    if (wanted->kind == TERM_NUMBER && !is_number(tensor, wanted->number)) return false;
    if (!passes_tests(s, wanted, fv_tensor_node(tensor))) return false;
    match->nodes[index] = reader;
    match->ports[index] = port;
    const bool found = solve(s, rest);
    match->nodes[index] = NULL;
    return found;
}

static bool port_is_free(const search *s, const goal *todo, int port) {
    for (int k = 0; k < todo->operand; k++)
        if (s->ports[todo->term][k] == port) return false;
    return fv_node_input(s->match.nodes[todo->term], port) != NULL;
}

static bool solve_operand(search *s, const goal *todo) {
    const operand wanted = term_at(s, todo->term)->operands[todo->operand];
    const goal rest = {todo->term, todo->operand + 1, 0, todo->next};
    fv_node *reader = s->match.nodes[todo->term];
    int *chosen = &s->ports[todo->term][todo->operand];
    const int first = wanted.port == ANY_PORT ? 0 : wanted.port;
    const int limit = wanted.port == ANY_PORT ? fv_node_input_count(reader) : first + 1;
    for (int index = wanted.term;; index = term_at(s, index)->operands[0].term) {
        for (*chosen = first; *chosen < limit; ++*chosen)
            if (port_is_free(s, todo, *chosen) && try_input(s, index, reader, *chosen, &rest)) return true;
        *chosen = ANY_PORT;
        if (!term_at(s, index)->optional) return false;
        if (!term_at(s, index)->operand_count) return solve(s, &rest);
    }
}

/* Tries as term `index` each node up to `depth` steps after `tensor`. */
static bool try_readers(search *s, int index, const fv_tensor *tensor, int depth, const goal *rest) {
    for (int i = 0; depth > 0 && s->steps_left >= 0 && i < fv_tensor_consumer_count(tensor); i++) {
        fv_node *reader = fv_tensor_consumer(tensor, i, NULL);
        if (try_node(s, index, reader, rest)) return true;
        for (int port = 0; port < fv_node_output_count(reader); port++)
            if (try_readers(s, index, fv_node_output(reader, port), depth - 1, rest)) return true;
    }
    return false;
}

/* The end of a further branch lies after the place where that branch leaves what is matched. */
static bool try_branch(search *s, int end, const goal *rest) {
    const fv_match *match = &s->match;
    int fork = -1, depth = 0;
    for (int i = 0; i < match->pattern->term_count; i++) {
        const term *open = term_at(s, i);
        if (match->nodes[i] || open->kind != TERM_NODE || !(term_at(s, end)->ancestors >> (unsigned)i & 1U)) continue;
        depth++;
        for (int k = 0; k < open->operand_count; k++)
            if (match->nodes[open->operands[k].term]) fork = open->operands[k].term;
    }
    if (fork < 0) return false;
    if (term_at(s, fork)->kind != TERM_NODE)
        return try_readers(s, end, fv_node_input(match->nodes[fork], match->ports[fork]), depth, rest);
    for (int port = 0; port < fv_node_output_count(match->nodes[fork]); port++)
        if (try_readers(s, end, fv_node_output(match->nodes[fork], port), depth, rest)) return true;
    return false;
}

static bool solve_end(search *s, int end) {
    if (end == s->match.pattern->end_count) return finish(s);
    const goal rest = {.term = -1, .end = end + 1};
    for (int index = s->match.pattern->ends[end];; index = term_at(s, index)->operands[0].term) {
        const term *wanted = term_at(s, index);
        if (s->match.nodes[index]) return solve(s, &rest);
        if (wanted->kind != TERM_NODE) return false;
        if (end ? try_branch(s, index, &rest) : try_node(s, index, s->match.last, &rest)) return true;
        if (!wanted->optional || !wanted->operand_count) return false;
    }
}

static bool solve(search *s, const goal *todo) {
    if (--s->steps_left < 0) return false;
    while (todo->term >= 0 && todo->operand == term_at(s, todo->term)->operand_count) todo = todo->next;
    return todo->term < 0 ? solve_end(s, todo->end) : solve_operand(s, todo);
}

bool pattern_may_end_in(const pattern *parsed, const fv_operator_type *type) {
    for (const term *end = &parsed->terms[parsed->ends[0]];; end = &parsed->terms[end->operands[0].term]) {
        if (has_type(end->types, type->name)) return true;
        if (!end->optional || !end->operand_count) return false;
    }
}

int64_t pattern_steps(const fv_graph *graph) { return FIRST_STEPS + STEPS_A_NODE * fv_graph_node_count(graph); }

fv_status pattern_search(search *state, const pattern *parsed, fv_node *last, bool *accepted) {
    state->match.pattern = parsed;
    state->match.last = last;
    *accepted = solve_end(state, 0);
    FV_REQUIRE(*accepted || state->steps_left >= 0, "the query has more ways to match than the limit allows to try");
    return FV_OK;
}
