/* Attributes of the operators that deform, assemble and frame images.
 * Names and meanings are ONNX's, and fv_apply() makes the nodes. */
#ifndef FOVEA_OPS_IMAGE_H
#define FOVEA_OPS_IMAGE_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

/* An empty list is the default on each axis; `pads` holds all the beginnings, then all the ends. */
typedef struct fv_deform_conv_attrs {
    size_t struct_size;
    fv_ints kernel_shape, strides, dilations, pads;
    int64_t group, offset_group;
} fv_deform_conv_attrs;
#define fv_deform_conv_defaults .group = 1, .offset_group = 1,

typedef struct fv_col2im_attrs {
    size_t struct_size;
    fv_ints strides, dilations, pads;
} fv_col2im_attrs;
#define fv_col2im_defaults

typedef struct fv_center_crop_pad_attrs {
    size_t struct_size;
    fv_ints axes;
} fv_center_crop_pad_attrs;
#define fv_center_crop_pad_defaults

FV_END_DECLS
#endif
