/* Known answers and refusals of the spatial operators other than convolutions. */
#include "support/locality.h"

#include <math.h>

static fv_graph *g;
static void set_up(void) { g = fv_graph_create(); }
static void tear_down(void) { fv_graph_destroy(g); }
TestSuite(spatial, .init = set_up, .fini = tear_down);

static fv_tensor *row(int64_t count, const double values[]) {
    return literal(g, FV_F32, FV_SHAPE(1, 1, count), count, values);
}
static fv_tensor *list(int64_t count, const double values[]) {
    return literal(g, FV_F32, FV_SHAPE(count), count, values);
}
static fv_tensor *second(fv_tensor *y) { return fv_node_output(fv_tensor_node(y), 1); }
static void assert_row(fv_tensor *y, int64_t count, const double values[]) {
    assert_elements(g, y, FV_SHAPE(1, 1, count), count, values);
}
static void assert_list(fv_tensor *y, int64_t count, const double values[]) {
    assert_elements(g, y, FV_SHAPE(count), count, values);
}

/* ---- Pools ---- */

Test(spatial, average_counts_declared_pads_but_not_the_overhang) {
    fv_tensor *x = row(ELEMENTS(3, 6, 9, 12));
#define OVERHANGING .kernel_shape = FV_INTS(3), .strides = FV_INTS(2), .pads = FV_INTS(1, 1), .ceil_mode = 1
    assert_row(fv_average_pool(g, x, FV_ATTRS(pool, OVERHANGING, .count_include_pad = 1)), ELEMENTS(3, 9, 6));
    assert_row(fv_average_pool(g, x, FV_ATTRS(pool, OVERHANGING)), ELEMENTS(4.5, 9, 12));
}

Test(spatial, ceil_mode_drops_a_window_that_starts_in_the_trailing_pad) {
    const fv_pool_attrs *attrs =
        FV_ATTRS(pool, .kernel_shape = FV_INTS(2), .strides = FV_INTS(2), .pads = FV_INTS(1, 1), .ceil_mode = 1);
    assert_row(fv_max_pool(g, row(ELEMENTS(1, 2, 3)), attrs), ELEMENTS(1, 3));
}

Test(spatial, max_pads_with_minus_infinity_and_passes_nan_on) {
    const fv_pool_attrs *attrs = FV_ATTRS(pool, .kernel_shape = FV_INTS(2), .pads = FV_INTS(2, 1));
    fv_tensor *y = fv_max_pool(g, row(ELEMENTS(-5, -5, NAN, -7)), attrs);
    assert_row(y, ELEMENTS(-INFINITY, -5, -5, NAN, NAN, -7));
    assert_row(second(y), ELEMENTS(-1, 0, 0, 2, 2, 3));
    assert_row(fv_max_pool(g, literal(g, FV_I8, FV_SHAPE(1, 1, 1), ELEMENTS(-5)), attrs), ELEMENTS(-128, -5, -5));
}

Test(spatial, max_indices_count_across_channels_and_unpool) {
    fv_tensor *x = literal(g, FV_F32, FV_SHAPE(1, 2, 2, 2), ELEMENTS(0, 9, 0, 0, 0, 0, 8, 0));
    const fv_pool_attrs *attrs = FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2));
    fv_tensor *y = fv_max_pool(g, x, attrs);
    assert_elements(g, second(y), FV_SHAPE(1, 2, 1, 1), ELEMENTS(1, 6));
    assert_elements(g, second(fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .storage_order = 1))),
                    FV_SHAPE(1, 2, 1, 1), ELEMENTS(2, 5));
    assert_elements(g, fv_apply(g, "MaxUnpool", attrs, FV_INPUTS(y, second(y))), FV_SHAPE(1, 2, 2, 2),
                    ELEMENTS(0, 9, 0, 0, 0, 0, 8, 0));
    assert_elements(g, fv_apply(g, "MaxUnpool", attrs, FV_INPUTS(y, second(y), int_literal(g, 1, 2, 1, 4))),
                    FV_SHAPE(1, 2, 1, 4), ELEMENTS(0, 9, 0, 0, 0, 0, 8, 0));
    assert_rejected(g, fv_apply(g, "MaxUnpool", attrs, FV_INPUTS(y, second(y), int_literal(g, 1, 2, 1, 2))),
                    "index 6 is out of range");
}

