/* From the values that tensors take on the samples to their encodings. */
#include "model.h"

enum { STEPS = UINT8_MAX };

/* ---- Ranges ---- */

/* A blank image is constant in each channel, whatever was subtracted from it. */
static int64_t input_axis(const fv_tensor *input) {
    const fv_shape *shape = fv_tensor_shape(input);
    if (shape->rank < 4) return WHOLE;
    const int64_t axis = fv_has_channels_last(shape) ? shape->rank - 1 : 1;
    return fv_shape_count(shape) > shape->dims[axis] ? axis : WHOLE;
}

static fv_status require_variety(const fv_graph *graph, const statistics inputs[]) {
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        for (int64_t k = 0; k < inputs[i].channel_count; k++)
            if (inputs[i].channels[k].low < inputs[i].channels[k].high) return FV_OK;
    return fv_fail(FV_ERROR_INVALID, "the samples are constant: calibration needs data like what the model will see");
}

static fv_status measure(model *m, statistics inputs[], probe_list *probes) {
    for (int i = 0; i < fv_graph_input_count(m->graph); i++) {
        fv_tensor *input = fv_graph_input(m->graph, i);
        FV_TRY(statistics_create(&inputs[i], input, input_axis(input)));
        FV_TRY(vector_push(probes, (probe){input, fv_tensor_dtype(input), input_axis(input), &inputs[i], true}));
    }
    FV_EACH_NODE (node, m->graph)
        for (int i = 0; i < fv_node_output_count(node); i++) {
            site *s = site_of(m, fv_node_output(node, i));
            if (!s->encoded) continue;
            FV_TRY(statistics_create(&s->values, s->tensor, s->axis));
            FV_TRY(vector_push(probes, (probe){s->tensor, FV_F32, s->axis, &s->values, true}));
        }
    FV_TRY(sampler_observe(m->samples, m->graph, probes));
    return require_variety(m->graph, inputs);
}

fv_status quantize_measure(model *m) {
    statistics *inputs = NULL;
    probe_list probes = {0};
    FV_TRY(fv_new(inputs, fv_graph_input_count(m->graph)));
    const fv_status status = measure(m, inputs, &probes);
    for (int i = 0; i < fv_graph_input_count(m->graph); i++) statistics_free(&inputs[i]);
    free(inputs);
    free(probes.items);
    return status;
}

/* ---- Encodings ---- */

/* It holds 0. */
typedef struct range {
    double low, high;
} range;

static encoding encoding_for(const model *m, range r) {
    static const double least_scale = 0x1p-60; /* so that a product of two scales is a normal float */
    if (r.high == r.low) return (encoding){1, 0};
    const double width = r.high - r.low, scale = fmax(width / STEPS, least_scale);
    return (encoding){(float)(asks_for(m, FV_POWER_OF_TWO) ? power_of_two_above(scale) : scale),
                      (int32_t)lround(-r.low / width * STEPS) + INT8_MIN};
}

static double edge_of_bin(const statistics *values, double bin) {
    return values->low + ((double)values->high - values->low) * bin / BINS;
}

static range by_percentile(const statistics *values, double percentile) {
    const double spare = (double)values->count * (1 - percentile / 100);
    int first = 0, last = BINS - 1;
    for (int64_t below = values->bins[first]; first < last && (double)below <= spare;) below += values->bins[++first];
    for (int64_t above = values->bins[last]; last > 0 && (double)above <= spare;) above += values->bins[--last];
    const range r = {fmin(edge_of_bin(values, first), 0), fmax(edge_of_bin(values, last + 1), 0)};
    return first <= last ? r : (range){values->low, values->high}; /* all but zeros would be cut off */
}

/* A value inside the range is off by a uniform part of a step, and one outside by its distance. */
static double squared_error(const statistics *values, encoding e) {
    const double step = e.scale, low = (INT8_MIN - e.zero) * step, high = (INT8_MAX - e.zero) * step;
    double total = 0;
    for (int i = 0; i < BINS; i++) {
        if (!values->bins[i]) continue;
        const double x = edge_of_bin(values, i + 0.5), beyond = x < low ? low - x : x > high ? x - high : 0;
        total += (double)values->bins[i] * (beyond * beyond + step * step / 12);
    }
    return total;
}

/* Draws in each end in turn, with the other where it has been best. */
static range by_least_error(const model *m, const statistics *values) {
    enum { TURNS = 3, TRIES = 100 };
    static const double shrinking = 0.96;
    range best = {values->low, values->high};
    double least = squared_error(values, encoding_for(m, best));
    for (int turn = 0; turn < TURNS; turn++) {
        range tried = best;
        double *end = turn % 2 ? &tried.low : &tried.high;
        *end = turn % 2 ? values->low : values->high;
        for (int i = 0; i < TRIES && *end != 0; i++) {
            const double error = squared_error(values, encoding_for(m, tried));
            if (error < least) least = error, best = tried;
            *end *= shrinking;
        }
    }
    return best;
}

/* The extremes of a model's results are what its users look for, so what leads to no more layers is not clipped. */
static fv_status fill_histograms(model *m, calibration method, probe_list *probes) {
    EACH_SITE (s, m) {
        if (!s->encoded || s->owner) continue;
        const channel total = statistics_total(&s->values);
        s->values.low = fminf(total.low, 0);
        s->values.high = fmaxf(total.high, 0);
        if (method == BY_EXTREMES || !s->inner || s->values.low == s->values.high) continue;
        s->values.count = 0;
        FV_TRY(fv_new(s->values.bins, BINS));
        FV_TRY(vector_push(probes, (probe){s->tensor, FV_F32, WHOLE, &s->values, false}));
    }
    return sampler_observe(m->samples, m->graph, probes);
}

fv_status quantize_calibrate(model *m, calibration method, double percentile) {
    probe_list probes = {0};
    const fv_status status = fill_histograms(m, method, &probes);
    free(probes.items);
    FV_TRY(status);
    EACH_SITE (s, m) {
        if (!s->encoded || s->owner) continue;
        range chosen = {s->values.low, s->values.high};
        if (s->values.bins)
            chosen = method == BY_PERCENTILE ? by_percentile(&s->values, percentile) : by_least_error(m, &s->values);
        s->encoding = encoding_for(m, chosen);
    }
    return FV_OK;
}
