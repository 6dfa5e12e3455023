/* The kernels that need PCRE2, for regular expressions and for Unicode's cases. Its matcher that never backtracks has
 * the meaning that ONNX takes from RE2: the longest match, and no references to earlier groups. */
#include "text.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

enum { WORKSPACE = 1 << 14, MOST_SEPARATORS = 256 };

typedef struct matcher {
    pcre2_code *codes[MOST_SEPARATORS];
    int count;
    pcre2_match_data *found;
    phrase *stopwords;
    char **folded; /* the stop words in lower case, if case does not matter */
    int64_t folded_count;
    int workspace[WORKSPACE];
} matcher;

static fv_status failure(int code, const char *what, const char *text) {
    PCRE2_UCHAR reason[256];
    if (code == PCRE2_ERROR_NOMEMORY || code == PCRE2_ERROR_HEAP_FAILED) return fv_out_of_memory();
    pcre2_get_error_message(code, reason, sizeof reason);
    return fv_fail(FV_ERROR_INVALID, "%s '%.80s': %s", what, text, (const char *)reason);
}

static fv_status compile(fv_call *call, fv_strings patterns, uint32_t options) {
    FV_REQUIRE(patterns.count <= MOST_SEPARATORS, "it has more than %d separators", MOST_SEPARATORS);
    matcher *m = fv_call_create_state(call, sizeof *m);
    if (m) m->found = pcre2_match_data_create(1, NULL);
    if (!m || !m->found) return fv_out_of_memory();
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_NO_AUTO_POSSESS | PCRE2_NEVER_BACKSLASH_C;
    for (; m->count < patterns.count; m->count++) {
        const char *pattern = read_text(patterns.values, m->count);
        int error = 0;
        PCRE2_SIZE offset = 0;
        m->codes[m->count] = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options, &error, &offset, NULL);
        if (!m->codes[m->count]) return failure(error, "the pattern", pattern);
    }
    return FV_OK;
}

static void release(void *context, void *state) {
    (void)context;
    matcher *m = state;
    for (int i = 0; i < m->count; i++) pcre2_code_free(m->codes[i]);
    for (int64_t i = 0; i < m->folded_count; i++) free(m->folded[i]);
    pcre2_match_data_free(m->found);
    free((void *)m->folded);
    free(m->stopwords);
}

/* The first match at or after `from`, or an empty span past the end. The search from 0 checks the text's UTF-8. */
static fv_status search(matcher *m, int pattern, const char *text, int64_t length, int64_t from, fv_span *match) {
    const int result = pcre2_dfa_match(m->codes[pattern], (PCRE2_SPTR)text, (PCRE2_SIZE)length, (PCRE2_SIZE)from,
                                       from ? PCRE2_NO_UTF_CHECK : 0, m->found, NULL, m->workspace, WORKSPACE);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH) return failure(result, "matching", text);
    const PCRE2_SIZE *ends = pcre2_get_ovector_pointer(m->found);
    *match = result < 0 ? (fv_span){length + 1, length + 1} : (fv_span){(int64_t)ends[0], (int64_t)ends[1]};
    return FV_OK;
}

/* ---- RegexFullMatch ---- */

static fv_status prepare_match(fv_call *call) {
    const fv_regex_full_match_attrs *attrs = fv_node_attrs(fv_call_node(call));
    return compile(call, (fv_strings){1, &attrs->pattern}, PCRE2_ANCHORED);
}

static fv_status full_match(const fv_call *call) {
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) {
        const char *text = read_text(fv_call_input(call, 0), i);
        const int64_t length = (int64_t)strlen(text);
        fv_span match = {0};
        FV_TRY(search(fv_call_state(call), 0, text, length, 0, &match));
        ((uint8_t *)fv_call_output(call, 0))[i] = match.end == length;
    }
    return FV_OK;
}

/* ---- Tokenizer ---- */

static const fv_tokenizer_attrs *tokenizer_of(const fv_call *call) { return fv_node_attrs(fv_call_node(call)); }

static bool finds_tokens(const fv_tokenizer_attrs *attrs) {
    return attrs->tokenexp || (attrs->separators.count == 1 && !*attrs->separators.values[0]);
}

static fv_status prepare_tokenizer(fv_call *call) {
    const fv_tokenizer_attrs *attrs = tokenizer_of(call);
    const char *token = attrs->tokenexp ? attrs->tokenexp : "(?s).";
    return compile(call, finds_tokens(attrs) ? (fv_strings){1, &token} : attrs->separators, 0);
}

static bool continues_character(char byte) { return ((unsigned char)byte & 0xc0U) == 0x80; }

static int64_t next_character(const char *text, int64_t length, int64_t at) {
    do at++;
    while (at < length && continues_character(text[at]));
    return at;
}

static bool is_long_enough(const pieces *found, const char *text, fv_span span) {
    int64_t characters = 0;
    for (int64_t i = span.begin; i < span.end; i++) characters += !continues_character(text[i]);
    return characters >= tokenizer_of(found->call)->mincharnum;
}

static fv_status add_matches(pieces *found, const char *text, int64_t length) {
    for (fv_span match = {0}; match.end < length;) {
        FV_TRY(search(fv_call_state(found->call), 0, text, length, match.end, &match));
        if (is_long_enough(found, text, match))
            FV_TRY(pieces_add(found, text + match.begin, (size_t)(match.end - match.begin)));
        else
            match.end = next_character(text, length, match.begin);
    }
    return FV_OK;
}

