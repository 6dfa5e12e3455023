/* Files as exporters really write them, and as nobody should. What old opsets mean is tested in unit_tests/conformance.
 */
#include "models.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

SUITE_IN_FOLDER(import);

static fv_status try_graph(const char *graph) {
    write_model("m.onnx", graph, "");
    return try_loading("m.onnx");
}

static fv_graph *load(const char *text) {
    fv_graph *graph = NULL;
    write_model("m.onnx", text, "");
    assert_ok(fv_onnx_load("m.onnx", &graph));
    return graph;
}

/* Runs on x = (-1, 2), and destroys the graph. */
static void assert_gives(fv_graph *graph, const fv_array *want) {
    fv_array got;
    run_graph(graph, NULL, FV_ARRAY(FV_F32, FV_SHAPE(2), ((float[]){-1, 2})), &got, NULL);
    assert_close(&got, want, 0);
    free(got.data);
    fv_graph_destroy(graph);
}

#define PAIR(a, b) FV_ARRAY(FV_F32, FV_SHAPE(2), ((float[]){a, b}))

Test(import, sorts_nodes) {
    fv_graph *graph =
        load(X_TO_Y NODE("Add", "'a', 'b'", "y", "") NODE("Neg", "'a'", "b", "name: 'a'") NODE("Relu", "'x'", "a", ""));
    cr_assert(fv_graph_node_count(graph) == 4);
    cr_assert(fv_node_is(fv_tensor_node(fv_graph_find_tensor(graph, "a")), "Relu"));
    assert_gives(graph, PAIR(0, 0));
}

Test(import, takes_listed_weights_omitted_inputs_and_wrong_hints) {
    fv_graph *graph =
        load("inputs { name: 'x' type { tensor { dtype: 1 shape { extents { name: 'batch.size' } } } } }"
             "inputs { name: 'top' " VECTOR_TYPE " } initializers { name: 'top' dtype: 1 floats: 1.5 }"
             "outputs { name: 'y' type { tensor { dtype: 7 shape { extents { value: 9 } extents {} } } } }" NODE(
                 "Clip", "'x', '', 'top'", "y", "domain: 'ai.onnx'"));
    cr_assert(fv_graph_input_count(graph) == 1);
    cr_assert(fv_tensor_declared_shape(fv_graph_input(graph, 0))->dims[0] == FV_DYNAMIC);
    assert_gives(graph, PAIR(-1, 1.5F));
}

Test(import, reads_narrow_elements_from_lists) {
    assert_gives(load(X_TO_Y "initializers { name: 'h' dims: 2 dtype: 10 narrow_ints: [15360, 49152] }"
                             "initializers { name: 'i' dims: 2 dtype: 3 narrow_ints: [-3, 4] }" NODE(
                                 "CastLike", "'h', 'x'", "a", "") NODE("CastLike", "'i', 'x'", "b", "")
                                 NODE("Mul", "'a', 'b'", "y", "")),
                 PAIR(-3, -8));
}

Test(import, makes_depthwise_convolutions) {
    fv_graph *graph = load(X_TO_Y "initializers { name: 'w' dims: [4, 1, 1] dtype: 1 floats: [1, 2, 3, 4] }" NODE(
        "Conv", "'x', 'w'", "y", "attributes { name: 'group' integer: 2 }"));
    const fv_node *node = fv_tensor_node(fv_graph_output(graph, 0));
    const fv_conv_depthwise_attrs *attrs = fv_node_attrs(node);
    cr_assert(fv_node_is(node, "ConvDepthWise") && attrs->channels == 2 && attrs->multiplier == 2);
    fv_graph_destroy(graph);
}

Test(import, keeps_unknown_operators_through_an_export) {
    fv_graph *graph =
        load(X_TO_Y NODE("Relu", "'x'", "y", "domain: 'com.example' attributes { name: 'gain' real: 2 }"));
    assert_ok(fv_onnx_save(graph, "again.onnx"));
    fv_graph_destroy(graph);
    assert_ok(fv_onnx_load("again.onnx", &graph));
    const fv_node *node = fv_tensor_node(fv_graph_output(graph, 0));
    fv_value gain;
    fv_plan *plan = NULL;
    assert_ok(fv_operator_get(fv_node_operator(node), "gain", &gain));
    cr_assert(gain.real == 2 && !fv_node_is(node, "Relu"));
    assert_refused(fv_compile(graph, NULL, &plan), "com.example.Relu");
    fv_graph_destroy(graph);
}

