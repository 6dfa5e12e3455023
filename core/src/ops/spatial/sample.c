/* Operators that sample an image at given coordinates, and the suppression of overlapping boxes. */
#include "ops/math/common.h"
#include "ops/shape/common.h"
#include "ops/shape/sift.h"
#include <fovea/ops/spatial.h>
#include <math.h>

/* ---- GridSample and AffineGrid ---- */

enum { IMAGE, GRID };

static fv_status infer_grid_sample(fv_node *node) {
    const fv_shape *x = fv_input_shape(node, IMAGE), *grid = fv_input_shape(node, GRID);
    FV_REQUIRE(x->rank >= 3 && grid->rank == x->rank && grid->dims[0] == x->dims[0] &&
                   grid->dims[grid->rank - 1] == x->rank - 2 && fv_shape_product(x, 2, x->rank),
               "a grid of %s cannot sample an input of %s", fv_shape_text(grid).text, fv_shape_text(x).text);
    fv_shape shape = {2, {x->dims[0], x->dims[1]}};
    FV_TRY(fv_append_axes(&shape, grid, 1, grid->rank - 1));
    return fv_set_output(node, 0, fv_input_dtype(node, IMAGE), &shape);
}

static void field_grid_sample(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[IMAGE].spans[0] = inputs[GRID].spans[0] = output->spans[0];
    inputs[IMAGE].spans[1] = output->spans[1];
    for (int64_t i = 2; i < output->rank; i++) inputs[GRID].spans[i - 1] = output->spans[i];
}

static double arithmetic_grid_sample(const fv_node *node) {
    const fv_shape *y = fv_output_shape(node, 0);
    const int64_t mode = ((const fv_grid_sample_attrs *)fv_node_attrs(node))->mode;
    const double taps = mode == FV_CUBIC ? 4 : mode == FV_LINEAR ? 2 : 1;
    return 2 * pow(taps, (double)(y->rank - 2)) * (double)fv_shape_count(y);
}

static fv_status infer_affine_grid(fv_node *node) {
    const fv_shape *theta = fv_input_shape(node, 0);
    fv_shape size;
    FV_TRY(fv_static_shape(node, 1, &size));
    const int64_t axes = size.rank - 2;
    FV_REQUIRE(axes > 0 && fv_shape_equal(theta, FV_SHAPE(size.dims[0], axes, axes + 1)),
               "matrices of %s do not suit a size of %s", fv_shape_text(theta).text, fv_shape_text(&size).text);
    fv_shape shape = {1, {size.dims[0]}};
    FV_TRY(fv_append_axes(&shape, &size, 2, size.rank));
    FV_TRY(fv_append_axes(&shape, theta, 1, 2));
    return fv_set_output(node, 0, fv_input_dtype(node, 0), &shape);
}

/* The coordinates from -1 to 1 of the pixels along an axis. */
static fv_tensor *positions(fv_graph *graph, int64_t extent, int64_t trailing, bool align_corners) {
    const double step = 2 / (double)fv_max(extent - align_corners, 1);
    fv_tensor *index = fv_cast(graph, fv_count_along(graph, extent, trailing), FV_F64);
    return fv_with_scalar(graph, "Add", fv_with_scalar(graph, "Mul", index, step), align_corners ? -1 : step / 2 - 1);
}

static fv_status expand_affine_grid(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                    fv_tensor *outputs[]) {
    const bool align_corners = ((const fv_affine_grid_attrs *)fv_node_attrs(node))->align_corners;
    const fv_shape *grid = fv_output_shape(node, 0);
    const fv_dtype dtype = fv_output_dtype(node, 0);
    const int64_t axes = grid->rank - 2;
    const fv_shape column = fv_reduced_shape(grid, fv_axes_from(1, axes + 1), true);
    fv_tensor *theta = fv_as(graph, inputs[0], fv_sum_dtype(dtype));
    fv_tensor *sum = fv_reshape(graph, fv_slice(graph, theta, 2, axes, axes + 1, 1), &column);
    for (int64_t i = 0; i < axes; i++) {
        fv_tensor *along =
            fv_as(graph, positions(graph, grid->dims[axes - i], i + 1, align_corners), fv_sum_dtype(dtype));
        sum = fv_add(graph, sum,
                     fv_mul(graph, fv_reshape(graph, fv_slice(graph, theta, 2, i, i + 1, 1), &column), along));
    }
    return built(graph, fv_as(graph, sum, dtype), outputs);
}

/* ---- RoiAlign ---- */

enum { ROIS = 1, BATCH_INDICES };

