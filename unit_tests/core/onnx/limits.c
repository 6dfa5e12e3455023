/* The limits of docs/limits.md. Each test has little memory and time, which a refusal must fit in. */
#include "models.h"

#include <fovea/tiles.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

static void confine(void) {
    enter_folder();
#ifndef __SANITIZE_ADDRESS__ /* which maps terabytes, and is several times slower */
    cr_assert(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}) == 0);
    cr_assert(setrlimit(RLIMIT_CPU, &(struct rlimit){10, 10}) == 0);
#endif
}

TestSuite(limits, .init = confine, .fini = leave_folder);

/* ---- Files ---- */

Test(limits, nesting_in_a_file) {
    FILE *text = start_model("m.onnx");
    fputs("graph {" X_TO_Y, text);
    for (int i = 0; i < 33; i++) fputs("nodes { type: 'Nest' outputs: 'y' attributes { name: 'body' graph {", text);
    for (int i = 0; i < 33; i++) fputs("} } }", text);
    fputs("}", text);
    cr_assert(pclose(text) == 0);
    assert_refused(try_loading("m.onnx"), "more than 32 deep");

    write_model("m.onnx", X_TO_Y NODE("F", "'x'", "y", ""),
                "functions { name: 'F' inputs: 'a' outputs: 'b' " NODE("F", "'a'", "b", "") "}");
    assert_refused(try_loading("m.onnx"), "more than 32 deep");
}

Test(limits, growth_of_functions) {
    FILE *text = start_model("m.onnx");
    fputs("graph {" X_TO_Y NODE("F30", "'x'", "y", "") "} functions { name: 'F0' inputs: 'a' outputs: 'a' }", text);
    for (int i = 1; i <= 30; i++)
        fprintf(text,
                "functions { name: 'F%d' inputs: 'a' outputs: 'c'" NODE("F%d", "'a'", "b", "")
                    NODE("F%d", "'b'", "c", "") "}",
                i, i - 1, i - 1);
    cr_assert(pclose(text) == 0);
    assert_refused(try_loading("m.onnx"), "limit of 256 MiB");
}

/* `item` is a format, which is given its number. */
static fv_status try_many(const char *before, const char *item, int count, const char *after) {
    FILE *text = start_model("m.onnx");
    fputs(before, text);
    for (int i = 0; i < count; i++) fprintf(text, item, i);
    fputs(after, text);
    cr_assert(pclose(text) == 0);
    return try_loading("m.onnx");
}

Test(limits, lists_in_a_file) {
    enum { PORTS = 16384 };
    const char *split = "graph {" X_TO_Y "nodes { type: 'Split' inputs: 'x' outputs: 'y'";
    assert_ok(try_many(split, " outputs: 'y%d'", PORTS - 1, "} }"));
    assert_refused(try_many(split, " outputs: 'y%d'", PORTS, "} }"), "more than 16384 inputs or outputs");
    assert_refused(try_many(split, " attributes { name: 'a%d' }", 257, "} }"), "more than 256 attributes");
    assert_refused(try_many("graph {", "outputs { name: 'y%d' }", PORTS + 1, "}"), "more than 16384 outputs");
    assert_refused(try_many("graph {", "inputs { name: 'x%d' " VECTOR_TYPE "}", PORTS + 1, "}"), "16384 inputs");
    assert_refused(try_many("graph {}", "opsets { domain: 'd%d' }", 256, ""), "more than 256 opsets");
    assert_refused(try_many("graph { initializers { name: 'w' dtype: 1", " dims: %d", 13, "} }"), "the limit is 12");
    assert_refused(try_many("graph { initializers { name: 'w' dtype: 1", " dims: 10000%d", 4, "} }"), "too large");
}