Test(spatial, norms_and_global_pools) {
    fv_tensor *x = row(ELEMENTS(3, -4, 5));
    assert_row(fv_apply(g, "LpPool", FV_ATTRS(pool, .kernel_shape = FV_INTS(2)), FV_INPUTS(x)), ELEMENTS(5, sqrt(41)));
    assert_row(fv_apply(g, "GlobalLpPool", FV_ATTRS(pool, .p = 1), FV_INPUTS(x)), ELEMENTS(12));
    assert_row(fv_apply(g, "GlobalLpPool", FV_ATTRS(pool, .p = 3), FV_INPUTS(x)), ELEMENTS(6));
    assert_row(fv_global_average_pool(g, x), ELEMENTS(4.0 / 3));
    assert_row(fv_global_max_pool(g, x), ELEMENTS(5));
    assert_rejected(g, fv_max_pool(g, x, NULL), "'kernel_shape' is required");
    assert_rejected(g, fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(4))), "the kernel spans 4");
    assert_rejected(g, fv_global_max_pool(g, list(ELEMENTS(1, 2))), "spatial axis");
}

/* ---- Pad ---- */

#define PAD(how, before, after) fv_pad(g, x, FV_AXES(before, after), FV_ATTRS(pad, .mode = FV_PAD_##how))

Test(spatial, pad_modes) {
    fv_tensor *x = list(ELEMENTS(1, 2, 3));
    assert_list(PAD(REFLECT, 5, 1), ELEMENTS(2, 1, 2, 3, 2, 1, 2, 3, 2));
    assert_list(PAD(WRAP, 4, 1), ELEMENTS(3, 1, 2, 3, 1, 2, 3, 1));
    assert_list(PAD(EDGE, 2, -1), ELEMENTS(1, 1, 1, 2));
    assert_list(PAD(WRAP, -1, 3), ELEMENTS(2, 3, 2, 3, 2));
    assert_list(PAD(CONSTANT, -4, 3), ELEMENTS(0, 0));
    fv_tensor *value = fv_constant_scalar(g, FV_F32, 9);
    assert_list(fv_apply(g, "Pad", NULL, FV_INPUTS(x, int_literal(g, 1, 0), value, int_literal(g, -1))),
                ELEMENTS(9, 1, 2, 3));
    assert_rejected(g, PAD(CONSTANT, -2, -2), "do not suit axis 0");
    assert_rejected(g, PAD(CONSTANT, INT64_MAX, INT64_MAX), "do not suit axis 0");
    assert_rejected(g, PAD(EDGE, -3, 1), "no element to pad with");
    assert_rejected(g, fv_pad(g, x, FV_AXES(1), NULL), "1 pads for 1 axes");
}

/* ---- Resize ---- */

#define SCALED(scale, ...) fv_resize(g, x, &(fv_floats)FV_FLOATS(scale), FV_ATTRS(resize, __VA_ARGS__))

Test(spatial, resize_coordinates) {
    fv_tensor *x = list(ELEMENTS(0, 12));
    assert_list(SCALED(2, .mode = FV_LINEAR), ELEMENTS(0, 3, 9, 12));
    assert_list(SCALED(2, .mode = FV_LINEAR, .coordinate_transformation_mode = FV_ALIGN_CORNERS),
                ELEMENTS(0, 4, 8, 12));
    assert_list(SCALED(2, .mode = FV_LINEAR, .coordinate_transformation_mode = FV_ASYMMETRIC), ELEMENTS(0, 6, 12, 12));
    assert_list(SCALED(2, .mode = FV_CUBIC), ELEMENTS(-1.265625, 2.71875, 9.28125, 13.265625));
    assert_list(SCALED(2, .coordinate_transformation_mode = FV_ASYMMETRIC), ELEMENTS(0, 0, 12, 12));
    assert_list(SCALED(2, .coordinate_transformation_mode = FV_ASYMMETRIC, .nearest_mode = FV_ROUND_PREFER_CEIL),
                ELEMENTS(0, 12, 12, 12));
    const fv_resize_attrs *cropping = FV_ATTRS(
        resize, .mode = FV_LINEAR, .coordinate_transformation_mode = FV_TF_CROP_AND_RESIZE, .extrapolation_value = -1);
    assert_list(fv_apply(g, "Resize", cropping, FV_INPUTS(x, list(ELEMENTS(0.5, 1.5)), NULL, int_literal(g, 3))),
                ELEMENTS(6, 12, -1));
}

