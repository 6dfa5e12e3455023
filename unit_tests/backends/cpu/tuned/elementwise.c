#include "tuned.h"

#include <math.h>
#include <stdlib.h>

TUNED_SUITE(tuned_elementwise);

static const char *const FUNCTIONS[] = {"Abs",  "Elu",        "Selu", "Log",         "Mish",      "Softplus",
                                        "Erf",  "Exp",        "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu",
                                        "Neg",  "Reciprocal", "Relu", "Sigmoid",     "Sqrt",      "Swish",
                                        "Tanh", "Sin",        "Cos"};

static fv_tensor *scaled(fv_tensor *x, double factor) { return fv_mul(g, x, fv_constant_scalar(g, FV_F32, factor)); }

Test(tuned_elementwise, functions_of_small_and_large_values) {
    for (size_t i = 0; i < 3 * FV_COUNT(FUNCTIONS); i++) {
        const char *name = FUNCTIONS[i / 3];
        fv_tensor *x = scaled(input(FV_SHAPE(1003)), (double[]){1e-4, 4, 80}[i % 3]);
        check_within(fv_apply(g, name, NULL,
                              FV_INPUTS(strcmp(name, "Sqrt") == 0 || strcmp(name, "Log") == 0 ? fv_abs(g, x) : x)),
                     "", 1e-6);
    }
}

Test(tuned_elementwise, angles_of_many_turns) {
    for (int i = 0; i < 6; i++)
        check_within(fv_apply(g, i % 2 ? "Sin" : "Cos", NULL,
                              FV_INPUTS(scaled(input(FV_SHAPE(1003)), (double[]){1e4, 2e6, 1e30}[i / 2]))),
                     "", 3e-7);
}

Test(tuned_elementwise, functions_keep_nan) {
    for (size_t i = 0; i < FV_COUNT(FUNCTIONS); i++) {
        fv_array y;
        fv_output(g, "y", fv_apply(g, FUNCTIONS[i], NULL, FV_INPUTS(input(FV_SHAPE(1)))));
        run_graph(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1), (float[]){NAN}), &y, NULL);
        cr_assert(isnan(*(float *)y.data), "%s", FUNCTIONS[i]);
        free(y.data);
        end_graph();
        start_graph();
    }
}

Test(tuned_elementwise, logarithm_at_its_edges) {
    fv_array y;
    fv_output(g, "y", fv_log(g, input(FV_SHAPE(5))));
    run_graph(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(5), ((float[]){0, -1, INFINITY, 1e-42F, 1})), &y, NULL);
    const float *got = y.data;
    cr_assert(got[0] == -INFINITY && isnan(got[1]) && got[2] == INFINITY && fabsf(got[3] - logf(1e-42F)) < 2e-5F &&
              got[4] == 0);
    free(y.data);
}

static fv_shape random_shape(int64_t rank, int64_t largest) {
    fv_shape shape = {rank, {0}};
    for (int64_t axis = 0; axis < rank; axis++) shape.dims[axis] = between(1, between(0, 2) ? 5 : largest);
    return shape;
}

Test(tuned_elementwise, broadcasts) {
    static const char *const names[] = {"Add", "Sub", "Mul", "Div", "Max", "Min", "PRelu"};
    for (int round = 0; round < 42; round++) {
        fv_shape a = random_shape(round % 5, 30), b = a;
        for (int64_t axis = 0; axis < a.rank; axis++) {
            int64_t side = between(0, 2);
            if (side == 0) b.dims[axis] = 1;
            if (side == 1 && round % 7 != 6) a.dims[axis] = 1;
        }
        check(fv_apply(g, names[round % 7], NULL, FV_INPUTS(input(&a), input(&b))), names[round % 7]);
    }
    check(fv_add(g, input(FV_SHAPE(9, 5001)), input(FV_SHAPE(5001))), "Add");
    for (int exponent = 2; exponent <= 3; exponent++)
        check(fv_pow(g, fv_neg(g, input(FV_SHAPE(3, 7))), fv_constant_scalar(g, FV_F32, exponent)), "");
}

