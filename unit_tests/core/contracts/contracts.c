/* What the headers say of ownership and of which status a failure has. */
#include "support/support.h"

#include <stdio.h>

#define assert_status(call, status) cr_expect_eq(call, status, "%s: %s", #call, fv_last_error())
/* `object` starts out as rubbish, and the failure must leave NULL in it. */
#define assert_gives_null(type, call, status)                                                                          \
    do {                                                                                                               \
        type *object = (void *)&g;                                                                                     \
        assert_status(call, status);                                                                                   \
        cr_expect_null(object, "%s", #call);                                                                           \
    } while (0)

#define NOT_OURS "/proc/self/exe" /* a file that is no model, array or plugin */

static fv_graph *g, *failed;
static fv_tensor *x, *y;

static void set_up(void) {
    g = fv_graph_create();
    x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, 8, 8));
    y = fv_output(g, "y", fv_named(g, "conv", fv_conv(g, x, 2, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3)))));
    failed = fv_graph_create();
    cr_assert(y && !fv_relu(failed, NULL));
}

static void tear_down(void) {
    fv_graph_destroy(g);
    fv_graph_destroy(failed);
}

TestSuite(contracts, .init = set_up, .fini = tear_down);

Test(contracts, a_destroy_function_takes_null) {
    fv_set_error("untouched");
    fv_graph_destroy(NULL);
    fv_node_destroy(NULL);
    fv_operator_destroy(NULL);
    fv_view_destroy(NULL);
    fv_field_summary_destroy(NULL);
    fv_plan_destroy(NULL);
    fv_buffer_destroy(NULL);
    fv_npy_close(NULL);
    cr_assert_str_eq(fv_last_error(), "untouched");
}

