/* Attributes and builders of the operators that slide over spatial axes.
 * Unless it says otherwise, each function is a builder, whose ownership, errors and thread safety <fovea/graph.h>
 * gives. `attrs` may be NULL for the defaults, and an optional input NULL. */
#ifndef FOVEA_OPS_SPATIAL_H
#define FOVEA_OPS_SPATIAL_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* ---- Windows ---- */

enum { FV_NOTSET, FV_SAME_UPPER, FV_SAME_LOWER, FV_VALID };
/* Channels first or last, whatever the number of spatial axes. */
enum { FV_NCHW, FV_NHWC };
/* Filters as [M, C/groups, kernel...] or as [M, kernel..., C/groups]. */
enum { FV_OIHW, FV_OHWI };

/* How the attributes of every convolution and pool begin. An empty list is the default on each axis; `pads` holds all
 * the beginnings, then all the ends. */
#define FV_WINDOW_ATTRS                                                                                                \
    size_t struct_size;                                                                                                \
    int64_t auto_pad;                                                                                                  \
    fv_ints kernel_shape, strides, dilations, pads

/* ---- Convolutions ---- */

/* Conv; also ConvInteger and QLinearConv, which have only the default layouts. */
typedef struct fv_conv_attrs {
    FV_WINDOW_ATTRS;
    int64_t group;
    int64_t layout, filter_layout;
} fv_conv_attrs;
#define fv_conv_defaults .group = 1,

/* Filters are [channels * multiplier, 1, kernel...]. Where `channels` or `multiplier` is 0 the inputs decide. */
typedef struct fv_conv_depthwise_attrs {
    FV_WINDOW_ATTRS;
    int64_t channels, multiplier;
} fv_conv_depthwise_attrs;
#define fv_conv_depthwise_defaults

/* Filters are [C, M/groups, kernel...]. */
typedef struct fv_conv_transpose_attrs {
    FV_WINDOW_ATTRS;
    int64_t group;
    fv_ints output_padding, output_shape;
} fv_conv_transpose_attrs;
#define fv_conv_transpose_defaults .group = 1,

/* An int8 2-D convolution without floating point, on filters [M, Kh, Kw, C/groups] and an optional int32 B:
 *     A = the sum, over taps inside the image, of (x + signal_bias) * (w + filter_bias)
 *     y = (A * scale + B[m]) / 2^bit_shift, to nearest with ties to even, plus output_bias, clamped to int8 */
typedef struct fv_fixed_point_conv_attrs {
    FV_WINDOW_ATTRS;
    int64_t group, layout;
    int64_t signal_bias, filter_bias, output_bias, scale, bit_shift;
} fv_fixed_point_conv_attrs;
#define fv_fixed_point_conv_defaults .group = 1,

/* round(2^bit_shift * real_scale). Refuses a result outside int32. No builder, and thread-safe. */
FV_API fv_status fv_fixed_point_scale(double real_scale, int64_t bit_shift, int64_t *scale);

/* Layers, which need `kernel_shape`: they add the producers "NAME.weight" and "NAME.bias", to be set later. */
FV_API fv_tensor *fv_conv(fv_graph *graph, fv_tensor *x, int64_t channels, const fv_conv_attrs *attrs);
FV_API fv_tensor *fv_conv_depthwise(fv_graph *graph, fv_tensor *x, const fv_conv_depthwise_attrs *attrs);
FV_API fv_tensor *fv_conv_transpose(fv_graph *graph, fv_tensor *x, int64_t channels,
                                    const fv_conv_transpose_attrs *attrs);

/* The same on the caller's tensors. `bias` may be NULL. */
FV_API fv_tensor *fv_conv_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                               const fv_conv_attrs *attrs);
FV_API fv_tensor *fv_conv_depthwise_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                                         const fv_conv_depthwise_attrs *attrs);
FV_API fv_tensor *fv_conv_transpose_with(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                                         const fv_conv_transpose_attrs *attrs);
FV_API fv_tensor *fv_fixed_point_conv(fv_graph *graph, fv_tensor *x, fv_tensor *weights, fv_tensor *bias,
                                      const fv_fixed_point_conv_attrs *attrs);

/* ---- Pools ---- */

/* MaxPool, AveragePool, LpPool, GlobalLpPool and MaxUnpool. */
typedef struct fv_pool_attrs {
    FV_WINDOW_ATTRS;
    int64_t ceil_mode;
    int64_t count_include_pad; /* AveragePool */
    int64_t storage_order;     /* MaxPool */
    int64_t p;                 /* LpPool and GlobalLpPool */
} fv_pool_attrs;
#define fv_pool_defaults .p = 2,

