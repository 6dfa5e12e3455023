/* Attributes of the operators on strings. Names and meanings are ONNX's, and fv_apply() makes the nodes. */
#ifndef FOVEA_OPS_TEXT_H
#define FOVEA_OPS_TEXT_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

typedef struct fv_string_split_attrs {
    size_t struct_size;
    const char *delimiter;
    int64_t maxsplit;
} fv_string_split_attrs;
#define fv_string_split_defaults .maxsplit = -1,

enum { FV_CASE_KEPT, FV_CASE_LOWER, FV_CASE_UPPER };

typedef struct fv_string_normalizer_attrs {
    size_t struct_size;
    int64_t case_change_action, is_case_sensitive;
    const char *locale;
    fv_strings stopwords;
} fv_string_normalizer_attrs;
#define fv_string_normalizer_defaults

typedef struct fv_regex_full_match_attrs {
    size_t struct_size;
    const char *pattern;
} fv_regex_full_match_attrs;
#define fv_regex_full_match_defaults

/* ONNX Runtime's own, which scikit-learn's vectorisers become. */
typedef struct fv_tokenizer_attrs {
    size_t struct_size;
    int64_t mark, mincharnum;
    const char *pad_value, *tokenexp;
    fv_strings separators;
} fv_tokenizer_attrs;
#define fv_tokenizer_defaults .mark = FV_ABSENT,

enum { FV_WEIGH_TF, FV_WEIGH_IDF, FV_WEIGH_TFIDF };

typedef struct fv_tf_idf_vectorizer_attrs {
    size_t struct_size;
    int64_t mode, min_gram_length, max_gram_length, max_skip_count;
    fv_ints ngram_counts, ngram_indexes, pool_int64s;
    fv_strings pool_strings;
    fv_floats weights;
} fv_tf_idf_vectorizer_attrs;
#define fv_tf_idf_vectorizer_defaults .mode = FV_ABSENT, .max_skip_count = FV_ABSENT,

FV_END_DECLS
#endif
