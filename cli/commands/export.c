/* fovea export: a model as standalone C. */
#include "commands.h"
#include "model.h"

#include <fovea/export.h>

static void report_export(const arguments *args, const fv_export_report *report, json_t *result) {
    put(result, "arena_bytes", json_integer((json_int_t)report->arena_bytes));
    put(result, "weight_bytes", json_integer((json_int_t)report->weight_bytes));
    put(result, "stages", json_integer(report->stages));
    put(result, "calls", json_integer(report->calls));
    put(result, "chunk", report->chunk ? json_integer(report->chunk) : json_null());
    put(result, "recompute", json_of_real(report->recompute));
    if (args->json) return;
    notice("wrote %s: an arena of %" PRIu64 " bytes, %s of weights, %.2f times the arithmetic", args->outputs.items[0],
           report->arena_bytes, bytes_text(report->weight_bytes).text, report->recompute);
}

/* ---- The input that the self-test records ---- */

/* A file also settles a shape that the model leaves open. */
static fv_status read_sample(fv_job *job, fv_tensor *input, fv_array *sample) {
    const fv_data *data = NULL;
    size_t bytes = 0;
    FV_TRY(fv_job_input(job, fv_tensor_name(input), &data));
    FV_TRY(fv_shape_bytes(data->shape, data->dtype, &bytes));
    *sample = (fv_array){data->dtype, *data->shape, allocate(bytes + 1, 1)};
    const fv_region whole = fv_region_whole(data->shape);
    FV_TRY(data->stream(data->user, &whole, sample->data));
    return is_dynamic(fv_tensor_declared_shape(input)) ? fv_tensor_declare(input, data->dtype, data->shape) : FV_OK;
}

static fv_status read_samples(fv_graph *graph, const arguments *args, fv_array samples[]) {
    const int count = fv_graph_input_count(graph);
    const char **paths = allocate((size_t)count, sizeof *paths);
    fv_file *files = allocate((size_t)count, sizeof *files);
    fv_job *job = NULL;
    fv_status status = assign_to_ports(graph, INPUTS, &args->inputs, paths);
    if (!status && args->inputs.count < count)
        status = fv_fail(FV_ERROR_INVALID, "-i needs a file for each of %s", port_names(graph, INPUTS).text);
    for (int i = 0; i < count; i++)
        files[i] = (fv_file){.port = fv_tensor_name(fv_graph_input(graph, i)), .path = paths[i]};
    if (!status) status = fv_job_open(graph, NULL, FV_FILES(.inputs = {count, files}), &job);
    for (int i = 0; !status && i < count; i++) status = read_sample(job, fv_graph_input(graph, i), &samples[i]);
    fv_job_close(job);
    free(files);
    free((void *)paths);
    return status;
}

/* ---- The command ---- */

static fv_status export_graph(fv_graph *graph, const arguments *args, fv_array samples[], json_t *result) {
    const fv_arrival arrival = args->stream ? FV_ARRIVES_IN_CHUNKS : args->rows ? FV_ARRIVES_BY_ROWS : FV_ARRIVES_WHOLE;
    if (args->inputs.count) FV_TRY(read_samples(graph, args, samples));
    for (int i = 0; !args->stream && i < fv_graph_input_count(graph); i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        FV_REQUIRE(!is_dynamic(fv_tensor_declared_shape(input)), "the input '%s' is %s: give its shape with --shape",
                   name_text(fv_tensor_name(input)).text, fv_shape_text(fv_tensor_declared_shape(input)).text);
    }
    fv_export_report report;
    FV_TRY(fv_export(graph, args->outputs.items[0],
                     FV_EXPORT_OPTIONS(.name = args->name, .memory = args->options.memory, .arrival = arrival,
                                       .axis = args->axis.given ? args->axis.axis : FV_ABSENT, .chunk = args->chunk,
                                       .samples = args->inputs.count ? samples : NULL),
                     &report));
    report_export(args, &report, result);
    return FV_OK;
}

fv_status command_export(const arguments *args, json_t *result) {
    fv_graph *graph = NULL;
    fv_status status = model_load(args, &graph);
    const int inputs = status ? 0 : fv_graph_input_count(graph);
    fv_array *samples = allocate((size_t)inputs + 1, sizeof *samples);
    if (!status) status = export_graph(graph, args, samples, result);
    for (int i = 0; i < inputs; i++) free(samples[i].data);
    free(samples);
    fv_graph_destroy(graph);
    return status;
}