Test(tuned_elementwise, reductions) {
    static const char *const names[] = {"ReduceSum",       "ReduceMean", "ReduceL1",  "ReduceL2",
                                        "ReduceSumSquare", "ReduceMax",  "ReduceMin", "Moments"};
    const struct {
        fv_shape shape;
        fv_ints axes;
    } cases[] = {
        {{4, {2, 9, 11, 21}}, {2, (const int64_t[]){1, 2}}}, {{3, {1, 20001, 3}}, {1, (const int64_t[]){1}}},
        {{2, {2, 40003}}, {1, (const int64_t[]){1}}},        {{2, {300, 5}}, {1, (const int64_t[]){1}}},
        {{4, {2, 70, 40, 7}}, {2, (const int64_t[]){1, 3}}}, {{3, {50, 3, 300}}, {2, (const int64_t[]){0, 2}}},
        {{3, {2, 3, 4101}}, {1, (const int64_t[]){1}}},      {{3, {700, 2, 13}}, {1, (const int64_t[]){1}}},
    };
    for (size_t i = 0; i < FV_COUNT(names) * FV_COUNT(cases); i++) {
        const char *name = names[i / FV_COUNT(cases)];
        fv_ints axes = cases[i % FV_COUNT(cases)].axes;
        fv_tensor *x =
            fv_add(g, input(&cases[i % FV_COUNT(cases)].shape), fv_constant_scalar(g, FV_F32, i % 2 ? 3 : -3));
        if (strcmp(name, "Moments") == 0)
            check(fv_node_output(fv_tensor_node(fv_apply(g, name, FV_ATTRS(moments, .axes = axes), FV_INPUTS(x))), 1),
                  name);
        else
            check_within(fv_apply(g, name, NULL, FV_INPUTS(x, fv_constant_ints(g, axes.count, axes.values))), name,
                         1e-6);
    }
}

Test(tuned_elementwise, a_mean_of_millions_stays_accurate) {
    fv_tensor *x =
        fv_expand(g, fv_add(g, input(FV_SHAPE(1, 2)), fv_constant_scalar(g, FV_F32, 100)), FV_SHAPE(1 << 20, 2));
    check_within(fv_reduce_mean(g, x, fv_constant_ints(g, 1, (int64_t[]){0}), NULL), "ReduceMean", 1e-6);
}

Test(tuned_elementwise, softmax_and_normalizations) {
    for (int64_t axis = 0; axis < 3; axis++) {
        check(fv_softmax(g, scaled(input(FV_SHAPE(5, 19, 75)), 100), FV_ATTRS(softmax, .axis = axis)), "Softmax");
        check(fv_log_softmax(g, scaled(input(FV_SHAPE(5, 19, 75)), 10), FV_ATTRS(softmax, .axis = axis)), "LogSoftmax");
        check(fv_layer_norm(g, input(FV_SHAPE(5, 19, 75)), FV_ATTRS(norm, .axis = axis)), "LayerNormalization");
        check(fv_rms_norm(g, input(FV_SHAPE(5, 19, 75)), FV_ATTRS(norm, .axis = axis)), "RMSNormalization");
    }
    check(fv_instance_norm(g, input(FV_SHAPE(2, 6, 9, 11)), NULL), "");
    check(fv_group_norm(g, input(FV_SHAPE(2, 6, 9, 11)), FV_ATTRS(norm, .num_groups = 3)), "");
}

Test(tuned_elementwise, a_normalization_by_channel_ends_in_one_pass) {
    const fv_conv_attrs *pointwise = FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1));
    fv_tensor *x = fv_conv(g, input(FV_SHAPE(2, 3, 9, 21)), 22, pointwise);
    check_within(fv_conv(g, fv_leaky_relu(g, fv_instance_norm(g, x, NULL), NULL), 4, pointwise), "cpu.Rescale", 1e-4);
    x = fv_sub(g, input(FV_SHAPE(3, 5, 7)), input(FV_SHAPE(3, 1, 7)));
    check(fv_tanh(g, fv_add(g, weights(FV_SHAPE(7)), fv_mul(g, x, input(FV_SHAPE(1, 1, 7))))), "!Tanh");
    x = fv_sub(g, input(FV_SHAPE(3, 5, 7)), input(FV_SHAPE(5, 7)));
    check(fv_add(g, fv_mul(g, x, weights(FV_SHAPE(7))), weights(FV_SHAPE(7))), "!cpu.Rescale");
}

Test(tuned_elementwise, rows_shorter_than_a_vector) {
    for (int64_t columns = 2; columns < 16; columns += 1 + columns / 3) {
        const fv_shape *shape = FV_SHAPE(between(32, 200), columns);
        check(fv_sub(g, input(FV_SHAPE(columns)), input(shape)), "tuned");
        check(fv_apply(g, columns % 2 ? "ReduceMax" : "ReduceL2", NULL,
                       FV_INPUTS(input(shape), fv_constant_ints(g, 1, (int64_t[]){0}))),
              "tuned");
        check_within(fv_instance_norm(g,
                                      fv_conv(g, input(FV_SHAPE(2, 3, 9, 21)), columns,
                                              FV_ATTRS(conv, .kernel_shape = FV_INTS(1, 1))),
                                      NULL),
                     "tuned", 1e-4);
    }
}

static const fv_dtype SIZES[] = {FV_F32, FV_U8, FV_F32, FV_I16, FV_I64};

