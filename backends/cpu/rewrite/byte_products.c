/* Products of two tensors of bytes that the run computes, as in quantised attention. They come spelled out in int32.
 * There are no weights to pack, and float32 holds a short sum of them exactly, so its kernels give the same integers.
 */
#include "rewrite.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>

enum { EXACT_DEPTH = (1 << 24) / (UINT8_MAX * UINT8_MAX), MOST_DEPTH = 64 * EXACT_DEPTH };

typedef struct {
    fv_tensor *bytes, *zero; /* the second is NULL unless the run computes it */
    double known_zero;
} operand;

static fv_tensor *bytes_before_cast(const fv_tensor *x) {
    fv_tensor *bytes = fv_node_has(fv_tensor_node(x), FV_OP_CAST) ? fv_node_input(fv_tensor_node(x), 0) : NULL;
    return bytes && (fv_tensor_dtype(bytes) == FV_U8 || fv_tensor_dtype(bytes) == FV_I8) ? bytes : NULL;
}

/* Whether `x` is bytes less one zero point of their type. */
static bool find_operand(const fv_tensor *x, operand *found) {
    const fv_node *difference = fv_node_is(fv_tensor_node(x), "Sub") ? fv_tensor_node(x) : NULL;
    *found = (operand){bytes_before_cast(difference ? fv_node_input(difference, 0) : x)};
    if (!found->bytes || !fv_shape_equal(fv_tensor_shape(found->bytes), fv_tensor_shape(x))) return false;
    if (!difference) return true;
    const fv_tensor *zero = fv_node_input(difference, 1);
    const double least = fv_tensor_dtype(found->bytes) == FV_I8 ? INT8_MIN : 0;
    if (fv_tensor_scalar(zero, &found->known_zero))
        return found->known_zero >= least && found->known_zero <= least + UINT8_MAX;
    found->zero = bytes_before_cast(zero);
    return found->zero && fv_tensor_dtype(found->zero) == fv_tensor_dtype(found->bytes) &&
           fv_shape_count(fv_tensor_shape(zero)) == 1;
}

static fv_tensor *as_floats(fv_graph *graph, const operand *x) {
    fv_tensor *zero = x->zero ? fv_reshaped(graph, x->zero, FV_SCALAR)
                              : fv_constant_scalar(graph, fv_tensor_dtype(x->bytes), x->known_zero);
    return fv_dequantize_linear(graph, x->bytes, fv_constant_scalar(graph, FV_F32, 1), zero, NULL);
}

static fv_tensor *multiply(fv_graph *graph, const fv_match *match, void *user) {
    const fv_node *node = fv_match_last(match);
    operand left, right;
    (void)user;
    if (!fv_output_shape(node, 0) || fv_output_dtype(node, 0) != FV_I32 || fv_input_shape(node, 1)->rank < 2 ||
        fv_tensor_is_constant(fv_node_input(node, 1)))
        return NULL;
    const int64_t depth = fv_node_product(node).depth;
    if (!depth || depth > MOST_DEPTH || !find_operand(fv_node_input(node, 0), &left) ||
        !find_operand(fv_node_input(node, 1), &right))
        return NULL;
    fv_tensor *a = as_floats(graph, &left), *b = as_floats(graph, &right), *sums = NULL;
    const int64_t stretch = fv_ceil_div(depth, fv_ceil_div(depth, EXACT_DEPTH));
    for (int64_t k = 0; k < depth; k += stretch) {
        fv_tensor *columns = stretch < depth ? fv_slice(graph, a, -1, k, k + stretch, 1) : a;
        fv_tensor *rows = stretch < depth ? fv_slice(graph, b, -2, k, k + stretch, 1) : b;
        fv_tensor *part = fv_cast(graph, fv_matmul(graph, columns, rows), FV_I32);
        sums = sums ? fv_add(graph, sums, part) : part;
    }
    return sums;
}

static fv_tensor *stay_in_floats(fv_graph *graph, const fv_match *match, void *first_new_id) {
    fv_tensor *sums = fv_node_output(fv_match_node(match, "product"), 0);
    (void)graph;
    return fv_tensor_id(sums) >= *(const int64_t *)first_new_id && fv_output_dtype(fv_match_last(match), 0) == FV_F32
               ? sums
               : NULL;
}

fv_status cpu_multiply_bytes_as_floats(fv_graph *graph) {
    static const fv_rule rules[] = {{"MatMul", multiply}, {"Cast(Cast(MatMul#product))", stay_in_floats}, {NULL, NULL}};
    int64_t first_new_id = fv_graph_id_limit(graph);
    FV_EACH_NODE (node, graph)
        if (fv_node_has(node, FV_OP_PRODUCT) && fv_input_dtype(node, 0) == FV_I32)
            return fv_graph_rewrite(graph, rules, NULL, &first_new_id);
    return FV_OK;
}