static fv_status infer_roi_align(fv_node *node) {
    const fv_roi_align_attrs *attrs = fv_node_attrs(node);
    const fv_shape *x = fv_input_shape(node, IMAGE), *rois = fv_input_shape(node, ROIS);
    const fv_shape *indices = fv_input_shape(node, BATCH_INDICES);
    FV_REQUIRE(x->rank == 4 && x->dims[2] && x->dims[3], "an input of %s is not a batch of images",
               fv_shape_text(x).text);
    FV_REQUIRE(indices->rank == 1 && fv_shape_equal(rois, FV_SHAPE(indices->dims[0], 4)),
               "regions of %s and batch indices of %s are not Rx4 and R", fv_shape_text(rois).text,
               fv_shape_text(indices).text);
    return fv_set_output(node, 0, fv_input_dtype(node, IMAGE),
                         FV_SHAPE(rois->dims[0], x->dims[1], attrs->output_height, attrs->output_width));
}

/* Where the regions decide the number of samples, each is taken to be as large as the image. */
static double arithmetic_roi_align(const fv_node *node) {
    const double ratio = (double)((const fv_roi_align_attrs *)fv_node_attrs(node))->sampling_ratio;
    const fv_shape *x = fv_input_shape(node, IMAGE), *y = fv_output_shape(node, 0);
    const double bins = (double)fv_shape_product(y, 2, 4);
    const double samples = ratio > 0 ? ratio * ratio * bins : fmax((double)fv_shape_product(x, 2, 4), bins);
    return 8 * samples * (double)fv_shape_product(y, 0, 2);
}

static void field_roi_align(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    (void)node;
    inputs[ROIS].spans[0] = inputs[BATCH_INDICES].spans[0] = output->spans[0];
    inputs[IMAGE].spans[1] = output->spans[1];
}

static void cover_roi_align(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    (void)phase;
    for (int64_t i = 2; i < output->rank; i++) output->spans[i] = (fv_span){0, fv_output_shape(node, 0)->dims[i]};
    field_roi_align(node, output, inputs);
}

/* ---- NonMaxSuppression ---- */

enum { BOXES, SCORES, MOST_PER_CLASS, IOU_THRESHOLD, SCORE_THRESHOLD };

static fv_status infer_suppression(fv_node *node) {
    const fv_shape *boxes = fv_input_shape(node, 0), *scores = fv_input_shape(node, 1);
    FV_REQUIRE(scores->rank == 3 && fv_shape_equal(boxes, FV_SHAPE(scores->dims[0], scores->dims[2], 4)),
               "boxes of %s and scores of %s are not NxBx4 and NxCxB", fv_shape_text(boxes).text,
               fv_shape_text(scores).text);
    for (int port = 2; port < fv_node_input_count(node); port++) FV_TRY(fv_require_single(node, port));
    return fv_set_output(node, 0, FV_I64, NULL);
}

static fv_tensor *scalar_or(fv_graph *graph, fv_tensor *given, fv_dtype dtype, double absent) {
    return given ? fv_shaped(graph, given, FV_SCALAR) : fv_constant_scalar(graph, dtype, absent);
}

/* Marks the survivors among the boxes in order of score, which leaves only their number unknown. */
static fv_status expand_suppression(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[],
                                    fv_tensor *outputs[]) {
    const fv_shape *shape = fv_input_shape(node, SCORES);
    fv_tensor *sorted[2];
    fv_top_k_of(graph, inputs[SCORES], fv_constant_ints(graph, 1, &shape->dims[2]), true, sorted);
    fv_tensor *candidates = fv_greater(graph, sorted[0], scalar_or(graph, inputs[SCORE_THRESHOLD], FV_F32, -INFINITY));
    fv_tensor *alive = fv_apply(graph, "part.Survivors", fv_node_attrs(node),
                                FV_INPUTS(inputs[BOXES], sorted[1], candidates, inputs[IOU_THRESHOLD]));
    fv_tensor *ranks = fv_apply(graph, "CumSum", FV_ATTRS(cum_sum, .exclusive = true),
                                FV_INPUTS(fv_cast(graph, alive, FV_I64), fv_constant_scalar(graph, FV_I64, 2)));
    fv_tensor *early = fv_less(graph, ranks, scalar_or(graph, inputs[MOST_PER_CLASS], FV_I64, 0));
    fv_tensor *kept = fv_places_of(graph, fv_apply(graph, "And", NULL, FV_INPUTS(alive, early)));
    fv_tensor *rows =
        fv_mul(graph, fv_with_integer(graph, "Div", kept, shape->dims[2]), fv_constant_ints(graph, 1, &shape->dims[2]));
    fv_tensor *boxes = fv_gather(graph, fv_reshape(graph, sorted[1], FV_SHAPE(fv_shape_count(shape))), kept, 0);
    return built(graph, fv_transpose(graph, fv_coordinates_of(graph, fv_add(graph, rows, boxes), shape), NULL),
                 outputs);
}

