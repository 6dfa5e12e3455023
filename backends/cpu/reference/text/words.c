/* Vocabularies, and the kernels that look words up in them. */
#include "text.h"

#include <stdlib.h>

static element_ref word_of(const phrase *words, int64_t index) {
    return (element_ref){words->first.data, words->first.dtype, words->first.index + index * words->step};
}

static int compare_words(const phrase *a, const phrase *b) {
    int order = (a->length > b->length) - (a->length < b->length);
    for (int64_t i = 0; !order && i < a->length; i++) order = reference_compare(word_of(a, i), word_of(b, i));
    return order;
}

static int compare_phrases(const void *first, const void *second) {
    const phrase *a = first, *b = second;
    const int order = compare_words(a, b);
    return order ? order : (a->number > b->number) - (a->number < b->number);
}

void vocabulary_sort(phrase phrases[], int64_t count) {
    qsort(phrases, (size_t)count, sizeof *phrases, compare_phrases);
}

void vocabulary_of_list(phrase phrases[], const void *data, fv_dtype dtype, int64_t count) {
    for (int64_t i = 0; i < count; i++) phrases[i] = (phrase){{data, dtype, i}, .length = 1, .number = i};
    vocabulary_sort(phrases, count);
}

int64_t vocabulary_find(const phrase phrases[], int64_t count, const phrase *sought) {
    int64_t low = 0; /* ends as the first that is greater */
    for (int64_t high = count; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        if (compare_words(&phrases[middle], sought) > 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low && !compare_words(&phrases[low - 1], sought) ? phrases[low - 1].number : -1;
}

/* ---- ml.Lookup ---- */

static fv_status prepare_lookup(fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t count = fv_shape_count(fv_input_shape(node, 1));
    phrase *keys = fv_call_create_state(call, (size_t)count * sizeof *keys);
    if (!keys) return fv_out_of_memory();
    vocabulary_of_list(keys, fv_input_data(node, 1), fv_input_dtype(node, 1), count);
    return FV_OK;
}

static fv_status lookup(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t keys = fv_shape_count(fv_input_shape(node, 1));
    int64_t *places = fv_call_output(call, 0);
    for (int64_t i = 0, count = fv_call_output_elements(call, 0); i < count; i++) {
        const phrase sought = {{fv_call_input(call, 0), fv_input_dtype(node, 0), i}, .length = 1};
        places[i] = 1 + vocabulary_find(fv_call_state(call), keys, &sought);
    }
    return FV_OK;
}

/* ---- TfIdfVectorizer ---- */

static fv_status prepare_grams(fv_call *call) {
    const fv_tf_idf_vectorizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const bool strings = fv_input_dtype(fv_call_node(call), 0) == FV_STRING;
    const fv_ints *starts = &attrs->ngram_counts;
    phrase *grams = fv_call_create_state(call, (size_t)attrs->ngram_indexes.count * sizeof *grams);
    if (!grams) return fv_out_of_memory();
    element_ref next = {attrs->pool_int64s.values, FV_I64, starts->values[0]};
    if (strings) next = (element_ref){attrs->pool_strings.values, FV_STRING, starts->values[0]};
    for (int64_t i = 0, length = 1; i < attrs->ngram_indexes.count; i++, next.index += length) {
        while (length < starts->count && next.index >= starts->values[length]) length++;
        grams[i] = (phrase){next, length, 1, i};
    }
    vocabulary_sort(grams, attrs->ngram_indexes.count);
    return FV_OK;
}

static void count_gram(const fv_tf_idf_vectorizer_attrs *attrs, int64_t gram, float counts[]) {
    const float weight = attrs->mode != FV_WEIGH_TF && attrs->weights.count ? attrs->weights.values[gram] : 1;
    float *count = &counts[attrs->ngram_indexes.values[gram]];
    *count = attrs->mode == FV_WEIGH_IDF ? weight : *count + weight;
}

static void count_grams(const fv_call *call, element_ref row, int64_t words, float counts[]) {
    const fv_tf_idf_vectorizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const int64_t longest = fv_min(attrs->max_gram_length, attrs->ngram_counts.count);
    for (int64_t length = attrs->min_gram_length; length <= longest; length++) {
        const int64_t widest = length == 1 ? 0 : fv_min(attrs->max_skip_count, words);
        for (int64_t step = 1; step <= widest + 1; step++) {
            phrase gram = {row, length, step};
            for (; gram.first.index + (length - 1) * step < row.index + words; gram.first.index++) {
                const int64_t found = vocabulary_find(fv_call_state(call), attrs->ngram_indexes.count, &gram);
                if (found >= 0) count_gram(attrs, found, counts);
            }
        }
    }
}

static fv_status vectorize(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const int64_t last = fv_input_shape(node, 0)->rank - 1, words = fv_input_shape(node, 0)->dims[last];
    const int64_t columns = fv_output_shape(node, 0)->dims[last];
    element_ref row = {fv_call_input(call, 0), fv_input_dtype(node, 0)};
    float *counts = fv_call_output(call, 0), *end = counts + fv_call_output_elements(call, 0);
    for (; counts < end; counts += columns, row.index += words) {
        reference_fill(counts, columns, sizeof *counts, NULL);
        count_grams(call, row, words, counts);
    }
    return FV_OK;
}

/* clang-format off */
KERNELS(words,
    {.op = "ml.Lookup", .prepare = prepare_lookup, .run = lookup},
    {.op = "TfIdfVectorizer", .prepare = prepare_grams, .run = vectorize});
/* clang-format on */
