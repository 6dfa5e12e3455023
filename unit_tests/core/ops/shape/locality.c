/* Fields, tiles, expansions and permutations of the shape operators, on seeded random nodes. */
#include "support/locality.h"

static uint64_t seed = 1;
static fv_graph *g;

static int64_t pick(int64_t least, int64_t most) { return random_between(&seed, least, most); }

static fv_shape random_shape(int64_t rank, int64_t longest) {
    fv_shape shape = {rank};
    for (int64_t i = 0; i < rank; i++) shape.dims[i] = pick(1, longest);
    return shape;
}

/* Starts a graph with one input. */
static fv_tensor *start(const fv_shape *shape) {
    g = fv_graph_create();
    return fv_input(g, "x", FV_F32, shape);
}

static fv_tensor *random_indices(const fv_shape *shape, int64_t extent) {
    double values[256];
    for (int64_t i = 0; i < fv_shape_count(shape); i++) values[i] = (double)pick(-extent, extent - 1);
    return literal(g, pick(0, 1) ? FV_I32 : FV_I64, shape, fv_shape_count(shape), values);
}

static void check(fv_tensor *y, field_fit fit) { assert_local(g, y, fit, &seed); }

/* Some way to write the product of `factors`, in their order or not. */
static fv_shape random_grouping(const fv_shape *factors, bool reversed) {
    fv_shape shape = {1, {1}};
    for (int64_t i = 0; i < factors->rank; i++) {
        if (pick(0, 1)) shape.dims[shape.rank++] = 1;
        shape.dims[shape.rank - 1] *= factors->dims[reversed ? factors->rank - 1 - i : i];
    }
    return shape;
}

Test(shape_locality, reshape) {
    for (int trial = 0; trial < 60; trial++) {
        const fv_shape factors = random_shape(4, 4), from = random_grouping(&factors, false),
                       to = random_grouping(&factors, trial % 3 == 0);
        fv_tensor *x = start(&from);
        check(fv_reshape(g, x, &to), FIELD_COVERS);
    }
}

Test(shape_locality, views_that_only_split_or_only_merge_are_tight) {
    const fv_shape *deep = FV_SHAPE(1, 2, 3, 2, 1, 4, 3), *flat = FV_SHAPE(2, 6, 1, 12);
    for (int trial = 0; trial < 4; trial++) {
        fv_tensor *x = start(deep);
        check(fv_reshape(g, x, flat), FIELD_TIGHT);
        x = start(flat);
        check(fv_reshape(g, x, deep), FIELD_TIGHT);
        x = start(deep);
        check(fv_flatten(g, x, 1 + trial), FIELD_TIGHT);
    }
    fv_tensor *x = start(deep);
    check(fv_squeeze(g, x, NULL), FIELD_TIGHT);
    x = start(flat);
    check(fv_unsqueeze(g, x, FV_AXES(0, -2)), FIELD_TIGHT);
    x = start(flat);
    check(fv_identity(g, x), FIELD_TIGHT);
    x = start(deep);
    check(fv_transpose(g, x, FV_AXES(5, 0, 2, 1, 6, 4, 3)), FIELD_TIGHT);
}

Test(shape_locality, slice) {
    for (int trial = 0; trial < 40; trial++) {
        const fv_shape shape = random_shape(1 + trial % 3, 11);
        int64_t starts[3], ends[3], steps[3];
        for (int64_t i = 0; i < shape.rank; i++) {
            const int64_t low = pick(0, shape.dims[i] / 3),
                          high = pick(fv_max(low, shape.dims[i] / 2), shape.dims[i] - 1);
            steps[i] = pick(1, 3) * (pick(0, 1) ? 1 : -1);
            starts[i] = steps[i] > 0 ? low : high - shape.dims[i];
            ends[i] = steps[i] > 0 ? high + 1 : low ? low - 1 : INT64_MIN;
        }
        fv_tensor *x = start(&shape);
        check(fv_apply(g, "Slice", NULL,
                       FV_INPUTS(x, fv_constant_ints(g, shape.rank, starts), fv_constant_ints(g, shape.rank, ends),
                                 NULL, fv_constant_ints(g, shape.rank, steps))),
              FIELD_TIGHT);
    }
}

