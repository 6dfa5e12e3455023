/* The order of the quantiser's steps. */
#include "model.h"

enum { PASSES = 3 }; /* over the samples in one attempt: ranges, histograms and errors */

typedef struct job {
    fv_quantizer asked;
    calibration method;
    sampler samples;
    fv_graph *prepared; /* in float, simplified and inferred */
    model trial, model; /* the first has every layer quantised, to find the worst */
    double *output_errors;
} job;

static fv_status read_request(job *work, const fv_quantizer *given) {
    static const char *const methods[] = {[BY_LEAST_ERROR] = "mse", [BY_EXTREMES] = "minmax", "percentile"};
    static const double usual_percentile = 99.99;
    fv_quantizer *asked = &work->asked;
    FV_TRY(fv_copy_sized(asked, sizeof *asked, given, "the quantiser"));
    if (!asked->calibration) asked->calibration = methods[asked->percentile ? BY_PERCENTILE : BY_LEAST_ERROR];
    while (work->method < FV_COUNT(methods) && strcmp(asked->calibration, methods[work->method]) != 0) work->method++;
    FV_REQUIRE(work->method < FV_COUNT(methods), "calibration is by mse, minmax or percentile, not '%s'",
               asked->calibration);
    FV_REQUIRE(!asked->percentile || work->method == BY_PERCENTILE, "calibration by %s takes no percentile",
               asked->calibration);
    if (!asked->percentile) asked->percentile = usual_percentile;
    FV_REQUIRE(asked->percentile > 50 && asked->percentile <= 100, "a percentile is above 50 and at most 100, not %g",
               asked->percentile);
    FV_REQUIRE(!(asked->flags & FV_POWER_OF_TWO) || !(asked->flags & FV_UNSIGNED_ACTIVATIONS),
               "the fixed-point convolution takes int8, so powers of two exclude unsigned activations");
    FV_REQUIRE(asked->float_worst >= 0, "the number of layers to leave in float is negative");
    FV_REQUIRE(asked->items > 0 && asked->samples, "there are no samples to calibrate on");

    work->samples =
        (sampler){asked, *FV_OPTIONS(.flags = 0), .passes = PASSES * (asked->float_worst ? 2 : 1) + !!asked->report};
    fv_options *options = &work->samples.options;
    if (asked->run) FV_TRY(fv_copy_sized(options, sizeof *options, asked->run, "the options"));
    FV_REQUIRE(!options->window.rank, "calibration takes no sliding window: give patches as the samples");
    FV_REQUIRE(options->precision == FV_FP32, "calibration runs in fp32");
    return FV_OK;
}

/* Depthwise and channels-last convolutions become ONNX's. */
static fv_tensor *standard_form(fv_graph *graph, const fv_match *match, void *user) {
    (void)user;
    const fv_node *node = fv_match_last(match);
    fv_tensor *inputs[] = {fv_node_input(node, X), fv_node_input(node, WEIGHTS), fv_node_input(node, BIAS)}, *y = NULL;
    return fv_node_type(node)->expand(node, graph, inputs, &y) ? NULL : y;
}

static fv_status prepare(job *work, const fv_graph *graph) {
    FV_REQUIRE(fv_graph_input_count(graph), "the model has no input to give samples to");
    FV_TRY(fv_graph_clone(graph, FV_COPY_WEIGHTS, &work->prepared)); /* their file may change meanwhile */
    FV_TRY(fv_expand_meta_operators(work->prepared));
    FV_TRY(fv_graph_rewrite(work->prepared, (const fv_rule[]){{"Conv|ConvDepthWise", standard_form}, {NULL, NULL}},
                            NULL, NULL));
    FV_TRY(fv_optimize(work->prepared));
    return sampler_declare(&work->samples, work->prepared);
}

/* ---- Layers that stay in float ---- */

static fv_status keep_named(model *m, const char *name) {
    VECTOR_EACH (l, &m->layers) {
        if (strcmp(l->name, name) != 0) continue;
        l->quantized = false;
        return FV_OK;
    }
    return fv_fail(FV_ERROR_NOT_FOUND, "the model has no layer '%s' to leave in float", name);
}

