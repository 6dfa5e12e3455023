/* With one input, a state of one and linear or constant gates, every value can be worked out by hand. */
#include "../math/cases.h"

#define ATTRS(...) FV_ATTRS(recurrent, __VA_ARGS__)
#define CELL(...) F32(DIMS(1, FV_COUNT(((float[]){__VA_ARGS__})), 1), __VA_ARGS__)
#define ONE_STEP(value) F32(DIMS(1, 1, 1), value)
#define LENGTHS(...) LIST(FV_I32, int32_t, __VA_ARGS__)
#define LINEAR "Affine"

/* In these, h becomes x + 10 h. */
Test(recurrent, directions) {
    const fv_array *x = F32(DIMS(3, 1, 1), 1, 2, 3);
    assert_gives(NODE("RNN", ATTRS(.activations = FV_STRINGS(LINEAR)), x, CELL(1), CELL(10)),
                 F32(DIMS(3, 1, 1, 1), 1, 12, 123), ONE_STEP(123));
    assert_gives(NODE("RNN", ATTRS(.direction = FV_REVERSE, .activations = FV_STRINGS(LINEAR)), x, CELL(1), CELL(10)),
                 F32(DIMS(3, 1, 1, 1), 321, 32, 3), ONE_STEP(321));
    assert_gives(NODE("RNN", ATTRS(.direction = FV_BIDIRECTIONAL, .activations = FV_STRINGS(LINEAR, "relu")), x,
                      F32(DIMS(2, 1, 1), 1, 1), F32(DIMS(2, 1, 1), 10, 10)),
                 F32(DIMS(3, 2, 1, 1), 1, 321, 12, 32, 123, 3), F32(DIMS(2, 1, 1), 123, 321));
}

Test(recurrent, batch_first_with_lengths_and_initial_states) {
    const node_case *node = NODE("RNN", ATTRS(.layout = 1, .direction = FV_REVERSE, .activations = FV_STRINGS(LINEAR)),
                                 F32(DIMS(3, 2, 1), 1, 2, 3, 4, 5, 6), CELL(1), CELL(10), NULL, LENGTHS(2, 1, 0),
                                 F32(DIMS(3, 1, 1), 7, 8, 9));
    assert_gives(node, F32(DIMS(3, 2, 1, 1), 721, 72, 83, 0, 0, 0));
    assert_gives(node, NULL, F32(DIMS(3, 1, 1), 721, 83, 0));
}

Test(recurrent, clip_bounds_the_input_of_a_function_with_coefficients) {
    assert_gives(NODE("RNN",
                      ATTRS(.clip = 2, .activations = FV_STRINGS(LINEAR), .activation_alpha = FV_FLOATS(10),
                            .activation_beta = FV_FLOATS(1)),
                      F32(DIMS(2, 1, 1), 1, -5), CELL(1), CELL(0)),
                 F32(DIMS(2, 1, 1, 1), 11, -19));
}

/* Before peepholes the gates i, o, f and c are 1, 2, 3 and 4, and the cell starts at 10. */
Test(recurrent, lstm_gates_peepholes_and_coupling) {
#define LSTM(coupled, peepholes)                                                                                       \
    NODE("LSTM", ATTRS(.input_forget = coupled, .activations = FV_STRINGS(LINEAR, LINEAR, LINEAR)), ONE_STEP(1),       \
         CELL(1, 2, 3, 4), CELL(0, 0, 0, 0), NULL, NULL, NULL, ONE_STEP(10), peepholes)
    assert_gives(LSTM(0, NULL), NULL, ONE_STEP(68), ONE_STEP(34));
    assert_gives(LSTM(1, NULL), NULL, ONE_STEP(8), ONE_STEP(4));
    assert_gives(LSTM(0, F32(DIMS(1, 3), 0.1F, 1, 0.2F)), NULL, ONE_STEP(60 * 58), ONE_STEP(58));
}

/* z is 0.5 and r is 2; the state starts at 10, and R's bias for the hidden gate is 100. */
Test(recurrent, gru_resets_before_or_after_its_product) {
#define GRU(linear_first)                                                                                              \
    NODE("GRU", ATTRS(.linear_before_reset = linear_first, .activations = FV_STRINGS(LINEAR, LINEAR)), ONE_STEP(1),    \
         CELL(0.5F, 2, 4), CELL(0, 0, 3), F32(DIMS(1, 6), 0, 0, 0, 0, 0, 100), NULL, ONE_STEP(10))
    assert_gives(GRU(0), NULL, ONE_STEP((4 + 60 + 100 + 10) / 2.F));
    assert_gives(GRU(1), NULL, ONE_STEP((4 + 2 * 130 + 10) / 2.F));
}

