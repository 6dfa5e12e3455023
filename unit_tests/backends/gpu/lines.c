/* Reductions, normalisations, pools and recurrent layers, on the shapes that choose each of their paths. */
#include "cases.h"

#define AXES(...) fv_constant_ints(g, FV_COUNT(((int64_t[]){__VA_ARGS__})), (int64_t[]){__VA_ARGS__})

Test(reduce, takes_several_passes) {
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(3, 5, 1, 7, 9));
    expect(g, fv_reduce_mean(g, x, AXES(0, 3), NULL));
    expect(g, fv_apply(g, "ReduceL2", NULL, FV_INPUTS(x, AXES(1, 4))));
    expect(g, fv_reduce_max(g, x, AXES(2), NULL));
    expect(g, fv_reduce_sum(g, given(g, FV_F32, FV_SHAPE(2, 9001)), AXES(1), NULL));
    fv_tensor *bytes = given(g, FV_I8, FV_SHAPE(4099, 3));
    expect(g, fv_arg_max(g, bytes, NULL));
    expect(g, fv_arg_min(g, bytes, FV_ATTRS(arg, .select_last_index = 1)));
    expect(g, fv_arg_min(g, x, FV_ATTRS(arg, .axis = -1)));
    expect(g, fv_reduce_mean(g, given(g, FV_I32, FV_SHAPE(6, 5, 4)), AXES(0, 2), NULL));
    check_cases(g, 1e-5);
}

Test(reduce, normalises_along_any_axis) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    fv_tensor *x = given(g, FV_F32, FV_SHAPE(2, 6, 5, 37));
    expect(g, fv_softmax(g, x, NULL));
    fv_tensor *long_lines = given(g, FV_F32, FV_SHAPE(33000, 5));
    expect(g, fv_softmax(g, long_lines, FV_ATTRS(softmax, .axis = 0)));
    expect(g, fv_log_softmax(g, long_lines, FV_ATTRS(softmax, .axis = 0)));
    expect(g, fv_log_softmax(g, x, FV_ATTRS(softmax, .axis = 1)));
    expect(g, fv_layer_norm(g, x, FV_ATTRS(norm, .axis = 2)));
    expect(g, fv_layer_norm(g, given(g, FV_F32, FV_SHAPE(3, 300)), NULL));
    expect(g, fv_rms_norm(g, x, NULL));
    expect(g, fv_instance_norm(g, x, NULL));
    expect(g, fv_group_norm(g, x, FV_ATTRS(norm, .num_groups = 2)));
    randomize_weights(g, &seed);
    check_cases(g, 1e-5);
}

Test(pool, in_both_layouts) {
    const fv_pool_attrs *attrs = FV_ATTRS(pool, .kernel_shape = FV_INTS(3, 3), .strides = FV_INTS(2, 2),
                                          .pads = FV_INTS(1, 0, 1, 1), .ceil_mode = 1, .count_include_pad = 1);
    fv_graph *g = fv_graph_create();
    expect(g, fv_average_pool(g, given(g, FV_F32, FV_SHAPE(2, 8, 8, 7)), attrs));
    fv_tensor *y = fv_max_pool(
        g, given(g, FV_I8, FV_SHAPE(2, 3, 4, 5, 6)),
        FV_ATTRS(pool, .kernel_shape = FV_INTS(2, 2, 3), .dilations = FV_INTS(1, 2, 1), .storage_order = 1));
    expect(g, y);
    expect(g, fv_node_output(fv_tensor_node(y), 1));
    check_cases(g, 1e-6);
}

typedef fv_tensor *(*layer)(fv_graph *, fv_tensor *, const fv_recurrent_attrs *);

/* Three sequences of up to four steps, with every optional input and output. */
static void add_layer(fv_graph *g, layer make, const fv_recurrent_attrs *attrs) {
    const int64_t directions = attrs->direction == FV_BIDIRECTIONAL ? 2 : 1;
    const int64_t hidden = attrs->hidden_size;
    const fv_shape *state = attrs->layout ? FV_SHAPE(3, directions, hidden) : FV_SHAPE(directions, 3, hidden);
    fv_tensor *y = make(g, given(g, FV_F32, attrs->layout ? FV_SHAPE(3, 4, 5) : FV_SHAPE(4, 3, 5)), attrs);
    assert_ok(fv_graph_status(g));
    fv_node *node = fv_tensor_node(y);
    fv_tensor *lengths = fv_constant(g, NULL, FV_ARRAY(FV_I32, FV_SHAPE(3), ((int32_t[]){4, 0, 2})));
    assert_ok(fv_node_set_input(node, FV_RNN_LENGTHS, lengths));
    assert_ok(fv_node_set_input(node, FV_RNN_INITIAL_H, given(g, FV_F32, state)));
    if (make == fv_lstm) {
        assert_ok(fv_node_set_input(node, FV_RNN_INITIAL_C, given(g, FV_F32, state)));
        assert_ok(fv_node_set_input(node, FV_RNN_PEEPHOLES, given(g, FV_F32, FV_SHAPE(directions, 3 * hidden))));
    }
    for (int i = 0; i < fv_node_output_count(node); i++) expect(g, fv_node_output(node, i));
}

static void check_layers(int64_t hidden) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    add_layer(g, fv_lstm, FV_ATTRS(recurrent, .hidden_size = hidden, .direction = FV_BIDIRECTIONAL, .clip = 0.4F));
    add_layer(g, fv_gru, FV_ATTRS(recurrent, .hidden_size = hidden, .direction = FV_REVERSE, .layout = 1));
    add_layer(g, fv_gru, FV_ATTRS(recurrent, .hidden_size = hidden, .linear_before_reset = 1));
    add_layer(g, fv_rnn,
              FV_ATTRS(recurrent, .hidden_size = hidden, .direction = FV_BIDIRECTIONAL, .layout = 1,
                       .activations = FV_STRINGS("Softsign", "Elu")));
    randomize_weights(g, &seed);
    check_cases(g, 1e-5);
}

Test(recurrent, within_one_workgroup) { check_layers(11); }

Test(recurrent, with_a_launch_for_each_step) { check_layers(131); }

Test(recurrent, with_a_program_of_its_own_for_a_plain_layer) {
    uint64_t seed = 1;
    fv_graph *g = fv_graph_create();
    expect(g, fv_lstm(g, given(g, FV_F32, FV_SHAPE(3, 2, 5)),
                      FV_ATTRS(recurrent, .hidden_size = 130, .direction = FV_BIDIRECTIONAL)));
    randomize_weights(g, &seed);
    check_cases(g, 1e-5);
}
