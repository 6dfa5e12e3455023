/* A value that is not finite, or is huge, changes only the outputs that read it. */
#include "cases.h"

#include <math.h>
#include <stdlib.h>

static const float outliers[] = {NAN, INFINITY, -3.4e38F, 1e9F};

/* The reference tells which outputs read the element at `index`, or all those from there to the end of its plane. */
static void check_outlier(const fv_graph *graph, float value, int64_t index, int64_t count) {
    uint64_t seed = 1;
    const fv_array x = random_array(&seed, FV_F32, fv_tensor_shape(fv_graph_input(graph, 0)));
    fv_array clean, marked, got;
    run_graph(graph, FV_OPTIONS(.backend = "reference"), &x, &clean, NULL);
    for (int64_t i = 0; i < count; i++) ((float *)x.data)[index + i] = NAN;
    run_graph(graph, FV_OPTIONS(.backend = "reference"), &x, &marked, NULL);
    for (int64_t i = 0; i < count; i++) ((float *)x.data)[index + i] = value;
    run_graph(graph, FV_OPTIONS(.backend = tested_backend()), &x, &got, NULL);

    int64_t reached = 0;
    for (int64_t i = 0; i < fv_shape_count(&got.shape); i++) {
        const bool reads = isnan(((const float *)marked.data)[i]);
        const bool same = fabsf(((const float *)got.data)[i] - ((const float *)clean.data)[i]) <= 1e-4F;
        if (same == reads) cr_assert_fail("%g %s output %ld", value, reads ? "misses" : "spoils", (long)i);
        reached += reads;
    }
    cr_assert_gt(reached, 0);
    free(x.data);
    free(clean.data);
    free(marked.data);
    free(got.data);
}

static void check_outliers(fv_graph *graph, fv_tensor *y, int64_t index, int64_t count) {
    uint64_t seed = 7;
    expect(graph, y);
    randomize_weights(graph, &seed);
    for (size_t i = 0; i < FV_COUNT(outliers); i++) check_outlier(graph, outliers[i], index + (int64_t)i, count);
    fv_graph_destroy(graph);
}

static void check_dense_3x3(int64_t channels, int64_t count) {
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1));
    check_outliers(g, fv_conv(g, given(g, FV_F32, FV_SHAPE(1, channels, 16, 31)), 32, attrs), 5 * 31 + 14, count);
}

Test(fields, of_a_dense_3x3) {
    check_dense_3x3(16, 1);
    check_dense_3x3(16, 100);
}

Test(fields, of_a_dense_3x3_split_along_the_channels) { check_dense_3x3(136, 1); }

Test(fields, of_phases_with_unequal_taps) {
    fv_graph *g = fv_graph_create();
    const fv_conv_transpose_attrs *attrs =
        FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(3, 2), .strides = FV_INTS(2, 4), .dilations = FV_INTS(1, 6));
    check_outliers(g, fv_conv_transpose(g, given(g, FV_F32, FV_SHAPE(1, 5, 6, 9)), 6, attrs), 20, 1);
}

Test(fields, of_channels_that_do_not_fill_a_vector) {
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs = FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 2), .group = 2);
    check_outliers(g, fv_conv(g, given(g, FV_F32, FV_SHAPE(1, 6, 5, 7)), 6, attrs), 3 * 35 + 8, 1);
}
