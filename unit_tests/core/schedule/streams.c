/* Chunks of any lengths join to the result of a whole run. */
#include "maker.h"

#include <stdlib.h>

enum { GRAPHS = 200, MOST_OUTPUTS = 2 };

static fv_graph *g;
static fv_plan *plan;
static fv_stream *stream;
static uint64_t seed = 1;
static bool mostly_equal; /* the lengths of chunks */

static void set_up(void) { g = fv_graph_create(); }

static void tear_down(void) {
    fv_stream_destroy(stream);
    fv_plan_destroy(plan);
    fv_graph_destroy(g);
    stream = NULL;
    plan = NULL;
}

TestSuite(streams, .init = set_up, .fini = tear_down);

static fv_status start(const fv_options *options, int64_t axis) {
    FV_TRY(fv_compile(g, options, &plan));
    return fv_stream_create(plan, "x", axis, NULL, &stream);
}

static fv_region rows_of(const fv_shape *shape, int64_t axis, int64_t begin, int64_t end) {
    fv_region box = fv_region_whole(shape);
    box.spans[axis] = (fv_span){begin, end};
    return box;
}

static const fv_stream_output *result(int index) {
    const fv_stream_output *output = NULL;
    assert_ok(fv_stream_result(stream, fv_graph_output_name(g, index), &output));
    return output;
}

static void collect(const fv_array joined[], int64_t lengths[]) {
    for (int i = 0; i < fv_graph_output_count(g); i++) {
        const fv_stream_output *part = result(i);
        const int64_t end = lengths[i] + part->array.shape.dims[part->axis];
        const fv_region box = rows_of(&joined[i].shape, part->axis, lengths[i], end);
        cr_assert_leq(end, joined[i].shape.dims[part->axis]);
        fv_region_write(joined[i].data, &joined[i].shape, sizeof(float), &box, part->array.data);
        lengths[i] = end;
    }
}

/* Pushes `x` in chunks of up to `longest`, and returns how much of the first output only the finish gave. */
static int64_t assert_joins(const fv_array inputs[], int64_t axis, int64_t longest) {
    const fv_array *x = inputs;
    fv_array want[MOST_OUTPUTS] = {0}, got[MOST_OUTPUTS] = {0}, chunk = random_array(&seed, FV_F32, &x->shape);
    int64_t lengths[MOST_OUTPUTS] = {0};
    run_graph(g, FV_OPTIONS(.backend = "reference"), inputs, want, NULL);
    for (int i = 0; i < fv_graph_output_count(g); i++) got[i] = random_array(&seed, FV_F32, &want[i].shape);
    for (int64_t begin = 0, end = 0; begin < x->shape.dims[axis]; begin = end) {
        const int64_t length = mostly_equal && random_below(&seed, 16) ? longest : random_below(&seed, longest + 1);
        end = fv_min(begin + length, x->shape.dims[axis]);
        const fv_region box = rows_of(&x->shape, axis, begin, end);
        chunk.shape = fv_region_shape(&box);
        fv_region_read(x->data, &x->shape, sizeof(float), &box, chunk.data);
        assert_ok(fv_stream_push(stream, &chunk));
        collect(got, lengths);
    }
    const int64_t before = lengths[0];
    assert_ok(fv_stream_finish(stream));
    collect(got, lengths);
    for (int i = 0; i < fv_graph_output_count(g); i++) {
        cr_assert_eq(lengths[i], want[i].shape.dims[result(i)->axis]);
        assert_close(&got[i], &want[i], 1e-4);
        free(got[i].data);
        free(want[i].data);
    }
    free(chunk.data);
    return lengths[0] - before;
}

static int64_t assert_streams(const fv_shape *shape, int64_t axis, int64_t longest) {
    const fv_array x = random_array(&seed, FV_F32, shape);
    const int64_t held = assert_joins(&x, axis, longest);
    free(x.data);
    return held;
}

static void finish(fv_tensor *y) {
    fv_output(g, "y", y);
    randomize_weights(g, &seed);
}

static fv_tensor *conv(fv_tensor *x, int64_t channels, int64_t before, int64_t after) {
    return fv_conv(g, x, channels,
                   FV_ATTRS(conv, .kernel_shape = FV_INTS(before + after + 1), .pads = FV_INTS(before, after)));
}

static void stream_random_graphs(enum graph_kind kind, int count) {
    int streamed = 0;
    for (int number = 1; number <= count; number++) {
        maker m;
        tear_down();
        g = random_graph(&m, (uint64_t)number, kind);
        if (start(FV_OPTIONS(.backend = number % 3 ? "cpu" : "reference", .threads = 1), 2)) {
            cr_assert(strstr(fv_last_error(), "cannot be streamed"), "%s", fv_last_error());
            continue;
        }
        assert_streams(fv_tensor_shape(m.made[0]), 2, 1 << between(&m, 0, 6));
        streamed++;
    }
    cr_assert_gt(streamed, count / 2);
}

Test(streams, random_graphs_are_streamed_or_refused_by_name) { stream_random_graphs(SIGNAL, GRAPHS); }

Test(streams, chunks_of_one_length_repeat_their_tick) {
    mostly_equal = true;
    stream_random_graphs(SOUND, GRAPHS / 4);
}

