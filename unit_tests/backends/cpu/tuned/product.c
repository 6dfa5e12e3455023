#include "tuned.h"

TUNED_SUITE(tuned_product);

Test(tuned_product, every_height_and_width_of_tile) {
    for (int64_t rows = 1; rows <= 7; rows++) {
        for (int64_t columns = 3; columns < 200; columns += columns < 64 ? 13 : 125) {
            int64_t depth = between(1, 20);
            check(fv_matmul(g, input(FV_SHAPE(rows, depth)), weights(FV_SHAPE(depth, columns))), "Gemm");
        }
    }
}

Test(tuned_product, many_blocks) {
    fv_tensor *y = fv_gemm(g, input(FV_SHAPE(250, 40)), weights(FV_SHAPE(150, 40)), weights(FV_SHAPE(150)),
                           FV_ATTRS(gemm, .transB = 1));
    check(fv_gelu(g, y, NULL), "Gemm");
    check(fv_matmul(g, input(FV_SHAPE(9, 900)), input(FV_SHAPE(900, 130))), "");
}

Test(tuned_product, deep_weights_with_many_rows_and_with_few) {
    for (int64_t rows = 3; rows < 40; rows += 28) {
        fv_tensor *y = fv_gemm(g, input(FV_SHAPE(rows, 650)), weights(FV_SHAPE(650, 70)), weights(FV_SHAPE(70)), NULL);
        check(fv_relu(g, fv_add(g, y, input(FV_SHAPE(rows, 70)))), "Gemm");
    }
}

Test(tuned_product, batches_and_vectors) {
    check(fv_matmul(g, input(FV_SHAPE(2, 1, 7, 5)), input(FV_SHAPE(3, 5, 19))), "MatMul");
    check(fv_matmul(g, input(FV_SHAPE(7, 5)), weights(FV_SHAPE(3, 5, 19))), "MatMul");
    check(fv_matmul(g, input(FV_SHAPE(5)), input(FV_SHAPE(3, 5, 4))), "MatMul");
    check(fv_matmul(g, input(FV_SHAPE(33)), input(FV_SHAPE(33))), "");
    check(fv_matmul(g, input(FV_SHAPE(3, 0)), input(FV_SHAPE(0, 4))), "");
}

static fv_tensor *attend(int64_t queries, int64_t keys, int64_t depth, const fv_shape *mask) {
    fv_tensor *q = input(FV_SHAPE(2, 2, queries, depth)), *k = input(FV_SHAPE(2, 2, keys, depth));
    fv_tensor *scores =
        fv_mul(g, fv_matmul(g, q, fv_transpose(g, k, FV_AXES(0, 1, 3, 2))), fv_constant_scalar(g, FV_F32, 1.5));
    if (mask) scores = fv_add(g, scores, input(mask));
    return fv_matmul(g, fv_softmax(g, scores, NULL), input(FV_SHAPE(2, 2, keys, depth)));
}

Test(tuned_product, attention) {
    check(attend(7, 9, 20, NULL), "Attention");
    check(attend(150, 5, 3, FV_SHAPE(150, 5)), "Attention");
    check(attend(5, 600, 8, NULL), "Attention");
    check(attend(3, 300, 5, FV_SHAPE(2, 1, 1, 300)), "Attention");
    check(attend(49, 49, 10, FV_SHAPE(2, 49, 49)), "Attention");
    check(attend(27, 70, 7, FV_SHAPE(2, 1, 1, 70)), "Attention");
    check(attend(34, 66, 4, FV_SHAPE(34, 1)), "Attention");
    check(attend(1, 130, 35, FV_SHAPE(130)), "Attention");
}

/* The scores of 2 by 3 windows, with a bias for each head and a mask for each window. */
Test(tuned_product, attention_with_two_masks) {
    for (int round = 0; round < 2; round++) {
        const int64_t area = round ? 17 : 9;
        const fv_shape *part = FV_SHAPE(6, 2, area, 5), *flat = FV_SHAPE(6, 2, area, area);
        fv_tensor *q = input(part), *k = fv_transpose(g, input(part), FV_AXES(0, 1, 3, 2));
        fv_tensor *scores = fv_add(g, fv_matmul(g, q, k), weights(FV_SHAPE(2, area, area)));
        if (round)
            scores = fv_reshape(
                g,
                fv_add(g, fv_reshape(g, scores, FV_SHAPE(2, 3, 2, area, area)), input(FV_SHAPE(2, 3, 1, area, area))),
                flat);
        else
            scores = fv_add(g, scores, input(FV_SHAPE(6, 1, 1, area)));
        check(fv_matmul(g, fv_softmax(g, scores, NULL), input(part)), "cpu.Attention");
    }
}

static fv_tensor *roll(fv_tensor *x, int64_t axis, int64_t shift) {
    return fv_concat(g, axis, FV_INPUTS(fv_slice(g, x, axis, shift, INT64_MAX, 1), fv_slice(g, x, axis, 0, shift, 1)));
}