FV_API fv_tensor *fv_max_pool(fv_graph *graph, fv_tensor *x, const fv_pool_attrs *attrs);
FV_API fv_tensor *fv_average_pool(fv_graph *graph, fv_tensor *x, const fv_pool_attrs *attrs);
FV_API fv_tensor *fv_global_average_pool(fv_graph *graph, fv_tensor *x);
FV_API fv_tensor *fv_global_max_pool(fv_graph *graph, fv_tensor *x);

/* ---- Resize: X, [roi], [scales], [sizes] ---- */

enum { FV_NEAREST, FV_LINEAR, FV_CUBIC };
enum {
    FV_HALF_PIXEL,
    FV_HALF_PIXEL_SYMMETRIC,
    FV_PYTORCH_HALF_PIXEL,
    FV_ALIGN_CORNERS,
    FV_ASYMMETRIC,
    FV_TF_CROP_AND_RESIZE,
    FV_TF_HALF_PIXEL_FOR_NN, /* up to opset 12 */
};
enum { FV_ROUND_PREFER_FLOOR, FV_ROUND_PREFER_CEIL, FV_FLOOR, FV_CEIL };
enum { FV_STRETCH, FV_NOT_LARGER, FV_NOT_SMALLER };

typedef struct fv_resize_attrs {
    size_t struct_size;
    int64_t mode, coordinate_transformation_mode, nearest_mode, keep_aspect_ratio_policy;
    int64_t antialias, exclude_outside;
    fv_ints axes;
    float cubic_coeff_a, extrapolation_value;
} fv_resize_attrs;
#define fv_resize_defaults .cubic_coeff_a = -0.75F,

/* A scale for each axis, or for each of `attrs->axes`. */
FV_API fv_tensor *fv_resize(fv_graph *graph, fv_tensor *x, const fv_floats *scales, const fv_resize_attrs *attrs);

/* ---- Pad: data, pads, [constant_value], [axes] ---- */

enum { FV_PAD_CONSTANT, FV_PAD_REFLECT, FV_PAD_EDGE, FV_PAD_WRAP };

typedef struct fv_pad_attrs {
    size_t struct_size;
    int64_t mode;
} fv_pad_attrs;
#define fv_pad_defaults

/* `pads` holds the beginning of every axis, then the ends. The constant is 0. */
FV_API fv_tensor *fv_pad(fv_graph *graph, fv_tensor *x, const fv_ints *pads, const fv_pad_attrs *attrs);

/* ---- DepthToSpace and SpaceToDepth ---- */

enum { FV_DCR, FV_CRD };

typedef struct fv_depth_to_space_attrs {
    size_t struct_size;
    int64_t blocksize, mode;
} fv_depth_to_space_attrs;
#define fv_depth_to_space_defaults

typedef struct fv_space_to_depth_attrs {
    size_t struct_size;
    int64_t blocksize;
} fv_space_to_depth_attrs;
#define fv_space_to_depth_defaults

FV_API fv_tensor *fv_depth_to_space(fv_graph *graph, fv_tensor *x, const fv_depth_to_space_attrs *attrs);
FV_API fv_tensor *fv_space_to_depth(fv_graph *graph, fv_tensor *x, const fv_space_to_depth_attrs *attrs);

/* ---- Sampling and detection ---- */

enum { FV_SAMPLE_ZEROS, FV_SAMPLE_BORDER, FV_SAMPLE_REFLECTION };

typedef struct fv_grid_sample_attrs {
    size_t struct_size;
    int64_t mode; /* FV_NEAREST, FV_LINEAR or FV_CUBIC */
    int64_t padding_mode, align_corners;
} fv_grid_sample_attrs;
#define fv_grid_sample_defaults .mode = FV_LINEAR,

typedef struct fv_affine_grid_attrs {
    size_t struct_size;
    int64_t align_corners;
} fv_affine_grid_attrs;
#define fv_affine_grid_defaults

enum { FV_ROI_AVERAGE, FV_ROI_MAX };
enum { FV_ROI_HALF_PIXEL, FV_ROI_OUTPUT_HALF_PIXEL };

typedef struct fv_roi_align_attrs {
    size_t struct_size;
    int64_t mode, coordinate_transformation_mode;
    int64_t output_height, output_width, sampling_ratio;
    float spatial_scale;
    uint32_t reserved;
} fv_roi_align_attrs;
#define fv_roi_align_defaults .output_height = 1, .output_width = 1, .spatial_scale = 1,

typedef struct fv_max_roi_pool_attrs {
    size_t struct_size;
    fv_ints pooled_shape;
    float spatial_scale;
    uint32_t reserved;
} fv_max_roi_pool_attrs;
#define fv_max_roi_pool_defaults .spatial_scale = 1,

typedef struct fv_non_max_suppression_attrs {
    size_t struct_size;
    int64_t center_point_box;
} fv_non_max_suppression_attrs;
#define fv_non_max_suppression_defaults

FV_END_DECLS
#endif