Test(import, lists_all_unknown_operators_at_once) {
    fv_graph *graph = load(X_TO_Y NODE("Warp", "'x'", "a", "domain: 'org.example'") NODE(
        "Relu", "'a'", "b", "domain: 'org.example'") NODE("Warp", "'b'", "y", "domain: 'org.example'"));
    fv_plan *plan = NULL;
    assert_ok(fv_graph_infer(graph));
    assert_refused(fv_compile(graph, NULL, &plan), "unknown operators: org.example.Warp, org.example.Relu");
    fv_graph_destroy(graph);
}

Test(import, lists_unknown_operators_beside_another_refusal) {
    assert_refused(try_graph(X_TO_Y
                             "inputs { name: 'list' type { sparse: '' } }" NODE("ImageDecoder", "'list'", "a", "")
                                 NODE("Upsample", "'a'", "b", "") NODE("ImageDecoder", "'list'", "c", "")
                                     NODE("Relu", "'b'", "y", "domain: 'org.example'")),
                   "; unknown operators: ImageDecoder, org.example.Relu");
    assert_refused(try_graph(X_TO_Y NODE("ReorderInput", "'x'", "y", "domain: 'com.microsoft.nchwc'")),
                   "lower level of optimisation");
}

static void write_external(const char *location, const char *offset) {
    FILE *text = start_model("model/m.onnx");
    fprintf(text,
            "graph {" X_TO_Y NODE(
                "Add", "'x', 'w'", "y",
                "") "initializers { name: 'w' dims: 2 dtype: 1 location: EXTERNAL"
                    " external { key: 'location' value: '%s' } external { key: 'offset' value: '%s' } } }",
            location, offset);
    cr_assert(pclose(text) == 0);
}

