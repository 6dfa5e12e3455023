/* Known answers and refusals of the shape operators. */
#include "support/locality.h"

#include <math.h>

static fv_graph *g;
static void set_up(void) { g = fv_graph_create(); }
static void tear_down(void) { fv_graph_destroy(g); }
TestSuite(shape, .init = set_up, .fini = tear_down);

#define APPLY(type, attrs, ...) fv_apply(g, type, attrs, FV_INPUTS(__VA_ARGS__))

static fv_tensor *matrix(void) { return counting(g, FV_F32, FV_SHAPE(2, 3)); }
static fv_tensor *port(fv_tensor *y, int index) { return fv_node_output(fv_tensor_node(y), index); }
static void assert_list(fv_tensor *y, int64_t count, const double values[]) {
    assert_elements(g, y, FV_SHAPE(count), count, values);
}

static void assert_shape(const fv_tensor *y, const fv_shape *shape) {
    assert_ok(fv_graph_status(g));
    cr_assert(fv_shape_equal(fv_tensor_shape(y), shape), "got %s", fv_shape_text(fv_tensor_shape(y)).text);
}

Test(shape, views) {
    fv_tensor *x = counting(g, FV_F32, FV_SHAPE(2, 1, 3)), *empty = counting(g, FV_F32, FV_SHAPE(0, 3));
    assert_shape(APPLY("Reshape", NULL, x, int_literal(g, 0, -1)), FV_SHAPE(2, 3));
    assert_shape(fv_reshape(g, empty, FV_SHAPE(3, 0)), FV_SHAPE(3, 0));
    assert_shape(fv_flatten(g, x, 0), FV_SHAPE(1, 6));
    assert_shape(fv_flatten(g, x, 3), FV_SHAPE(6, 1));
    assert_shape(fv_flatten(g, x, -1), FV_SHAPE(2, 3));
    assert_shape(fv_squeeze(g, x, FV_AXES(-2)), FV_SHAPE(2, 3));
    assert_shape(fv_unsqueeze(g, x, FV_AXES(-1, 0)), FV_SHAPE(1, 2, 1, 3, 1));
    assert_list(APPLY("Shape", FV_ATTRS(shape, .start = -9, .end = -1), x), ELEMENTS(2, 1));
    assert_elements(g, APPLY("Shape", FV_ATTRS(shape, .start = 2, .end = 1), x), FV_SHAPE(0), 0, NULL);
    assert_elements(g, APPLY("Size", NULL, x), FV_SCALAR, ELEMENTS(6));
}

Test(shape, invalid_views_are_refused) {
    fv_tensor *x = matrix();
    assert_rejected(g, fv_reshape(g, x, FV_SHAPE(4, -1)), "2x3 cannot be reshaped");
    assert_rejected(g, fv_reshape(g, x, FV_SHAPE(-1, -1)), "only one");
    assert_rejected(g, fv_reshape(g, x, FV_SHAPE(-2, -3)), "extent -2");
    assert_rejected(g, fv_reshape(g, x, FV_SHAPE(0, -1)), "cannot be reshaped");
    assert_rejected(g, fv_reshape(g, x, FV_SHAPE(INT64_MAX, 4)), "too large");
    assert_rejected(g, APPLY("Reshape", NULL, x, int_literal(g, 2, 3, 0)), "no extent of the input");
    assert_rejected(g, fv_flatten(g, x, 3), "axis");
    assert_rejected(g, fv_squeeze(g, x, FV_AXES(0)), "is not 1 long");
    assert_rejected(g, fv_unsqueeze(g, x, FV_AXES(0, -4)), "listed twice");
    assert_rejected(g, fv_unsqueeze(g, x, FV_AXES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10)), "13 axes");
    assert_rejected(g, fv_transpose(g, x, FV_AXES(0, 0)), "listed twice");
    assert_rejected(g, fv_transpose(g, x, FV_AXES(0)), "'perm' lists 1");
}

Test(shape, copies_move_every_element_type) {
    for (fv_dtype dtype = FV_F32; dtype <= FV_BF16; dtype++) {
        if (!(FV_TYPE(dtype) & FV_ALL_TYPES)) continue;
        fv_tensor *x = counting(g, dtype, FV_SHAPE(2, 3));
        assert_elements(g, fv_transpose(g, x, NULL), FV_SHAPE(3, 2), ELEMENTS(0, 3, 1, 4, 2, 5));
        fv_tensor *column = fv_gather(g, x, int_literal(g, -1), 1);
        assert_elements(g, fv_concat(g, 1, FV_INPUTS(column, x)), FV_SHAPE(2, 4), ELEMENTS(2, 0, 1, 2, 5, 3, 4, 5));
        assert_elements(g, fv_expand(g, column, FV_SHAPE(1, 1, 2)), FV_SHAPE(1, 2, 2), ELEMENTS(2, 2, 5, 5));
        assert_elements(g, APPLY("Tile", NULL, column, int_literal(g, 2, 1)), FV_SHAPE(4, 1), ELEMENTS(2, 5, 2, 5));
        assert_elements(g, APPLY("Trilu", NULL, x), FV_SHAPE(2, 3), ELEMENTS(0, 1, 2, 0, 4, 5));
    }
}