Test(spatial, resize_shrinks) {
    fv_tensor *x = list(ELEMENTS(0, 8, 16, 32));
    /* The corners are those of the whole-number output. */
    assert_list(SCALED(0.6F, .mode = FV_LINEAR, .coordinate_transformation_mode = FV_ALIGN_CORNERS), ELEMENTS(0, 32));
    assert_list(SCALED(0.5F, .mode = FV_LINEAR, .antialias = 1), ELEMENTS(5, 23));
    x = counting(g, FV_I32, FV_SHAPE(10));
    assert_list(SCALED(0.7F, .mode = FV_NEAREST), ELEMENTS(0, 2, 3, 4, 6, 7, 9));
}

Test(spatial, resized_integers_round_and_saturate) {
    fv_tensor *x = literal(g, FV_U8, FV_SHAPE(2), ELEMENTS(0, 255));
    assert_list(SCALED(2, .mode = FV_CUBIC), ELEMENTS(0, 58, 197, 255));
}

Test(spatial, invalid_resizes_are_refused) {
    fv_tensor *x = list(ELEMENTS(1, 2));
    assert_rejected(g, SCALED(0, .mode = FV_LINEAR), "a scale of 0");
    assert_rejected(g, SCALED(NAN, .mode = FV_LINEAR), "out of range");
    assert_rejected(g, SCALED(1e30F, .mode = FV_LINEAR), "out of range");
    assert_rejected(g, SCALED(2, .axes = FV_INTS(1)), "axis");
    assert_rejected(g, SCALED(2, .coordinate_transformation_mode = FV_TF_CROP_AND_RESIZE), "'roi'");
    assert_rejected(g, fv_resize(g, x, &(fv_floats)FV_FLOATS(2, 2), NULL), "2 scales for 1 axes");
    assert_rejected(g, fv_apply(g, "Resize", NULL, FV_INPUTS(x)), "exactly one");
    assert_rejected(g, fv_apply(g, "Resize", NULL, FV_INPUTS(x, NULL, NULL, int_literal(g, -1))), "cannot become -1");
}

/* ---- Blocks ---- */

Test(spatial, block_orders) {
    fv_tensor *x = counting(g, FV_I16, FV_SHAPE(1, 8, 1, 1));
    fv_tensor *dcr = fv_depth_to_space(g, x, FV_ATTRS(depth_to_space, .blocksize = 2));
    assert_elements(g, dcr, FV_SHAPE(1, 2, 2, 2), ELEMENTS(0, 2, 4, 6, 1, 3, 5, 7));
    assert_elements(g, fv_depth_to_space(g, x, FV_ATTRS(depth_to_space, .blocksize = 2, .mode = FV_CRD)),
                    FV_SHAPE(1, 2, 2, 2), ELEMENTS(0, 1, 2, 3, 4, 5, 6, 7));
    assert_elements(g, fv_space_to_depth(g, dcr, FV_ATTRS(space_to_depth, .blocksize = 2)), FV_SHAPE(1, 8, 1, 1),
                    ELEMENTS(0, 1, 2, 3, 4, 5, 6, 7));
    assert_rejected(g, fv_depth_to_space(g, x, FV_ATTRS(depth_to_space, .blocksize = 3)), "8 channels");
    assert_rejected(g, fv_space_to_depth(g, x, FV_ATTRS(space_to_depth, .blocksize = 2)), "does not divide");
    assert_rejected(g, fv_space_to_depth(g, x, NULL), "blocksize");
}

/* ---- Sampling and detection ---- */

#define SAMPLED(...) fv_apply(g, "GridSample", FV_ATTRS(grid_sample, __VA_ARGS__), FV_INPUTS(x, grid))

