/* Attributes and builders of elementwise operators, reductions and matrix products. Names and meanings are ONNX's.
 * fv_apply() makes an operator that has no builder.
 * Unless it says otherwise, each function is a builder, whose ownership, errors and thread safety <fovea/graph.h>
 * gives. `attrs` may be NULL for the defaults, and an optional input NULL. */
#ifndef FOVEA_OPS_MATH_H
#define FOVEA_OPS_MATH_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Functions of one tensor ---- */

/* Every activation with coefficients has this struct, under its own name and with its own defaults. */
typedef struct fv_activation_attrs {
    size_t struct_size;
    union {
        float alpha, lambd, threshold;
    };
    union {
        float beta, gamma, bias;
    };
} fv_activation_attrs;

typedef fv_activation_attrs fv_binarizer_attrs, fv_celu_attrs, fv_elu_attrs, fv_hard_sigmoid_attrs, fv_leaky_relu_attrs,
    fv_selu_attrs, fv_shrink_attrs, fv_swish_attrs, fv_thresholded_relu_attrs;
#define fv_activation_defaults .alpha = 1,
#define fv_binarizer_defaults
#define fv_celu_defaults .alpha = 1,
#define fv_elu_defaults .alpha = 1,
#define fv_hard_sigmoid_defaults .alpha = 0.2F, .beta = 0.5F,
#define fv_leaky_relu_defaults .alpha = 0.01F,
#define fv_selu_defaults .alpha = 1.67326319F, .gamma = 1.05070102F,
#define fv_shrink_defaults .lambd = 0.5F,
#define fv_swish_defaults .alpha = 1,
#define fv_thresholded_relu_defaults .alpha = 1,

enum { FV_GELU_EXACT, FV_GELU_TANH };

typedef struct fv_gelu_attrs {
    size_t struct_size;
    int64_t approximate;
} fv_gelu_attrs;
#define fv_gelu_defaults

typedef struct fv_is_inf_attrs {
    size_t struct_size;
    int64_t detect_negative, detect_positive;
} fv_is_inf_attrs;
#define fv_is_inf_defaults .detect_negative = 1, .detect_positive = 1,

/* Cast and CastLike. A real becomes an integer by truncating and saturating, and NaN becomes 0. */
enum { FV_SCALE_UP, FV_SCALE_DOWN, FV_SCALE_NEAREST };

typedef struct fv_cast_attrs {
    size_t struct_size;
    int64_t to;                   /* an fv_dtype */
    int64_t saturate, round_mode; /* concern only 8-bit floats, and FV_F8_E8M0 */
} fv_cast_attrs;
#define fv_cast_defaults .saturate = 1,

typedef struct fv_dropout_attrs {
    size_t struct_size;
    int64_t seed;
} fv_dropout_attrs;
#define fv_dropout_defaults .seed = FV_ABSENT,

