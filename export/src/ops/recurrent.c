/* LSTM, GRU and RNN. What this kernel refuses is unrolled, except in a stream. */
#include "ops/built_in.h"

#include <math.h>

static fv_activation activation_of(fv_gate_function f) {
    switch (f.kind) {
    case FV_GATE_RELU: return (fv_activation){FV_ACTIVATION_CLIP, 0, INFINITY};
    case FV_GATE_TANH: return (fv_activation){FV_ACTIVATION_TANH};
    case FV_GATE_SIGMOID: return (fv_activation){FV_ACTIVATION_SIGMOID};
    case FV_GATE_HARD_SIGMOID: return (fv_activation){FV_ACTIVATION_HARD_SIGMOID, f.alpha, f.beta};
    default: return (fv_activation){FV_ACTIVATION_NONE};
    }
}

static int function_count(const fv_recurrence *r) { return (int)fv_max(r->gates - 1, 1); }

static fv_status supports(const fv_node *node) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const fv_recurrence r = fv_node_recurrence(node);
    REFUSE_UNLESS(!fv_node_input(node, FV_RNN_LENGTHS) && !fv_node_input(node, FV_RNN_PEEPHOLES) && attrs->clip == 0 &&
                      !attrs->input_forget,
                  "it has lengths, peepholes, a clip or coupled gates");
    for (int direction = 0; direction < r.directions; direction++)
        for (int i = 0; i < function_count(&r); i++)
            REFUSE_UNLESS(activation_of(r.functions[direction][i]).kind, "a gate has an unusual activation");
    return require_constants(node, 1U << FV_RNN_W | 1U << FV_RNN_R | 1U << FV_RNN_B);
}

static size_t scratch(const fv_node *node) {
    const fv_recurrence r = fv_node_recurrence(node);
    return (size_t)((2 + r.gates) * r.hidden) * sizeof(float);
}

static const char *emit_share(fv_emitter *out, const fv_node *node, int port, int direction, const char *role) {
    const float *values = fv_input_data(node, port);
    const int64_t count = values ? stride_of(fv_input_shape(node, port), 0) : 0;
    return fv_emit_array(out, role, FV_F32, count, values ? values + direction * count : NULL);
}

static const char *emit_cell(fv_emitter *out, const fv_node *node, const fv_recurrence *r, int direction) {
    const fv_recurrent_attrs *attrs = fv_node_attrs(node);
    const char *functions[3];
    for (int i = 0; i < 3; i++)
        functions[i] = emit_activation(out, i < function_count(r) ? activation_of(r->functions[direction][i])
                                                                  : (fv_activation){FV_ACTIVATION_NONE});
    const char *w = emit_share(out, node, FV_RNN_W, direction, "weights");
    const char *recurrent = emit_share(out, node, FV_RNN_R, direction, "weights");
    return fv_emit_constant(out, "model_recurrence", "cell",
                            ".gates = %d, .inputs = %d, .hidden = %d, .backward = %d, .linear_before_reset = %d, "
                            ".w = %s, .r = %s, .bias = %s, .f = %s, .g = %s, .h = %s",
                            (int)r->gates, (int)r->inputs, (int)r->hidden, direction || attrs->direction == FV_REVERSE,
                            (int)attrs->linear_before_reset, w, recurrent,
                            emit_share(out, node, FV_RNN_B, direction, "bias"), functions[0], functions[1],
                            functions[2]);
}

static fv_status emit(fv_emitter *out, const fv_node *node, const void *data) {
    (void)data;
    const fv_recurrence r = fv_node_recurrence(node);
    use_file(out, "recur.c");
    for (int direction = 0; direction < r.directions; direction++) {
        const char *cell = emit_cell(out, node, &r, direction);
        const char *sequence = fv_emit_constant(
            out, "model_sequence", "sequence",
            ".steps = %d, .batch = %d, .x_step = %d, .x_sample = %d, .y_start = %d, .y_step = %d, .y_sample = %d, "
            ".state_start = %d, .state_sample = %d",
            (int)r.steps, (int)r.batch, (int)r.x_step, (int)r.x_sample, direction * (int)r.y_direction, (int)r.y_step,
            (int)r.y_sample, direction * (int)r.state_direction, (int)r.state_sample);
        fv_emit_statement(out, "model_recur(&%s, &%s, $x0, $x%d, $x%d, $y0, $y1, $y2, $s);", cell, sequence,
                          FV_RNN_INITIAL_H, FV_RNN_INITIAL_C);
    }
    return FV_OK;
}

#define RECURRENT(type)                                                                                                \
    { .op = (type), .types = FLOATS, .supports = supports, .scratch = scratch, .emit = emit }

const fv_export_kernel recurrent_kernels[] = {RECURRENT("LSTM"), RECURRENT("GRU"), RECURRENT("RNN"), {0}};
