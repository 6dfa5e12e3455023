/* Operators that move elements. Later rounds move other widths than four bytes. */
#include "maker.h"

static fv_dtype moved_type(maker *m) { return m->round % 3 == 2 ? ONE_OF(m, FV_U8, FV_F16, FV_I64) : FV_F32; }

static fv_tensor *any_input(maker *m, fv_shape *shape) {
    *shape = any_shape(m, m->round ? 1 : 3, 5);
    return input(m, moved_type(m), shape);
}

static int64_t resolved(int64_t axis, const fv_shape *shape) { return axis < 0 ? axis + shape->rank : axis; }

static void set(maker *m, const fv_tensor *y, const char *attribute, int64_t value) {
    const fv_status status = fv_node_set(fv_tensor_node(y), attribute, FV_VALUE(INT, .integer = value));
    if (status) fv_graph_fail(m->graph, status);
}

static void view(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    const int64_t axis = any_axis(m, &shape);
    if (is(m, "Reshape")) x = fv_reshape(m->graph, x, FV_SHAPE(shape.dims[shape.rank - 1], 1, -1));
    if (is(m, "Flatten")) x = fv_flatten(m->graph, x, axis);
    if (is(m, "Unsqueeze") || is(m, "Squeeze")) x = fv_unsqueeze(m->graph, x, FV_AXES(axis));
    result(m, is(m, "Squeeze") ? apply(m, NULL, 1, &x) : x);
}

static void measure(maker *m) {
    fv_shape shape;
    fv_tensor *y = apply(m, NULL, FV_INPUTS(any_input(m, &shape)));
    if (y && is(m, "Shape") && m->round % 2) {
        set(m, y, "start", any_axis(m, &shape));
        set(m, y, "end", any_axis(m, &shape));
    }
    result(m, y);
}

/* The importer makes a producer of a Constant. */
static void generate(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    const float value = 1.5F;
    const fv_constant_of_shape_attrs *attrs =
        FV_ATTRS(constant_of_shape, .value = FV_ARRAY(FV_F32, FV_SHAPE(1), &value));
    result(m, is(m, "Constant") ? constant(m, FV_F32, &shape)
                                : apply(m, attrs, FV_INPUTS(fv_apply(m->graph, "Shape", NULL, 1, &x))));
}

static void transpose(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    int64_t order[FV_MAX_RANK] = {0};
    for (int64_t i = 1; i < shape.rank; i++) { /* Sattolo's shuffle, which moves every axis */
        const int64_t other = between(m, 0, m->round % 2 ? i : i - 1);
        order[i] = order[other];
        order[other] = i;
    }
    result(m, fv_transpose(m->graph, x, &(fv_ints){shape.rank, order}));
}

static void concat(maker *m) {
    fv_shape shape = any_shape(m, 1, 4);
    const fv_dtype dtype = moved_type(m);
    const int64_t axis = any_axis(m, &shape);
    const int count = (int)between(m, 2, 5);
    fv_tensor *parts[5];
    for (int i = 0; i < count; i++) {
        shape.dims[resolved(axis, &shape)] = between(m, i < 2, 9);
        parts[i] = input(m, dtype, &shape);
    }
    result(m, fv_concat(m->graph, axis, count, parts));
}

/* The last part is shorter. */
static void equal_split(maker *m) {
    fv_shape shape = any_shape(m, 1, 4);
    shape.dims[0] = 3 * between(m, 2, 9) - 1;
    fv_operator *op = NULL;
    fv_node *model = NULL;
    fv_status status = fv_operator_create("Split", FV_ATTRS(split, .num_outputs = 3), &op);
    if (!status) status = fv_node_create(op, NULL, &model);
    if (!status) status = fv_node_set_output_count(model, 3);
    results(m, status ? fv_graph_fail(m->graph, status)
                      : fv_apply_like(m->graph, model, NULL, FV_INPUTS(input(m, FV_F32, &shape))));
    fv_node_destroy(model);
}

