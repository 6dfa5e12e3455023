/* Operators that order, index and sample, beyond the standard's small cases. */
#include "cases.h"

#include <fovea/ops/signal.h>
#include <stdio.h>

#define APPLY(op, attrs, ...) fv_apply(g, op, attrs, FV_INPUTS(__VA_ARGS__))

static fv_tensor *integer(fv_graph *g, int64_t value) { return fv_constant_ints(g, 1, &value); }
static fv_tensor *real(fv_graph *g, double value) { return fv_constant_scalar(g, FV_F32, value); }

/* From -extent to extent - 1, with repeats. */
static fv_tensor *indices(fv_graph *g, int64_t extent, const fv_shape *shape) {
    return fv_sub(g, APPLY("Mod", NULL, given(g, FV_I64, shape), integer(g, 2 * extent)), integer(g, extent));
}

static void expect_all(fv_graph *g, const fv_tensor *first) {
    for (int i = 0; i < fv_node_output_count(fv_tensor_node(first)); i++)
        expect(g, fv_node_output(fv_tensor_node(first), i));
}

/* Those that read no values are computed with the plan. */
static bool needs_kernel(const fv_operator_type *type) {
    for (const fv_port *port = type->inputs; port && port->name; port++)
        if (!(port->flags & (FV_PORT_STATIC | FV_PORT_SHAPE_ONLY))) return !(type->flags & FV_OP_PRIVATE);
    return false;
}

static bool is_numeric(const fv_operator_type *type) {
    const uint64_t numbers = FV_ALL_TYPES, first = type->inputs->types, result = type->outputs->types;
    return (!first || first & numbers) && (!result || result & numbers);
}

/* The simpler forms of TreeEnsemble and of the other trees lead to its kernel. */
Test(picks, every_numeric_operator_of_cpu_has_a_kernel_or_a_simpler_form) {
    char lacking[512] = "";
    const fv_operator_type *type = NULL;
    for (int i = 0; (type = fv_operator_type_at(i)); i++) {
        if (!needs_kernel(type) || !is_numeric(type) || !fv_kernel_at("cpu", type->name, 0)) continue;
        const bool lowered = type->flags & FV_OP_INTEGER && type->flags & FV_OP_PRODUCT;
        if (!type->expand && !lowered && !fv_kernel_at(tested_backend(), type->name, 0))
            (void)snprintf(strchr(lacking, 0), sizeof lacking - strlen(lacking), " %s", type->name);
    }
    cr_assert_str_eq(lacking, " Loop Scan ZipMap", "the operators that are lacking are%s", lacking);
}

Test(picks, sums_and_sorts_span_several_passes) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 4500, 3)), *ties = given(g, FV_I8, FV_SHAPE(3, 700));
    expect(g, APPLY("CumSum", FV_ATTRS(cum_sum, .exclusive = 1, .reverse = 1), x, integer(g, 1)));
    expect(g, APPLY("CumSum", NULL, ties, integer(g, -1)));
    expect_all(g, APPLY("TopK", FV_ATTRS(top_k, .axis = 1), fv_div(g, x, fv_relu(g, x)), integer(g, 37)));
    expect_all(g, APPLY("TopK", FV_ATTRS(top_k, .largest = 0), ties, integer(g, 700)));
    check_cases(g, 1e-5);
}

Test(picks, scatters_take_repeated_indices_in_order) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_I32, FV_SHAPE(3, 5, 4)), *along = indices(g, 5, FV_SHAPE(2, 900, 3));
    fv_tensor *tuples = indices(g, 3, FV_SHAPE(1300, 2)), *blocks = given(g, FV_I32, FV_SHAPE(1300, 4));
    fv_tensor *elements = given(g, FV_I32, FV_SHAPE(2, 900, 3));
    for (int reduction = FV_SCATTER_NONE; reduction <= FV_SCATTER_MIN; reduction++) {
        expect(g, APPLY("ScatterElements", FV_ATTRS(scatter, .axis = -2, .reduction = reduction), x, along, elements));
        expect(g, APPLY("ScatterND", FV_ATTRS(scatter, .reduction = reduction), x, tuples, blocks));
    }
    expect(g, APPLY("GatherElements", FV_ATTRS(gather, .axis = 1), x, along));
    expect(g, APPLY("GatherND", FV_ATTRS(gather_nd, .batch_dims = 1), x, indices(g, 5, FV_SHAPE(3, 2, 7, 1))));
    check_cases(g, 0);
}

Test(picks, results_of_unknown_size_may_be_empty) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 40, 3)), *few = APPLY("Sqrt", NULL, APPLY("Round", NULL, x));
    expect(g, APPLY("NonZero", NULL, fv_relu(g, x)));
    expect(g, APPLY("NonZero", NULL, fv_sub(g, x, x)));
    expect(g, APPLY("NonZero", NULL, given(g, FV_F32, FV_SHAPE(3, 0))));
    expect(g, APPLY("Compress", FV_ATTRS(compress, .axis = 1), x, given(g, FV_BOOL, FV_SHAPE(33))));
    expect_all(g, APPLY("Unique", FV_ATTRS(unique, .sorted = 0), few));
    expect_all(g, APPLY("Unique", FV_ATTRS(unique, .axis = 1), few));
    check_cases(g, 0);
}

