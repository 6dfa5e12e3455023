#include "core/lower/asking.h"
#include "support/support.h"

#include <fovea/platform.h>
#include <stdlib.h>
#include <unistd.h>

static fv_graph *g;
static fv_plan *plan;
static uint64_t seed = 1;

static void set_up(void) { g = fv_graph_create(); }

static void tear_down(void) {
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

TestSuite(budgets, .init = set_up, .fini = tear_down);

static void start_again(void) {
    tear_down();
    plan = NULL;
    set_up();
}

static fv_tensor *chain(fv_tensor *y, int layers, int64_t channels) {
    for (int i = 0; i < layers; i++)
        y = fv_relu(g,
                    fv_conv(g, y, channels, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
    return y;
}

static void finish(fv_tensor *y) {
    fv_output(g, "y", y);
    randomize_weights(g, &seed);
}

static fv_status prepare(const fv_options *options) {
    fv_plan_destroy(plan);
    FV_TRY(fv_compile(g, options, &plan));
    return fv_plan_prepare(plan);
}

Test(budgets, a_deep_chain_is_swept_with_nothing_computed_twice) {
    finish(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 16, 2048, 2048)), 100, 16));
    assert_ok(prepare(FV_OPTIONS(.memory = 64 << 20, .threads = 2)));
    const fv_report *report = fv_plan_report(plan);
    cr_assert(report->stages == 1 && !report->disk_bytes && report->peak_bytes <= 64 << 20);
    cr_assert(report->recompute < 1 + 1e-9, "%g", report->recompute);
}

Test(budgets, spills_leave_no_file_and_need_a_folder) {
    char folder[32];
    snprintf(folder, sizeof folder, "spill-%d", (int)getpid());
    assert_ok(fv_make_folders(folder, true));
    finish(chain(fv_instance_norm(g, chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 4, 120, 110)), 12, 4), NULL), 12, 4));
    assert_ok(prepare(FV_OPTIONS(.memory = 64 << 10, .spill_folder = folder)));
    cr_assert_gt(fv_plan_report(plan)->disk_bytes, 0);
    assert_matches_reference(g, FV_OPTIONS(.memory = 64 << 10, .spill_folder = folder), 1e-4);
    cr_assert_eq(rmdir(folder), 0);
    assert_refused(prepare(FV_OPTIONS(.memory = 64 << 10, .spill_folder = folder)), folder);
}

Test(budgets, too_little_disk_is_refused_before_any_work) {
    finish(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 4, 1 << 21, 1 << 21)), 40, 4));
    assert_refused(prepare(FV_OPTIONS(.memory = 256 << 10, .backend = "reference")), "temporary files need");
}

Test(budgets, a_refusal_names_the_least_that_does) {
    finish(fv_fc(
        g, fv_flatten(g, fv_global_average_pool(g, chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 3, 20, 20)), 3, 48)), 1),
        10, FV_FC_BIAS));
    assert_refused(prepare(FV_OPTIONS(.memory = 100)), "the least that would do is ");
    const uint64_t least = strtoull(strstr(fv_last_error(), "would do is ") + strlen("would do is "), NULL, 10) << 10;
    assert_ok(prepare(FV_OPTIONS(.memory = least)));
    cr_assert_leq(fv_plan_report(plan)->peak_bytes, least);
    assert_matches_reference(g, FV_OPTIONS(.memory = least), 1e-4);
    assert_refused(prepare(FV_OPTIONS(.memory = least / 5 * 4)), "too small");
}

