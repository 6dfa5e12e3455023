/* Fields, tiles, expansions and permutations of the spatial operators, on seeded random nodes. */
#include "windows.h"

static uint64_t seed = 1;

static int64_t pick(int64_t least, int64_t most) { return random_between(&seed, least, most); }

/* A convolution's operands, in one of each kind of grouping. */
typedef struct operands {
    fv_graph *graph;
    geometry geometry;
    int64_t groups, filters;
    fv_tensor *x, *w;
} operands;

static operands random_operands(int64_t rank, fv_dtype dtype, bool transposed, bool signal_last, bool filters_last) {
    operands o = {fv_graph_create(), random_geometry(&seed, rank), pick(1, 3)};
    const int64_t in = pick(1, 2), out = pick(1, 3);
    o.filters = o.groups * out;
    const fv_shape x = layered_shape(pick(1, 2), o.groups * in, rank, o.geometry.input, signal_last);
    const fv_shape w =
        layered_shape(o.groups * (transposed ? in : out), transposed ? out : in, rank, o.geometry.kernel, filters_last);
    o.x = fv_input(o.graph, "x", dtype, &x);
    o.w = random_constant(o.graph, &seed, dtype, &w);
    return o;
}

static fv_tensor *per_filter(const operands *o, fv_dtype dtype) {
    return random_constant(o->graph, &seed, dtype, FV_SHAPE(o->filters));
}

