/* The parser of queries:
 *
 *   query = chain {";" chain}
 *   chain = term {"->" term}
 *   term  = number | "$" [name] [tests] | "#" name | types ["#" name] [tests] [inputs] ["?" | "&"]
 *
 * It recurses once for each term, of which there are few. */
#include "pattern.h"

#include <ctype.h>
#include <fovea/operator_type.h>
#include <string.h>

typedef struct parser {
    const char *query, *at;
    const fv_predicate *predicates;
    pattern *parsed;
} parser;

static fv_status fault(const parser *p, const char *place, const char *problem) {
    return fv_fail(FV_ERROR_INVALID, "column %td of the query '%.1000s': %s", place - p->query + 1, p->query, problem);
}

static char peek(parser *p) {
    while (isspace((unsigned char)*p->at)) p->at++;
    return *p->at;
}

static bool take(parser *p, const char *token) {
    if (peek(p) != *token || strncmp(p->at, token, strlen(token)) != 0) return false;
    p->at += strlen(token);
    return true;
}

static word take_word(parser *p) {
    const char *start = p->at;
    while (isalnum((unsigned char)*p->at) || *p->at == '_' || (*p->at == '.' && p->at > start)) p->at++;
    return (word){start, (size_t)(p->at - start)};
}

static bool same_word(word a, word b) { return a.length == b.length && memcmp(a.start, b.start, a.length) == 0; }

int pattern_find(const pattern *parsed, word name) {
    for (int i = 0; name.length && i < parsed->term_count; i++)
        if (same_word(parsed->terms[i].name, name)) return i;
    return -1;
}

static fv_status add_term(parser *p, term_kind kind, const char *place, int *index) {
    if (p->parsed->term_count == MOST_TERMS) return fault(p, place, "a query has at most 32 terms");
    *index = p->parsed->term_count++;
    p->parsed->terms[*index] = (term){.kind = kind, .place = place, .ancestors = 1U << (unsigned)*index};
    return FV_OK;
}

static fv_status connect(parser *p, int from, int to, int port, const char *place) {
    term *terms = p->parsed->terms, *reader = &terms[to];
    const uint32_t bit = 1U << (unsigned)to;
    if (reader->kind != TERM_NODE) return fault(p, place, "only a node has inputs");
    if (reader->operand_count == MOST_OPERANDS) return fault(p, place, "a node has at most 8 inputs in a query");
    if (terms[from].ancestors & bit) return fault(p, place, "this makes a cycle");
    reader->operands[reader->operand_count++] = (operand){from, port};
    terms[from].read = true;
    for (int i = 0; i < p->parsed->term_count; i++)
        if (terms[i].ancestors & bit) terms[i].ancestors |= terms[from].ancestors;
    return FV_OK;
}

static bool is_constant(const fv_node *node, void *user) {
    (void)user;
    return fv_tensor_is_constant(fv_node_output(node, 0));
}

static const fv_predicate *find_predicate(const fv_predicate list[], word name) {
    for (; list && list->name; list++)
        if (same_word((word){list->name, strlen(list->name)}, name)) return list;
    return NULL;
}

static fv_status parse_tests(parser *p, term *tested) {
    static const fv_predicate built_in[] = {{"constant", is_constant}, {NULL, NULL}};
    if (!take(p, "[")) return FV_OK;
    do {
        peek(p);
        const word name = take_word(p);
        const fv_predicate *test = find_predicate(p->predicates, name);
        if (!test) test = find_predicate(built_in, name);
        if (!test) return fault(p, name.start, name.length ? "no predicate has this name" : "expected a predicate");
        if (tested->test_count == MOST_TESTS) return fault(p, name.start, "a term has at most 4 predicates");
        tested->tests[tested->test_count++] = test;
    } while (take(p, ","));
    return take(p, "]") ? FV_OK : fault(p, p->at, "expected ']'");
}

/* By hand, since strtod() follows the locale. */
static fv_status parse_number(parser *p, int *index) {
    FV_TRY(add_term(p, TERM_NUMBER, p->at, index));
    double digits = 0, scale = take(p, "-") ? -1 : 1;
    for (; isdigit((unsigned char)*p->at); p->at++) digits = digits * 10 + (*p->at - '0');
    if (*p->at == '.')
        for (p->at++; isdigit((unsigned char)*p->at); p->at++) {
            digits = digits * 10 + (*p->at - '0');
            scale *= 10;
        }
    p->parsed->terms[*index].number = digits / scale;
    return FV_OK;
}