/* The cpu backend joins the two sources of the smallest boxes by a copy, so larger ones take less. */
Test(budgets, nothing_much_below_the_least_is_accepted) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 128, 32, 32));
    finish(chain(fv_concat(g, 1, FV_INPUTS(chain(x, 1, 128), chain(x, 1, 128))), 1, 128));
    assert_refused(prepare(FV_OPTIONS(.memory = 100)), "the least that would do is ");
    const uint64_t least = strtoull(strstr(fv_last_error(), "would do is ") + strlen("would do is "), NULL, 10) << 10;
    assert_refused(prepare(FV_OPTIONS(.memory = least / 5 * 4)), "too small");
    for (uint64_t memory = least; memory < 3 * least; memory += least / 7)
        assert_ok(prepare(FV_OPTIONS(.memory = memory)));
}

Test(budgets, a_statistic_is_merged_over_any_number_of_strips) {
    finish(fv_global_average_pool(g, fv_relu(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 1 << 17, 1 << 17)))));
    assert_ok(prepare(FV_OPTIONS(.memory = 256 << 10)));
    cr_assert_gt(fv_plan_stage(plan, 0)->strips, 1 << 17);
    assert_refused(prepare(FV_OPTIONS(.memory = 1)), "the least that would do is ");
}

/* In either order of its channels, one row of the output needs only a part of the last layer's weights. */
Test(budgets, an_upscaler_is_swept_through_its_depth_to_space) {
    fv_tensor *y = chain(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 512, 96)), 6, 16), 1, 9);
    finish(fv_apply(g, "DepthToSpace", FV_ATTRS(depth_to_space, .blocksize = 3), FV_INPUTS(y)));
    const fv_options *options = FV_OPTIONS(.memory = 256 << 10, .threads = 1);
    assert_matches_reference(g, options, 1e-4);
    assert_ok(prepare(options));
    const fv_report *report = fv_plan_report(plan);
    cr_assert(!report->disk_bytes && report->recompute < 1 + 1e-9, "%g", report->recompute);
}

/* A SiLU and a squeeze-excite, as a quantiser leaves them. */
Test(budgets, bands_go_from_bytes_to_bytes) {
    fv_tensor *x = round_trip(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 3, 96, 80)), 1.0 / 64);
    x = round_trip(g, fv_conv_with(g, x, byte_weights(g, &seed, FV_SHAPE(32, 3, 3, 3)), NULL, NULL), 1.0 / 16);
    x = round_trip(g, fv_mul(g, x, round_trip(g, fv_sigmoid(g, x), 1.0 / 128)), 1.0 / 16);
    x = round_trip(g, fv_mul(g, x, round_trip(g, fv_global_average_pool(g, x), 1.0 / 64)), 1.0 / 16);
    finish(round_trip(g, fv_conv_with(g, x, byte_weights(g, &seed, FV_SHAPE(2, 32, 3, 3)), NULL, NULL), 1.0 / 4));
    const fv_options *options = FV_OPTIONS(.memory = 96 << 10, .threads = 1);
    assert_matches_reference(g, options, 0);
    assert_ok(prepare(options));
    int dequantizers = 0;
    for (int64_t i = 0; fv_plan_step(plan, i); i++)
        dequantizers += !strcmp(fv_plan_step(plan, i)->op, "DequantizeLinear");
    cr_assert_eq(dequantizers, 1, "%d", dequantizers);
    cr_assert_gt(fv_plan_report(plan)->tiles, 2);
}

/* SpaceToDepth leaves channels that the scheduler takes apart, as it does the axes of an image. */
Test(budgets, a_statistic_of_shuffled_channels_is_merged_in_parts) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 256, 256));
    fv_tensor *y = fv_relu(g, fv_apply(g, "SpaceToDepth", FV_ATTRS(space_to_depth, .blocksize = 2), FV_INPUTS(x)));
    finish(fv_mul(g, y, fv_global_average_pool(g, y)));
    assert_matches_reference(g, FV_OPTIONS(.memory = 48 << 10), 1e-5);
}

