#include "support/rewriting.h"

#include <math.h>
#include <stdlib.h>

static fv_graph *block_of(const char *type, double operand) {
    fv_graph *block = NULL;
    fv_tensor *x = start_graph(&block, NULL);
    fv_output(block, "y", fv_apply(block, type, NULL, FV_INPUTS(x, scalar(block, operand))));
    return block;
}

Test(compose, joins_blocks) {
    fv_graph *g = NULL, *twice = block_of("Mul", 2), *more = block_of("Add", 1);
    fv_tensor *x = start_graph(&g, FV_SHAPE(1));
    x = fv_sequential(g, x, FV_BLOCKS(twice, more, twice));
    x = fv_residual(g, x, FV_BLOCKS(more, twice));
    fv_output(g, "y", fv_parallel(g, x, "Concat", FV_ATTRS(concat, .axis = 0), FV_BLOCKS(twice, more)));
    fv_array y;
    run_graph(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1), &(float){3}), &y, NULL);
    assert_close(&y, FV_ARRAY(FV_F32, FV_SHAPE(2), ((float[]){88, 45})), 0);

    fv_input(more, "second", FV_F32, NULL);
    cr_assert_null(fv_residual(g, x, FV_BLOCKS(more)));
    assert_refused(fv_graph_status(g), "one input and one output, not 2 and 1");
    free(y.data);
    fv_graph_destroy(g);
    fv_graph_destroy(twice);
    fv_graph_destroy(more);
}

static void assert_variance(const fv_tensor *weights, double want) {
    const int64_t count = fv_shape_count(fv_tensor_shape(weights));
    const float *values = fv_tensor_data(weights);
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++) {
        sum += values[i];
        squares += values[i] * values[i];
    }
    cr_assert_float_eq(sum / (double)count, 0, 0.03 * sqrt(want));
    cr_assert_float_eq(squares / (double)count, want, 0.03 * want);
}

Test(fill, scales_by_the_layer_that_reads) {
    fv_graph *g = NULL;
    fv_tensor *x = start_graph(&g, FV_SHAPE(1, 20, 4, 50));
    fv_named(g, "norm", fv_batch_norm(g, fv_named(g, "conv", same_conv(g, x, 100, 3)), NULL));
    fv_tensor *matrix = fv_producer(g, NULL, FV_F32, FV_SHAPE(50, 400)),
              *filters = fv_graph_find_tensor(g, "conv.weight");
    fv_matmul(g, x, matrix);
    assert_ok(fv_fill_xavier(filters, 1));
    assert_ok(fv_graph_fill(g, 1));
    assert_variance(filters, 2.0 / (9 * 120));
    assert_variance(matrix, 2.0 / 50);
    assert_ok(fv_fill_he(filters, 1));
    assert_variance(filters, 2.0 / (9 * 20));
    cr_assert_eq(*(const float *)fv_tensor_data(fv_graph_find_tensor(g, "norm.weight")), 1);
    cr_assert_eq(*(const float *)fv_tensor_data(fv_graph_find_tensor(g, "norm.input_var")), 1);
    cr_assert_eq(*(const float *)fv_tensor_data(fv_graph_find_tensor(g, "norm.bias")), 0);
    assert_refused(fv_fill_he(fv_graph_find_tensor(g, "conv.bias"), 1), "at least 2 axes");
    assert_refused(fv_fill_constant(x, 1), "not a producer");
    assert_refused(fv_fill_uniform(matrix, 1, 0, 1), "range");
    fv_graph_destroy(g);
}

/* SplitMix64's first numbers from 0 begin with the bytes e2, 6e and 06. */
Test(fill, follows_the_seed) {
    fv_graph *g = fv_graph_create();
    fv_tensor *bytes = fv_producer(g, NULL, FV_U8, FV_SHAPE(3));
    assert_ok(fv_fill_uniform(bytes, 0, 256, 0));
    cr_assert_arr_eq(fv_tensor_data(bytes), "\xe2\x6e\x06", 3);
    assert_ok(fv_fill_uniform(bytes, 0, 256, 1));
    cr_assert_arr_neq(fv_tensor_data(bytes), "\xe2\x6e\x06", 3);
    fv_graph_destroy(g);
}
