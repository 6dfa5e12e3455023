/* What a kernel needs to know of a built-in operator, with defaults, negative axes and static inputs resolved.
 * Each function takes an inferred node of the types that it names, or what another function here gave. None fails,
 * allocates or keeps anything, and all are thread-safe. The structs never grow. */
#ifndef FOVEA_GEOMETRY_H
#define FOVEA_GEOMETRY_H

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <fovea/ops/shape.h>
#include <fovea/ops/spatial.h>

FV_BEGIN_DECLS

/* ---- Broadcasts, reductions and products ---- */

/* The step in `input`, in elements, along each axis of the `output` to which it broadcasts. */
FV_API void fv_broadcast_strides(const fv_shape *input, const fv_shape *output, int64_t strides[]);

/* A bit for each axis of input 0 that a reduction, a softmax, CumSum, TopK or a normalisation works along. */
FV_API uint32_t fv_node_reduced_axes(const fv_node *node);
/* The lowest of them: the attribute `axis`. */
FV_API int64_t fv_node_reduced_axis(const fv_node *node);

/* A MatMul, Gemm, MatMulInteger or QLinearMatMul as dense [rows, columns] products over `depth`,
 * one for each element of `batch`. A vector counts as one row on the left and one column on the right. */
typedef struct fv_product {
    int64_t rows, columns, depth;
    int64_t a_row, a_depth, b_depth, b_column; /* steps within a matrix, in elements */
    fv_shape batch;
    int64_t a_batch[FV_MAX_RANK], b_batch[FV_MAX_RANK]; /* steps along `batch`, 0 where broadcast */
} fv_product;

FV_API fv_product fv_node_product(const fv_node *node);

/* ---- Convolutions and pools ---- */

/* The geometry of a convolution or a pool, with auto_pad, ceil_mode, output_shape and defaults resolved. */
typedef struct fv_window_axis {
    int64_t input, output, kernel, stride, dilation;
    int64_t pad_begin, pad_end; /* as declared: without the overhang of ceil_mode */
} fv_window_axis;

typedef struct fv_window {
    int64_t rank; /* spatial axes */
    int64_t batch, input_channels, output_channels, groups;
    fv_window_axis axes[FV_MAX_RANK - 2];
} fv_window;

/* Tap k of output o reads input o * stride - pad_begin + k * dilation.
 * In ConvTranspose and MaxUnpool input and output swap those roles, and pad_end is what the output lacks of the full
 * result: output_padding and output_shape can make it negative. */
FV_API fv_window fv_node_window(const fv_node *node);

/* ---- Resize and Pad ---- */

/* Resize is separable: on each axis, an output element is a weighted sum of `taps` input elements. */
typedef struct fv_resize_axis {
    const fv_resize_attrs *attrs;
    int64_t input, output, taps;
    double scale, roi_begin, roi_end;
    bool unchanged; /* output i is input i */
} fv_resize_axis;

/* A blend of integers is floor(sum + FV_RESIZE_ROUNDING), saturated: ties go up, whatever the order of the sum. */
#define FV_RESIZE_ROUNDING (0.5 + 1.0 / 1048576)

/* For any axis of a Resize, from which `attrs` is borrowed. */
FV_API fv_resize_axis fv_node_resize_axis(const fv_node *node, int64_t axis);
/* Fills `taps` indices, all inside the input, and their weights. Returns false where the output element is
 * extrapolation_value instead, which only FV_TF_CROP_AND_RESIZE does. */
FV_API bool fv_resize_taps(const fv_resize_axis *axis, int64_t position, int64_t indices[], double weights[]);

/* Negative pads crop first; what is left is then padded. */
typedef struct fv_pad_axis {
    int64_t mode, input, before, after;
} fv_pad_axis;

/* Fills one entry for each axis of a Pad. */
FV_API void fv_node_pads(const fv_node *node, fv_pad_axis axes[]);
/* The input index that an output position copies, or -1 for the constant. */
FV_API int64_t fv_pad_source(const fv_pad_axis *axis, int64_t position);

/* ---- Transpose and Slice ---- */

/* Fills one entry for each axis of a Transpose: output axis i is input axis order[i]. */
FV_API void fv_node_permutation(const fv_node *node, int64_t order[]);

/* Output element i, below `count`, is input element start + i * step. */
typedef struct fv_slice_axis {
    int64_t start, step, count;
} fv_slice_axis;

/* Fills one entry for each axis of a Slice, whose inputs are data, starts, ends, [axes], [steps]. */
FV_API void fv_node_slice(const fv_node *node, fv_slice_axis axes[]);

/* ---- QuantizeLinear and DequantizeLinear ---- */

/* The input is [outer, extent, inner], and its element (o, e, i) has the scale and
 * the zero point at o * outer_step + e / block * block_step + i * inner_step. */
typedef struct fv_quantization {
    int64_t outer, extent, inner;
    int64_t block;
    int64_t outer_step, block_step, inner_step;
} fv_quantization;

FV_API fv_quantization fv_node_quantization(const fv_node *node);

/* ---- LSTM, GRU and RNN ---- */

/* Their input ports. */
enum { FV_RNN_X, FV_RNN_W, FV_RNN_R, FV_RNN_B, FV_RNN_LENGTHS, FV_RNN_INITIAL_H, FV_RNN_INITIAL_C, FV_RNN_PEEPHOLES };

typedef enum fv_gate_kind {
    FV_GATE_RELU,
    FV_GATE_TANH,
    FV_GATE_SIGMOID,
    FV_GATE_AFFINE,
    FV_GATE_LEAKY_RELU,
    FV_GATE_THRESHOLDED_RELU,
    FV_GATE_SCALED_TANH,
    FV_GATE_HARD_SIGMOID,
    FV_GATE_ELU,
    FV_GATE_SOFTSIGN,
    FV_GATE_SOFTPLUS,
} fv_gate_kind;

typedef struct fv_gate_function {
    fv_gate_kind kind;
    float alpha, beta;
} fv_gate_function;

/* The same for either `layout`. */
typedef struct fv_recurrence {
    int64_t steps, batch, inputs, hidden, directions;
    int64_t gates; /* 4 for LSTM (i, o, f, c), 3 for GRU (z, r, h), 1 for RNN */
    /* Steps in elements, in X, in Y, and in the initial and last states. */
    int64_t x_step, x_sample;
    int64_t y_step, y_direction, y_sample;
    int64_t state_direction, state_sample;
    fv_gate_function functions[2][3]; /* f, g and h of each direction */
} fv_recurrence;

FV_API fv_recurrence fv_node_recurrence(const fv_node *node);

FV_END_DECLS
#endif