Test(budgets, a_softmax_over_the_image_needs_no_whole_channel) {
    fv_tensor *scores = chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 3, 300, 280)), 1, 2);
    fv_tensor *flat = fv_reshape(g, scores, FV_SHAPE(1, 2, -1));
    fv_output(g, "logarithms", fv_log_softmax(g, flat, NULL));
    finish(chain(fv_reshape(g, fv_softmax(g, flat, NULL), fv_tensor_shape(scores)), 1, 2));
    assert_matches_reference(g, FV_OPTIONS(.memory = 128 << 10), 1e-4);
}

/* Only the convolution's rows differ at the borders, and the middle tile is not among them. */
Test(budgets, many_tiles_are_planned_on_both_sides_of_a_seam) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 130, 130));
    finish(fv_concat(g, 2, FV_INPUTS(chain(fv_slice(g, x, 2, 0, 20, 1), 1, 1), fv_relu(g, x))));
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(1, 1)), 1e-5);
}

Test(budgets, widely_dilated_taps_need_no_rows_between_them) {
    const int64_t pads[][4] = {{24, 24, 24, 24}, {48, 3, 0, 45}, {0, 24, 48, 24}};
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 128, 60, 50)), *sum = NULL;
    for (size_t i = 0; i < FV_COUNT(pads); i++) {
        const fv_conv_attrs *attrs =
            FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .dilations = FV_INTS(24, 24), .pads = {4, pads[i]});
        sum = sum ? fv_add(g, sum, fv_conv(g, x, 2, attrs)) : fv_conv(g, x, 2, attrs);
    }
    finish(sum);
    assert_matches_reference(g, FV_OPTIONS(.memory = 256 << 10), 1e-4);
}

Test(budgets, an_input_larger_than_the_machine_is_tiled_unasked) {
    finish(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 1 << 20, 1 << 20)), 2, 8));
    assert_ok(prepare(NULL));
    cr_assert(fv_plan_report(plan)->tiles > 1000 && fv_plan_report(plan)->recompute < 1.05);
}

Test(budgets, layers_that_wait_for_memory_are_swept_unasked) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 4096, 256));
    finish(chain(x, 4, 8));
    assert_ok(prepare(FV_OPTIONS(.threads = 1)));
    const fv_report *report = fv_plan_report(plan);
    cr_assert(report->tiles > 1 && report->peak_bytes <= 8 << 20 && report->recompute <= 1.02 && !report->disk_bytes);
}

Test(budgets, layers_that_wait_for_arithmetic_stay_whole) {
    finish(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 256, 256, 256)), 2, 256));
    assert_ok(prepare(FV_OPTIONS(.threads = 1)));
    cr_assert_eq(fv_plan_report(plan)->tiles, 1);
}

Test(budgets, threads_share_the_stripes_of_a_spill) {
    fv_tensor *y = fv_input(g, "x", FV_F32, FV_SHAPE(1, 8, 150, 170));
    for (int i = 0; i < 4; i++) y = fv_instance_norm(g, chain(y, 1, 8), NULL);
    finish(y);
    assert_ok(prepare(FV_OPTIONS(.memory = 700 << 10, .threads = 3)));
    cr_assert_gt(fv_plan_report(plan)->disk_bytes, 0);
    assert_matches_reference(g, FV_OPTIONS(.memory = 700 << 10, .threads = 3), 1e-4);
}

Test(budgets, statistics_far_from_zero_keep_their_precision) {
    fv_tensor *x = fv_add(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 90, 70)), fv_constant_scalar(g, FV_F32, 200));
    finish(fv_instance_norm(g, x, NULL));
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(16, 16)), 1e-4);
}