FV_API fv_tensor *fv_abs(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_neg(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_sqrt(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_reciprocal(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_exp(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_log(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_erf(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_relu(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_sigmoid(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_tanh(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_softplus(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_mish(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_hard_swish(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_hard_sigmoid(fv_graph *graph, fv_tensor *x, const fv_hard_sigmoid_attrs *attrs);
FV_API fv_tensor *fv_leaky_relu(fv_graph *graph, fv_tensor *x, const fv_leaky_relu_attrs *attrs);
FV_API fv_tensor *fv_elu(fv_graph *graph, fv_tensor *x, const fv_elu_attrs *attrs);
FV_API fv_tensor *fv_swish(fv_graph *graph, fv_tensor *x, const fv_swish_attrs *attrs);
FV_API fv_tensor *fv_gelu(fv_graph *graph, fv_tensor *x, const fv_gelu_attrs *attrs);
FV_API fv_tensor *fv_cast(fv_graph *graph, fv_tensor *x, fv_dtype to);

/* ---- Functions of several tensors, which broadcast ----
 * Integers wrap on overflow. An integer quotient is truncated, and a quotient or remainder by zero is 0. */

typedef struct fv_mod_attrs {
    size_t struct_size;
    int64_t fmod;
} fv_mod_attrs;
#define fv_mod_defaults

enum { FV_SHIFT_LEFT, FV_SHIFT_RIGHT };

typedef struct fv_bit_shift_attrs {
    size_t struct_size;
    int64_t direction;
} fv_bit_shift_attrs;
#define fv_bit_shift_defaults .direction = FV_ABSENT,

FV_API fv_tensor *fv_add(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_sub(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_mul(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_div(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_pow(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_maximum(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_minimum(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_equal(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_less(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_greater(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_prelu(fv_graph *graph, fv_tensor *x, fv_tensor *slope);
FV_API fv_tensor *fv_clip(fv_graph *graph, fv_tensor *x, fv_tensor *min, fv_tensor *max);
FV_API fv_tensor *fv_where(fv_graph *graph, fv_tensor *condition, fv_tensor *x, fv_tensor *y);

/* ---- Reductions, and other work along an axis ---- */

typedef struct fv_reduce_attrs {
    size_t struct_size;
    int64_t keepdims, noop_with_empty_axes;
} fv_reduce_attrs;
#define fv_reduce_defaults .keepdims = 1,

/* ArgMax and ArgMin. */
typedef struct fv_arg_attrs {
    size_t struct_size;
    int64_t axis, keepdims, select_last_index;
} fv_arg_attrs;
#define fv_arg_defaults .keepdims = 1,

/* Softmax, LogSoftmax and Hardmax. */
typedef struct fv_softmax_attrs {
    size_t struct_size;
    int64_t axis;
} fv_softmax_attrs;
#define fv_softmax_defaults .axis = -1,

typedef struct fv_cum_sum_attrs {
    size_t struct_size;
    int64_t exclusive, reverse;
} fv_cum_sum_attrs;
#define fv_cum_sum_defaults

typedef struct fv_top_k_attrs {
    size_t struct_size;
    int64_t axis, largest, sorted;
} fv_top_k_attrs;
#define fv_top_k_defaults .axis = -1, .largest = 1, .sorted = 1,

/* `axes` is a list of int64, as from fv_constant_ints(), or NULL for all. */
FV_API fv_tensor *fv_reduce_sum(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs);
FV_API fv_tensor *fv_reduce_mean(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs);
FV_API fv_tensor *fv_reduce_max(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs);
FV_API fv_tensor *fv_reduce_min(fv_graph *graph, fv_tensor *x, fv_tensor *axes, const fv_reduce_attrs *attrs);
FV_API fv_tensor *fv_arg_max(fv_graph *graph, fv_tensor *x, const fv_arg_attrs *attrs);
FV_API fv_tensor *fv_arg_min(fv_graph *graph, fv_tensor *x, const fv_arg_attrs *attrs);
FV_API fv_tensor *fv_softmax(fv_graph *graph, fv_tensor *x, const fv_softmax_attrs *attrs);
FV_API fv_tensor *fv_log_softmax(fv_graph *graph, fv_tensor *x, const fv_softmax_attrs *attrs);

/* ---- Matrix products ---- */

typedef struct fv_gemm_attrs {
    size_t struct_size;
    float alpha, beta;
    int64_t transA, transB;
} fv_gemm_attrs;
#define fv_gemm_defaults .alpha = 1, .beta = 1,

typedef struct fv_einsum_attrs {
    size_t struct_size;
    const char *equation;
} fv_einsum_attrs;
#define fv_einsum_defaults

FV_API fv_tensor *fv_matmul(fv_graph *graph, fv_tensor *a, fv_tensor *b);
FV_API fv_tensor *fv_gemm(fv_graph *graph, fv_tensor *a, fv_tensor *b, fv_tensor *c, const fv_gemm_attrs *attrs);
/* fv_einsum(graph, "ij,jk->ik", FV_INPUTS(a, b)) */
FV_API fv_tensor *fv_einsum(fv_graph *graph, const char *equation, int count, fv_tensor *const inputs[]);

FV_END_DECLS
#endif
