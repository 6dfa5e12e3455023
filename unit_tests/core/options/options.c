/* Options from text, and what a tile of one number means. */
#include "support/support.h"

static fv_options parsed(const char *name, const char *text) {
    fv_options options = {.struct_size = sizeof options};
    assert_ok(fv_options_set(&options, name, text));
    return options;
}

Test(options, have_many_spellings) {
    const char *const sizes[] = {"512M", "512 m", " 512MiB ", "512 MB", "0.5G", "536870912", "5.36870912e8 B"};
    for (size_t i = 0; i < FV_COUNT(sizes); i++) {
        cr_assert_eq(parsed("memory", sizes[i]).memory, 512 << 20, "%s", sizes[i]);
        cr_assert_eq(parsed(i % 2 ? "device-memory" : "device_memory", sizes[i]).device_memory, 512 << 20);
    }
    const char *const tiles[] = {"256x128", "256X128", "256,128", " 256 , 128 ", "256 × 128"};
    for (size_t i = 0; i < FV_COUNT(tiles); i++) {
        const fv_shape tile = parsed("tile", tiles[i]).tile;
        cr_assert(fv_shape_equal(&tile, FV_SHAPE(256, 128)), "%s", tiles[i]);
    }
    cr_assert_eq(parsed("precision", "FP16").precision, FV_FP16);
    cr_assert_eq(parsed("precision", "bf16").precision, FV_BFLOAT16);
    cr_assert_eq(parsed("threads", "0").threads, 0);
    cr_assert_eq(parsed("threads", "2147483647").threads, INT32_MAX);
    cr_assert_str_eq(parsed("spill", " a b ").spill_folder, " a b ");
}

Test(options, are_refused_with_their_name_and_value) {
    const char *const cases[][2] = {
        {"memory", "0"},
        {"memory", "-1M"},
        {"memory", "64Q"},
        {"memory", "M"},
        {"memory", "nan"},
        {"memory", "1,5G"},
        {"memory", "8388608T"},
        {"memory", "1KM"},
        {"tile", "0x8"},
        {"tile", "8x"},
        {"tile", "8 8"},
        {"threads", "2147483648"},
        {"threads", "-1"},
        {"backend", ""},
        {"spill", ""},
        {"precision", "fp8"},
        {"tile", "1x2x3x4x5x6x7x8x9x1x2x3x4"},
    };
    fv_options options = {.struct_size = sizeof options};
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        assert_refused(fv_options_set(&options, cases[i][0], cases[i][1]), cases[i][0]);
        cr_assert(strstr(fv_last_error(), cases[i][1]), "%s", fv_last_error());
    }
    cr_assert_eq(fv_options_set(&options, "tiles", "8"), FV_ERROR_NOT_FOUND);
    options.struct_size = offsetof(fv_options, device_memory);
    assert_refused(fv_options_set(&options, "device_memory", "1M"), "too old");
}

static fv_status count_tiles(fv_graph *graph, fv_tensor *output, const fv_options *options, int64_t *tiles) {
    fv_plan *plan = NULL;
    fv_output(graph, "y", output);
    fv_status status = fv_compile(graph, options, &plan);
    if (status == FV_OK) status = fv_plan_prepare(plan);
    if (status == FV_OK) *tiles = fv_plan_report(plan)->tiles;
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

static fv_status negate(const fv_shape *shape, const fv_options *options, int64_t *tiles) {
    fv_graph *graph = fv_graph_create();
    return count_tiles(graph, fv_neg(graph, fv_input(graph, "x", FV_F32, shape)), options, tiles);
}

Test(options, name_backends_in_any_case) {
    int64_t tiles = 0;
    assert_ok(negate(FV_SHAPE(4), FV_OPTIONS(.backend = " Reference , CPU : 0"), &tiles));
    assert_refused(negate(FV_SHAPE(4), FV_OPTIONS(.backend = "cpu:"), &tiles), "number of a device");
    assert_refused(negate(FV_SHAPE(4), FV_OPTIONS(.backend = "cpu, Abacus"), &tiles), "'Abacus'");
}

Test(options, one_number_tiles_every_spatial_axis) {
    const struct {
        const fv_shape *shape;
        int64_t tiles;
    } cases[] = {
        {FV_SHAPE(1, 32, 16, 24), 6}, {FV_SHAPE(1, 16, 24, 3), 6}, {FV_SHAPE(1, 32, 16, 16, 24), 12},
        {FV_SHAPE(1, 32, 24), 3},     {FV_SHAPE(3, 16, 24), 6},    {FV_SHAPE(16, 24, 3), 6},
        {FV_SHAPE(16, 24), 6},        {FV_SHAPE(24), 3},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        int64_t tiles = 0;
        assert_ok(negate(cases[i].shape, FV_OPTIONS(FV_TILE(8)), &tiles));
        cr_expect_eq(tiles, cases[i].tiles, "%s has %d", fv_shape_text(cases[i].shape).text, (int)tiles);
    }
}

Test(options, the_input_tells_which_axes_of_the_output_are_spatial) {
    int64_t tiles = 0;
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 5, 16, 24));
    fv_tensor *labels = fv_arg_max(graph, x, FV_ATTRS(arg, .axis = 1, .keepdims = 0));
    assert_ok(count_tiles(graph, labels, FV_OPTIONS(FV_TILE(8)), &tiles));
    cr_expect_eq(tiles, 6);

    graph = fv_graph_create();
    x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 16, 24, 1));
    fv_tensor *scores = fv_add(graph, x, fv_input(graph, "offsets", FV_F32, FV_SHAPE(21)));
    assert_ok(count_tiles(graph, scores, FV_OPTIONS(FV_TILE(8)), &tiles));
    cr_expect_eq(tiles, 6);
}
