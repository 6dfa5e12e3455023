/* Attention over windows, over all pixels and over channels, spelled as exporters do. */
#include "support/locality.h"

#include <math.h>
#include <stdlib.h>

enum { CHANNELS = 8, HEADS = 2, DEPTH = CHANNELS / HEADS };

static fv_graph *g;
static uint64_t seed = 1;
static int64_t batch, height, width;
/* How a mask meets the scores. */
static fv_tensor *(*combine)(fv_graph *, fv_tensor *, fv_tensor *) = fv_sub;

static fv_tensor *conv(fv_tensor *x, int64_t channels) {
    return fv_conv(g, x, channels, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER));
}

/* Gives tokens: [batch, pixels, channels]. */
static fv_tensor *start(int64_t samples, int64_t rows, int64_t columns) {
    g = fv_graph_create();
    batch = samples, height = rows, width = columns;
    fv_tensor *x = conv(fv_input(g, "x", FV_F32, FV_SHAPE(batch, 3, height, width)), CHANNELS);
    return fv_transpose(g, fv_reshape(g, x, FV_SHAPE(batch, CHANNELS, -1)), FV_AXES(0, 2, 1));
}

static void finish(fv_tensor *tokens) {
    fv_tensor *y = fv_reshape(g, fv_transpose(g, tokens, FV_AXES(0, 2, 1)), FV_SHAPE(batch, CHANNELS, height, width));
    fv_output(g, "y", conv(y, 3));
    randomize_weights(g, &seed);
}

static fv_tensor *linear(fv_tensor *x, int64_t columns) {
    return fv_matmul(g, x, random_constant(g, &seed, FV_F32, FV_SHAPE(CHANNELS, columns)));
}

static fv_report planned(const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    const fv_report report = *fv_plan_report(plan);
    fv_plan_destroy(plan);
    return report;
}

/* ---- Windows ---- */

static fv_tensor *roll(fv_tensor *x, int64_t by) {
    for (int axis = 1; by && axis <= 2; axis++)
        x = fv_concat(g, axis, FV_INPUTS(fv_slice(g, x, axis, -by, INT64_MAX, 1), fv_slice(g, x, axis, 0, -by, 1)));
    return x;
}

static fv_tensor *partition(fv_tensor *image, int64_t side, int64_t channels) {
    fv_tensor *grid = fv_reshape(g, image, FV_SHAPE(-1, height / side, side, width / side, side, channels));
    return fv_reshape(g, fv_transpose(g, grid, FV_AXES(0, 1, 3, 2, 4, 5)), FV_SHAPE(-1, side * side, channels));
}

static fv_tensor *index_part(const fv_shape *grid, int axis, int64_t first) {
    fv_shape line = {4, {1, 1, 1, 1}};
    line.dims[axis] = grid->dims[axis];
    fv_tensor *values = fv_add(g, counting(g, FV_I64, &line), fv_constant_scalar(g, FV_I64, (double)first));
    return fv_unsqueeze(g, fv_expand(g, values, grid), FV_AXES(-1));
}

/* x[:, row:, column:, :] = value */
static fv_tensor *assign(fv_tensor *x, int64_t row, int64_t column, double value) {
    const fv_shape *grid = FV_SHAPE(1, height - row, width - column, 1);
    fv_tensor *indices = fv_concat(g, -1,
                                   FV_INPUTS(index_part(grid, 0, 0), index_part(grid, 1, row),
                                             index_part(grid, 2, column), index_part(grid, 3, 0)));
    return fv_apply(g, "ScatterND", NULL,
                    FV_INPUTS(x, indices, fv_expand(g, fv_constant_scalar(g, FV_F32, value), grid)));
}

/* It is mild, so that the two ends of an axis do mix. */
static fv_tensor *mask(int64_t side, int64_t shift) {
    fv_tensor *zones = fv_apply(g, "ConstantOfShape", NULL, FV_INPUTS(int_literal(g, 1, height, width, 1)));
    zones = assign(assign(assign(zones, 1, 1, 1), height - shift, 0, 2), 0, width - shift, 3);
    zones = partition(zones, side, 1);
    fv_tensor *apart = fv_abs(g, fv_sub(g, zones, fv_transpose(g, zones, FV_AXES(0, 2, 1))));
    return fv_unsqueeze(g, apart, FV_AXES(0, 2));
}