Test(shape_locality, concat_and_split) {
    for (int trial = 0; trial < 24; trial++) {
        fv_shape shape = random_shape(3, 5);
        const int64_t axis = trial % 3;
        fv_tensor *parts[3] = {start(&shape)};
        shape.dims[axis] = pick(0, 3);
        parts[1] = fv_input(g, "middle", FV_F32, &shape);
        shape.dims[axis] = pick(1, 6);
        parts[2] = fv_input(g, "last", FV_F32, &shape);
        check(fv_concat(g, axis - 3, 3, parts), FIELD_TIGHT);

        shape.dims[axis] = 9;
        fv_tensor *x = start(&shape);
        fv_split(g, x, axis, FV_AXES(2, 4, 3), parts);
        check(parts[pick(0, 2)], FIELD_TIGHT);
    }
}

Test(shape_locality, expand_and_tile) {
    for (int trial = 0; trial < 16; trial++) {
        const fv_shape shape = random_shape(3, 4), repeats = random_shape(3, 3);
        fv_tensor *x = start(&shape);
        check(fv_apply(g, "Tile", NULL, FV_INPUTS(x, fv_constant_ints(g, 3, repeats.dims))), FIELD_TIGHT);
        x = start(trial % 2 ? FV_SHAPE(shape.dims[0], 1, 1) : FV_SHAPE(shape.dims[2]));
        check(fv_expand(g, x, FV_SHAPE(5, trial % 2 ? 3 : 1)), FIELD_TIGHT);
    }
}

Test(shape_locality, gathers) {
    const fv_shape *shape = FV_SHAPE(4, 5, 6);
    for (int trial = 0; trial < 9; trial++) {
        const int64_t axis = trial % 3;
        const fv_shape list = random_shape(trial / 3, 4), elements = random_shape(3, 4);
        fv_tensor *x = start(shape);
        check(fv_gather(g, x, random_indices(&list, shape->dims[axis]), axis), FIELD_TIGHT);
        x = start(shape);
        check(fv_apply(g, "GatherElements", FV_ATTRS(gather, .axis = axis), FV_INPUTS(x, random_indices(&elements, 4))),
              FIELD_COVERS);
        x = start(shape);
        fv_tensor *tuples = random_indices(FV_SHAPE(4, 3, 1 + trial / 3 % 2), 4);
        check(fv_apply(g, "GatherND", FV_ATTRS(gather_nd, .batch_dims = trial % 2), FV_INPUTS(x, tuples)),
              FIELD_COVERS);
    }
}

Test(shape_locality, scatters) {
    for (int trial = 0; trial < 6; trial++) {
        fv_tensor *x = start(FV_SHAPE(4, 5, 6)), *updates = fv_input(g, "updates", FV_F32, FV_SHAPE(4, 2, 6));
        check(fv_apply(g, "ScatterElements", FV_ATTRS(scatter, .axis = trial % 3, .reduction = trial % 5),
                       FV_INPUTS(x, random_indices(FV_SHAPE(4, 2, 6), 4), updates)),
              FIELD_COVERS);
        x = start(FV_SHAPE(4, 5, 6));
        updates = fv_input(g, "updates", FV_F32, trial % 2 ? FV_SHAPE(3, 6) : FV_SHAPE(3, 5, 6));
        check(fv_apply(g, "ScatterND", FV_ATTRS(scatter, .reduction = trial % 5),
                       FV_INPUTS(x, random_indices(FV_SHAPE(3, 1 + trial % 2), 4), updates)),
              FIELD_COVERS);
    }
}

Test(shape_locality, selections) {
    for (int trial = 0; trial < 4; trial++) {
        fv_tensor *x = start(FV_SHAPE(2, 6, 7));
        check(fv_apply(g, "Trilu", FV_ATTRS(trilu, .upper = trial % 2),
                       FV_INPUTS(x, trial ? fv_constant_scalar(g, FV_I64, trial - 2) : NULL)),
              FIELD_COVERS);
        x = start(FV_SHAPE(4, 4, 3));
        check(fv_apply(g, "ReverseSequence",
                       FV_ATTRS(reverse_sequence, .batch_axis = trial % 2, .time_axis = !(trial % 2)),
                       FV_INPUTS(x, int_literal(g, 4, 0, 2, 3))),
              FIELD_COVERS);
        x = start(FV_SHAPE(3, 4, 2));
        check(fv_apply(g, "OneHot", FV_ATTRS(one_hot, .axis = trial - 1),
                       FV_INPUTS(x, int_literal(g, 3), int_literal(g, 5, 8))),
              FIELD_COVERS);
    }
}