static void listed_split(maker *m) {
    fv_shape shape = any_shape(m, 1, 4);
    const int64_t axis = any_axis(m, &shape), first = between(m, 1, 9), second = awkward(m);
    shape.dims[resolved(axis, &shape)] = first + second + 1;
    fv_tensor *parts[3];
    results(m, fv_split(m->graph, input(m, moved_type(m), &shape), axis, FV_AXES(first, 1, second), parts));
}

static void split(maker *m) { (seldom(m) ? equal_split : listed_split)(m); }

static fv_tensor *list(maker *m, int64_t count, const int64_t values[]) {
    return fv_constant_ints(m->graph, count, values);
}

static void slice(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    int64_t starts[FV_MAX_RANK], ends[FV_MAX_RANK], steps[FV_MAX_RANK];
    for (int64_t i = 0; i < shape.rank; i++) {
        steps[i] = ONE_OF(m, 1, 1, 2, 3, -1, -2);
        const int64_t skipped = between(m, 0, shape.dims[i] / 2);
        starts[i] = steps[i] > 0 ? skipped : -1 - skipped;
        ends[i] = steps[i] > 0 ? between(m, skipped + 1, shape.dims[i] + 2) : INT64_MIN;
    }
    const int64_t rank = shape.rank;
    result(m, apply(m, NULL, FV_INPUTS(x, list(m, rank, starts), list(m, rank, ends), NULL, list(m, rank, steps))));
}

static void gather(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    const int64_t axis = any_axis(m, &shape);
    const fv_shape picks = narrower(m, FV_SHAPE(3, 7));
    const double extent = (double)shape.dims[resolved(axis, &shape)];
    const fv_dtype dtype = coin(m) ? FV_I64 : FV_I32;
    result(m, fv_gather(m->graph, x, (coin(m) ? input_in : constant_in)(m, dtype, &picks, -extent, extent), axis));
}

static void expand(maker *m) {
    fv_shape shape = any_shape(m, 2, 5);
    shape.dims[0]++;
    const fv_shape small = narrower(m, &shape);
    result(m, fv_expand(m->graph, input(m, moved_type(m), &small), &shape));
}

static void tile(maker *m) {
    fv_shape shape;
    fv_tensor *x = any_input(m, &shape);
    int64_t repeats[FV_MAX_RANK];
    for (int64_t i = 0; i < shape.rank; i++) repeats[i] = between(m, i ? 1 : 2, i < 3 ? 3 : 1);
    result(m, apply(m, NULL, FV_INPUTS(x, list(m, shape.rank, repeats))));
}

static void pad(maker *m) {
    const fv_shape shape = any_shape(m, 1, 4);
    const fv_dtype dtype = moved_type(m);
    const int64_t mode = m->round % 4;
    int64_t pads[2 * FV_MAX_RANK];
    for (int64_t i = 0; i < 2 * shape.rank; i++) {
        const int64_t extent = shape.dims[i % shape.rank];
        const bool crops = mode == FV_PAD_CONSTANT && extent > 2,
                   repeats = mode == FV_PAD_CONSTANT || mode == FV_PAD_EDGE;
        pads[i] = between(m, -crops, repeats ? 3 : fv_min(3, extent - 1));
    }
    fv_tensor *x = input(m, dtype, &shape), *fill = coin(m) ? constant(m, dtype, FV_SCALAR) : NULL;
    result(m, apply(m, FV_ATTRS(pad, .mode = mode), FV_INPUTS(x, list(m, 2 * shape.rank, pads), fill)));
}