Test(shape, slices_take_extreme_bounds_and_steps) {
    fv_tensor *x = counting(g, FV_F32, FV_SHAPE(5));
    assert_list(fv_slice(g, x, 0, INT64_MAX, INT64_MIN, -2), ELEMENTS(4, 2, 0));
    assert_list(fv_slice(g, x, 0, INT64_MIN, INT64_MAX, INT64_MAX), ELEMENTS(0));
    assert_list(fv_slice(g, x, -1, -2, INT64_MIN, INT64_MIN), ELEMENTS(3));
    assert_elements(g, fv_slice(g, x, 0, 3, 1, 1), FV_SHAPE(0), 0, NULL);
    assert_rejected(g, fv_slice(g, x, 0, 0, 1, 0), "step on axis 0 is 0");
    assert_rejected(g, fv_slice(g, x, 1, 0, 1, 1), "axis");
    assert_rejected(g, APPLY("Slice", NULL, x, int_literal(g, 0, 0), int_literal(g, 1)), "equally long");
    assert_rejected(g, APPLY("Slice", NULL, x, int_literal(g, 0, 0), int_literal(g, 1, 1)), "2 starts");
}

Test(shape, joints_must_fit) {
    fv_tensor *x = matrix(), *parts[3];
    fv_split(g, x, -1, FV_AXES(1, 0, 2), parts);
    assert_elements(g, parts[2], FV_SHAPE(2, 2), ELEMENTS(1, 2, 4, 5));
    assert_elements(g, fv_concat(g, 1, 3, parts), FV_SHAPE(2, 3), ELEMENTS(0, 1, 2, 3, 4, 5));
    assert_rejected(g, fv_concat(g, 0, FV_INPUTS(x, parts[0])), "may differ only on axis 0");
    assert_rejected(g, fv_concat(g, 0, FV_INPUTS(x, counting(g, FV_I32, FV_SHAPE(2, 3)))), "int32");
    assert_rejected(g, APPLY("Concat", NULL, x), "axis");
    assert_rejected(g, fv_split(g, x, 1, FV_AXES(1, 1), parts), "add up to 2");
    assert_rejected(g, fv_split(g, x, 1, FV_AXES(4, -1), parts), "part 0 is 4 long");
    assert_rejected(g, fv_expand(g, x, FV_SHAPE(2)), "broadcast");
    assert_rejected(g, APPLY("Tile", NULL, x, int_literal(g, 1, -1)), "repeated -1 times");
}

Test(shape, gathers_and_scatters) {
    fv_tensor *x = matrix(), *indices = literal(g, FV_I32, FV_SHAPE(2, 2), ELEMENTS(1, -1, 0, 0));
    assert_elements(g, APPLY("GatherElements", FV_ATTRS(gather, .axis = 1), x, indices), FV_SHAPE(2, 2),
                    ELEMENTS(1, 2, 3, 3));
    assert_list(APPLY("GatherND", NULL, x, indices), ELEMENTS(5, 0));
    fv_tensor *updates = literal(g, FV_F32, FV_SHAPE(2, 2), ELEMENTS(10, 20, 30, 40));
    assert_elements(
        g, APPLY("ScatterElements", FV_ATTRS(scatter, .axis = 1, .reduction = FV_SCATTER_ADD), x, indices, updates),
        FV_SHAPE(2, 3), ELEMENTS(0, 11, 22, 73, 4, 5));
    const double results[][2] = {{-2, 7}, {-2, 12}, {0, 35}, {0, 7}, {-2, 5}};
    for (int64_t reduction = FV_SCATTER_NONE; reduction <= FV_SCATTER_MIN; reduction++) {
        fv_tensor *y = APPLY("ScatterND", FV_ATTRS(scatter, .reduction = reduction),
                             counting(g, FV_I64, FV_SHAPE(2, 3)), indices, int_literal(g, 7, -2));
        assert_elements(g, y, FV_SHAPE(2, 3), ELEMENTS(results[reduction][0], 1, 2, 3, 4, results[reduction][1]));
    }
}