Test(picks, suppression_spans_several_workgroups) {
    fv_graph *g = fv_graph_create();
    fv_tensor *boxes = given(g, FV_F32, FV_SHAPE(2, 600, 4)), *scores = given(g, FV_F32, FV_SHAPE(2, 2, 600));
    expect(g, APPLY("NonMaxSuppression", NULL, boxes, scores, integer(g, INT64_MAX), real(g, 0.4)));
    expect(g, APPLY("NonMaxSuppression", FV_ATTRS(non_max_suppression, .center_point_box = 1), boxes, scores,
                    integer(g, 300), real(g, 0.1), real(g, -0.5)));
    expect(g, APPLY("NonMaxSuppression", NULL, boxes, scores));
    check_cases(g, 0);
}

Test(picks, samples_reach_far_outside) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 3, 5, 7));
    fv_tensor *grid = fv_mul(g, given(g, FV_F32, FV_SHAPE(2, 6, 9, 2)), real(g, 6));
    for (int i = 0; i < 9; i++)
        expect(g, APPLY("GridSample",
                        FV_ATTRS(grid_sample, .mode = i / 3, .padding_mode = i % 3, .align_corners = i % 2), x, grid));
    fv_tensor *regions = fv_mul(g, given(g, FV_F32, FV_SHAPE(30, 4)), real(g, 40));
    fv_tensor *images = fv_cast(g, given(g, FV_BOOL, FV_SHAPE(30)), FV_I64);
    for (int i = 0; i < 6; i++)
        expect(g, APPLY("RoiAlign",
                        FV_ATTRS(roi_align, .mode = i % 2, .coordinate_transformation_mode = i / 2 % 2,
                                 .sampling_ratio = i / 4 * 3, .output_height = 2, .output_width = 3,
                                 .spatial_scale = 0.5F),
                        x, regions, images));
    fv_tensor *rows = fv_concat(g, 1, FV_INPUTS(fv_unsqueeze(g, fv_cast(g, images, FV_F32), FV_AXES(1)), regions));
    expect(g,
           APPLY("MaxRoiPool", FV_ATTRS(max_roi_pool, .pooled_shape = FV_INTS(2, 3), .spatial_scale = 0.2F), x, rows));
    check_cases(g, 1e-4);
}

Test(picks, half_precision_leaves_coordinates_alone) {
    fv_graph *g = fv_graph_create();
    fv_tensor *flow = fv_mul(g, fv_tanh(g, given(g, FV_F32, FV_SHAPE(1, 1, 50, 2))), real(g, 0.9));
    expect(g, APPLY("GridSample", NULL, given(g, FV_F32, FV_SHAPE(1, 1, 3, 4000)), fv_tanh(g, flow)));
    if (strcmp(tested_backend(), "vulkan") == 0)
        assert_matches_reference(g, FV_OPTIONS(.backend = "vulkan", .precision = FV_FP16), 5e-3);
    check_cases(g, 5e-3);
}

Test(picks, a_bad_index_fails_the_run) {
    static const char *const types[] = {"GatherElements", "ScatterElements", "ReverseSequence", "RoiAlign"};
    for (size_t i = 0; i < FV_COUNT(types); i++) {
        fv_graph *g = fv_graph_create();
        int64_t index = -3;
        const fv_shape *shape = i < 2 ? FV_SHAPE(1, 1, 1, 1) : FV_SHAPE(1);
        fv_tensor *given_index = given(g, FV_I64, shape), *x = fv_expand(g, real(g, 1), FV_SHAPE(2, 1, 1, 1));
        fv_tensor *update = fv_cast(g, given_index, FV_F32),
                  *region = fv_expand(g, update, FV_SHAPE(1, i == 3 ? 4 : 1));
        expect(g, i == 3 ? APPLY(types[i], NULL, x, region, given_index)
                         : fv_apply(g, types[i], NULL, i == 1 ? 3 : 2, (fv_tensor *[]){x, given_index, update}));
        fv_plan *plan = NULL;
        assert_ok(fv_compile(g, FV_OPTIONS(.backend = tested_backend()), &plan));
        assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_I64, .shape = shape, .data = &index)));
        assert_refused(fv_plan_run(plan), "out of range");
        fv_plan_destroy(plan);
        fv_graph_destroy(g);
    }
}

Test(picks, transforms_split_or_convolve_any_length) {
    fv_graph *g = fv_graph_create();
    fv_tensor *z = given(g, FV_F32, FV_SHAPE(2, 130, 2));
    expect(g, APPLY("DFT", NULL, z));
    expect(g, APPLY("DFT", FV_ATTRS(dft, .inverse = 1, .onesided = 1), z, integer(g, 67)));
    expect(g, APPLY("STFT", NULL, given(g, FV_F32, FV_SHAPE(1, 4200, 1)), integer(g, 50),
                    given(g, FV_F32, FV_SHAPE(4096))));
    expect(g, APPLY("Det", NULL, given(g, FV_F32, FV_SHAPE(3, 5, 5))));
    check_cases(g, 1e-5);
}

/* They are too large to be folded for the cpu, and no kernel here makes them. */
Test(picks, large_constants_are_made_with_the_plan) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(270000));
    expect(g, fv_mul(g, x, APPLY("HannWindow", NULL, integer(g, 270000))));
    expect(g, fv_add(g, x, APPLY("RandomUniformLike", FV_ATTRS(random, .seed = 1), x)));
    check_cases(g, 1e-6);
}
