/* Holds the kernels for AMX to the reference backend: on the processor's tiles if it has them, and else on a model. */
#include "../tuned/tuned.h"

#include <stdlib.h>

static void start(void) {
    fv_plan *plan = NULL;
    start_graph();
    fv_output(g, "y", fv_relu(g, input(FV_SHAPE(1))));
    setenv("FOVEA_CPU_ISA", "avx512", true);
    if (fv_compile(g, FV_OPTIONS(.precision = FV_BFLOAT16), &plan)) cr_skip_test("%s", fv_last_error());
    fv_plan_destroy(plan);
    end_graph();
    start_graph();
}

TestSuite(amx, .init = start, .fini = end_graph);

typedef struct {
    int64_t channels, filters;
    fv_shape extents, kernel;
    int64_t stride, dilation, pad;
} geometry;

static const geometry geometries[] = {
    {64, 128, {2, {7, 7}}, {2, {1, 1}}, 1, 1, 0},      /* in place, and the last tile moves up */
    {144, 24, {2, {23, 25}}, {2, {1, 1}}, 1, 1, 0},    /* shallow tiles, and two boxes */
    {67, 100, {2, {5, 9}}, {2, {1, 1}}, 1, 1, 0},      /* padded channels */
    {64, 80, {2, {13, 12}}, {2, {1, 1}}, 2, 1, 0},     /* pixels left out */
    {64, 64, {2, {7, 7}}, {2, {3, 3}}, 1, 1, 1},       /* rows that are dropped */
    {30, 40, {2, {15, 18}}, {2, {3, 3}}, 2, 1, 1},     /* phases */
    {3, 64, {2, {30, 33}}, {2, {7, 7}}, 2, 1, 3},      /* a stem */
    {16, 32, {2, {5, 150}}, {2, {2, 3}}, 1, 1, 2},     /* boxes side by side */
    {48, 33, {2, {10, 9}}, {2, {3, 3}}, 1, 3, 4},      /* planes for each tap */
    {32, 32, {2, {20, 26}}, {2, {5, 2}}, 3, 1, 1},     /* a stride wider than the filter */
    {32, 32, {1, {300}}, {1, {5}}, 1, 1, 2},           /* one axis */
    {20, 32, {3, {3, 6, 7}}, {3, {2, 3, 3}}, 1, 1, 1}, /* three */
};

static fv_shape joined(int64_t first, int64_t second, const fv_shape *rest) {
    fv_shape shape = {rest->rank + 2, {first, second}};
    memcpy(shape.dims + 2, rest->dims, (size_t)rest->rank * sizeof *shape.dims);
    return shape;
}

/* The graph's tensors have channels last, so that the kernels meet their guards. */
static fv_tensor *moved(fv_tensor *x, int64_t rank, bool to_last) {
    int64_t order[FV_MAX_RANK] = {0};
    for (int64_t axis = 1; axis < rank; axis++)
        order[axis] = to_last ? axis % (rank - 1) + 1 : axis > 1 ? axis - 1 : rank - 1;
    return fv_transpose(g, x, &(fv_ints){rank, order});
}

static fv_tensor *image(fv_dtype dtype, int64_t batch, int64_t channels, const fv_shape *extents) {
    fv_shape shape = {extents->rank + 2, {batch}};
    memcpy(shape.dims + 1, extents->dims, (size_t)extents->rank * sizeof *shape.dims);
    shape.dims[shape.rank - 1] = channels;
    return moved(input_of(dtype, &shape), shape.rank, false);
}

static fv_tensor *convolve(const char *type, const geometry *c, int count, fv_tensor *const inputs[]) {
    const int64_t rank = c->kernel.rank, s = c->stride, d = c->dilation, p = c->pad;
    return fv_apply(g, type,
                    FV_ATTRS(conv, .strides = {rank, (int64_t[]){s, s, s}}, .dilations = {rank, (int64_t[]){d, d, d}},
                             .pads = {2 * rank, (int64_t[]){p, p, p, p / 2, p, p}}),
                    count, inputs);
}

Test(amx, bytes_are_exact) {
    for (size_t i = 0; i < 2 * FV_COUNT(geometries); i++) {
        const geometry *c = &geometries[i / 2];
        const fv_dtype dtype = byte_type(between(0, 1));
        const fv_shape filters = joined(c->filters, c->channels, &c->kernel);
        fv_tensor *x = image(dtype, 1 + (i % 8 == 0), c->channels, &c->extents), *zero = bytes(dtype, FV_SCALAR);
        fv_tensor *w = bytes(FV_I8, &filters), *bias = random_constant(g, &seed, FV_I32, FV_SHAPE(c->filters));
        fv_tensor *y = i % 2
                           ? convolve("ConvInteger", c, FV_INPUTS(x, w, zero))
                           : convolve("QLinearConv", c,
                                      FV_INPUTS(x, scalar(0.03), zero, w, scalar(0.02), fv_constant_scalar(g, FV_I8, 0),
                                                scalar(0.9), bytes(byte_type((int64_t)i / 2), FV_SCALAR), bias));
        check(moved(y, filters.rank, true), "amx");
    }
}

