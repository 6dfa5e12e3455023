/* The geometry that convolutions and pools share: shapes, fields and the pads of a tile. */
#ifndef FOVEA_OPS_SPATIAL_WINDOW_H
#define FOVEA_OPS_SPATIAL_WINDOW_H

#include "ops/shape/common.h"

/* What decides a node's geometry, whatever its type's struct of attributes. */
typedef struct window_form {
    int64_t auto_pad;
    fv_ints kernel_shape, strides, dilations, pads, output_padding, output_shape;
    int64_t groups, layout, filter_layout;
    int weights; /* the port of the filters, or 0 in a pool */
    int more;    /* the first of the ports whose channels follow those of input 0, or 0 */
    bool transposed, ceil_mode, global;
} window_form;

/* The `family` of every type that has a window. */
typedef struct window_family {
    window_form (*form)(const fv_node *node);
} window_family;

/* Initialisers of a window_form from any struct that begins with FV_WINDOW_ATTRS. */
#define WINDOW_FORM(attrs)                                                                                             \
    .auto_pad = (attrs)->auto_pad, .kernel_shape = (attrs)->kernel_shape, .strides = (attrs)->strides,                 \
    .dilations = (attrs)->dilations, .pads = (attrs)->pads

/* The rows for FV_WINDOW_ATTRS. The bounds keep all arithmetic on positions within 64 bits. */
#define UNDILATED_WINDOW_ROWS(attrs)                                                                                   \
    FV_ATTR(attrs, kernel_shape, .min = 1, .max = INT32_MAX, .doc = "Taps on each spatial axis"),                      \
        FV_ATTR(attrs, strides, .min = 1, .max = INT32_MAX, .doc = "Steps between windows"),                           \
        FV_ATTR(attrs, pads, .max = INT32_MAX, .doc = "Padding at the beginning of each axis, then at the ends")
#define WINDOW_ROWS(attrs)                                                                                             \
    UNDILATED_WINDOW_ROWS(attrs), FV_ATTR(attrs, dilations, .min = 1, .max = INT32_MAX, .doc = "Steps between taps"),  \
        FV_ATTR(attrs, auto_pad, FV_CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"),                            \
                .doc = "Padding chosen from the input's size")

static inline window_form window_form_of(const fv_node *node) {
    return ((const window_family *)fv_node_type(node)->family)->form(node);
}

/* Of the signal, and of the filters: FV_OHWI places them as FV_NHWC does. */
static inline int64_t channel_axis(int64_t layout, int64_t rank) { return layout == FV_NHWC ? rank - 1 : 1; }
static inline int64_t first_spatial_axis(int64_t layout) { return layout == FV_NHWC ? 1 : 2; }

/* Checks the node's attributes against the shapes of its signal and filters. */
fv_status fv_window_resolve(const fv_node *node, fv_window *window);
fv_shape fv_window_output_shape(const fv_window *window, int64_t layout);
double fv_window_taps(const fv_window *window);

/* `field` and `cover` on the batch and the spatial axes of input 0. */
void fv_window_field(const fv_node *node, const fv_region *output, fv_region *input);
void fv_window_cover(const fv_node *node, fv_region *output, fv_region *input, int64_t phase[]);

/* The attributes with which the node's type computes a tile. */
typedef struct tile_padding {
    int64_t rank, pads[2 * FV_MAX_RANK], output_padding[FV_MAX_RANK];
} tile_padding;

tile_padding fv_window_tile_padding(const fv_crop *crop);

/* Hooks for any convolution, whose inputs after the filters are shared or have a value for each, and for any pool. */
void fv_conv_field(const fv_node *node, const fv_region *output, fv_region inputs[]);
void fv_conv_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]);
double fv_conv_arithmetic(const fv_node *node);
int64_t fv_transposed_filter_axis(const fv_node *node);
int64_t fv_conv_tile_groups(const fv_crop *crop);
void fv_pool_field(const fv_node *node, const fv_region *output, fv_region inputs[]);
void fv_pool_cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]);
double fv_pool_arithmetic(const fv_node *node);

/* All but the name, the ports and the kernel of a pool that has fv_pool_attrs. */
window_form fv_pool_form(const fv_node *node);
fv_status fv_pool_infer(fv_node *node);
fv_status fv_pool_crop(const fv_crop *crop);
#define POOL_ROWS                                                                                                      \
    WINDOW_ROWS(fv_pool_attrs), FV_ATTR(fv_pool_attrs, ceil_mode, .max = 1, .doc = "Keep a last window that overhangs")
#define POOL_HOOKS                                                                                                     \
    .flags = FV_OP_WINDOW | FV_OP_POOL, .family = &(const window_family){fv_pool_form}, .infer = fv_pool_infer,        \
    .field = fv_pool_field, .cover = fv_pool_cover, .crop = fv_pool_crop, .arithmetic = fv_pool_arithmetic

/* A builder: transposes a tensor of known shape to `layout` from the other. */
fv_tensor *fv_move_channels(fv_graph *graph, fv_tensor *x, int64_t layout);

#define USE_TILE_PADDING(attrs, padding)                                                                               \
    ((attrs).auto_pad = FV_NOTSET, (attrs).pads = (fv_ints){2 * (padding).rank, (padding).pads})

#endif
