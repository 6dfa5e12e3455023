/* TfIdfVectorizer: counts the n-grams of a pool in each row. The pool lists those of one word, then of two, and so on.
 */
#include "ops/ml/common.h"

#include <fovea/ops/text.h>

static fv_status count_grams(const fv_tf_idf_vectorizer_attrs *attrs, int64_t words, int64_t *grams) {
    const fv_ints *starts = &attrs->ngram_counts;
    for (int64_t n = 1; n <= starts->count; n++) {
        const int64_t start = starts->values[n - 1], end = n < starts->count ? starts->values[n] : words;
        FV_REQUIRE(start <= end && (end - start) % n == 0,
                   "words %" PRId64 " to %" PRId64 " of the pool do not make grams of %" PRId64, start, end, n);
        *grams += (end - start) / n;
    }
    return FV_OK;
}

static fv_status infer(fv_node *node) {
    const fv_tf_idf_vectorizer_attrs *attrs = fv_node_attrs(node);
    const bool strings = fv_input_dtype(node, 0) == FV_STRING;
    const int64_t words = strings ? attrs->pool_strings.count : attrs->pool_int64s.count;
    fv_shape shape;
    int64_t grams = 0, width = 0;
    FV_TRY(sample_matrix(node, 0, &shape));
    FV_REQUIRE(words, "X is %s, but the pool has no such words", fv_dtype_name(fv_input_dtype(node, 0)));
    FV_REQUIRE(attrs->min_gram_length <= attrs->max_gram_length, "min_gram_length is above max_gram_length");
    FV_TRY(count_grams(attrs, words, &grams));
    FV_TRY(check_length("ngram_indexes", attrs->ngram_indexes.count, grams, false));
    for (int64_t i = 0; i < grams; i++) width = fv_max(width, attrs->ngram_indexes.values[i] + 1);
    FV_TRY(check_length("weights", attrs->weights.count, grams, true));
    shape = *fv_input_shape(node, 0);
    shape.dims[shape.rank - 1] = width;
    return fv_set_output(node, 0, FV_F32, &shape);
}

#define ROW(field, ...) FV_ATTR(fv_tf_idf_vectorizer_attrs, field, __VA_ARGS__)

static const fv_attr attributes[] = {
    ROW(mode, .required = true, FV_CHOICES("TF", "IDF", "TFIDF"), .doc = "Counts, weights, or their products"),
    ROW(min_gram_length, .required = true, .min = 1, .doc = "Words in the shortest gram"),
    ROW(max_gram_length, .required = true, .min = 1, .doc = "And in the longest"),
    ROW(max_skip_count, .required = true, .non_negative = true, .doc = "The widest gap between a gram's words"),
    ROW(pool_int64s, .doc = "The words of all grams"),
    ROW(pool_strings, .doc = "The same"),
    ROW(ngram_counts, .required = true, .non_negative = true, .doc = "Where the grams of each length start there"),
    ROW(ngram_indexes, .required = true, .max = INT32_MAX, .doc = "The column of each gram"),
    ROW(weights, .doc = "The weight of each gram"),
};

/* clang-format off */
OPERATORS(grams,
    {.name = "TfIdfVectorizer", .doc = "Weighted counts of n-grams", FV_ATTR_TABLE(attributes, tf_idf_vectorizer),
     .inputs = FV_PORTS({"X", 0, INDEX_TYPES | FV_TYPE(FV_STRING)}), .outputs = FV_PORTS({"Y"}),
     .infer = infer, ROW_BY_ROW});
/* clang-format on */
