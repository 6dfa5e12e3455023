/* Each tile of the product kernels in turn, whichever the device would choose. */
#include "cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* The rows of the table in tiling.c. */
enum { PLAIN_TILES = 12, HALF_TILES = 17, SPLIT_TILES = 10 };

/* Narrow images that share patches, channels that end within a step, and filters that end within a tile. */
static fv_graph *ragged_layer(void) {
    uint64_t seed = 7;
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *attrs = FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1));
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 72, 9, 7));
    expect(g, fv_conv_with(g, x, random_constant(g, &seed, FV_F32, FV_SHAPE(20, 72, 3, 3)), NULL, attrs));
    return g;
}

/* Values about `offset`, all times `scale`, and one odd value. */
static void check_values(const fv_graph *g, float offset, float scale, float odd, fv_precision precision) {
    uint64_t seed = 1;
    fv_array x = random_array(&seed, FV_F32, fv_tensor_shape(fv_graph_input(g, 0))), got, want;
    for (int64_t i = 0; i < fv_shape_count(&x.shape); i++)
        ((float *)x.data)[i] = (((float *)x.data)[i] + offset) * scale;
    ((float *)x.data)[10] = odd;
    run_graph(g, FV_OPTIONS(.backend = "reference"), &x, &want, NULL);
    run_graph(g, FV_OPTIONS(.backend = tested_backend(), .precision = precision), &x, &got, NULL);
    assert_close(&got, &want, precision == FV_FP16 ? 2e-3 : 3e-6);
    free(x.data);
    free(got.data);
    free(want.data);
}

static void ask_for_tile(int number) {
    char text[16];
    (void)snprintf(text, sizeof text, "%d", number);
    setenv("FOVEA_GPU_TILE", text, 1);
}

static bool is_emulated(void) { return strcmp(tested_backend(), "emulated") == 0; }

Test(tiles, on_plain_arithmetic) {
    fv_graph *g = ragged_layer();
    for (int i = 1; i <= PLAIN_TILES; i++) {
        ask_for_tile(i);
        check_values(g, 0, 1, NAN, FV_FP32);
    }
    fv_graph_destroy(g);
}

/* An emulated tile takes many seconds to compile, so only every few are tried, of both kinds. */
static void check_matrices(int first, int count, fv_precision precision) {
    fv_graph *g = ragged_layer();
    ask_for_tile(first);
    if (!is_emulated() && !count_steps(g, precision, "matrix")) {
        fv_graph_destroy(g);
        cr_skip_test("the device has no such matrices");
    }
    for (int i = first; i < first + count; i += is_emulated() ? count - 4 : 1) {
        ask_for_tile(i);
        cr_assert_eq(count_steps(g, precision, "matrix"), 1, "tile %d cannot run", i);
        check_values(g, 0, 1, -INFINITY, precision);
        if (precision == FV_FP16 || (is_emulated() && i > first)) continue;
        check_values(g, 0, 1e-30F, NAN, precision);
        check_values(g, 100, 1e30F, -3.4e38F, precision);
    }
    fv_graph_destroy(g);
}

Test(tiles, on_float16_matrices) {
    if (strcmp(tested_backend(), "opencl") == 0) cr_skip_test("OpenCL has no matrices");
    check_matrices(1 + PLAIN_TILES, HALF_TILES, FV_FP16);
}

Test(tiles, on_bfloat16_matrices) { check_matrices(1 + PLAIN_TILES + HALF_TILES, SPLIT_TILES, FV_FP32); }

/* Along one axis, dilated; in three, with groups; and transposed. */
Test(tiles, patches_of_every_kind) {
    uint64_t seed = 7;
    fv_graph *g = fv_graph_create();
    const fv_conv_attrs *line =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(4), .dilations = FV_INTS(3), .pads = FV_INTS(2, 7));
    expect(g, fv_conv(g, given(g, FV_F32, FV_SHAPE(2, 12, 150)), 9, line));
    const fv_conv_attrs *volume =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(2, 1, 2), .strides = FV_INTS(2, 1, 1), .group = 2,
                 .dilations = FV_INTS(1, 1, 2), .pads = FV_INTS(1, 0, 1, 0, 1, 1));
    expect(g, fv_conv(g, given(g, FV_F32, FV_SHAPE(1, 20, 4, 5, 32)), 6, volume));
    const fv_conv_transpose_attrs *spread =
        FV_ATTRS(conv_transpose, .kernel_shape = FV_INTS(4, 2), .strides = FV_INTS(2, 2), .pads = FV_INTS(1, 0, 1, 1));
    expect(g, fv_conv_transpose(g, given(g, FV_F32, FV_SHAPE(1, 16, 5, 6)), 5, spread));
    randomize_weights(g, &seed);
    ask_for_tile(PLAIN_TILES + HALF_TILES + SPLIT_TILES - 3);
    if (is_emulated()) cr_assert_eq(count_steps(g, FV_FP32, "matrix_patch"), 3);
    check_cases(g, 1e-5);
}
