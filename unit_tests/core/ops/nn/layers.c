#include "../math/cases.h"

static void assert_producer(const fv_graph *graph, const char *name, const fv_shape *shape) {
    const fv_tensor *weights = fv_graph_find_tensor(graph, name);
    cr_assert(weights, "there is no %s", name);
    cr_assert(fv_shape_equal(fv_tensor_shape(weights), shape), "%s has the wrong shape", name);
}

Test(layers, producers_are_sized_by_the_input_and_named_after_the_layer) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_input(graph, "x", FV_F32, DIMS(FV_DYNAMIC, 4, 5));
    fv_named(graph, "dense", fv_fc(graph, x, 7, FV_FC_BIAS));
    fv_named(graph, "bare", fv_fc(graph, x, 7, FV_FC_NO_BIAS));
    fv_named(graph, "batch", fv_batch_norm(graph, x, NULL));
    fv_named(graph, "group", fv_group_norm(graph, x, FV_ATTRS(norm, .num_groups = 2)));
    fv_named(graph, "layer", fv_layer_norm(graph, x, FV_ATTRS(norm, .axis = 1)));
    fv_named(graph, "memory", fv_lstm(graph, x, FV_ATTRS(recurrent, .hidden_size = 3, .direction = FV_BIDIRECTIONAL)));
    assert_ok(fv_graph_status(graph));
    assert_producer(graph, "dense.weight", DIMS(7, 20));
    assert_producer(graph, "dense.bias", DIMS(7));
    cr_assert_null(fv_graph_find_tensor(graph, "bare.bias"));
    assert_producer(graph, "batch.input_var", DIMS(4));
    assert_producer(graph, "group.weight", DIMS(4));
    assert_producer(graph, "layer.bias", DIMS(4, 5));
    assert_producer(graph, "memory.W", DIMS(2, 12, 5));
    assert_producer(graph, "memory.R", DIMS(2, 12, 3));
    assert_producer(graph, "memory.B", DIMS(2, 24));
    fv_graph_destroy(graph);
}

Test(layers, a_network_of_them_runs) {
    fv_graph *graph = fv_graph_create();
    fv_tensor *x = fv_instance_norm(graph, fv_input(graph, "x", FV_F32, DIMS(3, 4, 5)), NULL);
    fv_tensor *y = fv_gru(graph, fv_rms_norm(graph, x, NULL), FV_ATTRS(recurrent, .hidden_size = 6, .layout = 1));
    fv_output(graph, "y", fv_softmax(graph, fv_fc(graph, y, 10, FV_FC_BIAS), NULL));
    randomize_weights(graph, &(uint64_t){3});
    assert_matches_reference(graph, NULL, 1e-4);
    fv_graph_destroy(graph);
}

Test(layers, a_recurrent_layer_needs_its_size) {
    fv_graph *graph = fv_graph_create();
    cr_assert_null(fv_lstm(graph, fv_input(graph, "x", FV_F32, DIMS(3, 4, 5)), NULL));
    assert_refused(fv_graph_status(graph), "LSTM: hidden_size is 0");
    fv_graph_destroy(graph);
}
