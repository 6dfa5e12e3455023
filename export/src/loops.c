/* Rolls statements into loops. A loop is a stretch that repeats, with each operand moving by a step of its own: the
 * ticks of a sweep once it is under way, and the strips between the borders. Its first turn stands for all, and is
 * searched in turn for loops, whose statements must also move alike in the loops around them. */
#include "listing.h"

#include <stdlib.h>
#include <string.h>

static const char COUNTERS[] = "ijklmn";

/* The periods tried are the distances to so many later statements of the same form. */
enum { MOST_DEPTH = sizeof COUNTERS - 1, MOST_PERIODS = 256, SECTION_BYTES = 16 << 10 };

typedef struct roller {
    text *code;
    const listing *listing;
    const statement *all;
    size_t *next; /* of the same form */
    int depth;
    size_t periods[MOST_DEPTH]; /* of the loops that are open */
} roller;

typedef struct loop {
    size_t period, turns;
} loop;

static int64_t step_of(const statement *s, size_t period, int operand) {
    return (int64_t)s[period].values[operand] - s->values[operand];
}

static bool move_alike(const statement *a, const statement *b, size_t period) {
    for (int i = 0; i < MOST_OPERANDS; i++)
        if (step_of(a, period, i) != step_of(b, period, i)) return false;
    return true;
}

static bool repeats(const roller *r, size_t begin, size_t at, size_t period) {
    const statement *s = &r->all[at], *before = s - period;
    if (s->form != before->form || memcmp(s->bases, before->bases, sizeof s->bases) != 0) return false;
    for (int i = 0; i < r->depth; i++)
        if (!move_alike(before, s, r->periods[i])) return false;
    return at < begin + 2 * period || move_alike(before - period, before, period);
}

static size_t saving_of(loop l) { return l.period * (l.turns - 1); }

/* Any two values lie a step apart, so two turns make a true loop only if little moves between them. */
static bool mostly_rests(const statement *body, size_t period) {
    size_t moving = 0;
    for (const statement *s = body; s < body + period; s++)
        moving += memcmp(s->values, s[period].values, sizeof s->values) != 0;
    return 4 * moving <= period;
}

/* The one from `begin` that saves most statements; of one turn if there is none. */
static loop find_loop(const roller *r, size_t begin, size_t end) {
    loop best = {1, 1};
    size_t second = r->next[begin];
    for (int tried = 0; r->depth < MOST_DEPTH && tried < MOST_PERIODS; tried++, second = r->next[second]) {
        const size_t period = second - begin;
        if (!period || period > (end - begin) / 2 || end - second <= saving_of(best)) break;
        size_t at = second;
        while (at < end && repeats(r, begin, at, period)) at++;
        const loop found = {period, (at - begin) / period};
        if (saving_of(found) > saving_of(best) && (found.turns > 2 || mostly_rests(&r->all[begin], period)))
            best = found;
    }
    return best;
}

static const char *name_of_base(const listing *l, int base) {
    static const char *const names[] = {"", "NULL", "arena", "row", "tables"};
    if (base == BASE_PORTS && l->arrival == FV_ARRIVES_BY_ROWS) return "next_row";
    return base < BASE_PORTS ? names[base] : l->ports[base - BASE_PORTS].name;
}

/* A sum that has a negative term is in brackets, so that no pointer on the way lies outside its array. */
static void put_operand(const roller *r, const statement *s, int operand) {
    const int base = s->bases[operand];
    bool moves = false, descends = false;
    for (int i = 0; i < r->depth; i++) {
        moves |= step_of(s, r->periods[i], operand) != 0;
        descends |= step_of(s, r->periods[i], operand) < 0;
    }
    const bool has_start = s->values[operand] || descends || (base == BASE_NUMBER && !moves);
    put(r->code, "%s%s", name_of_base(r->listing, base),
        !base || (!has_start && !moves) ? ""
        : descends                      ? " + ("
                                        : " + ");
    if (has_start) put(r->code, "%d", (int)s->values[operand]);
    for (int i = 0, terms = has_start; i < r->depth; i++) {
        const int step = (int)step_of(s, r->periods[i], operand);
        if (step) put(r->code, "%s%d * %c", step < 0 ? " - " : terms++ ? " + " : "", abs(step), COUNTERS[i]);
    }
    if (base && descends) put(r->code, ")");
}

static void put_statement(const roller *r, const statement *s) {
    put(r->code, "%*s", 4 + 4 * r->depth, "");
    int operand = 0;
    for (const char *words = s->form->key; *words;) {
        const size_t plain = strcspn(words, OPERAND);
        put_bytes(r->code, words, plain);
        if (words[plain]) put_operand(r, s, operand++);
        words += plain + (words[plain] != '\0');
    }
    put(r->code, "\n");
}

/* Returns where it stopped: outside all loops, that may be at the end of a section. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than there are counters */
static size_t put_stretch(roller *r, size_t begin, size_t end) {
    for (loop l; begin < end && (r->depth || r->code->length < SECTION_BYTES); begin += l.period * l.turns) {
        l = find_loop(r, begin, end);
        if (l.turns == 1) {
            put_statement(r, &r->all[begin]);
            continue;
        }
        const char counter = COUNTERS[r->depth];
        const int indent = 4 + 4 * r->depth;
        put(r->code, "%*sfor (int32_t %c = 0; %c < %d; %c++) {\n", indent, "", counter, counter, (int)l.turns, counter);
        r->periods[r->depth++] = l.period;
        put_stretch(r, begin, begin + l.period);
        r->depth--;
        put(r->code, "%*s}\n", indent, "");
    }
    return begin;
}

void roll_part(const listing *l, size_t part, void (*visit)(void *user, const section *s), void *user) {
    const size_t first = part_start(l, part), count = part_start(l, part + 1) - first;
    size_t *distances = calloc((size_t)l->forms + 1, sizeof *distances); /* of each form, from the end */
    section s = {.part = part, .end = first};
    roller r = {&s.code, l, count ? statements_of(l) + first : NULL, calloc(count + 1, sizeof *r.next)};
    const bool has_memory = distances && r.next;
    for (size_t i = count; has_memory && i-- > 0;) {
        r.next[i] = count - distances[r.all[i].form->number];
        distances[r.all[i].form->number] = count - i;
    }
    do {
        s.begin = s.end;
        s.code.failed = !has_memory;
        s.end = first + (has_memory ? put_stretch(&r, s.begin - first, count) : count);
        s.number += s.number || s.end < first + count;
        visit(user, &s);
        text_free(&s.code);
    } while (s.end < first + count);
    free(distances);
    free(r.next);
}
