/* Attributes and builders of the operators that slide over spatial axes. */
#ifndef FOVEA_OPS_SPATIAL_H
#define FOVEA_OPS_SPATIAL_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

enum { FV_NOTSET, FV_SAME_UPPER, FV_SAME_LOWER, FV_VALID };
/* Channels first or last, whatever the number of spatial axes. */
enum { FV_NCHW, FV_NHWC };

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

/* For an inferred node of any convolution or pool. */
FV_API fv_window fv_node_window(const fv_node *node);

FV_END_DECLS
#endif