/* Both models have the same layers. */
static void keep_worst(model *m, const model *trial) {
    for (int64_t kept = 0; kept < m->asked->float_worst; kept++) {
        layer *worst = NULL;
        VECTOR_EACH (l, &m->layers) {
            if (!l->quantized) continue;
            l->error = trial->layers.items[l - m->layers.items].error;
            if (!worst || l->error > worst->error) worst = l;
        }
        if (!worst) return;
        worst->quantized = false;
    }
}

static fv_status require_layers(const model *m) {
    bool any = false;
    VECTOR_EACH (l, &m->layers) {
        if (l->quantized) return FV_OK;
        any |= l->has_weights;
    }
    FV_REQUIRE(any,
               "the model has no convolution or product with constant float32 weights: there is nothing to quantise");
    return fv_fail(FV_ERROR_INVALID, "every layer would be left in float");
}

/* ---- One attempt ---- */

static fv_status attempt(job *work, model *m) {
    *m = (model){.asked = &work->asked, .samples = &work->samples};
    FV_TRY(fv_graph_clone(work->prepared, FV_SHARE_WEIGHTS, &m->graph));
    FV_TRY(fv_graph_infer(m->graph));
    FV_TRY(quantize_find_layers(m));
    for (int64_t i = 0; i < work->asked.float_names.count; i++)
        FV_TRY(keep_named(m, work->asked.float_names.values[i]));
    if (m != &work->trial) keep_worst(m, &work->trial);
    FV_TRY(require_layers(m));
    quantize_place(m);
    FV_TRY(quantize_trace_channels(m));
    FV_TRY(quantize_measure(m));
    if (!asks_for(m, FV_NO_EQUALIZATION)) FV_TRY(quantize_equalize(m));
    FV_TRY(quantize_calibrate(m, work->method, work->asked.percentile));
    return quantize_assess(m);
}

static void model_free(model *m) {
    for (int64_t i = 0; i < m->id_limit; i++) statistics_free(&m->sites[i].values);
    VECTOR_EACH (l, &m->layers) {
        free(l->name);
        free(l->correction);
    }
    free(m->layers.items);
    free(m->sites);
    free(m->roles);
    free(m->on_bytes);
    fv_graph_destroy(m->graph);
}

static fv_status report(job *work) {
    const fv_quantizer *asked = &work->asked;
    FV_TRY(fv_new(work->output_errors, fv_graph_output_count(work->prepared)));
    FV_TRY(quantize_compare(&work->samples, work->prepared, work->model.graph, work->output_errors));
    VECTOR_EACH (l, &work->model.layers)
        asked->report(asked->user, &(fv_quantization_error){l->name, l->op, l->error,
                                                            l->quantized ? FV_QUANTIZED_LAYER : FV_FLOAT_LAYER});
    for (int i = 0; i < fv_graph_output_count(work->prepared); i++)
        asked->report(asked->user, &(fv_quantization_error){fv_graph_output_name(work->prepared, i), NULL,
                                                            work->output_errors[i], FV_MODEL_OUTPUT});
    return FV_OK;
}

static fv_status quantize(job *work, const fv_graph *graph, const fv_quantizer *quantizer) {
    FV_TRY(fv_graph_status(graph));
    FV_TRY(read_request(work, quantizer));
    FV_TRY(prepare(work, graph));
    if (work->asked.float_worst) FV_TRY(attempt(work, &work->trial));
    FV_TRY(attempt(work, &work->model));
    FV_TRY(quantize_emit(&work->model));
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        FV_TRY(fv_tensor_declare(fv_graph_input(work->model.graph, i), fv_tensor_declared_dtype(input),
                                 fv_tensor_declared_shape(input)));
    }
    FV_TRY(fv_graph_infer(work->model.graph));
    return work->asked.report ? report(work) : FV_OK;
}

fv_status fv_quantize(const fv_graph *graph, const fv_quantizer *quantizer, fv_graph **quantized) {
    job work = {0};
    const fv_status status = quantize(&work, graph, quantizer);
    *quantized = status ? NULL : work.model.graph;
    if (!status) work.model.graph = NULL;
    model_free(&work.trial);
    model_free(&work.model);
    fv_graph_destroy(work.prepared);
    free(work.output_errors);
    return status;
}