Test(streams, the_latency_is_the_look_ahead) {
    finish(conv(fv_relu(g, conv(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, FV_DYNAMIC)), 4, 6, 2)), 3, 1, 5));
    assert_ok(start(NULL, -1));
    cr_assert(result(0)->latency == 7 && result(0)->rate == 1 && result(0)->axis == 2);
    cr_assert_eq(assert_streams(FV_SHAPE(1, 2, 100), 2, 9), 7);
}

Test(streams, an_input_shorter_than_the_field_is_run_at_the_end) {
    finish(conv(conv(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, FV_DYNAMIC)), 4, 0, 1), 3, 2, 2));
    for (int64_t length = 1; length < 8; length++) {
        assert_ok(start(NULL, 2));
        assert_streams(FV_SHAPE(1, 2, length), 2, 2);
        fv_stream_destroy(stream);
        fv_plan_destroy(plan);
    }
    assert_ok(start(NULL, 2));
    assert_ok(fv_stream_finish(stream));
    cr_assert_eq(result(0)->array.shape.dims[2], 0);
}

Test(streams, a_stream_has_no_greatest_length) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 1, FV_DYNAMIC));
    finish(fv_max_pool(g, x, FV_ATTRS(pool, .kernel_shape = FV_INTS(12), .strides = FV_INTS(11))));
    assert_ok(start(FV_OPTIONS(.threads = 1), 2));
    assert_streams(FV_SHAPE(1, 1, 7000003), 2, 1 << 22);
}

Test(streams, recurrences_carry_their_state) {
    fv_tensor *(*const layers[])(fv_graph *, fv_tensor *, const fv_recurrent_attrs *) = {fv_lstm, fv_gru, fv_rnn};
    for (size_t i = 0; i < FV_COUNT(layers); i++) {
        fv_tensor *x = conv(fv_input(g, "x", FV_F32, FV_SHAPE(2, 3, 50)), 4, 1, 1);
        fv_tensor *y = fv_squeeze(
            g, layers[i](g, fv_transpose(g, x, FV_AXES(2, 0, 1)), FV_ATTRS(recurrent, .hidden_size = 5)), FV_AXES(1));
        finish(conv(fv_transpose(g, y, FV_AXES(1, 2, 0)), 2, 2, 1));
        assert_ok(start(NULL, 2));
        cr_assert_eq(assert_streams(FV_SHAPE(2, 3, 50), 2, 7), 2);
        tear_down();
        set_up();
    }
}

Test(streams, other_inputs_are_copied_and_the_plan_can_run_between_pushes) {
    fv_tensor *x = fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 60)),
              *voice = fv_input(g, "voice", FV_F32, FV_SHAPE(1, 4, 1));
    finish(conv(fv_mul(g, conv(x, 4, 2, 1), conv(voice, 4, 0, 0)), 2, 3, 0));
    const fv_array inputs[] = {random_array(&seed, FV_F32, fv_tensor_shape(x)),
                               random_array(&seed, FV_F32, fv_tensor_shape(voice))};
    assert_refused(start(NULL, 2), "input 'voice' is neither streamed nor bound");
    for (int i = 0; i < 2; i++)
        assert_ok(fv_plan_bind_input(plan, i ? "voice" : "x",
                                     FV_DATA(.dtype = FV_F32, .shape = &inputs[i].shape, .data = inputs[i].data)));
    fv_stream *other = NULL;
    assert_ok(fv_stream_create(plan, "x", 2, NULL, &other));
    assert_ok(fv_stream_create(plan, "x", 2, NULL, &stream));
    assert_ok(fv_stream_push(other, inputs));
    assert_ok(fv_plan_run(plan));
    assert_joins(inputs, 2, 5);
    fv_stream_destroy(other);
    for (int i = 0; i < 2; i++) free(inputs[i].data);
}

Test(streams, a_global_axis_is_refused_by_the_name_of_the_node) {
    fv_tensor *x = conv(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 60)), 4, 1, 1);
    finish(conv(fv_named(g, "gain", fv_instance_norm(g, x, NULL)), 2, 1, 1));
    assert_refused(start(NULL, 2), "'gain");
    cr_assert(strstr(fv_last_error(), "needs the whole axis"));
}

Test(streams, padding_that_depends_on_the_length_is_refused) {
    const fv_conv_attrs *same =
        FV_ATTRS(conv, .kernel_shape = FV_INTS(3), .strides = FV_INTS(2), .auto_pad = FV_SAME_UPPER);
    finish(fv_conv(g, fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 60)), 4, same));
    assert_refused(start(NULL, 2), "depends on the length");
}

Test(streams, a_bad_chunk_is_refused_and_the_stream_goes_on) {
    float values[12] = {0};
    finish(conv(fv_input(g, "x", FV_F32, FV_SHAPE(1, 2, 60)), 4, 1, 1));
    assert_ok(start(FV_OPTIONS(.memory = 16 << 10), 2));
    assert_refused(fv_stream_push(stream, FV_ARRAY(FV_F32, FV_SHAPE(1, 3, 4), values)), "not 1x3x4");
    assert_refused(fv_stream_push(stream, FV_ARRAY(FV_I32, FV_SHAPE(1, 2, 4), values)), "takes float32, not int32");
    assert_streams(FV_SHAPE(1, 2, 9000), 2, 9000);
    assert_refused(fv_stream_push(stream, FV_ARRAY(FV_F32, FV_SHAPE(1, 2, 4), values)), "has finished");
}