Test(tuned_product, rows_are_read_through_rolls_and_windows) {
    for (int round = 0; round < 3; round++) {
        const int64_t side = 2 + round, channels = between(3, 20), height = 2 * side, width = 3 * side;
        const fv_shape *image = FV_SHAPE(2, height, width, channels);
        fv_tensor *x = input(image), *y = roll(roll(x, 1, 1), 2, between(1, width - 1));
        y = fv_transpose(g, fv_reshape(g, y, FV_SHAPE(2, 2, side, 3, side, channels)), FV_AXES(0, 1, 3, 2, 4, 5));
        y = fv_matmul(g, fv_reshape(g, y, FV_SHAPE(12, side * side, channels)), weights(FV_SHAPE(channels, 7)));
        y = fv_matmul(g, fv_softmax(g, y, NULL), weights(FV_SHAPE(7, channels)));
        if (round == 1) y = fv_relu(g, y);
        y = fv_transpose(g, fv_reshape(g, y, FV_SHAPE(2, 2, 3, side, side, channels)), FV_AXES(0, 1, 3, 2, 4, 5));
        y = roll(roll(fv_reshape(g, y, image), 1, height - 1), 2, 2);
        if (round == 2) y = fv_slice(g, y, 2, 1, width - 2, 1), x = input(FV_SHAPE(2, height, width - 3, channels));
        check(fv_add(g, x, y), (const char *[]){"!Concat", "!Add", "!Slice"}[round]);
    }
}

Test(tuned_product, halves_of_a_shuffle_come_from_its_sources) {
    for (int64_t channels = 5; channels < 60; channels += 17) {
        fv_tensor *x = fv_concat(g, 2, FV_INPUTS(input(FV_SHAPE(3, 4, channels)), input(FV_SHAPE(3, 4, channels))));
        x = fv_transpose(g, fv_reshape(g, x, FV_SHAPE(12, 2, channels)), FV_AXES(0, 2, 1));
        x = fv_reshape(g, x, FV_SHAPE(3, 4, 2 * channels));
        fv_output(g, "first", fv_slice(g, x, 2, 0, channels, 1));
        check(fv_slice(g, x, 2, channels, 2 * channels, 1), channels % 2 ? "cpu.Shuffle" : "!Slice");
    }
}

static void check_recurrent(const char *type, int64_t gates, int round, int64_t steps, int64_t batch, int64_t hidden) {
    int64_t direction = round % 3, directions = direction == FV_BIDIRECTIONAL ? 2 : 1, layout = round / 3 % 2;
    const fv_shape *state = layout ? FV_SHAPE(batch, directions, hidden) : FV_SHAPE(directions, batch, hidden);
    int32_t lengths[16];
    for (int64_t i = 0; i < batch; i++) lengths[i] = (int32_t)between(1, steps);
    fv_tensor *inputs[] = {input(layout ? FV_SHAPE(batch, steps, 5) : FV_SHAPE(steps, batch, 5)),
                           weights(FV_SHAPE(directions, gates * hidden, 5)),
                           fv_producer(g, NULL, FV_F32, FV_SHAPE(directions, gates * hidden, hidden)),
                           round % 4 ? weights(FV_SHAPE(directions, 2 * gates * hidden)) : NULL,
                           round % 5 < 2 ? fv_constant(g, NULL, FV_ARRAY(FV_I32, FV_SHAPE(batch), lengths)) : NULL,
                           round % 2 ? input(state) : NULL,
                           gates == 4 && round % 2 ? input(state) : NULL};
    fv_tensor *y = fv_apply(g, type,
                            FV_ATTRS(recurrent, .hidden_size = hidden, .direction = direction, .layout = layout,
                                     .linear_before_reset = gates == 3 && round >= 3),
                            gates == 4 ? 7 : 6, inputs);
    cr_assert(y, "%s", fv_last_error());
    fv_output(g, "state", fv_node_output(fv_tensor_node(y), 1));
    if (gates == 4) fv_output(g, "memory", fv_node_output(fv_tensor_node(y), 2));
    check(y, type);
}

Test(tuned_product, recurrent_layers) {
    for (int round = 0; round < 6; round++) {
        check_recurrent("LSTM", 4, round, between(1, 5), between(1, 3), between(1, 70));
        check_recurrent("GRU", 3, round, between(1, 5), between(1, 3), between(1, 70));
        check_recurrent("RNN", 1, round, between(1, 5), between(1, 3), between(1, 70));
    }
    check_recurrent("LSTM", 4, 2, 20, 14, 6); /* several chunks of steps and of samples */
    check_recurrent("GRU", 3, 5, 20, 14, 6);
    check_recurrent("GRU", 3, 2, 2, 2, 100); /* several threads in a step */
}