static fv_status infer_survivors(fv_node *node) { return fv_set_output(node, 0, FV_BOOL, fv_input_shape(node, 1)); }

#define CORNERS_ROW(attrs) FV_ATTR(attrs, align_corners, .max = 1, .doc = "-1 and 1 are the centres of corner pixels")

static const fv_attr grid_sample_attrs[] = {
    FV_ATTR(fv_grid_sample_attrs, mode, FV_CHOICES("nearest", "linear", "cubic"), .doc = "The interpolation"),
    FV_ATTR(fv_grid_sample_attrs, padding_mode, FV_CHOICES("zeros", "border", "reflection"),
            .doc = "What lies outside the input"),
    CORNERS_ROW(fv_grid_sample_attrs),
};

static const fv_attr affine_grid_attrs[] = {CORNERS_ROW(fv_affine_grid_attrs)};

static const fv_attr roi_align_attrs[] = {
    FV_ATTR(fv_roi_align_attrs, mode, FV_CHOICES("avg", "max"), .doc = "How the samples of a bin combine"),
    FV_ATTR(fv_roi_align_attrs, coordinate_transformation_mode, FV_CHOICES("half_pixel", "output_half_pixel"),
            .doc = "half_pixel moves regions by -0.5"),
    FV_ATTR(fv_roi_align_attrs, output_height, .min = 1, .doc = "Rows of bins"),
    FV_ATTR(fv_roi_align_attrs, output_width, .min = 1, .doc = "Columns of bins"),
    FV_ATTR(fv_roi_align_attrs, sampling_ratio,
            .doc = "Samples along each edge of a bin; if not positive, one a pixel"),
    FV_ATTR(fv_roi_align_attrs, spatial_scale, .doc = "Turns the regions' coordinates into the input's"),
};

static const fv_attr suppression_attrs[] = {
    FV_ATTR(fv_non_max_suppression_attrs, center_point_box, .max = 1,
            .doc = "A box is a centre and a size, rather than two corners"),
};

/* clang-format off */
OPERATORS(sample,
    {.name = "GridSample", .doc = "Interpolates the input at each point of a grid",
     .inputs = FV_PORTS({"X", 0, FV_ALL_TYPES}, {"grid", 0, FV_FLOAT_TYPES}), .outputs = FV_PORTS({"Y"}),
     FV_ATTR_TABLE(grid_sample_attrs, grid_sample),
     .infer = infer_grid_sample, .field = field_grid_sample, .crop = fv_crop_aligned,
     .arithmetic = arithmetic_grid_sample},
    {.name = "AffineGrid", .doc = "The grid with which GridSample applies affine maps",
     .inputs = FV_PORTS({"theta", 0, FV_FLOAT_TYPES}, {"size", FV_PORT_STATIC, INDEX_TYPES}),
     .outputs = FV_PORTS({"grid"}), FV_ATTR_TABLE(affine_grid_attrs, affine_grid), .infer = infer_affine_grid,
     .expand = expand_affine_grid},
    {.name = "RoiAlign", .doc = "Pools each region of interest into a fixed number of bins",
     .inputs = FV_PORTS({"X", 0, FV_FLOAT_TYPES}, {"rois", FV_PORT_LIKE_FIRST}, {"batch_indices", 0, FV_TYPE(FV_I64)}),
     .outputs = FV_PORTS({"Y"}), FV_ATTR_TABLE(roi_align_attrs, roi_align),
     .infer = infer_roi_align, .field = field_roi_align, .cover = cover_roi_align, .crop = fv_crop_aligned,
     .arithmetic = arithmetic_roi_align},
    {.name = "NonMaxSuppression", .doc = "The boxes that overlap no better one",
     .inputs = FV_PORTS({"boxes", 0, FV_TYPE(FV_F32)}, {"scores", FV_PORT_LIKE_FIRST},
                        {"max_output_boxes_per_class", FV_PORT_OPTIONAL, FV_TYPE(FV_I64)},
                        {"iou_threshold", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST},
                        {"score_threshold", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}),
     .outputs = FV_PORTS({"selected_indices"}), FV_ATTR_TABLE(suppression_attrs, non_max_suppression),
     .flags = FV_OP_DYNAMIC, .infer = infer_suppression, .expand = expand_suppression},
    {.name = "part.Survivors", .doc = "Which candidates, taken in the given order, overlap no earlier survivor",
     .inputs = FV_PORTS({"boxes", 0, FV_TYPE(FV_F32)}, {"order"}, {"candidates"},
                        {"iou_threshold", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}),
     .outputs = FV_PORTS({"survivors"}), FV_ATTR_TABLE(suppression_attrs, non_max_suppression),
     .flags = FV_OP_PRIVATE, .infer = infer_survivors});
/* clang-format on */
