/* LSTM, GRU and RNN. */
#include "recurrent.h"

#include <inttypes.h>

#define SHARED_ATTRS                                                                                                   \
    FV_ATTR(fv_recurrent_attrs, hidden_size, .non_negative = true, .doc = "Length of the state; 0 takes it from R"),   \
        FV_ATTR(fv_recurrent_attrs, direction, FV_CHOICES("forward", "reverse", "bidirectional"),                      \
                .doc = "Order of the steps"),                                                                          \
        FV_ATTR(fv_recurrent_attrs, layout, .max = 1, .doc = "Whether the batch axis comes first"),                    \
        FV_ATTR(fv_recurrent_attrs, activations, .doc = "Functions of the gates, for each direction"),                 \
        FV_ATTR(fv_recurrent_attrs, activation_alpha, .doc = "First coefficients of the functions that have one"),     \
        FV_ATTR(fv_recurrent_attrs, activation_beta, .doc = "Second coefficients of the functions that have one"),     \
        FV_ATTR(fv_recurrent_attrs, clip, .doc = "Largest magnitude of a gate's input; 0 for any")

static const fv_attr rnn[] = {SHARED_ATTRS};

static const fv_attr gru[] = {
    SHARED_ATTRS,
    FV_ATTR(fv_recurrent_attrs, linear_before_reset,
            .doc = "Whether the reset gate applies after R rather than before"),
};

static const fv_attr lstm[] = {
    SHARED_ATTRS,
    FV_ATTR(fv_recurrent_attrs, input_forget, .max = 1, .doc = "Whether the forget gate is 1 less the input gate"),
};

static fv_status check_weights(const fv_node *node, const fv_recurrence *sizes) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(sizes->hidden > 0 && sizes->hidden <= INT32_MAX,
               "R is for a state of %" PRId64 ", which must be from 1 to %d", sizes->hidden, (int)INT32_MAX);
    FV_REQUIRE(!attrs->hidden_size || attrs->hidden_size == sizes->hidden,
               "hidden_size is %" PRId64 ", but R is for a state of %" PRId64, attrs->hidden_size, sizes->hidden);
    const int64_t rows = sizes->gates * sizes->hidden;
    FV_TRY(fv_check_shape(node, FV_RNN_W, FV_SHAPE(sizes->directions, rows, sizes->inputs)));
    FV_TRY(fv_check_shape(node, FV_RNN_R, FV_SHAPE(sizes->directions, rows, sizes->hidden)));
    FV_TRY(fv_check_shape(node, FV_RNN_B, FV_SHAPE(sizes->directions, 2 * rows)));
    return fv_check_shape(node, FV_RNN_PEEPHOLES, FV_SHAPE(sizes->directions, 3 * sizes->hidden));
}

static fv_status set_outputs(fv_node *node, const fv_recurrence *sizes) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const fv_shape *state = attrs->layout ? FV_SHAPE(sizes->batch, sizes->directions, sizes->hidden)
                                          : FV_SHAPE(sizes->directions, sizes->batch, sizes->hidden);
    const fv_shape *y = attrs->layout ? FV_SHAPE(sizes->batch, sizes->steps, sizes->directions, sizes->hidden)
                                      : FV_SHAPE(sizes->steps, sizes->directions, sizes->batch, sizes->hidden);
    FV_TRY(fv_check_shape(node, FV_RNN_LENGTHS, FV_SHAPE(sizes->batch)));
    FV_TRY(fv_check_shape(node, FV_RNN_INITIAL_H, state));
    FV_TRY(fv_check_shape(node, FV_RNN_INITIAL_C, state));
    for (int i = 0; i < fv_node_output_count(node); i++)
        FV_TRY(fv_set_output(node, i, fv_input_dtype(node, FV_RNN_X), i == 0 ? y : state));
    return FV_OK;
}

static fv_status infer(fv_node *node) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    FV_REQUIRE(attrs->clip >= 0, "clip is %g, but must not be negative", attrs->clip);
    for (int i = FV_RNN_X; i <= FV_RNN_R; i++)
        FV_REQUIRE(fv_input_shape(node, i)->rank == 3, "%c has shape %s, but must have 3 axes", "XWR"[i],
                   fv_shape_text(fv_input_shape(node, i)).text);
    fv_recurrence sizes;
    FV_TRY(fv_recurrence_resolve(node, &sizes));
    FV_TRY(check_weights(node, &sizes));
    return set_outputs(node, &sizes);
}