Test(limits, nodes_in_a_file) {
    static const char graph[] = "\x3a\x85\x80\x80\x05", node[] = "\x0a\x03\x22\x01Z";
    FILE *file = fopen("m.onnx", "wb");
    cr_assert(file && fputs(graph, file) >= 0);
    for (int i = 0; i <= 1 << 21; i++) fputs(node, file);
    cr_assert(fclose(file) == 0);
    assert_refused(try_loading("m.onnx"), "more than 2097152 nodes");
}

Test(limits, size_of_a_file) {
    write_file("m.onnx", "\x08\x08", 2);
    cr_assert(truncate("m.onnx", (off_t)1 << 31) == 0);
    assert_refused(try_loading("m.onnx"), "larger than the 2 GiB");
}

Test(limits, readings_of_external_data) {
    write_file("w.bin", "", 1);
    cr_assert(truncate("w.bin", 1 << 20) == 0);
    const char *weight = "initializers { name: 'w%d' dims: 1048576 dtype: 2 location: EXTERNAL"
                         " external { key: 'location' value: 'w.bin' } }";
    assert_ok(try_many("graph {", weight, 8, "}"));
    assert_refused(try_many("graph {", weight, 4096, "}"), "repeat their external data");
}

Test(limits, header_of_an_array) {
    fv_array array;
    fv_npy *file = NULL;
    write_file("a.npy", "\x93NUMPY\2\0\xff\xff\xff\xff", 12);
    assert_refused(fv_npy_open("a.npy", &array, &file), "longer than 16384 bytes");
}

/* ---- Constants ---- */

static fv_tensor *zeros(fv_graph *graph, const fv_shape *shape) {
    return fv_apply(graph, "ConstantOfShape", NULL, FV_INPUTS(fv_constant_ints(graph, shape->rank, shape->dims)));
}

/* A graph whose output's shape depends on all of `constant`. */
static fv_status infer_shape_from(fv_graph *graph, fv_tensor *constant) {
    fv_tensor *sum = fv_reshape(graph, fv_apply(graph, "ReduceSum", NULL, FV_INPUTS(constant)), FV_SHAPE(1));
    fv_tensor *extent = fv_apply(graph, "Cast", FV_ATTRS(cast, .to = FV_I64), FV_INPUTS(sum));
    fv_output(graph, "y", fv_apply(graph, "ConstantOfShape", NULL, FV_INPUTS(extent)));
    assert_ok(fv_graph_status(graph));
    return fv_graph_infer(graph);
}

Test(limits, constants_that_decide_shapes) {
    fv_graph *one = fv_graph_create(), *many = fv_graph_create(), *slow = fv_graph_create();
    assert_refused(infer_shape_from(one, zeros(one, FV_SHAPE(1LL << 40))), "limit for this model, 256 MiB");

    fv_tensor *parts[200];
    for (size_t i = 0; i < FV_COUNT(parts); i++) parts[i] = zeros(many, FV_SHAPE(1 << 22));
    fv_tensor *total = fv_apply(many, "Sum", NULL, FV_COUNT(parts), parts);
    assert_refused(infer_shape_from(many, total), "limit for this model, 256 MiB");

    fv_tensor *tall = zeros(slow, FV_SHAPE(1 << 12, 32)), *wide = zeros(slow, FV_SHAPE(32, 1 << 12));
    assert_refused(infer_shape_from(slow, fv_matmul(slow, tall, wide)), "million operations");
    fv_graph_destroy(one);
    fv_graph_destroy(many);
    fv_graph_destroy(slow);
}

Test(limits, laborious_constants_are_left_to_the_run) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *square = zeros(graph, FV_SHAPE(1 << 14, 1 << 14));
    assert_ok(infer_shape_from(graph, fv_matmul(graph, square, square)));
    cr_assert(!fv_tensor_shape(fv_graph_output(graph, 0)));
    fv_graph_destroy(graph);
}

