/* Lowering: before kernels are chosen, the core fuses a backend's nodes into the operators below, changes their layout
 * and narrows their types, as far as the backend's `lowering` hook declares. The backend registers a kernel for each
 * operator that it asks for. All of them have exact fields, and expand to standard operators.
 *
 * Type                 Inputs                                    Attributes
 * fused.Conv           X, W, [B], [residual], [slope], [more...] fv_fused_window_attrs
 * fused.ConvTranspose  X, W, [B], [residual], [slope]            fv_fused_window_attrs
 * fused.MaxPool        X                                         fv_fused_window_attrs, without an epilogue
 * fused.AveragePool    X                                         fv_fused_window_attrs, without an epilogue
 * fused.Gemm           A, B, [bias], [residual], [slope], ...    fv_fused_gemm_attrs
 * fused.Activation     X                                         fv_fused_activation_attrs
 * fused.Attention      Q, K, V, [mask]                           fv_fused_attention_attrs
 * fused.IntegerConv    those of QLinearConv                      fv_fused_integer_attrs
 * fused.IntegerGemm    likewise                                  fv_fused_integer_attrs, without a window
 * fused.IntegerAdd     A, B                                      fv_fused_integer_add_attrs
 *
 * Windows: fv_node_window() gives the geometry. X, the residual and the result have the declared layout. W stays as in
 * ONNX, and a depthwise convolution is one with a group for each channel. W and B need not be constants.
 * Products: A is [..., K], its leading axes counting as rows, and the result is [..., N]. */
#ifndef FOVEA_LOWER_H
#define FOVEA_LOWER_H

#include <fovea/activation.h>
#include <fovea/plugin.h>

FV_BEGIN_DECLS

/* ---- What a backend takes ---- */

enum {
    FV_FUSE_CONV = 1 << 0, /* with the factors and terms for each channel that follow it, as batch normalisation's */
    FV_FUSE_CONV_TRANSPOSE = 1 << 1,
    FV_FUSE_POOLS = 1 << 2,
    FV_FUSE_GEMM = 1 << 3,       /* from Gemm, and from MatMul by one matrix */
    FV_FUSE_RESIDUAL = 1 << 4,   /* convolutions and products take the Add that follows them */
    FV_FUSE_ACTIVATION = 1 << 5, /* one that is spelled in several nodes, where no layer can take it */
    FV_FUSE_ATTENTION = 1 << 6,
    FV_FUSE_AFFINE = 1 << 7,       /* a factor and a term that no layer can take become a depthwise fused.Conv */
    FV_FUSE_INTEGER_CONV = 1 << 8, /* from quantised operators, and float ones between dequantise and quantise */
    FV_FUSE_INTEGER_GEMM = 1 << 9,
    FV_FUSE_INTEGER_ADD = 1 << 10,
    FV_FUSE_INTEGER_MOVES =
        1 << 11, /* between 8-bit layers fused.MaxPool, Concat, Slice and Transpose take the bytes */
    FV_FUSE_NARROW_WEIGHTS = 1 << 12, /* the constant B of a float32 fused.Gemm stays 16-bit, or integers */
};

/* Zeroed before the hook, which is to take nothing. Whatever is asked for, spelled-out LayerNormalization and Gelu
 * become those operators if the backend has kernels for them. */
struct fv_lowering {
    size_t struct_size;
    uint64_t fusions;
    uint64_t activations; /* those that epilogues may have: FV_ACTIVATION_BIT() of each, or FV_ALL_ACTIVATIONS */
    uint64_t types;       /* the set of float types for which the backend has the fused operators */
    /* Of fused windows. With FV_NHWC the operators between them follow, wherever that saves a Transpose; to that end
     * global pools and normalisations by channel become reductions, and DepthToSpace and SpaceToDepth Transposes. */
    int64_t layout;
    int64_t most_spatial_axes; /* windows with more are left alone */
    int64_t most_sources;      /* fused.Conv reads the inputs of a Concat of channels, if there are at most so many */
    /* With FV_FP16, float32 activations become float16, but for those that could leave its range, with Casts between.
     * Constants of elementwise operators follow. Weights stay float32 unless their port must have the type of input 0,
     * and so may the mask of attention. */
    int64_t precision;
    /* Edits the graph first, under the rules of a backend's `rewrite`, so that what it builds is lowered too. */
    fv_status (*first)(void *context, fv_graph *graph);
};

#define FV_LOWERING(...) FV_SIZED(fv_lowering, __VA_ARGS__)

/* Lowers a graph as a plan would for a backend that declares this, to look at the result. Constants that it
 * derives are left to be folded. Refuses a graph with shapes that are not known. `first` gets a NULL context. */
