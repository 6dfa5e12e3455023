/* A failure leaves its own message, whoever fails and however quietly. */
#include "support/support.h"

#include <fovea/plugin.h>

#define assert_says(failed, text)                                                                                      \
    do {                                                                                                               \
        fv_set_error("stale");                                                                                         \
        cr_expect(failed, "%s", #failed);                                                                              \
        cr_expect(strstr(fv_last_error(), text) && !strstr(fv_last_error(), "stale"), "%s: %s", #failed,               \
                  fv_last_error());                                                                                    \
    } while (0)

static fv_status quiet_infer(fv_node *node) { return node ? FV_ERROR_INVALID : FV_OK; }
static fv_status quiet_supports(const fv_node *node) { return node ? FV_ERROR_UNSUPPORTED : FV_OK; }
static fv_status quiet_load(fv_registrar *registrar) { return registrar ? FV_ERROR_IO : FV_OK; }
static fv_status quiet_visit(const fv_match *match, void *user) { return match != user ? FV_ERROR_CANCELLED : FV_OK; }

static fv_status quiet_run(const fv_call *call) { return call ? FV_ERROR_DEVICE : FV_OK; }

static fv_status quiet_stream(void *user, const fv_region *box, void *dense) {
    (void)user, (void)box, (void)dense;
    return FV_ERROR_IO;
}

static fv_status quiet_count(int *count) {
    *count = 0;
    return FV_ERROR_DEVICE;
}

static fv_status quiet_expand(const fv_node *node, fv_graph *graph, fv_tensor *const inputs[], fv_tensor *outputs[]) {
    (void)node, (void)graph, (void)inputs, (void)outputs;
    return FV_ERROR_MEMORY;
}

static const fv_port port[] = {{"x"}, {NULL}};

static fv_status load(fv_registrar *registrar) {
    FV_TRY(fv_register_operator(registrar,
                                FV_OPERATOR_TYPE(.name = "A", .inputs = port, .outputs = port, .infer = quiet_infer)));
    FV_TRY(fv_register_operator(
        registrar, FV_OPERATOR_TYPE(.name = "B", .inputs = port, .outputs = port, .expand = quiet_expand)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "quiet", .op = "Relu", .supports = quiet_supports)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "cpu", .op = "Erf", .priority = 99, .run = quiet_run)));
    return fv_register_backend(registrar, FV_BACKEND(.name = "quiet", .device_count = quiet_count));
}

static fv_graph *g;
static fv_tensor *x;

static void set_up(void) {
    static const fv_plugin plugin = {FV_REVISION, load};
    assert_ok(fv_plugin_add(&plugin));
    g = fv_graph_create();
    x = fv_relu(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 4, 4)));
}

static void tear_down(void) { fv_graph_destroy(g); }

/* The graph, ready to fail anew. */
static fv_graph *fresh(void) {
    fv_graph_clear_status(g);
    return g;
}

TestSuite(messages, .init = set_up, .fini = tear_down);

Test(messages, builders_that_are_given_null) {
    assert_says(!fv_relu(NULL, x), "there is no graph");
    assert_says(!fv_input(NULL, "y", FV_F32, NULL), "there is no graph");
    assert_says(!fv_relu(fresh(), NULL), "not connected");
    assert_says(!fv_named(fresh(), "y", NULL), "is NULL");
    assert_says(!fv_output(fresh(), "y", NULL), "has no tensor");
    assert_says(!fv_sequential(fresh(), NULL, 0, NULL), "is NULL");
    assert_says(!fv_fc(fresh(), NULL, 3, FV_FC_BIAS), "not known");
    assert_says(!fv_reshaped(fresh(), NULL, FV_SHAPE(2)), "not connected");
    assert_says(!fv_transposed(fresh(), NULL, 2, (int64_t[]){0, 1}), "not connected");
}

Test(messages, builders_on_a_graph_that_has_failed) {
    cr_assert(!fv_apply(g, "Nothing", NULL, FV_INPUTS(x)));
    assert_says(!fv_relu(g, x), "Nothing");
    assert_says(!fv_output(g, "y", x), "Nothing");
    assert_says(!fv_constant_scalar(g, FV_F32, 1), "Nothing");
    assert_says(!fv_batch_norm(g, x, NULL), "Nothing");
    assert_says(!fv_sequential(g, x, 0, NULL), "Nothing");
    assert_says(!fv_reshaped(g, NULL, FV_SHAPE(2)), "Nothing");
}

Test(messages, hooks_that_fail_without_one) {
    static const fv_plugin failing = {FV_REVISION, quiet_load};
    assert_says(fv_plugin_add(&failing), "entry point failed");
    assert_says(fv_backend_device_count("quiet", &(int){0}), "gave no reason");
    assert_says(fv_kernel_accepts(fv_kernel_at("quiet", "Relu", 0), fv_tensor_node(x)), "gave no reason");
    assert_says(fv_graph_match(g, "Relu", NULL, quiet_visit, NULL), "cancelled");
    assert_says(!fv_apply(fresh(), "A", NULL, FV_INPUTS(x)), "`infer` failed");
    assert_says(!fv_apply(fresh(), "B", NULL, FV_INPUTS(x)), "out of memory");
}

static fv_status run_on(const fv_data *input, const fv_data *output) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(g, NULL, &plan));
    assert_ok(fv_plan_bind_input(plan, "x", input));
    assert_ok(fv_plan_bind_output(plan, "y", output));
    assert_ok(fv_plan_prepare(plan));
    fv_set_error("stale");
    const fv_status status = fv_plan_run(plan);
    fv_plan_destroy(plan);
    return status;
}

Test(messages, streams_and_kernels_that_fail_without_one) {
    float pixels[16] = {0};
    const fv_shape *shape = fv_tensor_shape(x);
    const fv_data *array = FV_DATA(.dtype = FV_F32, .shape = shape, .data = pixels);
    fv_output(g, "y", x);
    assert_says(run_on(FV_DATA(.dtype = FV_F32, .shape = shape, .stream = quiet_stream), NULL), "gave no reason");
    assert_says(run_on(array, FV_DATA(.stream = quiet_stream)), "gave no reason");
    fv_output(g, "z", fv_erf(g, x));
    assert_says(run_on(array, NULL), "the kernel failed");
}
