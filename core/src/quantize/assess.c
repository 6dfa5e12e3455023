/* Runs each layer twice on the float model's own input, once with that and its weights rounded. The mean of the
 * difference is what its bias must lose, and what then remains is its error. */
#include "model.h"

typedef struct comparison {
    statistics exact, difference;
} comparison;

static double relative_error(double squares, const statistics *exact) {
    return squares > 0 ? sqrt(squares / statistics_total(exact).squares) : 0;
}

static fv_status add_twin(const model *m, const layer *l, comparison *own, probe_list *probes) {
    fv_tensor *y = fv_node_output(l->node, 0), *inputs[BIAS + 1] = {quantize_round_trip(m, l->input)};
    const int64_t axis = channel_axis_in(l->node, y);
    FV_TRY(quantize_parameters(m, l, inputs));
    fv_tensor *twin = fv_apply_like(m->graph, l->node, NULL, inputs[BIAS] ? BIAS + 1 : BIAS, inputs);
    fv_tensor *difference = fv_sub(m->graph, twin, y);
    FV_TRY(fv_graph_status(m->graph));
    FV_TRY(statistics_create(&own->exact, y, WHOLE));
    FV_TRY(statistics_create(&own->difference, y, axis));
    FV_TRY(vector_push(probes, (probe){y, FV_F32, WHOLE, &own->exact, false}));
    return vector_push(probes, (probe){difference, FV_F32, axis, &own->difference, false});
}

/* The mean, shrunk by as much as chance explains: a last layer may have seen only a few values. */
static double trusted_mean(const channel *values, double count) {
    if (count < 2 || values->sum == 0) return 0;
    const double mean = values->sum / count, doubt = (values->squares / count - mean * mean) / (count - 1);
    return mean * fmax(1 - doubt / (mean * mean), 0);
}

static fv_status conclude(const model *m, layer *l, const comparison *own) {
    const double count = (double)own->difference.count / (double)l->outputs;
    double squares = statistics_total(&own->difference).squares;
    if (!asks_for(m, FV_NO_BIAS_CORRECTION) && fv_operator_type_input(fv_node_type(l->node), BIAS))
        FV_TRY(fv_new(l->correction, l->outputs));
    for (int64_t i = 0; l->correction && i < own->difference.channel_count; i++) {
        const double shift = trusted_mean(&own->difference.channels[i], count);
        l->correction[i] = (float)-shift;
        squares -= shift * (2 * own->difference.channels[i].sum - shift * count);
    }
    l->error = relative_error(squares, &own->exact);
    return FV_OK;
}

static fv_status assess(model *m, comparison all[], probe_list *probes) {
    VECTOR_EACH (l, &m->layers)
        if (l->quantized) FV_TRY(add_twin(m, l, &all[l - m->layers.items], probes));
    FV_TRY(sampler_observe(m->samples, m->graph, probes));
    VECTOR_EACH (l, &m->layers)
        if (l->quantized) FV_TRY(conclude(m, l, &all[l - m->layers.items]));
    return FV_OK;
}

static void comparisons_free(comparison all[], size_t count, probe_list *probes) {
    for (size_t i = 0; i < count; i++) {
        statistics_free(&all[i].exact);
        statistics_free(&all[i].difference);
    }
    free(all);
    free(probes->items);
}

fv_status quantize_assess(model *m) {
    comparison *all = NULL;
    probe_list probes = {0};
    FV_TRY(fv_new(all, m->layers.count));
    const fv_status status = assess(m, all, &probes);
    comparisons_free(all, m->layers.count, &probes);
    return status;
}

/* ---- The whole model ---- */

static fv_status compare(sampler *samples, fv_graph *both, const fv_graph *quantized, fv_tensor *ports[],
                         comparison all[], probe_list *probes) {
    fv_tensor **outputs = ports + fv_graph_input_count(both);
    for (int i = 0; i < fv_graph_input_count(both); i++) ports[i] = fv_graph_input(both, i);
    FV_TRY(fv_apply_graph(both, quantized, ports, outputs));
    for (int i = 0; i < fv_graph_output_count(both); i++) {
        fv_tensor *y = fv_graph_output(both, i);
        if (fv_tensor_dtype(y) != FV_F32 || !fv_tensor_shape(y)) continue;
        FV_TRY(statistics_create(&all[i].exact, y, WHOLE));
        FV_TRY(statistics_create(&all[i].difference, y, WHOLE));
        FV_TRY(vector_push(probes, (probe){y, FV_F32, WHOLE, &all[i].exact, false}));
        FV_TRY(vector_push(probes, (probe){fv_sub(both, outputs[i], y), FV_F32, WHOLE, &all[i].difference, false}));
        FV_TRY(fv_graph_status(both));
    }
    return sampler_observe(samples, both, probes);
}

fv_status quantize_compare(sampler *samples, fv_graph *original, const fv_graph *quantized, double errors[]) {
    const int outputs = fv_graph_output_count(original);
    comparison *all = NULL;
    fv_tensor **ports = NULL;
    probe_list probes = {0};
    FV_TRY(fv_new(all, outputs));
    fv_status status = fv_new(ports, fv_graph_input_count(original) + outputs);
    if (!status) status = compare(samples, original, quantized, ports, all, &probes);
    for (int i = 0; i < outputs; i++)
        errors[i] =
            all[i].exact.count ? relative_error(statistics_total(&all[i].difference).squares, &all[i].exact) : NAN;
    free((void *)ports);
    comparisons_free(all, (size_t)outputs, &probes);
    return status;
}