static fv_tensor *window_layer(fv_tensor *tokens, int64_t side, int64_t shift) {
    const int64_t size = side * side;
    const fv_shape *image = FV_SHAPE(batch, height, width, CHANNELS);
    fv_tensor *windows = partition(roll(fv_reshape(g, fv_tanh(g, tokens), image), -shift), side, CHANNELS), *qkv[3];
    fv_tensor *all = fv_reshape(g, linear(windows, 3 * (int64_t)CHANNELS), FV_SHAPE(-1, size, 3, HEADS, DEPTH));
    fv_split(g, fv_transpose(g, all, FV_AXES(2, 0, 3, 1, 4)), 0, FV_AXES(1, 1, 1), qkv);
    for (int i = 0; i < 3; i++) qkv[i] = fv_squeeze(g, qkv[i], FV_AXES(0));

    fv_tensor *scores = fv_matmul(g, qkv[0], fv_transpose(g, qkv[1], FV_AXES(0, 1, 3, 2)));
    scores = fv_add(g, scores, random_constant(g, &seed, FV_F32, FV_SHAPE(1, HEADS, size, size)));
    if (shift) scores = combine(g, fv_reshape(g, scores, FV_SHAPE(batch, -1, HEADS, size, size)), mask(side, shift));
    if (shift) scores = fv_reshape(g, scores, FV_SHAPE(-1, HEADS, size, size));
    fv_tensor *y = fv_transpose(g, fv_matmul(g, fv_softmax(g, scores, NULL), qkv[2]), FV_AXES(0, 2, 1, 3));
    y = fv_reshape(g, y, FV_SHAPE(batch, height / side, width / side, side, side, CHANNELS));
    y = roll(fv_reshape(g, fv_transpose(g, y, FV_AXES(0, 1, 3, 2, 4, 5)), image), shift);
    return fv_add(g, tokens, fv_reshape(g, y, FV_SHAPE(batch, -1, CHANNELS)));
}

static void build_windows(fv_tensor *tokens, int64_t side, int layers) {
    for (int i = 0; i < layers; i++) tokens = window_layer(tokens, side, i % 2 * side / 2);
    finish(tokens);
}

Test(attention, shifted_windows_give_the_untiled_result) {
    for (int trial = 0; trial < 10; trial++) {
        const int64_t side = 2 * random_between(&seed, 1, 2);
        fv_tensor *x =
            start(trial % 4 ? 1 : 2, side * random_between(&seed, 3, 14), side * random_between(&seed, 3, 14));
        combine = trial % 2 ? fv_add : fv_sub;
        build_windows(x, side, (int)random_between(&seed, 1, 4));
        const fv_options *options =
            trial % 3 ? FV_OPTIONS(.memory = (uint64_t)random_between(&seed, 48, 200) << 10, .threads = 1)
                      : FV_OPTIONS(FV_TILE(random_between(&seed, 7, 20), random_between(&seed, 7, 20)), .threads = 1);
        assert_matches_reference(g, options, 1e-4);
        fv_graph_destroy(g);
    }
}

Test(attention, shifted_windows_take_no_more_memory_on_a_wider_image) {
    build_windows(start(1, 1024, 16384), 8, 2);
    const fv_report report = planned(FV_OPTIONS(.memory = 8 << 20, .threads = 2, .flags = FV_NO_SPILL));
    cr_assert(report.peak_bytes <= 8 << 20 && report.recompute < 1.5, "%g", report.recompute);
    fv_graph_destroy(g);
}

Test(attention, masks_are_never_made_whole) {
    build_windows(start(1, 1 << 15, 1 << 15), 8, 2);
    cr_assert_lt(planned(FV_OPTIONS(.memory = 64 << 20, .threads = 2)).weight_bytes, 16 << 20);
    fv_graph_destroy(g);
}

Test(attention, a_band_takes_its_mask_and_its_bias_apart) {
    fv_plan *plan = NULL;
    bool apart = false;
    combine = fv_add;
    build_windows(start(1, 256, 256), 8, 2);
    const fv_options *options = FV_OPTIONS(.memory = 2 << 20, .threads = 1);
    assert_ok(fv_compile(g, options, &plan));
    assert_ok(fv_plan_prepare(plan));
    for (int64_t i = 0; fv_plan_step(plan, i); i++) apart |= !strcmp(fv_plan_step(plan, i)->op, "cpu.Attention");
    cr_assert(apart && fv_plan_report(plan)->tiles > 1);
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
}

Test(attention, a_box_reads_just_its_windows) {
    build_windows(start(1, 128, 128), 8, 2);
    fv_region field;
    assert_ok(fv_graph_infer(g));
    assert_ok(fv_receptive_field(fv_graph_output(g, 0), FV_REGION({0, 1}, {0, 3}, {61, 67}, {41, 43}),
                                 fv_graph_input(g, 0), &field));
    cr_assert_str_eq(fv_region_text(&field).text, fv_region_text(FV_REGION({0, 1}, {0, 3}, {55, 73}, {31, 49})).text);
    fv_graph_destroy(g);
}