Test(contracts, a_failure_gives_no_object) {
    fv_array header;
    const fv_tensor *shapeless = fv_input(g, "any", FV_F32, NULL);
    assert_gives_null(fv_operator, fv_operator_create("Nothing", NULL, &object), FV_ERROR_NOT_FOUND);
    assert_gives_null(fv_operator, fv_operator_create("Conv", FV_ATTRS(conv, .group = -1), &object), FV_ERROR_INVALID);
    assert_gives_null(fv_operator, fv_operator_create_meta("Relu", g, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_graph, fv_graph_clone(failed, FV_SHARE_WEIGHTS, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_graph, fv_graph_create_tiled(g, FV_OPTIONS(FV_TILE(2)), &object), FV_ERROR_INVALID);
    assert_gives_null(fv_graph, fv_onnx_load("no/such.onnx", &object), FV_ERROR_IO);
    assert_gives_null(fv_graph, fv_onnx_load(NOT_OURS, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_view, fv_view_create(0, (fv_node *[]){NULL}, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_field_summary, fv_field_summary_create(shapeless, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_npy, fv_npy_open("no/such.npy", &header, &object), FV_ERROR_IO);
    assert_gives_null(fv_npy, fv_npy_open(NOT_OURS, &header, &object), FV_ERROR_INVALID);
    assert_gives_null(fv_npy, fv_npy_create("no/such.npy", FV_U8, FV_SCALAR, &object), FV_ERROR_IO);
    assert_gives_null(fv_plan, fv_compile(g, NULL, &object), FV_ERROR_INVALID);
    assert_ok(fv_graph_fill(g, 1));
    assert_gives_null(fv_plan, fv_compile(g, FV_OPTIONS(.backend = "nothing"), &object), FV_ERROR_NOT_FOUND);
    assert_gives_null(fv_plan, fv_compile(g, FV_OPTIONS(.flags = 1U << 31), &object), FV_ERROR_INVALID);
}

Test(contracts, of_graphs) {
    fv_node *conv = fv_tensor_node(y);
    fv_value value;
    assert_status(fv_operator_get(fv_node_operator(conv), "nothing", &value), FV_ERROR_NOT_FOUND);
    assert_status(fv_node_set(conv, "group", FV_VALUE(INT, .integer = -1)), FV_ERROR_INVALID);
    cr_assert_eq(((const fv_conv_attrs *)fv_node_attrs(conv))->group, 1);
    assert_status(fv_connect(conv, 1, conv, 0), FV_ERROR_INVALID);
    assert_status(fv_connect_ports(conv, "nothing", conv, "X"), FV_ERROR_NOT_FOUND);
    assert_status(fv_node_set_output_count(conv, 2), FV_ERROR_INVALID);
    assert_status(fv_node_set_name(conv, "x"), FV_ERROR_INVALID);
    assert_status(fv_graph_add(failed, conv), FV_ERROR_INVALID);
    assert_status(fv_graph_set_weights(g, "nothing", FV_ARRAY(FV_F32, FV_SCALAR, &value)), FV_ERROR_NOT_FOUND);
    assert_status(fv_fill_constant(x, 1), FV_ERROR_INVALID);
    assert_status(fv_onnx_save(g, "contracts.onnx"), FV_ERROR_INVALID);
    assert_status(fv_optimize(failed), FV_ERROR_INVALID);
    assert_status(fv_node_expand(fv_tensor_node(fv_relu(g, y))), FV_ERROR_UNSUPPORTED);
    cr_assert(!fv_sequential(g, y, FV_BLOCKS(failed)) && fv_graph_status(g) == FV_ERROR_INVALID);
}

Test(contracts, of_the_registrar) {
    int count = 0;
    assert_status(fv_plugin_load("no/such.so"), FV_ERROR_IO);
    assert_status(fv_plugin_load(NOT_OURS), FV_ERROR_INVALID);
    assert_status(fv_backend_device_count("nothing", &count), FV_ERROR_NOT_FOUND);
    cr_assert_null(fv_backend_device_name("cpu", 1));
    assert_status(fv_kernel_accepts(fv_kernel_at("reference", "Relu", 0), fv_tensor_node(y)), FV_ERROR_INVALID);
}

static bool cancel_once(void *cancelled, double done) {
    (void)done;
    return (*(int *)cancelled)++;
}

Test(contracts, of_plans) {
    static float image[8 * 8];
    fv_plan *plan = NULL;
    fv_buffer *buffer = NULL;
    int calls = 0;
    assert_ok(fv_graph_fill(g, 1));
    assert_ok(fv_compile(g, FV_OPTIONS(.progress = cancel_once, .progress_user = &calls), &plan));
    cr_assert(fv_plan_report(plan)->tiles == 0 && fv_plan_report(plan)->recompute == 1 && !fv_plan_stage(plan, 0));
    assert_gives_null(fv_buffer, fv_buffer_create(plan, (fv_buffer_kind)7, 4, &object), FV_ERROR_INVALID);
    assert_ok(fv_buffer_create(plan, FV_BUFFER_DEVICE, 4, &buffer));
    assert_status(fv_buffer_write(buffer, image, 8), FV_ERROR_INVALID);
    assert_ok(fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = fv_tensor_shape(x), .data = image)));
    assert_status(
        fv_plan_bind_input(plan, "x", FV_DATA(.dtype = FV_F32, .shape = fv_tensor_shape(x), .buffer = buffer)),
        FV_ERROR_INVALID);
    assert_status(fv_plan_run(plan), FV_ERROR_CANCELLED);
    assert_ok(fv_plan_run(plan));
    assert_status(fv_plan_prepare_tiles(plan), FV_ERROR_INVALID);
    assert_ok(fv_plan_select(plan, "y", FV_REGION({0, 1}, {0, 1}, {0, 1}, {0, 7})));
    assert_status(fv_plan_run(plan), FV_ERROR_INVALID);
    fv_buffer_destroy(buffer);
    fv_plan_destroy(plan);
}

Test(contracts, of_arrays_in_files) {
    fv_npy *file = NULL;
    char bytes[4] = {0};
    assert_ok(fv_npy_create("contracts.npy", FV_U8, FV_SHAPE(2), &file));
    assert_status(fv_npy_write(file, FV_REGION({0, 3}), bytes), FV_ERROR_INVALID);
    assert_status(fv_npy_read(file, FV_REGION({0, 1}, {0, 1}), bytes), FV_ERROR_INVALID);
    fv_npy_close(file);
    cr_assert_neq(remove("contracts.npy"), 0);
}
