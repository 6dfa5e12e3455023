/* Each case takes one thread more turns than the 65,535 that lavapipe allows. */
#include "cases.h"

#include <fovea/ops/text.h>

enum { LONG = 70001 };

Test(long_loops, of_pools) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_average_pool(g, given(g, FV_F32, FV_SHAPE(1, 4, 3, 151, 161)),
                              FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 150, 160))));
    fv_tensor *y = fv_max_pool(g, given(g, FV_F32, FV_SHAPE(1, 3, 280, 280)),
                               FV_ATTRS(pool, .kernel_shape = FV_INTS(279, 279), .pads = FV_INTS(1, 0, 0, 1)));
    expect(g, y);
    expect(g, fv_node_output(fv_tensor_node(y), 1));
    check_cases(g, 1e-4);
}

Test(long_loops, of_products) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_conv_with(g, given(g, FV_F32, FV_SHAPE(1, 2, LONG + 2)), given(g, FV_F32, FV_SHAPE(2, 1, LONG)), NULL,
                           FV_ATTRS(conv, .group = 2)));
    expect(g, fv_matmul(g, given(g, FV_F32, FV_SHAPE(1, 2200000)), given(g, FV_F32, FV_SHAPE(2200000, 1))));
    assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend(), .device_memory = 1 << 30), 1e-4);
    fv_graph_destroy(g);
}

Test(long_loops, of_integer_products) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_matmul(g, given(g, FV_I32, FV_SHAPE(2, LONG)), given(g, FV_I32, FV_SHAPE(LONG, 3))));
    expect(g, fv_apply(g, "ConvInteger", NULL,
                       FV_INPUTS(given(g, FV_U8, FV_SHAPE(1, 3, 25001)), given(g, FV_I8, FV_SHAPE(2, 3, 25000)))));
    check_cases(g, 0);
}

Test(long_loops, of_resampling) {
    fv_graph *g = fv_graph_create();
    expect(g, fv_resize(g, fv_abs(g, given(g, FV_F32, FV_SHAPE(2, 1 << 17))), &(fv_floats)FV_FLOATS(1, 0x1p-16F),
                        FV_ATTRS(resize, .mode = FV_LINEAR, .antialias = 1)));
    check_cases(g, 1e-4);
}

Test(long_loops, of_attention) {
    enum { KEYS = 30000, DEPTH = 512 };
    fv_graph *g = fv_graph_create();
    fv_tensor *keys = given(g, FV_F32, FV_SHAPE(1, KEYS, DEPTH));
    fv_tensor *scores = fv_matmul(g, given(g, FV_F32, FV_SHAPE(1, 2, DEPTH)), fv_transpose(g, keys, FV_AXES(0, 2, 1)));
    expect(g, fv_matmul(g, fv_softmax(g, scores, NULL), keys));
    check_cases(g, 1e-4);
}

Test(long_loops, of_lines_and_sequences) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(LONG, 2));
    expect(g, fv_softmax(g, x, FV_ATTRS(softmax, .axis = 0)));
    expect(g, fv_arg_max(g, x, NULL));
    expect(g, fv_rnn(g, given(g, FV_F32, FV_SHAPE(LONG / 4, 1, 2)), FV_ATTRS(recurrent, .hidden_size = 2)));
    randomize_weights(g, &seed);
    check_cases(g, 1e-4);
}

Test(long_loops, of_scatters_and_regions) {
    fv_graph *g = fv_graph_create();
    fv_tensor *zero = fv_constant_scalar(g, FV_I64, 0), *x = given(g, FV_F32, FV_SHAPE(LONG));
    expect(g, fv_apply(g, "CumSum", NULL, FV_INPUTS(x, zero)));
    expect(g, fv_apply(g, "ScatterElements", FV_ATTRS(scatter, .reduction = FV_SCATTER_ADD),
                       FV_INPUTS(given(g, FV_F32, FV_SHAPE(2)), fv_expand(g, zero, FV_SHAPE(LONG)), x)));
    fv_tensor *region = fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1, 4), ((float[]){0, 0, 270, 270})));
    expect(g, fv_apply(g, "RoiAlign", NULL,
                       FV_INPUTS(given(g, FV_F32, FV_SHAPE(1, 1, 270, 270)), region, fv_expand(g, zero, FV_SHAPE(1)))));
    check_cases(g, 1e-4);
}

/* With a gram that the pool repeats, and columns that several share. */
Test(long_loops, grams_of_long_rows) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_I32, FV_SHAPE(2, 700));
    for (int64_t mode = FV_WEIGH_TF; mode <= FV_WEIGH_TFIDF; mode++) {
        const fv_tf_idf_vectorizer_attrs *attrs =
            FV_ATTRS(tf_idf_vectorizer, .mode = mode, .min_gram_length = 1, .max_gram_length = 3, .max_skip_count = 2,
                     .pool_int64s = FV_INTS(1, 2, 1, 3, 1, 2, 2, 0, 1, 0, 2, 1), .ngram_counts = FV_INTS(0, 3, 9),
                     .ngram_indexes = FV_INTS(0, 1, 2, 1, 5, 5, 3), .weights = FV_FLOATS(1, 2, 3, 4, 5, 6, 7));
        expect(g, fv_apply(g, "TfIdfVectorizer", attrs,
                           FV_INPUTS(fv_apply(g, "Mod", NULL, FV_INPUTS(x, fv_constant_scalar(g, FV_I32, 4))))));
    }
    check_cases(g, 0);
}
