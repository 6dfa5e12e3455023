/* An order of axes is carried past Reshapes, between tokens and images. */
#include "asking.h"

static fv_graph *g;

static fv_tensor *pointwise(fv_tensor *x, int64_t channels) { return same_conv(g, x, channels, 1); }

Test(views, tokens_and_images_share_one_layout) {
    fv_tensor *x = pointwise(start_graph(&g, FV_SHAPE(2, 4, 5, 6)), 8);
    x = fv_erf(g, fv_transpose(g, fv_reshape(g, x, FV_SHAPE(2, 8, 30)), FV_AXES(0, 2, 1)));
    x = fv_reshape(g, fv_transpose(g, x, FV_AXES(0, 2, 1)), FV_SHAPE(2, 8, 5, 6));
    lower_and_compare(g, pointwise(fv_concat(g, 1, FV_INPUTS(x, fv_neg(g, x))), 3), ASKING(), 1e-5);
    assert_census(g, "Concat Erf Neg Reshape*2 Transpose*2 fused.Conv*2");
    fv_graph_destroy(g);
}

Test(views, a_sum_over_groups_of_channels_keeps_them_last) {
    fv_tensor *x = pointwise(start_graph(&g, FV_SHAPE(2, 4, 5, 6)), 8);
    x = fv_reshape(g, x, FV_SHAPE(2, 2, 4, 5, 6));
    x = fv_reduce_sum(g, x, fv_constant_ints(g, 1, (int64_t[]){1}), FV_ATTRS(reduce, .keepdims = 0));
    lower_and_compare(g, pointwise(x, 3), ASKING(), 1e-5);
    assert_census(g, "ReduceSum Reshape Transpose*2 fused.Conv*2");
    fv_graph_destroy(g);
}

Test(views, a_reshape_that_changes_nothing_stops_nothing) {
    fv_tensor *x = pointwise(start_graph(&g, FV_SHAPE(2, 4, 5, 6)), 8);
    lower_and_compare(g, pointwise(fv_erf(g, fv_reshape(g, x, FV_SHAPE(2, 8, 5, -1))), 3), ASKING(), 1e-5);
    assert_census(g, "Erf Transpose*2 fused.Conv*2");
    fv_graph_destroy(g);
}

/* Of 72 elements, with some axes of extent 1. */
static fv_shape any_shape(uint64_t *seed) {
    fv_shape shape = {2 + random_below(seed, 4), {1, 1, 1, 1, 1}};
    for (int i = 0; i < 5; i++) shape.dims[random_below(seed, shape.rank)] *= i < 3 ? 2 : 3;
    return shape;
}

static fv_tensor *in_any_order(fv_tensor *x, int64_t rank, uint64_t *seed) {
    int64_t order[FV_MAX_RANK] = {0};
    for (int64_t i = 0; i < rank; i++) {
        const int64_t other = random_below(seed, i + 1);
        order[i] = order[other];
        order[other] = i;
    }
    return fv_transpose(g, x, &(fv_ints){rank, order});
}

Test(views, any_run_of_transposes_and_reshapes_keeps_its_values) {
    for (uint64_t round = 1, seed = 1; round <= 300; round++) {
        fv_shape shape = any_shape(&seed);
        fv_tensor *x = start_graph(&g, &shape);
        for (int step = 0; step < 3; step++) {
            x = in_any_order(x, shape.rank, &seed);
            shape = any_shape(&seed);
            x = fv_reshape(g, x, &shape);
            if (random_below(&seed, 3))
                x = fv_softmax(g, x, FV_ATTRS(softmax, .axis = random_below(&seed, shape.rank)));
        }
        lower_and_compare(g, in_any_order(x, shape.rank, &seed), ASKING(), 1e-5);
        fv_graph_destroy(g);
    }
}
