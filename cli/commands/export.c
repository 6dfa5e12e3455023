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

static fv_status export_graph(const fv_graph *graph, const arguments *args, json_t *result) {
    const fv_arrival arrival = args->stream ? FV_ARRIVES_IN_CHUNKS : args->rows ? FV_ARRIVES_BY_ROWS : FV_ARRIVES_WHOLE;
    for (int i = 0; !args->stream && i < fv_graph_input_count(graph); i++) {
        const fv_tensor *input = fv_graph_input(graph, i);
        FV_REQUIRE(!is_dynamic(fv_tensor_declared_shape(input)), "the input '%s' is %s: give its shape with --shape",
                   name_text(fv_tensor_name(input)).text, shape_text(fv_tensor_declared_shape(input)).text);
    }
    fv_export_report report;
    FV_TRY(fv_export(graph, args->outputs.items[0],
                     FV_EXPORT_OPTIONS(.name = args->name, .memory = args->options.memory, .arrival = arrival,
                                       .axis = args->axis.given ? args->axis.axis : FV_ABSENT, .chunk = args->chunk),
                     &report));
    report_export(args, &report, result);
    return FV_OK;
}

fv_status command_export(const arguments *args, json_t *result) {
    fv_graph *graph = NULL;
    fv_status status = model_load(args, &graph);
    if (!status) status = export_graph(graph, args, result);
    fv_graph_destroy(graph);
    return status;
}
