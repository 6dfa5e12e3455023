/* MaxRoiPool. A row of `rois` is the index of an image, and the left, top, right and bottom pixels of a region. */
#include "ops/shape/common.h"

#include <fovea/ops/spatial.h>

enum { IMAGE, ROIS };

static fv_status infer(fv_node *node) {
    const fv_ints *bins = &((const fv_max_roi_pool_attrs *)fv_node_attrs(node))->pooled_shape;
    const fv_shape *x = fv_input_shape(node, IMAGE), *rois = fv_input_shape(node, ROIS);
    FV_REQUIRE(x->rank == 4 && rois->rank == 2 && rois->dims[1] == 5, "X of %s and rois of %s are not NxCxHxW and Rx5",
               fv_shape_text(x).text, fv_shape_text(rois).text);
    FV_REQUIRE(bins->count == 2, "pooled_shape must be a height and a width");
    return fv_set_output(node, 0, fv_input_dtype(node, IMAGE),
                         FV_SHAPE(rois->dims[0], x->dims[1], bins->values[0], bins->values[1]));
}

/* Each region is taken to be as large as the image. */
static double arithmetic(const fv_node *node) {
    const fv_shape *x = fv_input_shape(node, IMAGE), *y = fv_output_shape(node, 0);
    return (double)fv_shape_product(y, 0, 2) * (double)(x->dims[2] + y->dims[2]) * (double)(x->dims[3] + y->dims[3]);
}

static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[ROIS].spans[0] = output->spans[0];
    inputs[IMAGE].spans[1] = output->spans[1];
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the hook's signature */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    for (int64_t i = 2; i < output->rank; i++) output->spans[i] = (fv_span){0, fv_output_shape(node, 0)->dims[i]};
    field(node, output, inputs);
}

static const fv_attr attributes[] = {
    FV_ATTR(fv_max_roi_pool_attrs, pooled_shape, .required = true, .min = 1, .doc = "Rows and columns of bins"),
    FV_ATTR(fv_max_roi_pool_attrs, spatial_scale, .doc = "Turns the regions' coordinates into the input's"),
};

/* clang-format off */
OPERATORS(roi_pool,
    {.name = "MaxRoiPool", .doc = "The largest pixel in each bin of each region of interest",
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"rois", FV_PORT_LIKE_FIRST}), .outputs = FV_PORTS({"Y"}),
     FV_ATTR_TABLE(attributes, max_roi_pool), .infer = infer, .field = field, .cover = cover, .crop = fv_crop_aligned,
     .arithmetic = arithmetic});
/* clang-format on */