Test(spatial_locality, conv) {
    for (int trial = 0; trial < 60; trial++) {
        const bool signal_last = trial % 5 == 1, filters_last = trial % 3 == 1;
        const operands o = random_operands(1 + trial % MOST_AXES, FV_F32, false, signal_last, filters_last);
        const fv_conv_attrs *attrs = FV_ATTRS(conv, GEOMETRY_ATTRS(o.geometry), .group = o.groups,
                                              .layout = signal_last, .filter_layout = filters_last);
        assert_local(o.graph, fv_conv_with(o.graph, o.x, o.w, per_filter(&o, FV_F32), attrs), FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, conv_transpose) {
    for (int trial = 0; trial < 60; trial++) {
        const operands o = random_operands(1 + trial % 3, FV_F32, true, false, false);
        const geometry *s = &o.geometry;
        int64_t extra[MOST_AXES] = {0};
        for (int64_t i = 0; i < s->rank; i++) extra[i] = pick(0, fv_max(s->strides[i], s->dilations[i]) - 1);
        const fv_conv_transpose_attrs *attrs =
            FV_ATTRS(conv_transpose, GEOMETRY_ATTRS(*s), .group = o.groups, .output_padding = {s->rank, extra});
        assert_local(o.graph, fv_conv_transpose_with(o.graph, o.x, o.w, per_filter(&o, FV_F32), attrs), FIELD_TIGHT,
                     &seed);
    }
}

Test(spatial_locality, weights_and_biases_that_are_inputs) {
    for (int trial = 0; trial < 12; trial++) {
        fv_graph *g = fv_graph_create();
        const bool transposed = trial % 2;
        fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 6, 7)), *bias = fv_input(g, "b", FV_F32, FV_SHAPE(9));
        fv_tensor *w = fv_input(g, "w", FV_F32, transposed ? FV_SHAPE(6, 3, 1) : FV_SHAPE(9, 2, 3));
        assert_local(g,
                     transposed ? fv_conv_transpose_with(g, x, w, bias, FV_ATTRS(conv_transpose, .group = 3))
                                : fv_conv_with(g, x, w, bias, FV_ATTRS(conv, .group = 3)),
                     FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, conv_depthwise) {
    for (int trial = 0; trial < 18; trial++) {
        fv_graph *g = fv_graph_create();
        const geometry s = random_geometry(&seed, 1 + trial % 3);
        const fv_shape shape = layered_shape(2, pick(1, 4), s.rank, s.input, false);
        fv_tensor *y = fv_conv_depthwise(g, fv_input(g, "x", FV_F32, &shape),
                                         FV_ATTRS(conv_depthwise, GEOMETRY_ATTRS(s), .multiplier = pick(1, 3)));
        randomize_weights(g, &seed);
        assert_local(g, y, FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, integer_convolutions) {
    for (int trial = 0; trial < 10; trial++) {
        operands o = random_operands(1 + trial % 2, FV_U8, false, false, false);
        fv_tensor *zero = fv_constant_scalar(o.graph, FV_U8, 100);
        assert_local(o.graph,
                     fv_apply(o.graph, "ConvInteger", FV_ATTRS(conv, GEOMETRY_ATTRS(o.geometry), .group = o.groups),
                              FV_INPUTS(o.x, o.w, zero, per_filter(&o, FV_U8))),
                     FIELD_COVERS, &seed);

        o = random_operands(1 + trial % 2, FV_I8, false, false, false);
        zero = fv_constant_scalar(o.graph, FV_I8, -9);
        fv_tensor *scale = fv_constant_scalar(o.graph, FV_F32, 0.01), *one = fv_constant_scalar(o.graph, FV_F32, 1);
        assert_local(o.graph,
                     fv_apply(o.graph, "QLinearConv", FV_ATTRS(conv, GEOMETRY_ATTRS(o.geometry), .group = o.groups),
                              FV_INPUTS(o.x, scale, zero, o.w, per_filter(&o, FV_F32), per_filter(&o, FV_I8), one, zero,
                                        per_filter(&o, FV_I32))),
                     FIELD_COVERS, &seed);

        o = random_operands(2, FV_I8, false, trial % 2, true);
        const fv_fixed_point_conv_attrs *attrs =
            FV_ATTRS(fixed_point_conv, GEOMETRY_ATTRS(o.geometry), .group = o.groups, .layout = trial % 2, .scale = 3,
                     .bit_shift = 10, .signal_bias = 40);
        assert_local(o.graph, fv_fixed_point_conv(o.graph, o.x, o.w, per_filter(&o, FV_I32), attrs), FIELD_COVERS,
                     &seed);
    }
}

Test(spatial_locality, pools) {
    for (int trial = 0; trial < 96; trial++) {
        fv_graph *g = fv_graph_create();
        const geometry s = random_geometry(&seed, 1 + trial % 3);
        const fv_shape shape = layered_shape(pick(1, 2), pick(1, 3), s.rank, s.input, false);
        const char *type = (const char *[]){"MaxPool", "AveragePool", "LpPool", "MaxPool"}[trial % 4];
        const bool indices = trial % 4 == 3;
        const fv_pool_attrs *attrs = FV_ATTRS(pool, GEOMETRY_ATTRS(s), .ceil_mode = pick(0, 1),
                                              .count_include_pad = trial % 8 == 1, .storage_order = trial % 8 == 3);
        fv_tensor *y = fv_apply(g, type, attrs, FV_INPUTS(fv_input(g, "x", FV_F32, &shape)));
        assert_ok(fv_graph_status(g));
        assert_local(g, fv_node_output(fv_tensor_node(y), indices), indices ? FIELD_COVERS : FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, global_pools) {
    const char *types[] = {"GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"};
    for (size_t i = 0; i < FV_COUNT(types); i++) {
        fv_graph *g = fv_graph_create();
        assert_local(g, fv_apply(g, types[i], NULL, FV_INPUTS(fv_input(g, "x", FV_F32, FV_SHAPE(2, 5, 4, 3)))),
                     FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, pad) {
    for (int trial = 0; trial < 120; trial++) {
        fv_graph *g = fv_graph_create();
        fv_shape shape = {1 + trial % 3};
        int64_t pads[2 * FV_MAX_RANK] = {0};
        for (int64_t i = 0; i < shape.rank; i++) {
            shape.dims[i] = pick(1, 8);
            pads[i] = pick(0, 3) ? pick(1 - shape.dims[i], 12 / shape.rank) : 0;
            pads[shape.rank + i] = pick(1 - shape.dims[i] - fv_min(pads[i], 0), 12 / shape.rank);
        }
        fv_tensor *x = fv_input(g, "x", FV_F32, &shape), *value = fv_constant_scalar(g, FV_F32, 7);
        fv_tensor *y = fv_apply(g, "Pad", FV_ATTRS(pad, .mode = trial % 4),
                                FV_INPUTS(x, fv_constant_ints(g, 2 * shape.rank, pads), value));
        assert_local(g, y, FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, resize) {
    for (int trial = 0; trial < 168; trial++) {
        fv_graph *g = fv_graph_create();
        const fv_dtype dtype = (fv_dtype[]){FV_F32, FV_U8, FV_F32, FV_F16, FV_F64}[trial % 5];
        const fv_shape shape = {1 + trial / 7 % 3, {pick(3, 9), pick(3, 7), pick(3, 4)}};
        float scales[3], roi[6];
        for (int64_t i = 0; i < shape.rank; i++) {
            scales[i] = trial % 2 ? (float)pick(1, 3) : (float[]){0.34F, 0.5F, 0.8F, 1, 1.5F, 2.3F}[pick(0, 5)];
            roi[i] = (float)pick(-2, 12) / 10;
            roi[shape.rank + i] = (float)pick(-2, 12) / 10;
        }
        const fv_resize_attrs *attrs =
            FV_ATTRS(resize, .mode = trial % 3, .coordinate_transformation_mode = trial % 7, .nearest_mode = pick(0, 3),
                     .antialias = pick(0, 1), .exclude_outside = pick(0, 1), .extrapolation_value = 5);
        fv_tensor *y = fv_apply(g, "Resize", attrs,
                                FV_INPUTS(fv_input(g, "x", dtype, &shape),
                                          fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(2 * shape.rank), roi)),
                                          fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(shape.rank), scales))));
        const bool tight = dtype == FV_F64 && attrs->mode != FV_CUBIC &&
                           attrs->coordinate_transformation_mode != FV_TF_CROP_AND_RESIZE;
        assert_local(g, y, tight ? FIELD_TIGHT : FIELD_COVERS, &seed);
    }
}

Test(spatial_locality, resize_to_sizes_on_listed_axes) {
    for (int trial = 0; trial < 18; trial++) {
        fv_graph *g = fv_graph_create();
        const fv_resize_attrs *attrs =
            FV_ATTRS(resize, .mode = trial % 2, .axes = FV_INTS(-1, 1), .keep_aspect_ratio_policy = trial % 3);
        fv_tensor *sizes = trial < 6 ? int_literal(g, 8, 15) : int_literal(g, pick(2, 11), pick(2, 11));
        assert_local(
            g, fv_apply(g, "Resize", attrs, FV_INPUTS(fv_input(g, "x", FV_F32, FV_SHAPE(2, 5, 4)), NULL, NULL, sizes)),
            FIELD_COVERS, &seed);
    }
}

Test(spatial_locality, blocks) {
    for (int trial = 0; trial < 12; trial++) {
        const int64_t block = 1 + trial % 3, channels = pick(1, 3), rows = pick(1, 4), columns = pick(1, 4);
        fv_graph *g = fv_graph_create();
        fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, channels * block * block, rows, columns));
        assert_local(g, fv_depth_to_space(g, x, FV_ATTRS(depth_to_space, .blocksize = block, .mode = trial % 2)),
                     FIELD_TIGHT, &seed);
        g = fv_graph_create();
        x = fv_input(g, "x", FV_F32, FV_SHAPE(2, channels, rows * block, columns * block));
        assert_local(g, fv_space_to_depth(g, x, FV_ATTRS(space_to_depth, .blocksize = block)), FIELD_TIGHT, &seed);
    }
}

Test(spatial_locality, sampling) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 3, 4, 5));
    assert_local(g, fv_apply(g, "GridSample", NULL, FV_INPUTS(x, fv_input(g, "grid", FV_F32, FV_SHAPE(2, 6, 3, 2)))),
                 FIELD_COVERS, &seed);
    g = fv_graph_create();
    x = fv_input(g, "x", FV_F32, FV_SHAPE(2, 3, 4, 5));
    fv_tensor *rois = literal(g, FV_F32, FV_SHAPE(3, 4), ELEMENTS(0, 0, 4, 3, 1, 1, 2, 4, 2, 0, 5, 2));
    assert_local(g,
                 fv_apply(g, "RoiAlign", FV_ATTRS(roi_align, .output_height = 2, .output_width = 3),
                          FV_INPUTS(x, rois, int_literal(g, 1, 0, 1))),
                 FIELD_COVERS, &seed);
}