static fv_status parse_tensor(parser *p, int *index) {
    const char *place = p->at++;
    const word name = take_word(p);
    *index = pattern_find(p->parsed, name);
    if (*index < 0) FV_TRY(add_term(p, TERM_TENSOR, place, index));
    term *tensor = &p->parsed->terms[*index];
    if (tensor->kind != TERM_TENSOR) return fault(p, place, "this is the name of a node");
    tensor->name = name;
    return parse_tests(p, tensor);
}

static fv_status parse_reference(parser *p, int *index) {
    const char *place = p->at++;
    *index = pattern_find(p->parsed, take_word(p));
    if (*index < 0 || p->parsed->terms[*index].kind != TERM_NODE)
        return fault(p, place, "no earlier node has this name");
    return p->parsed->terms[*index].optional ? fault(p, place, "an optional node is named only once") : FV_OK;
}

static fv_status parse_types(parser *p, term *node) {
    if (take(p, ".")) return FV_OK;
    const char *start = p->at;
    do {
        peek(p);
        if (!take_word(p).length) return fault(p, p->at, "expected an operator's type");
        node->types = (word){start, (size_t)(p->at - start)};
    } while (take(p, "|"));
    return FV_OK;
}

static fv_status parse_name(parser *p, term *node) {
    if (!take(p, "#")) return FV_OK;
    const word name = take_word(p);
    if (!name.length) return fault(p, p->at, "expected a name");
    if (pattern_find(p->parsed, name) >= 0) return fault(p, name.start, "this name is in use");
    node->name = name;
    return FV_OK;
}

static fv_status parse_chain(parser *p, int *last);

static fv_status parse_inputs(parser *p, int node) {
    const bool ordered = take(p, "(");
    if (!ordered && !take(p, "{")) return FV_OK;
    int port = 0;
    do {
        peek(p);
        const char *place = p->at;
        int input = 0;
        FV_TRY(parse_chain(p, &input));
        FV_TRY(connect(p, input, node, ordered ? port++ : ANY_PORT, place));
    } while (take(p, ","));
    if (take(p, ordered ? ")" : "}")) return FV_OK;
    return fault(p, p->at, ordered ? "expected ')'" : "expected '}'");
}

/* `before` is the term on the other side of an arrow, or -1. */
static fv_status parse_term(parser *p, int before, int *index) {
    const char first = peek(p), *place = p->at;
    const bool number = isdigit((unsigned char)place[first == '-']), node = !number && first != '$' && first != '#';
    if (number) FV_TRY(parse_number(p, index));
    if (first == '$') FV_TRY(parse_tensor(p, index));
    if (first == '#') FV_TRY(parse_reference(p, index));
    if (node) FV_TRY(add_term(p, TERM_NODE, place, index));
    if (before >= 0) FV_TRY(connect(p, before, *index, ANY_PORT, place));
    if (!node) return FV_OK;

    term *added = &p->parsed->terms[*index];
    FV_TRY(parse_types(p, added));
    FV_TRY(parse_name(p, added));
    FV_TRY(parse_tests(p, added));
    FV_TRY(parse_inputs(p, *index));
    added->optional = take(p, "?");
    added->shared = take(p, "&");
    return FV_OK;
}

static fv_status parse_chain(parser *p, int *last) {
    FV_TRY(parse_term(p, -1, last));
    while (take(p, "->")) FV_TRY(parse_term(p, *last, last));
    return FV_OK;
}

/* Orders the ends so that each can be found from the nodes that those before it have matched. */
static fv_status order_ends(const parser *p) {
    pattern *parsed = p->parsed;
    uint32_t reached = 0;
    for (int i = 0; i < parsed->term_count; i++) {
        const term *end = &parsed->terms[i];
        if (end->read || reached >> (unsigned)i & 1U || (reached && !(reached & end->ancestors))) continue;
        if (end->kind != TERM_NODE) return fault(p, end->place, "no node reads this");
        parsed->ends[parsed->end_count++] = i;
        reached |= end->ancestors;
        i = -1;
    }
    for (int i = 0; i < parsed->term_count; i++)
        if (!(reached >> (unsigned)i & 1U)) return fault(p, parsed->terms[i].place, "no name joins this to the rest");
    return FV_OK;
}

fv_status pattern_parse(const char *query, const fv_predicate predicates[], pattern *parsed) {
    FV_REQUIRE(query, "the query is NULL");
    parser p = {query, query, predicates, parsed};
    parsed->term_count = parsed->end_count = 0;
    do {
        int last = 0;
        FV_TRY(parse_chain(&p, &last));
    } while (take(&p, ";"));
    return peek(&p) ? fault(&p, p.at, "expected '->', ';' or the end") : order_ends(&p);
}