static double arithmetic(const fv_node *node) {
    const fv_recurrence sizes = fv_node_recurrence(node);
    return 2 * (double)fv_shape_count(fv_output_shape(node, 0)) * (double)sizes.gates *
           (double)(sizes.inputs + sizes.hidden);
}

/* Samples are independent, and a step depends on those that come before it in its direction. */
static void field(const fv_node *node, const fv_region *output, fv_region inputs[]) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const int64_t batch_axis = attrs->layout ? 0 : 1, time_axis = 1 - batch_axis;
    const fv_span samples = output->spans[2 * batch_axis], steps = output->spans[time_axis];
    if (attrs->direction == FV_FORWARD) inputs[FV_RNN_X].spans[time_axis].end = steps.end;
    if (attrs->direction == FV_REVERSE) inputs[FV_RNN_X].spans[time_axis].begin = steps.begin;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && !(fv_operator_type_input(fv_node_type(node), i)->flags & FV_PORT_PARAMETER))
            inputs[i].spans[i == FV_RNN_LENGTHS ? 0 : batch_axis] = samples;
}

/* A tile is whole sequences. */
static void cover(const fv_node *node, fv_region *output, fv_region inputs[], int64_t phase[]) {
    const int64_t batch_axis = ((const fv_recurrent_attrs *)fv_node_attrs(node))->layout ? 0 : 2;
    const fv_span samples = output->spans[batch_axis];
    (void)phase;
    *output = fv_region_whole(fv_output_shape(node, 0));
    output->spans[batch_axis] = samples;
    field(node, output, inputs);
}

static bool continuation(const fv_node *node, fv_continuation *how) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const bool has_cell = ((const cell *)fv_node_type(node)->family)->gates == LSTM_GATES;
    *how = (fv_continuation){
        attrs->layout, attrs->layout, has_cell ? 2 : 1, {{1, FV_RNN_INITIAL_H}, {2, FV_RNN_INITIAL_C}}};
    return attrs->direction == FV_FORWARD && !fv_node_input(node, FV_RNN_LENGTHS);
}

#define WEIGHTS (FV_PORT_PARAMETER | FV_PORT_LIKE_FIRST)
#define STATE (FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST)
/* clang-format off */
#define INPUTS                                                                                                         \
    {"X", 0, FV_FLOAT_TYPES}, {"W", WEIGHTS}, {"R", WEIGHTS}, {"B", WEIGHTS | FV_PORT_OPTIONAL},                       \
    {"sequence_lens", FV_PORT_OPTIONAL, FV_TYPE(FV_I32)}, {"initial_h", STATE}
#define OUTPUTS {"Y", FV_PORT_OPTIONAL}, {"Y_h", FV_PORT_OPTIONAL}
#define RECURRENT(table, ...)                                                                                          \
    FV_ATTR_TABLE(table, recurrent), .family = &(const cell){__VA_ARGS__}, .infer = infer, .expand = fv_unroll,        \
    .field = field, .cover = cover, .crop = fv_crop_aligned, .arithmetic = arithmetic, .continuation = continuation,   \
    .flags = FV_OP_RECURRENT

OPERATORS(recurrent,
    {.name = "RNN", .doc = "Simple recurrent layer", .inputs = FV_PORTS(INPUTS), .outputs = FV_PORTS(OUTPUTS),
     RECURRENT(rnn, RNN_GATES, 1, {FV_GATE_TANH})},
    {.name = "GRU", .doc = "Gated recurrent layer", .inputs = FV_PORTS(INPUTS), .outputs = FV_PORTS(OUTPUTS),
     RECURRENT(gru, GRU_GATES, 2, {FV_GATE_SIGMOID, FV_GATE_TANH})},
    {.name = "LSTM", .doc = "Long short-term memory layer",
     .inputs = FV_PORTS(INPUTS, {"initial_c", STATE}, {"P", WEIGHTS | FV_PORT_OPTIONAL}),
     .outputs = FV_PORTS(OUTPUTS, {"Y_c", FV_PORT_OPTIONAL}),
     RECURRENT(lstm, LSTM_GATES, 3, {FV_GATE_SIGMOID, FV_GATE_TANH, FV_GATE_TANH})});
/* clang-format on */
