/* Each tile of the product kernels in turn, whichever the device would choose. */
#include "cases.h"
#include "ops/product/product.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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

static void ask_for_tile(const product_candidate *candidate) {
    char text[16];
    (void)snprintf(text, sizeof text, "%d", (int)(candidate - product_candidates) + 1);
    setenv("FOVEA_GPU_TILE", text, 1);
}

#define EACH_CANDIDATE(c) for (const product_candidate *c = product_candidates; c->tile.threads; c++)

static bool is_emulated(void) { return strcmp(tested_backend(), "emulated") == 0; }

Test(tiles, on_plain_arithmetic) {
    fv_graph *g = ragged_layer();
    EACH_CANDIDATE(c) {
        if (uses_matrices(&c->tile)) continue;
        ask_for_tile(c);
        check_values(g, 0, 1, NAN, FV_FP32);
    }
    fv_graph_destroy(g);
}

Test(tiles, of_bytes_on_plain_arithmetic) {
    uint64_t seed = 7;
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_U8, FV_SHAPE(2, 138, 5, 7)),
              *w = random_constant(g, &seed, FV_I8, FV_SHAPE(22, 69, 3, 3));
    expect(g, fv_apply(g, "ConvInteger", FV_ATTRS(conv, .pads = FV_INTS(1, 1, 1, 1), .group = 2),
                       FV_INPUTS(x, w, given(g, FV_U8, FV_SCALAR), random_constant(g, &seed, FV_I8, FV_SHAPE(22)))));
    EACH_CANDIDATE(c) {
        if (c->tile.kernel != PRODUCT_PLAIN) continue;
        ask_for_tile(c);
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend()), 0);
    }
    fv_graph_destroy(g);
}

static bool is_of_kind(const product_candidate *c, fv_precision precision, bool pairs) {
    return c->purpose == (precision == FV_FP16 ? FOR_HALVES : FOR_FLOATS) && !(c->tile.flags & TILE_PAIRS) == !pairs;
}

static const product_candidate *smallest(product_kernel kernel, fv_precision precision, bool pairs) {
    const product_candidate *least = NULL;
    int64_t fewest = INT64_MAX;
    EACH_CANDIDATE(c) {
        const int64_t turns = (int64_t)c->tile.rows * c->tile.columns * c->tile.depth / c->tile.threads;
        if (c->tile.kernel != kernel || !is_of_kind(c, precision, pairs) || turns >= fewest) continue;
        fewest = turns;
        least = c;
    }
    return least;
}

static void need_matrices(fv_graph *g, fv_precision precision, const char *kernel) {
    if (strcmp(tested_backend(), "opencl") != 0 && count_steps(g, precision, kernel)) return;
    fv_graph_destroy(g);
    cr_assert(!is_emulated(), "no step runs '%s'", kernel);
    cr_skip_test("the device has no such matrices");
}

/* An emulated tile takes seconds to compile, so there only the smallest of each kernel is tried. */
static void check_matrices(fv_precision precision, bool pairs) {
    fv_graph *g = ragged_layer();
    ask_for_tile(smallest(PRODUCT_MATRIX_PATCH, precision, pairs));
    need_matrices(g, precision, pairs ? "of pairs" : "matrix");
    EACH_CANDIDATE(c) {
        const bool least = c == smallest(c->tile.kernel, precision, pairs);
        if (!is_of_kind(c, precision, pairs) || (is_emulated() && !least)) continue;
        ask_for_tile(c);
        char name[64];
        (void)snprintf(name, sizeof name, " %dx%dx%d%s", c->tile.rows, c->tile.columns, c->tile.depth,
                       pairs ? " of pairs" : "");
        cr_assert_eq(count_steps(g, precision, name), 1, "tile%s cannot run", name);
        check_values(g, 0, 1, -INFINITY, precision);
        if (pairs) check_values(g, 100, 1, 0, precision); /* which no tile doubts */
        if (!least || precision == FV_FP16 || (is_emulated() && c->tile.kernel == PRODUCT_MATRIX_PATCH)) continue;
        check_values(g, 0, 1e-30F, NAN, precision);
        check_values(g, 100, 1e30F, -3.4e38F, precision);
    }
    fv_graph_destroy(g);
}

Test(tiles, on_float16_matrices) { check_matrices(FV_FP16, false); }

Test(tiles, on_bfloat16_matrices) { check_matrices(FV_FP32, false); }

Test(tiles, on_pairs_of_matrices) { check_matrices(FV_FP32, true); }

