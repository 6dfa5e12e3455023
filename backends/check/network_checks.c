/* Normalisations, quantisation, recurrent layers and linear models. */
#include "maker.h"

#include <fovea/geometry.h>

/* An offset in the data catches a variance that is computed as a difference of large sums. */
static fv_tensor *offset_input(maker *m, const fv_shape *shape) {
    const double middle = m->round % 2 && m->grid == 0 ? 20 : 0;
    return input_in(m, FV_F32, shape, middle - 4, middle + 4);
}

static void channel_norm(maker *m) {
    fv_shape shape = any_shape(m, 3, 5);
    const int64_t groups = between(m, 1, 4);
    shape.dims[1] = groups * between(m, 1, 9);
    shape.dims[2] += 7;
    const fv_shape *channels = FV_SHAPE(shape.dims[1]);
    fv_tensor *inputs[5] = {offset_input(m, &shape)};
    for (int i = 1; i < 5; i++) inputs[i] = constant_in(m, FV_F32, channels, i == 4 ? 0.25 : -2, 2);
    if (is(m, "BatchNormalization")) {
        result(m, apply(m, FV_ATTRS(batch_norm, .epsilon = m->round % 2 ? 0.01F : 0.5F), 5, inputs));
        return;
    }
    result(m, apply(m,
                    FV_ATTRS(norm, .epsilon = m->round % 2 ? 0.01F : 0.5F,
                             .num_groups = is(m, "GroupNormalization") ? groups : 0),
                    3, inputs));
}

static void trailing_norm(maker *m) {
    fv_shape shape = any_shape(m, 1, 4), trailing = {0};
    shape.dims[shape.rank - 1] += 7;
    const int64_t axis = m->round % 2 ? between(m, 0, shape.rank - 1) : shape.rank - 1;
    for (int64_t i = axis; i < shape.rank; i++) trailing.dims[trailing.rank++] = shape.dims[i];
    fv_tensor *x = offset_input(m, &shape), *scale = constant(m, FV_F32, &trailing);
    fv_tensor *bias = is(m, "LayerNormalization") && m->round % 3 != 2 ? constant(m, FV_F32, &trailing) : NULL;
    result(m,
           apply(m, FV_ATTRS(norm, .axis = axis, .epsilon = m->round % 2 ? 0.01F : 0.5F), FV_INPUTS(x, scale, bias)));
}

/* Scales of 1/2 and 1, on multiples of 1/4, make ties whose rounding must be exact. */
static void quantize(maker *m) {
    const bool forward = is(m, "QuantizeLinear");
    const fv_shape shape = any_shape(m, 1, 4);
    const fv_dtype dtype = coin(m) ? FV_U8 : FV_I8;
    fv_quantize_attrs attrs = *FV_ATTRS(quantize, .axis = between(m, 0, shape.rank - 1));
    fv_shape each = *(m->round % 2 ? FV_SHAPE(shape.dims[attrs.axis]) : FV_SCALAR);
    if (seldom(m)) {
        attrs.block_size = between(m, 2, 3);
        each = shape;
        each.dims[attrs.axis] = fv_ceil_div(shape.dims[attrs.axis], attrs.block_size);
    }
    if (seldom(m)) attrs.output_dtype = forward ? dtype : FV_F16;
    if (forward && seldom(m)) attrs.precision = FV_F16;
    m->grid = 0.5;
    fv_tensor *scale = constant_in(m, FV_F32, &each, 0.5, 1.5),
              *zero = attrs.output_dtype ? NULL : constant(m, dtype, &each);
    m->grid = attrs.precision ? 0 : 0.25;
    fv_tensor *x = forward ? input_in(m, FV_F32, &shape, -100, 100) : input(m, dtype, &shape);
    result(m, apply(m, &attrs, FV_INPUTS(x, scale, zero)));
}

/* Functions of their own for the gates, of which the first has both coefficients. */
static void choose_functions(fv_recurrent_attrs *attrs, int64_t each, int64_t directions) {
    static const char *const names[] = {"HardSigmoid", "Softsign", "Tanh", "Sigmoid", "Tanh", "Softsign"};
    static const float alpha = 0.375F, beta = 0.25F;
    attrs->activations = (fv_strings){each * directions, names};
    attrs->activation_alpha = (fv_floats){1, &alpha};
    attrs->activation_beta = (fv_floats){1, &beta};
}