Test(amx, bytes_take_a_sum) {
    for (int round = 0; round < 4; round++) {
        const geometry *c = &(geometry){64, round < 3 ? 64 : 88, {2, {9, 8}}, {2, {1, 1}}, 1, 1, 0};
        const fv_dtype dtype = byte_type(round);
        fv_tensor *x = image(FV_U8, 1, 64, &c->extents), *zero = fv_constant_scalar(g, FV_U8, 121);
        fv_tensor *y = convolve("QLinearConv", c,
                                FV_INPUTS(x, scalar(0.03), zero, bytes(FV_I8, FV_SHAPE(c->filters, 64, 1, 1)),
                                          scalar(0.02), fv_constant_scalar(g, FV_I8, 0), scalar(0.43179), zero));
        y = fv_dequantize_linear(g, y, scalar(0.43179), zero, NULL);
        if (round != 2)
            y = fv_add(g, y,
                       fv_dequantize_linear(g, image(dtype, 1, c->filters, &c->extents), scalar(0.27183),
                                            bytes(dtype, FV_SCALAR), NULL));
        y = fv_quantize_linear(g, fv_relu(g, y), scalar(0.31416), fv_constant_scalar(g, dtype, 9), NULL);
        check(moved(y, 4, true), round % 2 ? "amx" : "IntegerSum");
    }
}

static fv_tensor *layer(fv_tensor *x, const geometry *c) {
    const fv_shape filters = joined(c->filters, c->channels, &c->kernel);
    return convolve("Conv", c, FV_INPUTS(x, weights(&filters), weights(FV_SHAPE(c->filters))));
}

Test(amx, bfloat16_convolutions) {
    static const char *const functions[] = {"Identity", "Relu", "LeakyRelu", "Softplus"};
    precision = FV_BFLOAT16;
    for (size_t i = 0; i < FV_COUNT(geometries); i++) {
        const geometry *c = &geometries[i];
        fv_tensor *y = layer(image(FV_F32, 1 + (i % 5 == 0), c->channels, &c->extents), c);
        check_within(moved(fv_apply(g, functions[i % 4], NULL, FV_INPUTS(y)), c->kernel.rank + 2, true), "amx", 5e-3);
    }
}

Test(amx, bfloat16_products_and_sources) {
    precision = FV_BFLOAT16;
    fv_tensor *y = fv_matmul(g, input(FV_SHAPE(37, 95)), weights(FV_SHAPE(95, 130)));
    check_within(fv_add(g, fv_relu(g, y), input(FV_SHAPE(37, 130))), "amx", 5e-3);
    y = fv_gemm(g, input(FV_SHAPE(12, 256)), weights(FV_SHAPE(64, 256)), NULL, FV_ATTRS(gemm, .transB = 1));
    check_within(y, "amx", 5e-3);
    const geometry *c = &geometries[4];
    fv_tensor *first = image(FV_F32, 1, 41, &c->extents);
    y = layer(fv_concat(g, 1, FV_INPUTS(first, image(FV_F32, 1, 23, &c->extents))), c);
    check_within(moved(y, 4, true), "!Concat", 5e-3);
}

/* A stem, a pool and two residual blocks. */
static fv_tensor *network(int64_t width) {
    const geometry *pointwise = &(geometry){width, width, .kernel = {2, {1, 1}}, 1, 1, 0};
    fv_tensor *x =
        fv_relu(g, layer(input(FV_SHAPE(1, 3, 30, 36)), &(geometry){3, width, .kernel = {2, {7, 7}}, 2, 1, 3}));
    x = fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2), .strides = FV_INTS(2, 2)));
    for (int block = 0; block < 2; block++) {
        fv_tensor *y = layer(fv_relu(g, layer(x, pointwise)), pointwise);
        x = fv_relu(g, fv_add(g, x, y));
    }
    return x;
}

Test(amx, bfloat16_stays_between_layers) {
    precision = FV_BFLOAT16;
    check_within(network(64), "BfloatConv", 2e-2);
    check_within(network(46), "!Cast", 2e-2);
    fv_output(g, "y", network(64));
    setenv("FOVEA_CPU_ISA", "amx", true);
    assert_matches_reference(g, FV_OPTIONS(.precision = FV_BFLOAT16, .threads = 3, .memory = 40 << 10), 2e-2);
}
