/* Attributes and builders of normalisations, quantisation, recurrent layers, attention and linear models. Names and
 * meanings are ONNX's.
 * Unless it says otherwise, each function is a builder, whose ownership, errors and thread safety <fovea/graph.h>
 * gives. `attrs` may be NULL for the defaults, and an optional input NULL. */
#ifndef FOVEA_OPS_NN_H
#define FOVEA_OPS_NN_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Dense layers ---- */

typedef enum fv_fc_bias { FV_FC_BIAS, FV_FC_NO_BIAS } fv_fc_bias;

/* A Gemm with the producers NAME.weight, [features, inputs], and NAME.bias. All axes of x after the first are its
 * inputs, and the result is [batch, features]. */
FV_API fv_tensor *fv_fc(fv_graph *graph, fv_tensor *x, int64_t features, fv_fc_bias bias);

/* ---- Normalisations ---- */

typedef struct fv_batch_norm_attrs {
    size_t struct_size;
    float epsilon, momentum;
    int64_t training_mode; /* must be 0 */
} fv_batch_norm_attrs;
#define fv_batch_norm_defaults .epsilon = 1e-5F, .momentum = 0.9F,

/* Instance, group, layer and RMS normalisation share this struct; each reads the fields that ONNX gives it. */
typedef struct fv_norm_attrs {
    size_t struct_size;
    float epsilon;
    uint32_t reserved;
    int64_t axis, num_groups;
    int64_t stash_type; /* statistics have at least this precision */
} fv_norm_attrs;
#define fv_norm_defaults .epsilon = 1e-5F, .axis = -1, .stash_type = FV_F32,

typedef struct fv_lp_norm_attrs {
    size_t struct_size;
    int64_t axis, p;
} fv_lp_norm_attrs;
#define fv_lp_norm_defaults .axis = -1, .p = 2,

/* MeanVarianceNormalization, where no axes means 0, 2 and 3; and the private type Moments, whose outputs are the mean
 * and the variance over the axes, which they keep with an extent of 1. */
typedef struct fv_moments_attrs {
    size_t struct_size;
    fv_ints axes;
} fv_moments_attrs;
#define fv_moments_defaults

typedef struct fv_lrn_attrs {
    size_t struct_size;
    int64_t size;
    float alpha, beta, bias;
    uint32_t reserved;
} fv_lrn_attrs;
#define fv_lrn_defaults .alpha = 1e-4F, .beta = 0.75F, .bias = 1,

/* Layers, with the producers NAME.weight and NAME.bias; batch normalisation adds NAME.input_mean and NAME.input_var,
 * and RMS normalisation has no bias. To give parameters of your own, use fv_apply(). */
FV_API fv_tensor *fv_batch_norm(fv_graph *graph, fv_tensor *x, const fv_batch_norm_attrs *attrs);
FV_API fv_tensor *fv_instance_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs);
FV_API fv_tensor *fv_group_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs);
FV_API fv_tensor *fv_layer_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs);
FV_API fv_tensor *fv_rms_norm(fv_graph *graph, fv_tensor *x, const fv_norm_attrs *attrs);

/* ---- Quantisation ---- */

/* QuantizeLinear and DequantizeLinear. */
typedef struct fv_quantize_attrs {
    size_t struct_size;
    int64_t axis, block_size, output_dtype;
    int64_t precision, saturate;
} fv_quantize_attrs;
#define fv_quantize_defaults .axis = 1, .saturate = 1,

FV_API fv_tensor *fv_quantize_linear(fv_graph *graph, fv_tensor *x, fv_tensor *scale, fv_tensor *zero_point,
                                     const fv_quantize_attrs *attrs);
FV_API fv_tensor *fv_dequantize_linear(fv_graph *graph, fv_tensor *x, fv_tensor *scale, fv_tensor *zero_point,
                                       const fv_quantize_attrs *attrs);

/* ---- LSTM, GRU and RNN ---- */

/* Steps past a sample's length give zeros, and so do the last states of a sample of length 0. */
enum { FV_FORWARD, FV_REVERSE, FV_BIDIRECTIONAL };

typedef struct fv_recurrent_attrs {
    size_t struct_size;
    int64_t hidden_size; /* 0: taken from R */
    int64_t direction, layout;
    fv_strings activations;
    fv_floats activation_alpha, activation_beta;
    int64_t input_forget;        /* LSTM */
    int64_t linear_before_reset; /* GRU */
    float clip;                  /* 0: none */
    uint32_t reserved;
} fv_recurrent_attrs;
#define fv_recurrent_defaults

/* Layers of attrs->hidden_size, with the producers NAME.W, NAME.R and NAME.B. They return Y. The other ports, such as
 * "initial_h" and "Y_h", are reached through fv_tensor_node(). */
FV_API fv_tensor *fv_lstm(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs);
FV_API fv_tensor *fv_gru(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs);
FV_API fv_tensor *fv_rnn(fv_graph *graph, fv_tensor *x, const fv_recurrent_attrs *attrs);

/* ---- Attention ---- */

typedef struct fv_attention_attrs {
    size_t struct_size;
    int64_t is_causal, q_num_heads, kv_num_heads, qk_matmul_output_mode, softmax_precision;
    float scale; /* 0: one over the root of the head's size */
    float softcap;
} fv_attention_attrs;
#define fv_attention_defaults

typedef struct fv_rotary_embedding_attrs {
    size_t struct_size;
    int64_t interleaved, num_heads, rotary_embedding_dim;
} fv_rotary_embedding_attrs;
#define fv_rotary_embedding_defaults

FV_API fv_tensor *fv_attention(fv_graph *graph, fv_tensor *q, fv_tensor *k, fv_tensor *v, fv_tensor *mask,
                               const fv_attention_attrs *attrs);

/* ---- Linear models and their preprocessing (domain ai.onnx.ml) ---- */

enum { FV_POST_NONE, FV_POST_SOFTMAX, FV_POST_LOGISTIC, FV_POST_SOFTMAX_ZERO, FV_POST_PROBIT };

/* LinearClassifier and LinearRegressor. `coefficients` has a row for each class or target. */
typedef struct fv_linear_attrs {
    size_t struct_size;
    fv_floats coefficients, intercepts;
    int64_t post_transform;
    int64_t targets; /* of a regressor; the rest is a classifier's */
    int64_t multi_class;
    fv_ints classlabels_ints;
    fv_strings classlabels_strings; /* with these, the label is an index into them */
} fv_linear_attrs;
#define fv_linear_defaults .targets = 1,

typedef struct fv_scaler_attrs {
    size_t struct_size;
    fv_floats offset, scale;
} fv_scaler_attrs;
#define fv_scaler_defaults

enum { FV_NORM_MAX, FV_NORM_L1, FV_NORM_L2 };

typedef struct fv_normalizer_attrs {
    size_t struct_size;
    int64_t norm;
} fv_normalizer_attrs;
#define fv_normalizer_defaults

/* Returns the int64 labels, and gives the scores, [samples, classes], unless `scores` is NULL. */
FV_API fv_tensor *fv_linear_classifier(fv_graph *graph, fv_tensor *x, const fv_linear_attrs *attrs, fv_tensor **scores);
FV_API fv_tensor *fv_linear_regressor(fv_graph *graph, fv_tensor *x, const fv_linear_attrs *attrs);

FV_END_DECLS
#endif