Test(shape, an_index_out_of_range_is_an_error) {
    fv_tensor *x = matrix(), *one = counting(g, FV_F32, FV_SHAPE(1, 1));
    const int64_t outside[] = {2, -3, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < FV_COUNT(outside); i++) {
        fv_tensor *index = fv_constant(g, NULL, FV_ARRAY(FV_I64, FV_SHAPE(1, 1), &outside[i]));
        assert_rejected(g, fv_gather(g, x, index, 0), "out of range for axis 0");
        assert_rejected(g, APPLY("GatherElements", NULL, x, index), "out of range for axis 0");
        assert_rejected(g, APPLY("GatherND", NULL, x, index), "out of range for axis 0");
        assert_rejected(g, APPLY("ScatterElements", NULL, x, index, one), "out of range for axis 0");
        assert_rejected(g, APPLY("ScatterND", NULL, x, index, counting(g, FV_F32, FV_SHAPE(1, 3))),
                        "out of range for axis 0");
    }
    assert_rejected(g, APPLY("GatherElements", NULL, x, counting(g, FV_I64, FV_SHAPE(1, 4))), "do not fit");
    assert_rejected(g, APPLY("GatherND", NULL, x, int_literal(g, 0, 0, 0)), "cannot address");
    assert_rejected(g, APPLY("ScatterND", NULL, x, int_literal(g, 0), one), "the updates are 1x1");
    assert_rejected(g, APPLY("ReverseSequence", NULL, x, int_literal(g, 1, 2, 3)), "length of 3");
    assert_rejected(g, APPLY("Compress", FV_ATTRS(compress, .axis = 0), x, counting(g, FV_BOOL, FV_SHAPE(3))),
                    "slice 2 of 2");
}

static fv_tensor *range(fv_dtype dtype, double start, double limit, double delta) {
    return APPLY("Range", NULL, fv_constant_scalar(g, dtype, start), fv_constant_scalar(g, dtype, limit),
                 fv_constant_scalar(g, dtype, delta));
}

Test(shape, generators) {
    assert_list(range(FV_F32, 1, 2, 0.375), ELEMENTS(1, 1.375, 1.75));
    assert_list(range(FV_I16, 5, -2, -3), ELEMENTS(5, 2, -1));
    assert_list(range(FV_I64, -0x1p63, 0x1p63, 0x1p62), ELEMENTS(-0x1p63, -0x1p62, 0, 0x1p62));
    assert_elements(g, range(FV_I32, 2, 1, 1), FV_SHAPE(0), 0, NULL);
    assert_rejected(g, range(FV_I32, 0, 1, 0), "'delta' is 0");
    assert_rejected(g, range(FV_F32, 0, NAN, 1), "no end");
    const fv_constant_of_shape_attrs *sevens =
        FV_ATTRS(constant_of_shape, .value = FV_ARRAY(FV_I16, FV_SHAPE(1), &(int16_t){7}));
    assert_list(APPLY("ConstantOfShape", sevens, int_literal(g, 2)), ELEMENTS(7, 7));
    assert_rejected(g, APPLY("ConstantOfShape", NULL, int_literal(g, -2)), "negative");
    assert_elements(g, APPLY("EyeLike", FV_ATTRS(eye_like, .k = 2, .dtype = FV_U8), matrix()), FV_SHAPE(2, 3),
                    ELEMENTS(0, 0, 1, 0, 0, 0));
    assert_elements(g, APPLY("OneHot", NULL, int_literal(g, -1, 2), int_literal(g, 2), int_literal(g, 3, 8)),
                    FV_SHAPE(2, 2), ELEMENTS(3, 8, 3, 3));
    assert_rejected(g, APPLY("OneHot", NULL, int_literal(g, 0), int_literal(g, 0), int_literal(g, 3, 8)),
                    "'depth' is 0");
}

Test(shape, results_of_unknown_size) {
    fv_tensor *x = literal(g, FV_F32, FV_SHAPE(2, 3), ELEMENTS(4, 0, 4, NAN, 1, NAN));
    assert_elements(g, APPLY("NonZero", NULL, x), FV_SHAPE(2, 5), ELEMENTS(0, 0, 1, 1, 1, 0, 2, 0, 1, 2));
    assert_list(APPLY("Compress", NULL, x, counting(g, FV_BOOL, FV_SHAPE(3))), ELEMENTS(0, 4));
    assert_list(APPLY("Unique", NULL, x), ELEMENTS(0, 1, 4, NAN));
    assert_elements(g, APPLY("Unique", FV_ATTRS(unique, .axis = -1), x), FV_SHAPE(2, 2), ELEMENTS(0, 4, 1, NAN));
    fv_tensor *y = APPLY("Unique", FV_ATTRS(unique, .sorted = 0), x);
    assert_list(port(y, 1), ELEMENTS(0, 1, 3, 4));
    assert_list(port(y, 2), ELEMENTS(0, 1, 0, 2, 3, 2));
    assert_list(port(y, 3), ELEMENTS(2, 1, 2, 1));
}
