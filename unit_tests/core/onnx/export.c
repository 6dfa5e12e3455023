/* Graphs built in C. Each is also left in BUILT_FOLDER, with its data, for onnx.checker and ONNX Runtime. */
#include "core/formats/support/files.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

SUITE_IN_FOLDER(export);

enum { MOST_PORTS = 8, DYNAMIC_EXTENT = 7 };

static void save_array(const char *folder, const char *side, int index, const fv_array *array) {
    char path[4096];
    snprintf(path, sizeof path, "%s/test_data_set_0", folder);
    mkdir(path, 0777);
    snprintf(path, sizeof path, "%s/test_data_set_0/%s_%d.pb", folder, side, index);
    assert_ok(fv_onnx_save_array(array, NULL, path));
}

static fv_array random_input(uint64_t *seed, const fv_tensor *input) {
    fv_shape shape = *fv_tensor_declared_shape(input);
    for (int64_t axis = 0; axis < shape.rank; axis++)
        if (shape.dims[axis] == FV_DYNAMIC) shape.dims[axis] = DYNAMIC_EXTENT;
    return random_array(seed, fv_tensor_declared_dtype(input), &shape);
}

/* Destroys the graph, and returns it as it is read back, which gives the same results under the same names. */
static fv_graph *round_trip(fv_graph *graph, const char *name) {
    char folder[2048], path[4096];
    snprintf(folder, sizeof folder, "%s/%s", BUILT_FOLDER, name);
    snprintf(path, sizeof path, "%s/model.onnx", folder);
    mkdir(folder, 0777);
    uint64_t seed = 1;
    fv_graph *loaded = NULL;
    randomize_weights(graph, &seed);
    assert_ok(fv_onnx_save(graph, path));
    assert_ok(fv_onnx_load(path, &loaded));

    fv_array inputs[MOST_PORTS] = {0}, want[MOST_PORTS] = {0}, got[MOST_PORTS] = {0};
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        cr_assert_str_eq(fv_tensor_name(fv_graph_input(loaded, i)), fv_tensor_name(fv_graph_input(graph, i)));
        inputs[i] = random_input(&seed, fv_graph_input(graph, i));
        save_array(folder, "input", i, &inputs[i]);
    }
    run_graph(graph, NULL, inputs, want, NULL);
    run_graph(loaded, NULL, inputs, got, NULL);
    for (int i = 0; i < fv_graph_output_count(graph); i++) {
        cr_assert_str_eq(fv_graph_output_name(loaded, i), fv_graph_output_name(graph, i));
        assert_close(&got[i], &want[i], 1e-5);
        save_array(folder, "output", i, &want[i]);
    }
    for (int i = 0; i < MOST_PORTS; i++) {
        free(inputs[i].data);
        free(want[i].data);
        free(got[i].data);
    }
    fv_graph_destroy(graph);
    return loaded;
}

static void assert_declared(const fv_graph *graph, int output, const fv_shape *want) {
    const fv_shape *got = fv_tensor_declared_shape(fv_graph_output(graph, output));
    cr_assert(got && fv_shape_equal(got, want), "declared as %s", got ? fv_shape_text(got).text : "nothing");
}

Test(export, keeps_dynamic_extents_dynamic) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "image", FV_F32, FV_SHAPE(FV_DYNAMIC, 3, FV_DYNAMIC, 8));
    x = fv_named(graph, "stem",
                 fv_conv(graph, x, 4, FV_ATTRS(conv, .kernel_shape = FV_INTS(3, 3), .auto_pad = FV_SAME_UPPER)));
    x = fv_conv_depthwise(graph, fv_relu(graph, x),
                          FV_ATTRS(conv_depthwise, .kernel_shape = FV_INTS(3, 3), .multiplier = 2));
    fv_output(graph, "features", x);
    fv_output(graph, "scores", fv_fc(graph, fv_flatten(graph, fv_global_average_pool(graph, x), 1), 5, FV_FC_BIAS));
    graph = round_trip(graph, "dynamic");
    assert_declared(graph, 0, FV_SHAPE(FV_DYNAMIC, 8, FV_DYNAMIC, 6));
    assert_declared(graph, 1, FV_SHAPE(FV_DYNAMIC, 5));
    cr_assert(fv_tensor_data(fv_graph_find_tensor(graph, "stem.weight")));
    fv_graph_destroy(graph);
}

Test(export, transposes_around_other_layouts) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(1, FV_DYNAMIC, 6, 2));
    fv_tensor *filters = fv_producer(graph, "w", FV_F32, FV_SHAPE(4, 3, 2, 2));
    fv_output(graph, "y",
              fv_conv_with(graph, x, filters, NULL, FV_ATTRS(conv, .layout = FV_NHWC, .filter_layout = FV_OHWI)));
    fv_graph_destroy(round_trip(graph, "layouts"));
}

