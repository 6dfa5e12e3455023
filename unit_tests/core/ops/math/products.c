#include "cases.h"

#define SIX F32(DIMS(2, 3), 1, 2, 3, 4, 5, 6)
#define SQUARE F32(DIMS(2, 2), 1, 2, 3, 4)
#define EINSUM(text, ...) NODE("Einsum", FV_ATTRS(einsum, .equation = text), __VA_ARGS__)
#define U8(shape, ...) VALUES(FV_U8, uint8_t, shape, __VA_ARGS__)

Test(matmul, a_vector_on_either_side_or_both) {
    assert_gives(NODE("MatMul", NULL, FLOATS(1, 10), SIX), FLOATS(41, 52, 63));
    assert_gives(NODE("MatMul", NULL, SIX, FLOATS(1, 10, 100)), FLOATS(321, 654));
    assert_gives(NODE("MatMul", NULL, FLOATS(1, 2), FLOATS(3, 4)), F32(FV_SCALAR, 11));
    assert_gives(NODE("MatMul", NULL, FLOATS(1, 10), F32(DIMS(2, 2, 1), 1, 2, 3, 4)), F32(DIMS(2, 1), 21, 43));
}

Test(matmul, batches_broadcast_both_ways) {
    assert_gives(NODE("MatMul", NULL, F32(DIMS(2, 1, 1, 2), 1, 0, 0, 1), F32(DIMS(3, 2, 1), 1, 2, 3, 4, 5, 6)),
                 F32(DIMS(2, 3, 1, 1), 1, 3, 5, 2, 4, 6));
}

Test(matmul, empty_batches_and_empty_sums) {
    assert_gives(NODE("MatMul", NULL, RANDOM(0, 2, 3), RANDOM(3, 4)), RANDOM(0, 2, 4));
    assert_gives(NODE("MatMul", NULL, RANDOM(1, 0), RANDOM(0, 2)), F32(DIMS(1, 2), 0, 0));
}

Test(matmul, wide_integers_are_exact) {
    assert_gives(NODE("MatMul", NULL, INTS(INT64_C(1) << 60, -1), INTS(2, -1)),
                 VALUES(FV_I64, int64_t, FV_SCALAR, (INT64_C(1) << 61) + 1));
}

Test(matmul, invalid_nodes_are_refused) {
    assert_invalid(NODE("MatMul", NULL, SIX, SIX), "must be summed over one extent, but have 3 and 2");
    assert_invalid(NODE("MatMul", NULL, RANDOM(2, 1, 1), RANDOM(3, 1, 1)), "batch axes of A (2x1x1) and B (3x1x1)");
    assert_invalid(NODE("MatMul", NULL, F32(FV_SCALAR, 1), SIX), "scalar");
}

Test(matmul, rows_columns_and_batches_are_local) {
    assert_reads(NODE("MatMul", NULL, RANDOM(3, 1, 4, 5), RANDOM(2, 5, 6)), FV_REGION({1, 2}, {1, 2}, {0, 2}, {3, 4}),
                 FV_REGION({1, 2}, {0, 1}, {0, 2}, {0, 5}), FV_REGION({1, 2}, {0, 5}, {3, 4}));
}

Test(gemm, scales_and_transposes) {
    assert_gives(NODE("Gemm", FV_ATTRS(gemm, .transB = 1), SIX, SIX), F32(DIMS(2, 2), 14, 32, 32, 77));
    assert_gives(NODE("Gemm", FV_ATTRS(gemm, .transA = 1, .alpha = 2, .beta = -1), SQUARE, SQUARE, FLOATS(1, 2)),
                 F32(DIMS(2, 2), 19, 26, 27, 38));
    assert_gives(NODE("Gemm", NULL, SQUARE, SQUARE, F32(DIMS(2, 1), 100, 200)), F32(DIMS(2, 2), 107, 110, 215, 222));
    assert_expands(NODE("Gemm", FV_ATTRS(gemm, .transA = 1, .transB = 1, .alpha = 0.5F, .beta = 3), RANDOM(5, 3),
                        RANDOM(19, 5), RANDOM(3, 19)));
}

Test(gemm, a_beta_of_zero_leaves_c_unread) {
    const node_case *node = NODE("Gemm", FV_ATTRS(gemm, .beta = 0), SQUARE, SQUARE, FLOATS(NAN, INFINITY));
    assert_gives(node, F32(DIMS(2, 2), 7, 10, 15, 22));
    assert_reads(node, FV_REGION({0, 1}, {1, 2}), FV_REGION({0, 1}, {0, 2}), FV_REGION({0, 2}, {1, 2}),
                 FV_REGION({0, 0}));
}

Test(gemm, invalid_nodes_are_refused) {
    assert_invalid(NODE("Gemm", NULL, RANDOM(1, 3), RANDOM(3, 4), RANDOM(2, 4)),
                   "C has shape 2x4, which does not broadcast to 1x4");
    assert_invalid(NODE("Gemm", NULL, RANDOM(2, 3), RANDOM(3, 4), RANDOM(3)), "C has shape 3");
    assert_invalid(NODE("Gemm", NULL, RANDOM(2, 2, 3), RANDOM(3, 4)), "A has shape 2x2x3, but must be a matrix");
}