static void blocks(maker *m) {
    const int64_t block = between(m, 2, 4), batch = between(m, 1, 2), channels = between(m, 1, 5);
    const int64_t rows = between(m, 1, 7), columns = between(m, 2, 17);
    const bool spreads = is(m, "DepthToSpace");
    fv_tensor *x = input(m, moved_type(m),
                         spreads ? FV_SHAPE(batch, channels * block * block, rows, columns)
                                 : FV_SHAPE(batch, channels, rows * block, columns * block));
    result(m, spreads
                  ? fv_depth_to_space(m->graph, x, FV_ATTRS(depth_to_space, .blocksize = block, .mode = m->round % 2))
                  : fv_space_to_depth(m->graph, x, FV_ATTRS(space_to_depth, .blocksize = block)));
}

/* To given sizes, of which one may be 1, and perhaps from a part of the image and beyond. */
static void resize_to_sizes(maker *m, fv_resize_attrs attrs, fv_tensor *x) {
    const float part[] = {0.25F, -0.25F, 0.875F, 1.125F};
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) sizes[i] = ONE_OF(m, 1, 3, 7, 13, 25);
    attrs.axes = (fv_ints){2, (const int64_t[]){3, 2}};
    attrs.keep_aspect_ratio_policy = sizes[0] > 3 && sizes[1] > 3 ? between(m, 0, 2) : 0;
    attrs.coordinate_transformation_mode =
        ONE_OF(m, FV_PYTORCH_HALF_PIXEL, FV_TF_CROP_AND_RESIZE, FV_TF_HALF_PIXEL_FOR_NN);
    const bool crops = attrs.coordinate_transformation_mode == FV_TF_CROP_AND_RESIZE;
    attrs.extrapolation_value = crops ? 7 : 0;
    fv_tensor *roi = crops ? fv_constant(m->graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(4), part)) : NULL;
    result(m, fv_apply(m->graph, "Resize", &attrs, FV_INPUTS(x, roi, NULL, list(m, 2, sizes))));
}

/* The importer makes a Resize of an Upsample. */
static void resize(maker *m) {
    const bool old = is(m, "Upsample");
    fv_resize_attrs attrs = *FV_ATTRS(resize, .mode = m->round % (old ? 2 : 3));
    attrs.coordinate_transformation_mode = old ? FV_ASYMMETRIC : between(m, FV_HALF_PIXEL, FV_ASYMMETRIC);
    attrs.nearest_mode = old ? FV_FLOOR : between(m, FV_ROUND_PREFER_FLOOR, FV_CEIL);
    attrs.antialias = !old && attrs.mode != FV_NEAREST && !between(m, 0, 3);
    attrs.exclude_outside = attrs.mode == FV_CUBIC && coin(m);
    fv_shape shape = {4, {0}};
    float scales[4] = {1, 1};
    for (int i = 0; i < 4; i++) shape.dims[i] = i < 2 ? between(m, 1, 2 + 7 * i) : between(m, 4, 19);
    for (int i = 2; i < 4; i++) scales[i] = (float)(old ? ONE_OF(m, 6, 8, 12) : ONE_OF(m, 2, 3, 6, 8, 8, 12)) / 4;
    fv_tensor *x = input(m, FV_F32, &shape);
    if (attrs.mode == FV_CUBIC && coin(m)) attrs.cubic_coeff_a = -0.5F;
    if (!old && seldom(m))
        resize_to_sizes(m, attrs, x);
    else
        result(m, fv_resize(m->graph, x, &(fv_floats){4, scales}, &attrs));
}

/* clang-format off */
const check shape_checks[] = {
    {"Reshape", view}, {"Flatten", view}, {"Squeeze", view}, {"Unsqueeze", view}, {"Shape", measure}, {"Size", measure},
    {"Constant", generate}, {"ConstantOfShape", generate},
    {"Transpose", transpose}, {"Concat", concat}, {"Split", split}, {"Slice", slice}, {"Gather", gather},
    {"Expand", expand}, {"Tile", tile}, {"Pad", pad}, {"DepthToSpace", blocks}, {"SpaceToDepth", blocks},
    {"Resize", resize}, {"Upsample", resize},
    {NULL, NULL},
};
/* clang-format on */