Test(import, reads_external_weights_only_from_the_models_folder) {
    const float weights[] = {0, 10, 20};
    char absolute[4096];
    cr_assert(mkdir("model", 0700) == 0 && mkdir("model/sub", 0700) == 0 && mkdir("model2", 0700) == 0);
    write_file("model/sub/w.bin", weights, sizeof weights);
    write_file("model2/w.bin", weights, sizeof weights);
    cr_assert(symlink("../model2/w.bin", "model/link.bin") == 0 && realpath("model2/w.bin", absolute));

    fv_graph *graph = NULL;
    write_external("sub/w.bin", "4");
    assert_ok(fv_onnx_load("model/m.onnx", &graph));
    assert_gives(graph, PAIR(9, 22));

    const char *const cases[][3] = {
        {"../model2/w.bin", "0", "outside"}, {"link.bin", "0", "outside"},
        {absolute, "0", "outside"},          {"sub/w.bin", "8", "truncated"},
        {"sub/w.bin", "-4", "not a number"}, {"lost.bin", "0", "lost.bin"},
        {"sub", "0", "not a regular file"},  {"sub/w.bin", "99999999999999999999999", "truncated"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        write_external(cases[i][0], cases[i][1]);
        assert_refused(try_loading("model/m.onnx"), cases[i][2]);
    }
}

Test(import, follows_a_model_and_its_weights_into_a_download_cache) {
    cr_assert(mkdir("model", 0700) == 0 && mkdir("snapshot", 0700) == 0);
    write_external("w.bin", "0");
    write_file("model/3f2a", (float[]){1, 1}, 8);
    cr_assert(symlink("../model/m.onnx", "snapshot/m.onnx") == 0 && symlink("../model/3f2a", "snapshot/w.bin") == 0);
    assert_ok(try_loading("snapshot/m.onnx"));
}

Test(import, says_what_a_wrong_file_is) {
    static const char *const cases[][2] = {
        {"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 102146359\n", "Git LFS pointer"},
        {"PK\3\4archive/data.pkl", "PyTorch checkpoint"},
        {"\x80\2\x8a\x0al\xfc\x9c", "PyTorch checkpoint"},
        {"version_{\"weight\":", "safetensors"},
        {"\x89HDF\r\n", "Keras"},
        {"", "empty"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        write_file("m.onnx", cases[i][0], strlen(cases[i][0]));
        assert_refused(try_loading("m.onnx"), cases[i][1]);
    }
    assert_refused(try_loading("missing.onnx"), "missing.onnx");
}

Test(import, refuses_every_truncation) {
    char bytes[512];
    write_model("m.onnx", X_TO_Y NODE("Relu", "'x'", "y", ""), "");
    /* Without just its last opset, the file would be whole. */
    const size_t size = read_file("m.onnx", bytes, sizeof bytes) - sizeof "unused.domain" - 5;
    for (size_t length = 1; length < size; length++) {
        write_file("m.onnx", bytes, length);
        assert_refused(try_loading("m.onnx"), "truncated");
    }
}

Test(import, names_the_fault_in_a_graph) {
    static const char *const cases[][2] = {
        {X_TO_Y NODE("Relu", "'z'", "y", "name: 'act'"), "Relu 'act': 'z' is read, but"},
        {X_TO_Y NODE("Relu", "'y'", "y", ""), "cycle"},
        {X_TO_Y NODE("Relu", "'a'", "y", "") NODE("Neg", "'y'", "a", ""), "cycle"},
        {X_TO_Y NODE("Relu", "'x'", "y", "") NODE("Neg", "'x'", "y", ""), "'y' is defined twice"},
        {X_TO_Y NODE("Relu", "'x', 'x'", "y", ""), "no input 1"},
        {X_TO_Y NODE("Elu", "'x'", "y", "attributes { name: 'beta' real: 1 }"), "no attribute 'beta'"},
        {X_TO_Y NODE("Cast", "'x'", "y", "attributes { name: 'to' integer: 14 }"), "complex64"},
        {X_TO_Y "initializers { name: 'y' dims: 3 dtype: 1 raw: '1234' }", "tensor 'y': it has 4 bytes"},
        {X_TO_Y "initializers { name: 'y' dims: 1000000000000 dtype: 1 }", "it has 0 values"},
        {X_TO_Y "initializers { name: 'y' dims: -1 dtype: 1 }", "tensor 'y'"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) assert_refused(try_graph(cases[i][0]), cases[i][1]);
}

Test(import, keeps_the_opset_of_an_unknown_domain) {
    char bytes[512];
    fv_graph *graph = load(X_TO_Y NODE("Warp", "'x'", "y", "domain: 'unused.domain'"));
    assert_ok(fv_onnx_save(graph, "again.onnx"));
    fv_graph_destroy(graph);
    const char entry[] = "unused.domain\x10\x03";
    cr_assert(memmem(bytes, read_file("again.onnx", bytes, sizeof bytes), entry, strlen(entry)));
}

Test(import, refuses_an_opset_from_a_later_release_by_number) {
    static const char *const cases[][2] = {
        {"opsets { version: 28 }", "opset 28 of ai.onnx "},
        {"opsets { domain: 'ai.onnx' version: 40 }", "opset 40 of ai.onnx "},
        {"opsets { domain: 'ai.onnx.ml' version: 6 }", "opset 6 of ai.onnx.ml"},
        {"opsets { domain: 'ai.fovea' version: 2 }", "opset 2 of ai.fovea"},
        {"functions { name: 'F' inputs: 'a' outputs: 'a' opsets { version: 99 } }", "opset 99"},
    };
    for (size_t i = 0; i < FV_COUNT(cases); i++) {
        write_model("m.onnx", X_TO_Y NODE("F", "'x'", "y", ""), cases[i][0]);
        cr_assert(try_loading("m.onnx") == FV_ERROR_UNSUPPORTED);
        assert_refused(try_loading("m.onnx"), cases[i][1]);
    }
}

Test(import, tells_of_a_string_that_holds_nul) {
    fv_graph *graph = load(X_TO_Y NODE("Warp", "'x'", "y", "attributes { name: 'table' text: 'a\\0b' }"));
    cr_assert(strstr(fv_graph_notice(graph, 0), "'table' of Warp is read up to its first NUL"));
    fv_graph_destroy(graph);
}