Test(budgets, every_reduction_merges) {
    const char *const ops[] = {"ReduceSum", "ReduceMean", "ReduceMax",       "ReduceMin",
                               "ReduceL1",  "ReduceL2",   "ReduceSumSquare", "ReduceLogSumExp"};
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(3, 11, 4, 9)),
              *n = fv_input(g, "n", FV_I64, FV_SHAPE(3, 11, 4, 9));
    fv_output(g, "first", fv_relu(g, x));
    for (size_t i = 0; i < FV_COUNT(ops); i++)
        for (int integers = 0; integers <= (i < 4); integers++)
            fv_output(g, NULL,
                      fv_apply(g, ops[i], FV_ATTRS(reduce, .keepdims = (int64_t)i % 2),
                               FV_INPUTS(integers ? n : x, fv_constant_ints(g, 2, (int64_t[]){1, 3}))));
    assert_matches_reference(g, FV_OPTIONS(FV_TILE(2, 4, 3, 4)), 1e-5);
}

/* ---- Streams ---- */

typedef struct stream {
    fv_array array;
    int64_t elements, largest;
} stream;

static void count(stream *s, const fv_region *box) {
    const fv_shape shape = fv_region_shape(box);
    s->elements += fv_shape_count(&shape);
    s->largest = fv_max(s->largest, fv_shape_count(&shape));
}

static fv_status read_box(void *user, const fv_region *box, void *dense) {
    stream *s = user;
    count(s, box);
    if (!s->array.data) return fv_fail(FV_ERROR_IO, "the scanner is off");
    fv_region_read(s->array.data, &s->array.shape, sizeof(float), box, dense);
    return FV_OK;
}

static fv_status write_box(void *user, const fv_region *box, void *dense) {
    stream *s = user;
    count(s, box);
    fv_region_write(s->array.data, &s->array.shape, sizeof(float), box, dense);
    return FV_OK;
}

static stream in, out;
static fv_array whole;

static void bind_streams(const fv_options *options) {
    finish(chain(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 100, 90)), 3, 2));
    in.array = random_array(&seed, FV_F32, FV_SHAPE(1, 2, 100, 90));
    out.array = random_array(&seed, FV_F32, &in.array.shape);
    run_graph(g, NULL, &in.array, &whole, NULL);
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_bind_input(plan, "x",
                                 FV_DATA(.dtype = FV_F32, .shape = &in.array.shape, .stream = read_box, .user = &in)));
    assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.stream = write_box, .user = &out)));
}

Test(budgets, streams_are_never_held_whole) {
    bind_streams(FV_OPTIONS(.memory = 48 << 10));
    assert_ok(fv_plan_run(plan));
    assert_close(&out.array, &whole, 1e-5);
    cr_assert(out.elements == fv_shape_count(&whole.shape) && in.largest * 4 < out.elements);
    free(in.array.data);
    in.array.data = NULL;
    assert_refused(fv_plan_run(plan), "the scanner is off");
}

Test(budgets, one_region_reads_only_its_field) {
    const fv_region *region = FV_REGION({0, 1}, {1, 2}, {50, 54}, {0, 5});
    float values[4 * 5];
    bind_streams(NULL);
    out.array.shape = fv_region_shape(region);
    assert_ok(fv_plan_select(plan, "y", region));
    assert_ok(fv_plan_run(plan));
    fv_region_read(whole.data, &whole.shape, sizeof(float), region, values);
    assert_close(&out.array, FV_ARRAY(FV_F32, &out.array.shape, values), 1e-5);
    cr_assert_eq(in.elements, 2 * 10 * 8);
    assert_ok(fv_plan_select(plan, "y", FV_REGION({0, 1}, {0, 3}, {0, 1}, {0, 1})));
    assert_refused(fv_plan_run(plan), "out of range on axis 1");
}

static bool stop_halfway(void *last, double done) {
    cr_assert(done >= *(double *)last && done <= 1);
    *(double *)last = done;
    return done < 0.5;
}

Test(budgets, progress_rises_and_can_cancel) {
    double last = 0;
    bind_streams(FV_OPTIONS(FV_TILE(10, 90), .progress = stop_halfway, .progress_user = &last));
    cr_assert_eq(fv_plan_run(plan), FV_ERROR_CANCELLED);
    cr_assert_eq(2 * out.elements, fv_shape_count(&whole.shape));
}

