/* Operators on strings. Those that cut or drop strings are dynamic. */
#include "ops/math/common.h"

#include <fovea/ops/text.h>

static fv_status infer_concat(fv_node *node) {
    fv_shape shape = *fv_input_shape(node, 0);
    FV_TRY(fv_broadcast(&shape, fv_input_shape(node, 1)));
    return fv_set_output(node, 0, FV_STRING, &shape);
}

static fv_status infer_match(fv_node *node) { return fv_set_output(node, 0, FV_BOOL, fv_input_shape(node, 0)); }

static fv_status infer_pieces(fv_node *node) {
    FV_REQUIRE(fv_input_shape(node, 0)->rank < FV_MAX_RANK, "the result would have more than %d axes", FV_MAX_RANK);
    return fv_set_output(node, 0, FV_STRING, NULL);
}

static fv_status infer_split(fv_node *node) {
    FV_TRY(infer_pieces(node));
    return fv_set_output(node, 1, FV_I64, NULL);
}

static fv_status infer_tokenizer(fv_node *node) {
    const fv_tokenizer_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(!attrs->separators.count != !attrs->tokenexp, "it needs either separators or a tokenexp");
    return infer_pieces(node);
}

static fv_status infer_normalizer(fv_node *node) {
    const fv_shape *shape = fv_input_shape(node, 0);
    FV_REQUIRE(shape->rank == 1 || (shape->rank == 2 && shape->dims[0] == 1), "X has shape %s, but must be one row",
               fv_shape_text(shape).text);
    return fv_set_output(node, 0, FV_STRING, NULL);
}

static const fv_attr match[] = {FV_ATTR(fv_regex_full_match_attrs, pattern, .doc = "A regular expression")};

static const fv_attr split[] = {
    FV_ATTR(fv_string_split_attrs, delimiter, .doc = "What parts the pieces; without it, any run of white space"),
    FV_ATTR(fv_string_split_attrs, maxsplit, .doc = "The most cuts of one string, unless it is negative"),
};

static const fv_attr tokenizer[] = {
    FV_ATTR(fv_tokenizer_attrs, tokenexp, .doc = "A regular expression for the tokens"),
    FV_ATTR(fv_tokenizer_attrs, separators, .doc = "Or some for what parts them; an empty one parts characters"),
    FV_ATTR(fv_tokenizer_attrs, mincharnum, .required = true, .min = 1, .doc = "Characters in the shortest token"),
    FV_ATTR(fv_tokenizer_attrs, mark, .required = true, .max = 1, .doc = "Whether bytes 2 and 3 enclose the tokens"),
    FV_ATTR(fv_tokenizer_attrs, pad_value, .doc = "What fills short rows"),
};

static const fv_attr normalizer[] = {
    FV_ATTR(fv_string_normalizer_attrs, case_change_action, FV_CHOICES("NONE", "LOWER", "UPPER"),
            .doc = "The new case"),
    FV_ATTR(fv_string_normalizer_attrs, stopwords, .doc = "The strings to drop"),
    FV_ATTR(fv_string_normalizer_attrs, is_case_sensitive, .max = 1, .doc = "Whether their case must match"),
    FV_ATTR(fv_string_normalizer_attrs, locale, .doc = "Ignored: case is Unicode's"),
};

/* clang-format off */
#define TEXT(name) {name, 0, FV_TYPE(FV_STRING)}
#define X_TO_Y .inputs = FV_PORTS(TEXT("X")), .outputs = FV_PORTS({"Y"})

OPERATORS(strings,
    {.name = "StringConcat", .doc = "Each string of X followed by that of Y", ELEMENTWISE,
     .inputs = FV_PORTS(TEXT("X"), TEXT("Y")), .outputs = FV_PORTS({"Z"}), .infer = infer_concat},
    {.name = "RegexFullMatch", .doc = "Whether all of each string matches", ELEMENTWISE, X_TO_Y,
     FV_ATTR_TABLE(match, regex_full_match), .infer = infer_match},
    {.name = "StringSplit", .doc = "The pieces of each string on a new axis, and their number",
     .inputs = FV_PORTS(TEXT("X")), .outputs = FV_PORTS({"Y"}, {"Z"}),
     FV_ATTR_TABLE(split, string_split), .flags = FV_OP_DYNAMIC, .infer = infer_split},
    {.name = "Tokenizer", .domain = "com.microsoft", .doc = "The tokens of each string on a new axis", X_TO_Y,
     FV_ATTR_TABLE(tokenizer, tokenizer), .flags = FV_OP_DYNAMIC, .infer = infer_tokenizer},
    {.name = "StringNormalizer", .doc = "Drops stop words and changes case", X_TO_Y,
     FV_ATTR_TABLE(normalizer, string_normalizer), .flags = FV_OP_DYNAMIC, .infer = infer_normalizer});
/* clang-format on */