/* Each row and each filter has a scale of its own, and so have some channels, whose weights make up for it. */
Test(tiles, keep_the_range_of_float32_on_matrices) {
    enum { ROWS = 320, DEPTH = 24, FILTERS = 20, ALIKE = 64 };
    static const float of_rows[] = {1, 1e-9F, 3e4F, 1e-20F, 1e9F}, of_filters[] = {1, 1e-15F, 1e15F, 0, 1e-3F};
    static const float of_channels[] = {1, 1e-12F, 1e-6F, 1e4F};
    ask_for_tile(smallest(PRODUCT_MATRIX, FV_FP32, true));
    for (uint64_t seed = 1, round = 0; round < FV_COUNT(of_channels); round++) {
        fv_array x = random_array(&seed, FV_F32, FV_SHAPE(ROWS, DEPTH)),
                 w = random_array(&seed, FV_F32, FV_SHAPE(DEPTH, FILTERS)), got, want;
        float(*xs)[DEPTH] = x.data, (*ws)[FILTERS] = w.data;
        for (int k = 0; k < DEPTH; k++) {
            const float own = k % 8 ? 1 : of_channels[round];
            for (int i = 0; i < ROWS; i++) xs[i][k] *= own * (i % 3 ? 1 : of_rows[i / ALIKE]);
            for (int j = 0; j < FILTERS; j++) ws[k][j] *= of_filters[j % FV_COUNT(of_filters)] / own;
        }
        fv_graph *g = fv_graph_create();
        expect(g, fv_matmul(g, given(g, FV_F32, &x.shape), fv_constant(g, NULL, &w)));
        if (round == 0) need_matrices(g, FV_FP32, "of pairs");
        run_graph(g, FV_OPTIONS(.backend = "reference"), &x, &want, NULL);
        run_graph(g, FV_OPTIONS(.backend = tested_backend()), &x, &got, NULL);
        for (int i = 0; i < ROWS * FILTERS; i++) {
            const double size =
                (double)(i / FILTERS % 3 ? 1 : of_rows[i / FILTERS / ALIKE]) * of_filters[i % FV_COUNT(of_filters)];
            const float a = ((float *)got.data)[i], b = ((float *)want.data)[i];
            cr_assert(fabs((double)a - b) <= 1e-5 * size, "round %d, element %d: %g, not %g", (int)round, i, a, b);
        }
        void *const arrays[] = {x.data, w.data, got.data, want.data};
        for (size_t i = 0; i < FV_COUNT(arrays); i++) free(arrays[i]);
        fv_graph_destroy(g);
    }
}

/* Operands at both ends of the range, with weights that are constant and with others that the device packs. */
Test(tiles, keep_opposite_extremes_on_matrices) {
    static const float scales[][2] = {
        {1e-37F, 1e37F}, {1e37F, 1e-37F}, {1e-37F, 1e20F}, {1e20F, 1e-37F}, {1e18F, 1e18F}};
    ask_for_tile(smallest(PRODUCT_MATRIX, FV_FP32, false));
    for (uint64_t seed = 2, i = 0; i < FV_COUNT(scales); i++) {
        const fv_array w = scaled_array(&seed, FV_SHAPE(24, 20), scales[i][1]);
        fv_graph *g = fv_graph_create();
        fv_tensor *x = given(g, FV_F32, FV_SHAPE(5, 24));
        expect(g, fv_matmul(g, x, fv_constant(g, NULL, &w)));
        expect(g, fv_matmul(g, x, given(g, FV_F32, &w.shape)));
        free(w.data);
        need_matrices(g, FV_FP32, "matrix");
        check_scaled(g, SCALES(scales[i][0], scales[i][1]), 3e-6);
        fv_graph_destroy(g);
    }
}

/* One step, and several, in float16 and in bytes. */
Test(tiles, take_whole_steps) {
    uint64_t seed = 7;
    EACH_CANDIDATE(c)
    if (c->tile.kernel == PRODUCT_MATRIX && c->tile.columns == 256 && c->purpose == FOR_HALVES) ask_for_tile(c);
    fv_graph *g = fv_graph_create();
    for (int64_t depth = 64; depth <= 192; depth += 128) {
        expect(g, fv_matmul(g, given(g, FV_F16, FV_SHAPE(150, depth / 2)),
                            random_constant(g, &seed, FV_F16, FV_SHAPE(depth / 2, 300))));
        expect(g, fv_apply(g, "MatMulInteger", NULL,
                           FV_INPUTS(given(g, FV_U8, FV_SHAPE(150, depth)),
                                     random_constant(g, &seed, FV_I8, FV_SHAPE(depth, 300)))));
    }
    need_matrices(g, FV_FP32, "matrix");
    check_cases(g, 2e-3);
}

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
    ask_for_tile(smallest(PRODUCT_MATRIX_PATCH, FV_FP32, true));
    if (!is_emulated() && count_steps(g, FV_FP32, "of pairs")) {
        assert_matches_reference(g, FV_OPTIONS(.backend = tested_backend()), 1e-5);
    }
    ask_for_tile(smallest(PRODUCT_MATRIX_PATCH, FV_FP32, false));
    if (is_emulated()) cr_assert_eq(count_steps(g, FV_FP32, "matrix_patch"), 3);
    check_scaled(g, SCALES(1e-36F, 1e30F, 1e30F), 1e-5);
    check_scaled(g, SCALES(1e30F, 1e-36F, 1e-36F), 1e-5);
    check_cases(g, 1e-5);
}