Test(spatial, grid_sample_borders) {
    fv_tensor *x = row(ELEMENTS(4, 8)), *grid = literal(g, FV_F32, FV_SHAPE(1, 4, 1), ELEMENTS(-1, 0, 2.5, 1e30));
    assert_row(SAMPLED(.mode = FV_LINEAR), ELEMENTS(2, 6, 0, 0));
    assert_row(SAMPLED(.padding_mode = FV_SAMPLE_BORDER), ELEMENTS(4, 6, 8, 8));
    grid = literal(g, FV_F32, FV_SHAPE(1, 3, 1), ELEMENTS(-1, 0, 2.5));
    assert_row(SAMPLED(.padding_mode = FV_SAMPLE_REFLECTION), ELEMENTS(4, 6, 4));
    assert_row(SAMPLED(.padding_mode = FV_SAMPLE_REFLECTION, .align_corners = 1), ELEMENTS(4, 6, 5));
    grid = counting(g, FV_F32, FV_SHAPE(1, 3, 2));
    assert_rejected(g, SAMPLED(.mode = FV_LINEAR), "cannot sample");
}

Test(spatial, an_affine_grid_can_transpose) {
    fv_tensor *x = counting(g, FV_F32, FV_SHAPE(1, 1, 2, 3)),
              *theta = literal(g, FV_F32, FV_SHAPE(1, 2, 3), ELEMENTS(0, 1, 0, 1, 0, 0));
    fv_tensor *grid = fv_apply(g, "AffineGrid", NULL, FV_INPUTS(theta, int_literal(g, 1, 1, 3, 2)));
    assert_elements(g, SAMPLED(.mode = FV_LINEAR), FV_SHAPE(1, 1, 3, 2), ELEMENTS(0, 3, 1, 4, 2, 5));
    assert_rejected(g, fv_apply(g, "AffineGrid", NULL, FV_INPUTS(theta, int_literal(g, 2, 1, 3, 2))), "do not suit");
}

Test(spatial, roi_align_averages_bins_and_checks_regions) {
    fv_tensor *x = counting(g, FV_F32, FV_SHAPE(2, 1, 2, 4)),
              *rois = literal(g, FV_F32, FV_SHAPE(1, 4), ELEMENTS(0, 0, 4, 2));
    const fv_roi_align_attrs *attrs = FV_ATTRS(roi_align, .output_width = 2);
    assert_elements(g, fv_apply(g, "RoiAlign", attrs, FV_INPUTS(x, rois, int_literal(g, 1))), FV_SHAPE(1, 1, 1, 2),
                    ELEMENTS(10.5, 12.5));
    assert_rejected(g, fv_apply(g, "RoiAlign", attrs, FV_INPUTS(x, rois, int_literal(g, 2))), "batch index 2");
    rois = literal(g, FV_F32, FV_SHAPE(1, 4), ELEMENTS(0, 0, NAN, 2));
    assert_rejected(g, fv_apply(g, "RoiAlign", attrs, FV_INPUTS(x, rois, int_literal(g, 0))), "not finite");
}

Test(spatial, suppression_keeps_the_best_of_overlapping_boxes) {
    fv_tensor *boxes = literal(g, FV_F32, FV_SHAPE(1, 3, 4), ELEMENTS(0, 0, 1, 1, 1, 1.1, 0, 0.1, 5, 5, 6, 6));
    fv_tensor *scores = literal(g, FV_F32, FV_SHAPE(1, 2, 3), ELEMENTS(0.5, 0.9, 0.4, 0.8, NAN, 0.1));
    fv_tensor *y =
        fv_apply(g, "NonMaxSuppression", NULL,
                 FV_INPUTS(boxes, scores, int_literal(g, INT64_MAX), list(ELEMENTS(0.5)), list(ELEMENTS(0.2))));
    assert_elements(g, y, FV_SHAPE(3, 3), ELEMENTS(0, 0, 1, 0, 0, 2, 0, 1, 0));
    assert_elements(g, fv_apply(g, "NonMaxSuppression", NULL, FV_INPUTS(boxes, scores)), FV_SHAPE(0, 3), 0, NULL);
    assert_rejected(g, fv_apply(g, "NonMaxSuppression", NULL, FV_INPUTS(boxes, boxes)), "NxCxB");
}