FV_API fv_status fv_graph_lower(fv_graph *graph, const fv_lowering *lowering);

/* ---- Float operators ---- */

/* The input ports of convolutions and products. The input of a fused.Conv is X and then all of `more`, side by side
 * along the channels. */
enum { FV_FUSED_X, FV_FUSED_WEIGHTS, FV_FUSED_BIAS, FV_FUSED_RESIDUAL, FV_FUSED_SLOPE, FV_FUSED_MORE };
/* A fused.Gemm whose B holds integers of 8 bits or fewer multiplies by (B - zeros) * scales. Those lie as B does, with
 * one for each `block` along the depth. The scales are float32, and the zeros have B's type or are omitted. */
enum { FV_FUSED_SCALES = FV_FUSED_MORE, FV_FUSED_ZEROS };

/* y = activation(sum + bias + residual), or activation(sum + bias) + residual with `residual_last`. The bias and the
 * slope have one value for each output channel, and the residual has the result's shape. */
typedef struct fv_epilogue {
    int64_t activation; /* an fv_activation_kind */
    float alpha, beta;
    int64_t residual_last;
} fv_epilogue;

/* As the attributes of those names in ONNX. */
typedef struct fv_fused_window {
    fv_ints kernel_shape, strides, dilations, pads, output_padding;
    int64_t group, ceil_mode, layout;
} fv_fused_window;

typedef struct fv_fused_window_attrs {
    size_t struct_size;
    fv_fused_window window;
    fv_epilogue epilogue;
    int64_t count_include_pad;
} fv_fused_window_attrs;
#define fv_fused_window_defaults .window.group = 1,

typedef struct fv_fused_gemm_attrs {
    size_t struct_size;
    fv_epilogue epilogue;
    int64_t transposed; /* B is [N, K], not [K, N] */
    int64_t widened;    /* with FV_FP16: the result is float32, though A and the residual are float16 */
    int64_t narrowed;   /* with FV_FP16: A is float32, but may be rounded, and counts as float16 */
    int64_t block;      /* with scales: the whole depth, or a multiple of 8 */
} fv_fused_gemm_attrs;
#define fv_fused_gemm_defaults

typedef struct fv_fused_activation_attrs {
    size_t struct_size;
    fv_epilogue epilogue; /* without a slope or a residual */
} fv_fused_activation_attrs;
#define fv_fused_activation_defaults

/* softmax(scale Q K' + mask) V for each head. Q and the result are [batch, queries, heads, depth], K and V are
 * [batch, keys, heads, depth], and the mask, of rank 4, broadcasts to [batch, heads, queries, keys]. */
typedef struct fv_fused_attention_attrs {
    size_t struct_size;
    float scale;
    uint32_t reserved;
} fv_fused_attention_attrs;
#define fv_fused_attention_defaults

/* ---- 8-bit operators ---- */

/* Their input ports. All but X and W may be omitted. Scales are float32, and the bias is int32 in the units of the
 * sum. The weights' scale and zero point are one number or a list with one for each filter; the others are one number.
 * The W of a product is [N, K]. */
enum {
    FV_INTEGER_X,
    FV_INTEGER_X_SCALE,
    FV_INTEGER_X_ZERO,
    FV_INTEGER_W,
    FV_INTEGER_W_SCALE,
    FV_INTEGER_W_ZERO,
    FV_INTEGER_Y_SCALE,
    FV_INTEGER_Y_ZERO,
    FV_INTEGER_BIAS,
    FV_INTEGER_PORTS,
};

/* With scales the result is QLinearConv's, with `fixed_point` FixedPointConv's, and otherwise the int32 sum. */
typedef struct fv_fused_integer_attrs {
    size_t struct_size;
    fv_fused_window window;
    int64_t dtype;     /* of the result */
    int64_t low, high; /* bounds on a result of bytes, within its type: what is left of a Relu or a Clip */
    int64_t fixed_point, signal_bias, filter_bias, output_bias, scale, bit_shift;
} fv_fused_integer_attrs;
#define fv_fused_integer_defaults .window.group = 1,

/* Dequantises two tensors of one shape, adds them and quantises the sum. To change an encoding, B is A with scale 0. */
typedef struct fv_fused_integer_add_attrs {
    size_t struct_size;
    fv_floats scales; /* of A, B and the sum */
    fv_ints zeros;    /* likewise */
    int64_t dtype, low, high;
} fv_fused_integer_add_attrs;
#define fv_fused_integer_add_defaults

FV_END_DECLS
#endif
