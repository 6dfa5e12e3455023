/* The steps that follow a detector's network. */
#include "tuned.h"

#define APPLY(op, attrs, ...) fv_apply(g, op, attrs, FV_INPUTS(__VA_ARGS__))

TUNED_SUITE(tuned_detect);

static fv_tensor *integer(int64_t value) { return fv_constant_ints(g, 1, &value); }
static fv_tensor *real(double value) { return fv_constant_scalar(g, FV_F32, value); }

Test(tuned_detect, top_k_keeps_equals_in_order) {
    static const int64_t wanted[] = {1, 5, 70, 400, 900};
    for (size_t i = 0; i < 2 * FV_COUNT(wanted); i++) {
        fv_tensor *x = input(FV_SHAPE(3, 900, 1 + (int64_t)i % 3));
        x = fv_mul(g, fv_clip(g, x, real(-0.9), real(0.9)),
                   fv_relu(g, input(FV_SHAPE(900, 1)))); /* zeros of both signs */
        fv_tensor *values = APPLY("TopK", FV_ATTRS(top_k, .axis = 1, .largest = i % 2), x, integer(wanted[i / 2]));
        fv_output(g, "indices", fv_node_output(fv_tensor_node(values), 1));
        check_within(values, "TopK", 0);
    }
}

Test(tuned_detect, suppression_and_masks) {
    static const double thresholds[] = {0.5, 0.1, 0, -1, 1, 0.3};
    for (size_t i = 0; i < FV_COUNT(thresholds); i++) {
        fv_tensor *scores = fv_clip(g, input(FV_SHAPE(2, 3, 150)), NULL, real(0.8));
        check(APPLY("NonMaxSuppression", FV_ATTRS(non_max_suppression, .center_point_box = i % 2),
                    input(FV_SHAPE(2, 150, 4)), scores, integer(i < 5 ? INT64_MAX : 9), real(thresholds[i]),
                    i % 3 ? real(-0.4) : NULL),
              "NonMaxSuppression");
    }
    check(APPLY("NonZero", NULL, input_of(FV_BOOL, FV_SHAPE(3, 1, 7, 5))), "NonZero");
    check(APPLY("NonZero", NULL, input_of(FV_BOOL, FV_SHAPE(4, 0))), "NonZero");
}

Test(tuned_detect, regions_of_any_size_and_place) {
    for (int64_t i = 0; i < 6; i++) {
        int64_t images[] = {0, 1, 1, 0, 1, 0, 0};
        fv_tensor *x = input(FV_SHAPE(2, (int64_t[]){1, 19, 70}[i % 3], 9, 12));
        check(APPLY("RoiAlign",
                    FV_ATTRS(roi_align, .coordinate_transformation_mode = i % 2, .sampling_ratio = i / 2 * i,
                             .output_height = 1 + i, .output_width = 3, .spatial_scale = 20),
                    x, input(FV_SHAPE(7, 4)), fv_constant_ints(g, FV_COUNT(images), images)),
              "RoiAlign");
    }
}

Test(tuned_detect, warps_of_images_and_volumes) {
    for (int i = 0; i < 8; i++) {
        fv_tensor *x = input(i < 4 ? FV_SHAPE(2, 3, 9, between(1, 20)) : FV_SHAPE(2, 3, 4, 5, 6));
        fv_tensor *grid = input(i < 4 ? FV_SHAPE(2, 7, 23, 2) : FV_SHAPE(2, 3, 5, 7, 3));
        check(APPLY("GridSample", FV_ATTRS(grid_sample, .padding_mode = i % 2, .align_corners = i / 2 % 2), x,
                    fv_mul(g, grid, scalar(1.6))),
              "GridSample");
    }
}