/* Two convolutions of 3x3 around a window of 8 and one that is shifted by 4. */
Test(attention, the_summary_sees_that_windows_are_local) {
    build_windows(start(1, 96, 128), 8, 2);
    fv_field_summary *summary = NULL;
    assert_ok(fv_graph_infer(g));
    assert_ok(fv_field_summary_create(fv_graph_input(g, 0), &summary));
    for (int axis = 2; axis < 4; axis++) {
        const fv_axis_field *field = fv_field_summary_get(summary, fv_graph_output(g, 0), axis);
        cr_assert(!field->global && field->axis == axis && field->stride == 1 && field->alignment == 8);
        cr_assert(field->halo_before == field->halo_after && field->halo_before >= 12 && field->halo_before <= 13,
                  "%d %d", (int)field->halo_before, (int)field->halo_after);
    }
    fv_field_summary_destroy(summary);
    fv_graph_destroy(g);
}

/* ---- All pixels ---- */

/* Whole blocks of the keys are masked out. */
static void build_global(fv_tensor *x) {
    fv_tensor *late = fv_greater(g, counting(g, FV_F32, FV_SHAPE(height * width)), fv_constant_scalar(g, FV_F32, 2200));
    fv_tensor *masked = fv_where(g, late, fv_constant_scalar(g, FV_F32, 0), fv_constant_scalar(g, FV_F32, -INFINITY));
    fv_tensor *few = fv_slice(g, x, 1, 0, 40, 1);
    fv_tensor *scores = fv_matmul(g, linear(few, 64), fv_transpose(g, linear(x, 64), FV_AXES(0, 2, 1)));
    fv_output(g, "y", fv_matmul(g, fv_softmax(g, fv_add(g, scores, masked), NULL), linear(x, 64)));
    randomize_weights(g, &seed);
}

Test(attention, blocks_of_keys_give_the_untiled_result) {
    build_global(start(1, 66, 65));
    assert_matches_reference(g, FV_OPTIONS(.memory = 2500 << 10), 1e-4);
    assert_matches_reference(g, FV_OPTIONS(.memory = 2500 << 10, .backend = "reference"), 1e-4);
    fv_graph_destroy(g);
}

Test(attention, a_budget_for_one_head_still_takes_many_queries) {
    g = fv_graph_create();
    const char *const names[] = {"q", "k", "v"};
    fv_tensor *heads[3];
    for (int i = 0; i < 3; i++)
        heads[i] = fv_transpose(g, fv_input(g, names[i], FV_F32, FV_SHAPE(1, 1025, 4, 16)),
                                i == 1 ? FV_AXES(0, 2, 3, 1) : FV_AXES(0, 2, 1, 3));
    fv_tensor *y = fv_matmul(g, fv_softmax(g, fv_matmul(g, heads[0], heads[1]), NULL), heads[2]);
    fv_output(g, "y", fv_reshape(g, fv_transpose(g, y, FV_AXES(0, 2, 1, 3)), FV_SHAPE(1, 1025, 64)));
    const fv_report report = planned(FV_OPTIONS(.memory = 200 << 10, .threads = 2));
    cr_assert_lt(report.tiles, 100, "%d", (int)report.tiles);
    fv_graph_destroy(g);
}

Test(attention, scores_over_all_pixels_are_never_stored) {
    fv_tensor *x = start(1, 768, 768);
    fv_tensor *scores = fv_matmul(g, linear(x, CHANNELS), fv_transpose(g, linear(x, CHANNELS), FV_AXES(0, 2, 1)));
    finish(fv_matmul(g, fv_softmax(g, scores, NULL), linear(x, CHANNELS)));
    const fv_report report = planned(FV_OPTIONS(.memory = 8 << 20, .threads = 2));
    cr_assert(report.disk_bytes < 128 << 20 && report.recompute < 1.01, "%g", report.recompute);
    fv_graph_destroy(g);
}

/* ---- Channels ---- */

Test(attention, over_channels_it_is_a_statistic) {
    for (int samples = 1; samples <= 2; samples++) {
        fv_tensor *x = start(samples, 75, 67);
        fv_tensor *products = fv_matmul(g, fv_transpose(g, linear(x, CHANNELS), FV_AXES(0, 2, 1)), linear(x, CHANNELS));
        finish(fv_matmul(g, x, fv_softmax(g, fv_div(g, products, fv_constant_scalar(g, FV_F32, 1000)), NULL)));
        assert_matches_reference(g, FV_OPTIONS(.memory = 64 << 10, .flags = FV_NO_SPILL), 1e-4);
        fv_graph_destroy(g);
    }
}