/* Each separator cuts the pieces that the one before it left. One that matches nothing takes a character. */
/* NOLINTNEXTLINE(misc-no-recursion): MOST_SEPARATORS bounds it */
static fv_status add_separated(pieces *found, const char *text, int64_t length, int separator) {
    matcher *m = fv_call_state(found->call);
    if (separator == m->count) return pieces_add(found, text, (size_t)length);
    for (int64_t from = 0; from < length;) {
        fv_span match = {0};
        FV_TRY(search(m, separator, text, length, from, &match));
        const fv_span piece = {from, fv_min(match.begin, length)};
        if (is_long_enough(found, text, piece))
            FV_TRY(add_separated(found, text + from, piece.end - from, separator + 1));
        from = match.end > match.begin ? match.end : next_character(text, length, match.begin);
    }
    return FV_OK;
}

static fv_status add_tokens(pieces *found, const char *text) {
    const fv_tokenizer_attrs *attrs = tokenizer_of(found->call);
    const int64_t length = (int64_t)strlen(text);
    if (attrs->mark) FV_TRY(pieces_add(found, "\2", 1));
    FV_TRY(finds_tokens(attrs) ? add_matches(found, text, length) : add_separated(found, text, length, 0));
    return attrs->mark ? pieces_add(found, "\3", 1) : FV_OK;
}

static fv_status tokenize(const fv_call *call) {
    return pieces_output(call, add_tokens, read_text(&tokenizer_of(call)->pad_value, 0), NULL);
}

/* ---- StringNormalizer ---- */

/* A character of two bytes can become one of three. */
static size_t room_for(const char *text) { return 2 * strlen(text) + 1; }

/* The matcher's pattern takes the whole text, and the replacement is that in the new case. */
static fv_status change_case(const matcher *m, const char *text, int64_t action, char *changed) {
    PCRE2_SIZE room = room_for(text);
    const int result =
        pcre2_substitute(m->codes[0], (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, PCRE2_SUBSTITUTE_EXTENDED, m->found,
                         NULL, (PCRE2_SPTR)(action == FV_CASE_UPPER ? "\\U$0" : "\\L$0"), PCRE2_ZERO_TERMINATED,
                         (PCRE2_UCHAR *)changed, &room);
    return result < 0 ? failure(result, "the string", text) : FV_OK;
}

static fv_status hold_in_case(const fv_call *call, int64_t action, const char **text) {
    void *changed = NULL;
    if (action == FV_CASE_KEPT) return FV_OK;
    FV_TRY(fv_call_hold(call, room_for(*text), &changed));
    FV_TRY(change_case(fv_call_state(call), *text, action, changed));
    *text = changed;
    return FV_OK;
}

static fv_status prepare_normalizer(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_string_normalizer_attrs *attrs = fv_node_attrs(node);
    const fv_strings *words = &attrs->stopwords;
    FV_TRY(compile(call, (fv_strings)FV_STRINGS("(?s).*"), PCRE2_UCP));
    matcher *m = fv_call_state(call);
    m->stopwords = calloc((size_t)words->count + 1, sizeof *m->stopwords);
    m->folded = (char **)calloc((size_t)words->count + 1, sizeof *m->folded);
    if (!m->stopwords || !m->folded) return fv_out_of_memory();
    for (int64_t i = 0; !attrs->is_case_sensitive && i < words->count; i++) {
        m->folded[m->folded_count++] = malloc(room_for(words->values[i]));
        if (!m->folded[i]) return fv_out_of_memory();
        FV_TRY(change_case(m, words->values[i], FV_CASE_LOWER, m->folded[i]));
    }
    vocabulary_of_list(m->stopwords, m->folded_count ? (const void *)m->folded : (const void *)words->values, FV_STRING,
                       words->count);
    fv_call_reserve_scratch(call, (size_t)(fv_shape_count(fv_input_shape(node, 0)) + 1) * sizeof(const char *));
    return FV_OK;
}

/* Where no string is left, the result is one empty string. */
static fv_status normalize(const fv_call *call) {
    const fv_string_normalizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const matcher *m = fv_call_state(call);
    fv_shape shape = *fv_input_shape(fv_call_node(call), 0);
    const char **kept = (const char **)fv_call_scratch(call);
    int64_t count = 0;
    for (int64_t i = 0; i < fv_shape_count(&shape); i++) {
        const char *word = kept[count] = read_text(fv_call_input(call, 0), i);
        FV_TRY(hold_in_case(call, m->folded_count ? FV_CASE_LOWER : FV_CASE_KEPT, &word));
        if (vocabulary_find(m->stopwords, attrs->stopwords.count,
                            &(phrase){{(const void *)&word, FV_STRING}, .length = 1}) < 0)
            FV_TRY(hold_in_case(call, attrs->case_change_action, &kept[count++]));
    }
    if (!count) kept[count++] = NULL;
    void *output = NULL;
    shape.dims[shape.rank - 1] = count;
    FV_TRY(fv_call_allocate_output(call, 0, FV_STRING, &shape, &output));
    memcpy(output, (const void *)kept, (size_t)count * sizeof *kept);
    return FV_OK;
}

/* clang-format off */
KERNELS(patterns,
    {.op = "RegexFullMatch", .prepare = prepare_match, .run = full_match, .release = release},
    {.op = "Tokenizer", .prepare = prepare_tokenizer, .run = tokenize, .release = release},
    {.op = "StringNormalizer", .prepare = prepare_normalizer, .run = normalize, .release = release});
/* clang-format on */