/* Bands must be this large for threads to share their copies, whether to rings, to strips or to temporary files. */
Test(budgets, threads_that_share_copies_give_the_untiled_result) {
    int spilled = 0;
    for (int round = 1; round <= 10; round++) {
        start_again();
        const int64_t channels = 5 + random_below(&seed, 20);
        const fv_shape shape = {
            4, {1 + (round % 5 == 0), channels, 24 + random_below(&seed, 20), 300 + random_below(&seed, 900)}};
        const void *same = FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .pads = FV_INTS(1, 1, 1, 1));
        fv_tensor *x = fv_max_pool(g, fv_input(g, "x", FV_F32, &shape), same), *y = fv_average_pool(g, x, same);
        for (int i = 0; i < 3; i++) y = fv_max_pool(g, fv_sub(g, y, fv_global_average_pool(g, y)), same);
        fv_output(g, "y", fv_add(g, x, y));
        const uint64_t memory = (uint64_t)fv_shape_count(&shape) * (uint64_t)(2 + random_below(&seed, 3));
        const fv_options *options = FV_OPTIONS(.threads = 2 + (int)random_below(&seed, 5), .memory = memory);
        assert_matches_reference(g, options, 1e-5);
        assert_ok(prepare(options));
        spilled += fv_plan_report(plan)->disk_bytes > 0;
    }
    cr_assert_gt(spilled, 2);
}

Test(budgets, a_short_cut_carries_nothing_while_the_long_way_warms_up) {
    enum { POOLS = 6, HALO = 8, WIDTH = 32 };
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 2000, WIDTH)), *y = x;
    for (int i = 0; i < POOLS; i++)
        y = fv_max_pool(g, y, FV_ATTRS(pool, .kernel_shape = FV_INTS(HALO + 1, HALO + 1), .auto_pad = FV_SAME_UPPER));
    fv_output(g, "y", fv_concat(g, 1, FV_INPUTS(fv_neg(g, x), fv_abs(g, x), y)));
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = "reference", .memory = 24 << 10, .flags = FV_NO_SPILL), &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_assert_eq(fv_plan_stage(plan, 0)->carried_bytes, sizeof(float) * (POOLS - 1) * HALO * WIDTH);
}

/* The strip at the seam would need the whole width of the layer before. */
Test(budgets, a_roll_of_wide_rows_keeps_its_thin_slice) {
    for (int last = 0; last <= 1; last++) {
        start_again();
        const fv_conv_attrs *same = FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER);
        fv_tensor *x = fv_conv(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 3, 3000, 20000)), 16, same);
        x = fv_concat(g, 3, FV_INPUTS(fv_slice(g, x, 3, 3, INT64_MAX, 1), fv_slice(g, x, 3, 0, 3, 1)));
        fv_output(g, "y", last ? x : fv_conv(g, x, 2, same));
        randomize_weights(g, &seed);
        assert_ok(fv_compile(g, FV_OPTIONS(.threads = 2, .memory = 2 << 20), &plan));
        assert_ok(fv_plan_bind_output(plan, "y", FV_DATA(.stream = write_box)));
        assert_ok(fv_plan_prepare(plan));
        const fv_report *report = fv_plan_report(plan);
        cr_assert(report->recompute < 1.05 && report->tiles < 50000 && report->disk_bytes < 1 << 20);
    }
}

/* Each of the 9 ^ 5 smallest tiles has pads of its own. */
Test(budgets, tiles_of_too_many_shapes_give_way_to_larger_ones) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 12, 12, 12, 12, 12));
    finish(fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(9, 9, 9, 9, 9), .auto_pad = FV_SAME_UPPER)));
    assert_refused(prepare(FV_OPTIONS(.backend = "reference", .memory = 1)), "the least that would do is ");
    assert_refused(prepare(FV_OPTIONS(.backend = "reference", FV_TILE(1))), "shapes: use larger ones");
}