Test(tuned_elementwise, transpositions) {
    for (int round = 0; round < 40; round++) {
        fv_shape shape = random_shape(round % 4 + 2, round % 4 < 2 ? 90 : 9);
        int64_t order[] = {0, 1, 2, 3, 4};
        for (int64_t axis = 0; axis < shape.rank; axis++) {
            int64_t other = between(0, axis);
            shape.dims[axis]++;
            order[axis] = order[other];
            order[other] = axis;
        }
        fv_tensor *y = fv_transpose(g, input_of(SIZES[round % 5], &shape), &(fv_ints){shape.rank, order});
        check(fv_concat(g, between(0, shape.rank - 1), FV_INPUTS(y, y)), "Concat");
    }
}

Test(tuned_elementwise, two_planes_interleave) {
    for (int64_t length = 3; length < 40; length += 7)
        check(fv_transpose(g, input(FV_SHAPE(3, 2, length)), &(fv_ints)FV_INTS(0, 2, 1)), "Transpose");
}

Test(tuned_elementwise, slices_splits_and_pads) {
    for (int round = 0; round < 12; round++) {
        fv_dtype dtype = SIZES[round % 5];
        fv_tensor *parts[2];
        check(fv_slice(g, input_of(dtype, FV_SHAPE(7, 8, 9)), round % 3, round % 2 ? 1 : 6, round % 2 ? 6 : 0,
                       round % 2 ? round % 4 : -2),
              "Slice");
        fv_split(g, input_of(dtype, FV_SHAPE(7, 7, 7)), round % 3, FV_AXES(2, 5), parts);
        fv_output(g, "first", parts[0]);
        check(parts[1], "");
        check(fv_pad(g, input_of(dtype, FV_SHAPE(4, 5, 6)),
                     FV_AXES(between(0, 3), 2, between(0, 3), 0, between(0, 3), 3), FV_ATTRS(pad, .mode = round % 4)),
              "Pad");
    }
}

Test(tuned_elementwise, gathers) {
    for (int round = 0; round < 6; round++) {
        fv_tensor *indices = fv_constant_ints(g, 5, (int64_t[]){3, -1, 0, 3, -30});
        check(fv_gather(g, input_of(SIZES[round % 5], FV_SHAPE(30, 41, 37)),
                        round % 2 ? indices : fv_cast(g, indices, FV_I32), round % 3),
              "Gather");
    }
}

Test(tuned_elementwise, resizing) {
    for (int round = 0; round < 12; round++) {
        const fv_resize_attrs *attrs = FV_ATTRS(resize, .mode = round % 3, .coordinate_transformation_mode = round % 5);
        float factor = round % 4 ? 2.5F : 0.6F;
        check(fv_resize(g, input(FV_SHAPE(1, 2, 9, 31)), &(fv_floats)FV_FLOATS(1, 1, 2, factor), attrs), "Resize");
        check(fv_resize(g, input(FV_SHAPE(2, 3, 4, 5, 7)), &(fv_floats)FV_FLOATS(1, 2, factor, 2, 1), attrs), "Resize");
    }
    /* Rows too long for a step to keep their taps. */
    check(fv_resize(g, input(FV_SHAPE(1, 2, 1701)), &(fv_floats)FV_FLOATS(1, 1, 2.5F),
                    FV_ATTRS(resize, .mode = FV_CUBIC)),
          "Resize");
    check(fv_resize(g, input(FV_SHAPE(2, 4111, 3)), &(fv_floats)FV_FLOATS(1.5F, 2, 1),
                    FV_ATTRS(resize, .mode = FV_LINEAR)),
          "Resize");
}

/* Each axis is whole or repeated. */
static fv_tensor *part_of(const fv_shape *shape) {
    fv_shape own = *shape;
    for (int64_t axis = 0; axis < own.rank; axis++) own.dims[axis] = between(0, 2) ? own.dims[axis] : 1;
    return input(&own);
}

Test(tuned_elementwise, masks_broadcast) {
    for (int i = 0; i < 12; i++) {
        const fv_shape *shape = FV_SHAPE(between(1, 4), between(1, 40), between(1, 300));
        fv_tensor *a = part_of(shape), *b = part_of(shape), *first = part_of(shape), *second = part_of(shape);
        fv_tensor *truths = fv_apply(g, (const char *[]){"Less", "Greater", "Equal"}[i % 3], NULL, FV_INPUTS(a, b));
        if (i >= 6) truths = fv_apply(g, i < 9 ? "And" : "Or", NULL, FV_INPUTS(truths, fv_less(g, first, b)));
        if (i % 4 == 3) first = fv_cast(g, first, FV_F16), second = fv_cast(g, second, FV_F16);
        check(fv_where(g, i % 2 ? fv_apply(g, "Not", NULL, FV_INPUTS(truths)) : truths, first, second), "Where");
    }
}