Test(limits, weights_are_computed_only_by_planning) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, 1 << 15, 1));
    fv_output(graph, "y", fv_conv_with(graph, x, zeros(graph, FV_SHAPE(1 << 15, 1 << 15, 1)), NULL, NULL));
    assert_ok(fv_graph_infer(graph));
    fv_plan *plan = NULL;
    assert_refused(fv_compile(graph, NULL, &plan), "limit for this model, 1024 MiB");
    fv_graph_destroy(graph);
}

Test(limits, the_allowance_grows_with_the_weights) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *weights = fv_producer(graph, NULL, FV_F32, FV_SHAPE(1 << 18));
    assert_ok(fv_fill_constant(weights, 0));
    assert_refused(infer_shape_from(graph, fv_expand(graph, weights, FV_SHAPE(1 << 20, 1 << 18))), "288 MiB");
    fv_graph_destroy(graph);
}

/* ---- Analysis ---- */

/* Each level expands the one inside it several times. */
static fv_graph *create_nested_branches(int depth) {
    FILE *text = start_model("m.onnx");
    fputs("graph { initializers { name: 'c' dtype: 9 narrow_ints: 1 }", text);
    for (int i = 0; i < depth; i++)
        fputs("outputs { name: 'y' } nodes { type: 'If' inputs: 'c' outputs: 'y'"
              " attributes { name: 'else_branch' graph { outputs { name: 'c' } } }"
              " attributes { name: 'then_branch' graph {",
              text);
    fputs("outputs { name: 'c' }", text);
    for (int i = 0; i < depth; i++) fputs("} } }", text);
    cr_assert(fputs("}", text) >= 0 && pclose(text) == 0);
    fv_graph *graph = NULL;
    assert_ok(fv_onnx_load("m.onnx", &graph));
    return graph;
}

Test(limits, branches_inside_branches) {
    fv_graph *shallow = create_nested_branches(8), *deep = create_nested_branches(30);
    assert_ok(fv_graph_infer(shallow));
    assert_refused(fv_graph_infer(deep), "million steps");
    fv_graph_destroy(shallow);
    fv_graph_destroy(deep);
}

Test(limits, meta_operators_inside_one_another) {
    fv_graph *body = fv_graph_create();
    fv_output(body, "y", fv_relu(body, fv_input(body, "x", FV_F32, NULL)));
    for (int i = 0; i < 65; i++) {
        fv_graph *outer = fv_graph_create();
        fv_operator *op = NULL;
        fv_node *node = NULL;
        assert_ok(fv_operator_create_meta("Level", body, &op));
        assert_ok(fv_node_create(op, NULL, &node));
        assert_ok(fv_node_set_input(node, 0, fv_input(outer, "x", FV_F32, NULL)));
        fv_output(outer, "y", fv_node_output(node, 0));
        fv_graph_destroy(body);
        body = outer;
    }
    assert_ok(fv_tensor_declare(fv_graph_input(body, 0), FV_F32, FV_SCALAR));
    assert_refused(fv_graph_infer(body), "nested more than 64 deep");
    fv_graph_destroy(body);
}

Test(limits, fields_of_nodes_with_many_ports) {
    enum { USUAL = 500, MOST = 16384 };
    static fv_tensor *parts[MOST];
    static int64_t lengths[USUAL];
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(USUAL, 8));
    for (int i = 0; i < USUAL; i++) lengths[i] = 1;
    fv_split(graph, x, 0, &(fv_ints){USUAL, lengths}, parts);
    fv_output(graph, "y", fv_concat(graph, 0, USUAL, parts));
    fv_field_summary *summary = NULL;
    assert_ok(fv_field_summary_create(x, &summary));
    cr_assert(fv_field_summary_get(summary, fv_graph_output(graph, 0), 1)->size == 1);
    fv_field_summary_destroy(summary);

    for (int i = 0; i < MOST; i++) parts[i] = x;
    fv_concat(graph, 0, MOST, parts);
    assert_refused(fv_field_summary_create(x, &summary), "million steps");
    fv_einsum(graph, "ij", 257, parts);
    assert_refused(fv_graph_status(graph), "257 operands, but the limit is 256");
    fv_graph_destroy(graph);
}