static fv_tensor *apply_meta(const char *name, fv_graph *body, fv_tensor *x) {
    fv_operator *op = NULL;
    fv_node *node = NULL;
    assert_ok(fv_operator_create_meta(name, body, &op));
    assert_ok(fv_node_create(op, NULL, &node));
    assert_ok(fv_node_set_input(node, 0, x));
    fv_graph_destroy(body);
    return fv_node_output(node, 0);
}

Test(export, expands_nested_meta_operators) {
    fv_graph *inner = fv_graph_create(), *outer = fv_graph_create(), *graph = fv_graph_create();
    fv_tensor *a = fv_input(inner, "x", FV_F32, NULL);
    fv_output(inner, "y", fv_mul(inner, a, fv_sigmoid(inner, a)));
    fv_output(outer, "y", fv_neg(outer, apply_meta("Inner", inner, fv_input(outer, "x", FV_F32, NULL))));
    fv_output(graph, "y", apply_meta("Outer", outer, fv_input(graph, "x", FV_F32, FV_SHAPE(FV_DYNAMIC))));
    fv_graph_destroy(round_trip(graph, "meta"));
}

Test(export, separates_names_that_collide) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "a=\"b\"\n", FV_F32, FV_SHAPE(6)), *w = fv_producer(graph, "w", FV_F32, FV_SHAPE(6));
    fv_tensor *sum = fv_add(graph, fv_named(graph, "sum", fv_neg(graph, x)), w);
    fv_output(graph, "sum", sum);
    fv_output(graph, "same sum", sum);
    fv_output(graph, "w", w);
    fv_output(graph, "copy", x);
    fv_graph_destroy(round_trip(graph, "names"));
}

Test(export, declares_outputs_whose_shape_depends_on_values) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_relu(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(3, 4)));
    fv_output(graph, "y", fv_cast(graph, fv_apply(graph, "NonZero", NULL, FV_INPUTS(x)), FV_I32));
    graph = round_trip(graph, "value_dependent");
    assert_declared(graph, 0, FV_SHAPE(FV_DYNAMIC, FV_DYNAMIC));
    fv_graph_destroy(graph);
}

Test(export, turns_captures_back_into_outer_names) {
    fv_graph *body = fv_graph_create(), *graph = fv_graph_create();
    fv_input(body, "i", FV_I64, FV_SCALAR);
    fv_output(body, "go on", fv_input(body, "go", FV_BOOL, FV_SCALAR));
    fv_tensor *sum = fv_input(body, "x", FV_F32, NULL);
    fv_output(body, "y", fv_add(body, sum, fv_input(body, "step", FV_F32, NULL)));
    fv_tensor *x = fv_input(graph, "x", FV_F32, FV_SHAPE(2)), *trips = fv_constant_scalar(graph, FV_I64, 3);
    fv_tensor *y = fv_apply(graph, "Loop", FV_ATTRS(loop, .body = body, .captures = 1),
                            FV_INPUTS(trips, NULL, x, fv_exp(graph, x)));
    fv_output(graph, "y", y);
    fv_graph_destroy(body);
    fv_graph_destroy(round_trip(graph, "loop"));
}

Test(export, writes_layers_with_omitted_ports) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_layer_norm(graph, fv_input(graph, "x", FV_F32, FV_SHAPE(FV_DYNAMIC, 2, 4)), NULL);
    fv_tensor *sequence = fv_lstm(graph, fv_rms_norm(graph, x, NULL), FV_ATTRS(recurrent, .hidden_size = 3));
    fv_output(graph, "cell", fv_node_output(fv_tensor_node(sequence), 2));
    fv_graph_destroy(round_trip(graph, "layers"));
}

Test(export, leaves_an_earlier_file_on_failure) {
    write_file("m.onnx", "old", 3);
    fv_graph *graph = fv_graph_create();
    assert_refused(fv_onnx_save(graph, "m.onnx"), "without an output");
    fv_output(graph, "y", fv_neg(graph, fv_producer(graph, "unset", FV_F32, FV_SHAPE(2))));
    assert_refused(fv_onnx_save(graph, "m.onnx"), "'unset' has no values");
    char bytes[8];
    cr_assert(read_file("m.onnx", bytes, sizeof bytes) == 3 && count_files() == 1);
    fv_graph_destroy(graph);
}

Test(export, keeps_arrays_of_every_type) {
    uint64_t seed = 1;
    for (fv_dtype dtype = FV_F32; dtype <= FV_I2; dtype++) {
        if (!fv_dtype_size(dtype)) continue;
        fv_array saved = random_array(&seed, dtype, dtype % 2 ? FV_SHAPE(3, 6001) : FV_SHAPE(0, 3)), loaded;
        assert_ok(fv_onnx_save_array(&saved, "name", "a.pb"));
        assert_ok(fv_onnx_load_array("a.pb", &loaded));
        assert_close(&loaded, &saved, 0);
        free(saved.data);
        free(loaded.data);
    }
}