Test(quantized_products, zero_points_for_each_row_and_column) {
    assert_gives(NODE("MatMulInteger", NULL, U8(DIMS(2, 2), 1, 2, 13, 14), U8(DIMS(2, 2), 1, 100, 2, 255),
                      U8(DIMS(2), 0, 10), U8(DIMS(2), 0, 200)),
                 VALUES(FV_I32, int32_t, DIMS(2, 2), 5, 10, 11, -80));
    assert_invalid(NODE("MatMulInteger", NULL, RANDOM_OF(FV_U8, 2, 3), RANDOM_OF(FV_U8, 3, 4), RANDOM_OF(FV_U8, 3)),
                   "a_zero_point has shape 3");
}

Test(quantized_products, ties_go_to_even_before_the_zero_point_and_results_saturate) {
    assert_gives(NODE("QLinearMatMul", NULL, U8(DIMS(3, 1), 1, 3, 255), FLOATS(0.5F, 0.5F, 2), U8(DIMS(1), 0),
                      U8(DIMS(1), 1), FLOATS(1), U8(DIMS(1), 0), FLOATS(1), U8(DIMS(1), 1)),
                 U8(DIMS(3), 1, 3, 255));
}

Test(einsum, implicit_outputs_are_in_alphabetical_order) {
    assert_gives(EINSUM("ba", SIX), F32(DIMS(3, 2), 1, 4, 2, 5, 3, 6));
    assert_gives(EINSUM("aB", SIX), F32(DIMS(3, 2), 1, 4, 2, 5, 3, 6));
    assert_gives(EINSUM(" i j , j k ", SQUARE, SQUARE), F32(DIMS(2, 2), 7, 10, 15, 22));
    assert_gives(EINSUM("i,j", FLOATS(1, 2), FLOATS(1, 10)), F32(DIMS(2, 2), 1, 10, 2, 20));
}

Test(einsum, repeated_labels_take_diagonals) {
    assert_gives(EINSUM("ii", SQUARE), F32(FV_SCALAR, 5));
    assert_gives(EINSUM("iii->i", F32(DIMS(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8)), FLOATS(1, 8));
    assert_gives(EINSUM("iji->ji", F32(DIMS(2, 2, 2), 1, 2, 3, 4, 5, 6, 7, 8)), F32(DIMS(2, 2), 1, 6, 3, 8));
}

Test(einsum, ellipses_and_extents_of_one_broadcast) {
    assert_gives(EINSUM("...i,...i->...", F32(DIMS(2, 1, 2), 1, 0, 0, 1), F32(DIMS(3, 2), 1, 2, 3, 4, 5, 6)),
                 F32(DIMS(2, 3), 1, 3, 5, 2, 4, 6));
    assert_gives(EINSUM("i...", SIX), F32(DIMS(3, 2), 1, 4, 2, 5, 3, 6));
    assert_gives(EINSUM("ij,j->i", SIX, FLOATS(2)), FLOATS(12, 30));
}

Test(einsum, any_number_of_operands) {
    assert_gives(EINSUM("a,c,,ab,bc->", FLOATS(1, 1), FLOATS(1, 0, 0), F32(FV_SCALAR, 2), SQUARE, SIX),
                 F32(FV_SCALAR, 56));
    assert_gives(EINSUM("i,i,i->i", INTS(1, 2), INTS(3, 4), INTS(5, 6)), INTS(15, 48));
    assert_gives(EINSUM("ij,jk", RANDOM(1, 0), RANDOM(0, 2)), F32(DIMS(1, 2), 0, 0));
}

Test(einsum, a_contraction_is_a_matmul) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *q = fv_input(graph, "q", FV_F32, DIMS(2, 5, 3, 4));
    fv_tensor *y = fv_output(graph, "y", fv_einsum(graph, "bqhd,bkhd->bhqk", FV_INPUTS(q, q)));
    assert_ok(fv_graph_infer(graph));
    assert_ok(fv_node_expand(fv_tensor_node(y)));
    int products = 0;
    FV_EACH_NODE (node, graph) {
        products += fv_node_is(node, "MatMul");
        cr_assert(!fv_node_is(node, "Mul") && !fv_node_is(node, "ReduceSum"));
    }
    cr_assert_eq(products, 1);
    fv_graph_destroy(graph);
}

Test(einsum, invalid_equations_are_refused) {
    assert_invalid(EINSUM("ij,jk", SIX, SIX), "label 'j' has the conflicting extents 3 and 2");
    assert_invalid(EINSUM("ii", RANDOM(1, 3)), "label 'i' has the conflicting extents");
    assert_invalid(EINSUM("ijk", SIX), "term 0 has 3 labels, but its input has shape 2x3");
    assert_invalid(EINSUM("ij", SIX, SIX), "1 terms, but there are 2 inputs");
    assert_invalid(EINSUM("ij,jk", SIX), "',jk' is left over");
    assert_invalid(EINSUM("ij->k", SIX), "label 'k', which no input has");
    assert_invalid(EINSUM("ij->ii", SIX), "label 'i' twice");
    assert_invalid(EINSUM("i2", SIX), "'2' is not a letter");
    assert_invalid(EINSUM("...i...", SIX), "one ellipsis");
    assert_invalid(NODE("Einsum", NULL, SIX), "equation");
}

Test(einsum, labels_of_the_output_are_local) {
    assert_reads(EINSUM("ij,kj->ki", RANDOM(4, 5), RANDOM(6, 5)), FV_REGION({1, 2}, {2, 4}), FV_REGION({2, 4}, {0, 5}),
                 FV_REGION({1, 2}, {0, 5}));
}