static fv_status unroll(int layers, int64_t steps) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(steps, 1, 1)), *weights = zeros(graph, FV_SHAPE(1, 4, 1));
    fv_status status = fv_graph_infer(graph);
    for (int i = 0; i < layers && status == FV_OK; i++)
        status = fv_node_expand(fv_tensor_node(fv_apply(graph, "LSTM", NULL, FV_INPUTS(x, weights, weights))));
    fv_graph_destroy(graph);
    return status;
}

Test(limits, unrolled_recurrences) {
    assert_refused(unroll(1, 8193), "at most 8192 are unrolled");
    assert_refused(unroll(100, 8192), "more nodes than the limit");
}

static fv_status ignore(const fv_match *match, void *user) { return (void)match, (void)user, FV_OK; }

Test(limits, queries) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *inputs[64];
    for (size_t i = 0; i < FV_COUNT(inputs); i++) inputs[i] = fv_input(graph, NULL, FV_F32, FV_SCALAR);
    fv_apply(graph, "Sum", NULL, FV_COUNT(inputs), inputs);
    assert_refused(fv_graph_match(graph, "Sum{$, $, $, $, $, $, $, Relu}", NULL, ignore, NULL), "more ways to match");
    assert_refused(fv_graph_match(graph, "Sum{$, $, $, $, $, $, $, $, $}", NULL, ignore, NULL), "at most 8 inputs");
    const char *tested = "$[constant, constant, constant, constant, constant]->Sum";
    assert_refused(fv_graph_match(graph, tested, NULL, ignore, NULL), "at most 4 predicates");
    static char deep[1 << 20];
    for (size_t i = 0; i + 1 < sizeof deep; i++) deep[i] = "A("[i % 2];
    assert_refused(fv_graph_match(graph, deep, NULL, ignore, NULL), "at most 32 terms");
    fv_graph_destroy(graph);
}

/* ---- Tiles ---- */

/* A graph of one node, on a signal of that length. */
static fv_graph *create_on_signal(const char *type, const void *attrs, int64_t length, float scale) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(length));
    fv_tensor *scales = scale != 0 ? fv_constant(graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(1), &scale)) : NULL;
    fv_output(graph, "y", fv_apply(graph, type, attrs, FV_INPUTS(x, NULL, scales)));
    return graph;
}

/* Destroys the graph. */
static fv_status try_planning(fv_graph *graph, const fv_options *options) {
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, options, &plan));
    const fv_status status = fv_plan_prepare(plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

Test(limits, tiles) {
    const fv_options *small = FV_OPTIONS(.threads = 1, FV_TILE(1)), *tight = FV_OPTIONS(.threads = 1, .memory = 4096);
    assert_refused(try_planning(create_on_signal("Relu", NULL, 1LL << 40, 0), small), "over 1048576 in a row");
    assert_refused(try_planning(create_on_signal("Relu", NULL, 1LL << 40, 0), tight), "too small");
    /* Each tile is another cut of the whole line. */
    assert_refused(try_planning(create_on_signal("Hardmax", NULL, 1 << 16, 0), small), "over 16384 shapes");
    const fv_resize_attrs *smooth = FV_ATTRS(resize, .mode = FV_LINEAR, .antialias = 1);
    assert_refused(try_planning(create_on_signal("Resize", smooth, 1 << 20, 0x1p-16F), small), "in tiles is 8192");

    fv_graph *graph = fv_graph_create(), *tiled = NULL;
    fv_output(graph, "y", fv_relu(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(2048, 2048))));
    assert_refused(fv_graph_create_tiled(graph, FV_OPTIONS(.threads = 1, FV_TILE(1, 1)), &tiled), "over 1048576 nodes");
    fv_graph_destroy(graph);
}
