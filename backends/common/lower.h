/* The rewrite that the built-in backends share: channels last, with epilogues fused. It makes private operators, for
 * which a backend that asks for them registers kernels.
 *
 * Type                 Inputs                                    Attributes
 * fused.Conv           X, W, [B], [residual], [slope]            fused_conv_attrs
 * fused.ConvTranspose  X, W, [B], [residual], [slope]            fused_conv_attrs
 * fused.Gemm           A, B, [bias], [residual], [slope]         fused_gemm_attrs
 * fused.MaxPool        X                                         fused_conv_attrs, without an activation
 * fused.AveragePool    X                                         fused_conv_attrs, without an activation
 * fused.Activation     X                                         fused_gemm_attrs: just the activation, without a slope
 * fused.Attention      Q, K, V, [mask]                           fused_attention_attrs
 *
 * Windows: X, residual and the result are [N, spatial..., C]. W stays as in ONNX, and a depthwise convolution is one
 * with a group for each channel. W and B are usually constants, but need not be.
 * Gemm: A is [..., K], its leading axes counting as rows; B is [K, N], or [N, K] if transposed; the result is [..., N].
 * The epilogue is y = activation(sum + bias + residual), or activation(sum + bias) + residual with `residual_last`.
 * Bias and slope have one value for each output channel, and the residual has the result's shape.
 * Attention: softmax(scale * Q K' + mask) V for each head. Q is [batch, queries, heads, depth], K and V are
 * [batch, keys, heads, depth], the result is like Q, and the mask, of rank 4, broadcasts to [batch, heads, queries,
 * keys].
 *
 * Operators without a private form move to channels last too wherever that saves a Transpose. Global pools become
 * reductions, DepthToSpace and SpaceToDepth become one Transpose between Reshapes, and spelled-out LayerNormalization
 * and Gelu become those operators. */
#ifndef FOVEA_COMMON_LOWER_H
#define FOVEA_COMMON_LOWER_H

#include <fovea/ops/spatial.h>
#include <fovea/plugin.h>

typedef enum activation_kind {
    ACTIVATION_NONE,
    ACTIVATION_CLIP,  /* to [alpha, beta]; Relu is [0, infinity] */
    ACTIVATION_LEAKY, /* x < 0 ? alpha x : x */
    ACTIVATION_PRELU, /* x < 0 ? slope[channel] x : x */
    ACTIVATION_SIGMOID,
    ACTIVATION_TANH,
    ACTIVATION_SWISH,        /* x sigmoid(alpha x) */
    ACTIVATION_HARD_SIGMOID, /* clip(alpha x + beta, 0, 1) */
    ACTIVATION_HARD_SWISH,   /* x clip(alpha x + beta, 0, 1) */
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
} activation_kind;

enum { FUSED_X, FUSED_WEIGHTS, FUSED_BIAS, FUSED_RESIDUAL, FUSED_SLOPE };

typedef struct fused_epilogue {
    int64_t activation;
    float alpha, beta;
    int64_t residual_last;
} fused_epilogue;

typedef struct fused_conv_attrs {
    size_t struct_size;
    fused_epilogue epilogue;
    fv_ints kernel, strides, dilations, pads, output; /* pads: all beginnings, then all ends */
    int64_t groups, count_include_pad;
} fused_conv_attrs;

typedef struct fused_gemm_attrs {
    size_t struct_size;
    fused_epilogue epilogue;
    int64_t transposed;
    int64_t widened;  /* the result is float32, though A and the residual are float16; only LOWER_TO_HALF sets it */
    int64_t narrowed; /* A is float32, but may be rounded and counts as float16; likewise */
} fused_gemm_attrs;

typedef struct fused_attention_attrs {
    size_t struct_size;
    float scale;
} fused_attention_attrs;

/* The geometry of a fused convolution or pool. */
fv_window fused_window(const fv_node *node);

enum {
    LOWER_ATTENTION = 1 << 0, /* the backend has fused.Attention */
    LOWER_TO_HALF = 1 << 1,   /* float32 activations become float16, with Casts at the graph's ends; constants read
                               * by elementwise operators follow, and those of parameter ports stay float32 unless the
                               * port   must have the type of input 0, as LayerNormalization's do */
    LOWER_AFFINE = 1 << 2, /* a factor and a term for each channel, which no layer can take, become a depthwise Conv */
};

typedef struct lowering {
    uint32_t types; /* the element types for which the backend has the private operators */
    uint32_t flags;
    int64_t most_spatial_axes; /* windows with more are left alone */
    const char *backend;       /* if set, LOWER_TO_HALF leaves in float32 what its kernels refuse in float16 */
} lowering;

/* A builder: moves the second axis to the end, or the last to second place. */
fv_tensor *lower_move_channels(fv_graph *graph, fv_tensor *x, bool to_last);

/* From a plugin's entry point. Registers the private operators unless another plugin has. */
fv_status lower_register(fv_registrar *registrar);
/* From a backend's `rewrite`. */
fv_status lower_graph(fv_graph *graph, const lowering *how);

#endif