Test(recurrent, unrolling_gives_what_the_kernel_gives) {
    static const char *const types[] = {[1] = "RNN", [3] = "GRU", [4] = "LSTM"};
    static const char *const functions[] = {"Sigmoid",    "Tanh",     "Softsign",  "HardSigmoid",     "Elu",
                                            "ScaledTanh", "Softplus", "LeakyRelu", "ThresholdedRelu", "Affine",
                                            "Relu"};
    for (int64_t gates = 1; gates <= 4; gates += gates == 1 ? 2 : 1) {
        for (int64_t trial = 0; trial < 6; trial++) {
            const int64_t directions = trial % 3 == FV_BIDIRECTIONAL ? 2 : 1, layout = trial % 2, late = trial >= 3;
            const fv_array *state = layout ? RANDOM(3, directions, 2) : RANDOM(directions, 3, 2);
            assert_expands(NODE(types[gates],
                                ATTRS(.direction = trial % 3, .layout = layout, .clip = 0.9F * (float)late,
                                      .input_forget = gates == 4 && late, .linear_before_reset = gates == 3 && late,
                                      .activation_alpha = FV_FLOATS(0.3F, 0.4F),
                                      .activations = {directions * fv_max(gates - 1, 1), &functions[trial]}),
                                layout ? RANDOM(3, 4, 5) : RANDOM(4, 3, 5), RANDOM(directions, 2 * gates, 5),
                                RANDOM(directions, 2 * gates, 2), trial ? RANDOM(directions, 4 * gates) : NULL,
                                trial > 1 ? LENGTHS(2, 4, 0) : NULL, trial ? state : NULL, gates == 4 ? state : NULL,
                                gates == 4 && trial ? RANDOM(directions, 6) : NULL));
        }
    }
}

Test(recurrent, invalid_nodes_are_refused) {
    const fv_array *x = RANDOM(4, 3, 5), *w = RANDOM(1, 6, 5), *r = RANDOM(1, 6, 2);
    assert_invalid(NODE("LSTM", NULL, x, w, r), "W has shape 1x6x5, but must have shape 1x8x5");
    assert_invalid(NODE("GRU", ATTRS(.direction = FV_BIDIRECTIONAL), x, w, r), "must have shape 2x6x5");
    assert_invalid(NODE("GRU", ATTRS(.hidden_size = 3), x, w, r), "hidden_size is 3, but R is for a state of 2");
    assert_invalid(NODE("GRU", NULL, RANDOM(4, 5), w, r), "X has shape 4x5, but must have 3 axes");
    assert_invalid(NODE("GRU", ATTRS(.layout = 1), x, w, r, NULL, NULL, RANDOM(1, 4, 2)), "initial_h has shape 1x4x2");
    assert_invalid(NODE("GRU", ATTRS(.activations = FV_STRINGS("Tanh")), x, w, r),
                   "activations has 1 names, but needs 2");
    assert_invalid(NODE("GRU", ATTRS(.activations = FV_STRINGS("Tanh", "Cosine")), x, w, r), "'Cosine'");
}

Test(recurrent, a_length_past_the_sequence_fails_the_run) {
    fv_graph *graph = fv_graph_create();
    uint64_t seed = 1;
    fv_tensor *y = fv_rnn(graph, random_constant(graph, &seed, FV_F32, DIMS(2, 1, 1)), ATTRS(.hidden_size = 1));
    assert_ok(fv_node_set_input(fv_tensor_node(y), FV_RNN_LENGTHS, fv_input(graph, "lengths", FV_I32, DIMS(1))));
    fv_output(graph, "y", y);
    randomize_weights(graph, &seed);
    fv_plan *plan = NULL;
    assert_ok(fv_compile(graph, FV_OPTIONS(.backend = "reference"), &plan));
    int32_t length = 3;
    assert_ok(fv_plan_bind_input(plan, NULL, FV_DATA(.dtype = FV_I32, .shape = DIMS(1), .data = &length)));
    assert_refused(fv_plan_run(plan), "sequence_lens has 3, but a length must be from 0 to the 2 steps");
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
}

Test(recurrent, a_step_reads_its_own_sample_so_far_and_samples_tile) {
    const node_case *forward =
        NODE("GRU", NULL, RANDOM(5, 4, 3), RANDOM(1, 6, 3), RANDOM(1, 6, 2), NULL, NULL, RANDOM(1, 4, 2));
    const node_case *reverse = NODE("RNN", FV_ATTRS(recurrent, .direction = FV_REVERSE, .layout = 1), RANDOM(4, 5, 3),
                                    RANDOM(1, 2, 3), RANDOM(1, 2, 2));
    assert_reads(forward, FV_REGION({1, 3}, {0, 1}, {2, 3}, {0, 1}), FV_REGION({0, 3}, {2, 3}, {0, 3}), NULL, NULL,
                 NULL, NULL, FV_REGION({0, 1}, {2, 3}, {0, 2}));
    assert_reads(reverse, FV_REGION({2, 3}, {1, 3}, {0, 1}, {0, 1}), FV_REGION({2, 3}, {1, 5}, {0, 3}));
    assert_tiles(forward);
    assert_tiles(reverse);
}