/* Odd rounds add the optional inputs and attributes. */
static void recurrent(maker *m) {
    const bool full = m->round % 2, lstm = is(m, "LSTM"), gru = is(m, "GRU");
    const bool batch_first = full && coin(m); /* with one step or one sample, the layouts are alike */
    const int64_t steps = between(m, 1 + batch_first, 5), batch = between(m, 1 + batch_first, 3);
    const int64_t width = awkward(m), hidden = awkward(m);
    fv_recurrent_attrs attrs =
        *FV_ATTRS(recurrent, .hidden_size = hidden, .direction = (m->round + 2) % 3, .layout = batch_first);
    attrs.input_forget = lstm && seldom(m);
    attrs.linear_before_reset = gru && coin(m);
    attrs.clip = full && coin(m) ? 1.5F : 0;
    const int64_t directions = attrs.direction == FV_BIDIRECTIONAL ? 2 : 1, rows = hidden * (lstm ? 4 : gru ? 3 : 1);
    if (seldom(m)) choose_functions(&attrs, lstm ? 3 : gru ? 2 : 1, directions);
    const fv_shape *state = attrs.layout ? FV_SHAPE(batch, directions, hidden) : FV_SHAPE(directions, batch, hidden);
    fv_tensor *inputs[FV_RNN_PEEPHOLES + 1] = {0};
    inputs[FV_RNN_X] = input(m, FV_F32, attrs.layout ? FV_SHAPE(batch, steps, width) : FV_SHAPE(steps, batch, width));
    inputs[FV_RNN_W] = weights(m, FV_SHAPE(directions, rows, width), 4 * width);
    inputs[FV_RNN_R] = weights(m, FV_SHAPE(directions, rows, hidden), hidden);
    if (!full || coin(m)) inputs[FV_RNN_B] = weights(m, FV_SHAPE(directions, 2 * rows), 9);
    if (full && coin(m)) inputs[FV_RNN_LENGTHS] = input_in(m, FV_I32, FV_SHAPE(batch), 1, (double)steps + 1);
    if (full) inputs[FV_RNN_INITIAL_H] = input_in(m, FV_F32, state, -1, 1);
    if (full && lstm) inputs[FV_RNN_INITIAL_C] = input_in(m, FV_F32, state, -1, 1);
    if (full && lstm && coin(m)) inputs[FV_RNN_PEEPHOLES] = weights(m, FV_SHAPE(directions, 3 * hidden), 9);
    results(m, apply(m, &attrs, FV_COUNT(inputs), inputs));
}

/* Intercepts finer than the grid keep the scores of two classes from being equal. */
static void linear_model(maker *m) {
    enum { MOST_CLASSES = 5, MOST_FEATURES = 9 };
    const int64_t classes = between(m, 3, MOST_CLASSES), features = between(m, 1, MOST_FEATURES);
    const int64_t labels[MOST_CLASSES] = {7, -3, 0, 12, 5};
    const char *const names[MOST_CLASSES] = {"a", "b", "c", "d", "e"};
    float coefficients[MOST_CLASSES * MOST_FEATURES], intercepts[MOST_CLASSES];
    for (int64_t i = 0; i < classes * features; i++) coefficients[i] = (float)between(m, -2, 2) / 2;
    for (int64_t i = 0; i < classes; i++) intercepts[i] = (float)i / 16;
    fv_linear_attrs attrs = *FV_ATTRS(linear, .coefficients = {classes * features, coefficients},
                                      .intercepts = {classes, intercepts}, .post_transform = m->round % 5);
    if (is(m, "LinearRegressor"))
        attrs.targets = classes;
    else if (seldom(m))
        attrs.classlabels_strings = (fv_strings){classes, names};
    else
        attrs.classlabels_ints = (fv_ints){classes, labels};
    m->grid = 1;
    const int64_t samples = awkward(m);
    results(m, apply(m, &attrs, FV_INPUTS(input(m, FV_F32, FV_SHAPE(samples, features)))));
}

/* clang-format off */
const check network_checks[] = {
    {"BatchNormalization", channel_norm}, {"InstanceNormalization", channel_norm}, {"GroupNormalization", channel_norm},
    {"LayerNormalization", trailing_norm}, {"RMSNormalization", trailing_norm},
    {"QuantizeLinear", quantize}, {"DequantizeLinear", quantize},
    {"LSTM", recurrent}, {"GRU", recurrent}, {"RNN", recurrent},
    {"LinearClassifier", linear_model}, {"LinearRegressor", linear_model},
    {NULL, NULL},
};
/* clang-format on */
