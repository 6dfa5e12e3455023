/* Every activation of the table, alone and in an epilogue, from one end of float32 to the other. */
#include "support/support.h"

#include <float.h>
#include <fovea/activation.h>
#include <math.h>
#include <stdlib.h>

static const float sizes[] = {0,    1e-30F, 1e-8F, 1e-3F, 0.04F,       0.3F,     0.7F,  1.5F,   2.9F, 4,
                              6.5F, 11,     17,    30,    45,          86,       87.5F, 88.5F,  90,   105,
                              1e4F, 1e13F,  1e20F, 1e37F, 3.4e38F / 8, INFINITY, NAN,   3.4e38F};
enum { COUNT = 2 * FV_COUNT(sizes) };

/* A product by 1, where `fused`, gives the activation a layer to join. */
static void check_range(const char *backend, const char *type, const void *attrs, bool fused) {
    float values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = i % 2 ? -sizes[i / 2] : sizes[i / 2];
    fv_graph *g = fv_graph_create();
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(COUNT, 1));
    if (fused) x = fv_matmul(g, x, fv_constant(g, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1, 1), (float[]){1})));
    fv_output(g, "y", fv_apply(g, type, attrs, 1, &x));
    fv_array got, want;
    run_graph(g, FV_OPTIONS(.backend = "reference"), FV_ARRAY(FV_F32, FV_SHAPE(COUNT, 1), values), &want, NULL);
    run_graph(g, FV_OPTIONS(.backend = backend), FV_ARRAY(FV_F32, FV_SHAPE(COUNT, 1), values), &got, NULL);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, FV_OPTIONS(.backend = backend), &plan));
    assert_ok(fv_plan_prepare(plan));
    cr_expect(fv_plan_step(plan, 0) && !fv_plan_step(plan, 1), "%s is not one step", type);
    fv_plan_destroy(plan);
    for (int i = 0; i < COUNT; i++) {
        const float a = ((float *)got.data)[i], b = ((float *)want.data)[i];
        const bool same = isfinite(b) ? fabsf(a - b) <= 1e-5F * fabsf(b) + 1e-6F : a == b || (isnan(a) && isnan(b));
        cr_expect(same, "%s of %g is %g, not %g", type, values[i], a, b);
    }
    free(got.data);
    free(want.data);
    fv_graph_destroy(g);
}

#define NAME(number, KIND, type, ...) type,

Test(backend, gets_activations_right_over_the_whole_range) {
    static const char *const types[] = {FV_ACTIVATION_OPERATORS(NAME)};
    const char *backend = getenv("FOVEA_TEST_BACKEND") ? getenv("FOVEA_TEST_BACKEND") : "cpu";
    for (size_t i = 0; i < FV_COUNT(types); i++) {
        check_range(backend, types[i], NULL, false);
        /* PoCL takes seconds to compile each epilogue. */
        if (strcmp(backend, "opencl") != 0 || strcmp(types[i], "Swish") == 0)
            check_range(backend, types[i], NULL, true);
    }
    check_range(backend, "Gelu", FV_ATTRS(gelu, .approximate = FV_GELU_TANH), false);
    check_range(backend, "Swish", FV_ATTRS(swish, .alpha = -3), false);
    check_range(backend, "Celu", FV_ATTRS(celu, .alpha = 0.25F), false);
    check_range(backend, "Celu", FV_ATTRS(celu, .alpha = -2), false);
    check_range(backend, "Shrink", FV_ATTRS(shrink, .bias = 1.5F), false);
}
