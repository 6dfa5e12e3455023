#include "cases.h"

#include <stdlib.h>

Test(tiled, elementwise) {
    assert_tiles(NODE("Where", NULL, RANDOM_OF(FV_BOOL, 4, 1), RANDOM(5), RANDOM(2, 1, 1)));
    assert_tiles(NODE("Clip", NULL, RANDOM(4, 5), NULL, F32(FV_SCALAR, 0.5F)));
    assert_tiles(NODE("Mean", NULL, RANDOM(4, 5), RANDOM(5), RANDOM(4, 1)));
    assert_tiles(NODE("CastLike", NULL, RANDOM_OF(FV_I8, 4, 5), RANDOM(7)));
    assert_tiles(NODE("Dropout", NULL, RANDOM(4, 5)));
}

Test(tiled, reductions) {
    static const char *const types[] = {"ReduceSum", "ReduceMean", "ReduceMax",       "ReduceMin",      "ReduceProd",
                                        "ReduceL1",  "ReduceL2",   "ReduceSumSquare", "ReduceLogSumExp"};
    static const fv_dtype dtypes[] = {FV_F32, FV_F16, FV_I64};
    for (size_t i = 0; i < FV_COUNT(types); i++)
        for (size_t j = 0; j < FV_COUNT(dtypes); j++)
            assert_tiles(
                NODE(types[i], FV_ATTRS(reduce, .keepdims = (int64_t)i % 2), RANDOM_OF(dtypes[j], 4, 7, 5), INTS(1)));
}

Test(tiled, lines) {
    assert_tiles(NODE("Softmax", FV_ATTRS(softmax, .axis = 1), RANDOM(3, 5, 4)));
    assert_tiles(NODE("ArgMax", FV_ATTRS(arg, .axis = 1, .keepdims = 0), RANDOM(3, 5, 4)));
    assert_tiles(NODE("TopK", NULL, RANDOM(4, 7), INTS(4)));
    assert_tiles(NODE("CumSum", FV_ATTRS(cum_sum, .exclusive = 1), RANDOM(4, 7), INTS(1)));
}

Test(tiled, products) {
    assert_tiles(NODE("MatMul", NULL, RANDOM(3, 1, 4, 5), RANDOM(2, 5, 4)));
    assert_tiles(NODE("MatMul", NULL, RANDOM(5), RANDOM(2, 5, 4)));
    assert_tiles(NODE("Gemm", FV_ATTRS(gemm, .transA = 1, .transB = 1), RANDOM(3, 4), RANDOM(5, 3), RANDOM(5)));
    assert_tiles(NODE("Gemm", FV_ATTRS(gemm, .beta = 0), RANDOM(4, 3), RANDOM(3, 5), RANDOM(5)));
    assert_tiles(NODE("MatMulInteger", NULL, RANDOM_OF(FV_U8, 4, 3), RANDOM_OF(FV_I8, 2, 3, 5), RANDOM_OF(FV_U8, 4),
                      RANDOM_OF(FV_I8, 2, 1, 5)));
    assert_tiles(NODE("Einsum", FV_ATTRS(einsum, .equation = "iij,...kj->k...i"), RANDOM(4, 4, 3), RANDOM(2, 5, 3)));
}

Test(tiled, partial_results_of_wide_integers_merge_exactly) {
    enum { LENGTH = 20000 };
    static int64_t values[LENGTH];
    for (int i = 0; i < LENGTH; i++) values[i] = (INT64_C(1) << 60) + 2 * i + 1;
    static const char *const types[] = {"ReduceSum", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceMean"};
    for (size_t i = 0; i < FV_COUNT(types); i++) {
        fv_graph *graph = fv_graph_create();
        fv_tensor *x = fv_neg(graph, fv_input(graph, "x", FV_I64, DIMS(LENGTH)));
        fv_output(graph, "y", fv_apply(graph, types[i], NULL, 1, &x));
        fv_array whole, merged;
        fv_report report;
        run_graph(graph, NULL, FV_ARRAY(FV_I64, DIMS(LENGTH), values), &whole, NULL);
        run_graph(graph, FV_OPTIONS(.memory = 32 << 10, .flags = FV_NO_SPILL), FV_ARRAY(FV_I64, DIMS(LENGTH), values),
                  &merged, &report);
        cr_assert_gt(report.tiles, report.stages);
        assert_close(&merged, &whole, 0);
        free(whole.data);
        free(merged.data);
        fv_graph_destroy(graph);
    }
}
