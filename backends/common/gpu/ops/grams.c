/* TfIdfVectorizer on integers. */
#include "ops/walk.h"

#include "kernels/grams.h"

#include <fovea/ops/text.h>
#include <stdlib.h>
#include <string.h>

typedef struct pooled_gram {
    gram entry;
    const int64_t *words;
} pooled_gram;

static int compare_words(const pooled_gram *a, const pooled_gram *b) {
    if (a->entry.length != b->entry.length) return a->entry.length - b->entry.length;
    return memcmp(a->words, b->words, (size_t)a->entry.length * sizeof *a->words);
}

static int by_words(const void *first, const void *second) {
    const pooled_gram *a = first, *b = second;
    const int order = compare_words(a, b);
    return order ? order : a->entry.first_word - b->entry.first_word;
}

static int by_column(const void *first, const void *second) {
    const gram *a = first, *b = second;
    return a->column != b->column ? a->column - b->column : a->first_word - b->first_word;
}

/* Of a gram that the pool repeats, the last counts. Returns how many are left. */
static int list_grams(const fv_tf_idf_vectorizer_attrs *attrs, pooled_gram pooled[], gram grams[]) {
    const fv_ints *starts = &attrs->ngram_counts;
    const int count = (int)attrs->ngram_indexes.count;
    int kept = 0;
    for (int i = 0, length = 1, word = (int)starts->values[0]; i < count; i++, word += length) {
        while (length < starts->count && word >= starts->values[length]) length++;
        const float weight = attrs->mode != FV_WEIGH_TF && attrs->weights.count ? attrs->weights.values[i] : 1;
        pooled[i] = (pooled_gram){{length, word, (int)attrs->ngram_indexes.values[i], weight},
                                  attrs->pool_int64s.values + word};
    }
    qsort(pooled, (size_t)count, sizeof *pooled, by_words);
    for (int i = 0; i < count; i++)
        if (i + 1 == count || compare_words(&pooled[i], &pooled[i + 1])) grams[kept++] = pooled[i].entry;
    qsort(grams, (size_t)kept, sizeof *grams, by_column);
    return kept;
}

static fv_status add_search(fv_call *call, const gram grams[], int count, int starts[], int columns) {
    const fv_node *node = fv_call_node(call);
    const fv_tf_idf_vectorizer_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, 0);
    const int64_t words = x->dims[x->rank - 1], longest = fv_min(attrs->max_gram_length, attrs->ngram_counts.count);
    const int64_t steps = fv_min(attrs->max_skip_count, words) + 1;
    const double places = (double)fv_max(longest - attrs->min_gram_length + 1, 0) * (double)steps * (double)words;
    int64_t crowd = 0;
    for (int i = 0; i < count; i++) crowd = fv_max(crowd, ++starts[grams[i].column + 1]);
    for (int i = 0; i < columns; i++) starts[i + 1] += starts[i];
    const int64_t turns = 2 + crowd * (longest + 2); /* for each place */
    if (turns > MOST_TURNS || places > INT32_MAX / 2.0)
        return fv_fail(FV_ERROR_UNSUPPORTED, "its rows or its columns have too many grams for the kernel");

    const grams_params params = {.share = (int)(MOST_TURNS / turns),
                                 (int)places,
                                 (int)fv_call_output_elements(call, 0),
                                 columns,
                                 (int)attrs->min_gram_length,
                                 (int)steps,
                                 (int)words,
                                 fv_input_dtype(node, 0),
                                 attrs->mode != FV_WEIGH_IDF};
    gpu_dispatch dispatch = {{"grams", GPU_THREADS},
                             {GPU_INPUT(0), [4] = GPU_OUTPUT(0)},
                             gpu_thread_grid(params.count),
                             GPU_PARAMS(params),
                             .work = fv_min(params.places, params.share) * turns * GPU_TURN_WORK,
                             .repeats = fv_max(fv_ceil_div(params.places, params.share) - 1, 0)};
    FV_TRY(gpu_table(call, starts, ((size_t)columns + 1) * sizeof *starts, &dispatch.buffers[1]));
    FV_TRY(gpu_table(call, grams, (size_t)count * sizeof *grams, &dispatch.buffers[2]));
    FV_TRY(gpu_table(call, attrs->pool_int64s.values, (size_t)attrs->pool_int64s.count * sizeof(int64_t),
                     &dispatch.buffers[3]));
    return gpu_add(call, &dispatch);
}

static fv_status prepare(fv_call *call) {
    const fv_tf_idf_vectorizer_attrs *attrs = fv_node_attrs(fv_call_node(call));
    const fv_shape *y = fv_output_shape(fv_call_node(call), 0);
    const int columns = (int)y->dims[y->rank - 1];
    pooled_gram *pooled = calloc((size_t)attrs->ngram_indexes.count, sizeof *pooled);
    gram *grams = calloc((size_t)attrs->ngram_indexes.count, sizeof *grams);
    int *starts = calloc((size_t)columns + 1, sizeof *starts);
    const fv_status status = pooled && grams && starts
                                 ? add_search(call, grams, list_grams(attrs, pooled, grams), starts, columns)
                                 : fv_out_of_memory();
    free(pooled);
    free(grams);
    free(starts);
    return status;
}

const gpu_operator gpu_grams_operators[] = {
    {"TfIdfVectorizer", FV_TYPE(FV_I32) | FV_TYPE(FV_I64), prepare},
    {NULL},
};
