/* The model and its files. */
#include "onnx/export.h"

#include "formats/io.h"
#include "platform/pair.h"

#include <inttypes.h>
#include <stdio.h>

enum { SMALLEST_EXTERNAL = 1024, EXTERNAL_ALIGNMENT = 4096 /* so that a reader can map a weight */ };

typedef struct saving {
    fv_onnx_export export;
    const char *path;
    const fv_graph *graph;
    Onnx__Model *model;
    fv_draft *draft;
} saving;

static fv_status check_source(void *user, const fv_tensor *weights) {
    (void)user;
    return fv_blob_put_down(weights->value);
}

/* What was written is good only if the files that it came from are still as they were loaded. */
static fv_status check_sources(const saving *job, fv_status status) {
    FV_TRY(fv_visit_weights(job->graph, check_source, NULL));
    return status;
}

/* ---- External data ---- */

static fv_status point_outside(fv_onnx_export *export, Onnx__Tensor *tensor, const char *location, uint64_t offset) {
    struct {
        Onnx__Tensor__Entry entries[3], *list[3];
        char offset[24], length[24];
    } *parts = NULL;
    FV_TRY(fv_onnx_new(export, parts, 1));
    snprintf(parts->offset, sizeof parts->offset, "%" PRIu64, offset);
    snprintf(parts->length, sizeof parts->length, "%zu", tensor->raw.len);
    char *const pairs[3][2] = {{"location", (char *)location}, {"offset", parts->offset}, {"length", parts->length}};
    for (size_t i = 0; i < FV_COUNT(pairs); i++) {
        parts->list[i] = &parts->entries[i];
        onnx__tensor__entry__init(parts->list[i]);
        parts->list[i]->key = pairs[i][0];
        parts->list[i]->value = pairs[i][1];
    }
    tensor->n_external = FV_COUNT(pairs);
    tensor->external = parts->list;
    tensor->has_raw = false;
    tensor->has_location = true;
    tensor->location = ONNX__TENSOR__LOCATION__EXTERNAL;
    return FV_OK;
}

/* Writes each large weight to `data`, or else points it at its place in the file at `location`. */
static fv_status lay_out(saving *job, const fv_draft *data, const char *location) {
    const Onnx__Graph *graph = job->model->graph;
    uint64_t offset = 0;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        Onnx__Tensor *tensor = graph->initializers[i];
        if (tensor->raw.len < SMALLEST_EXTERNAL) continue;
        FV_TRY(data ? fv_write_at(fv_draft_descriptor(data), fv_draft_path(data), tensor->raw.data, tensor->raw.len,
                                  offset)
                    : point_outside(&job->export, tensor, location, offset));
        offset = fv_align(offset + tensor->raw.len, EXTERNAL_ALIGNMENT);
    }
    return FV_OK;
}

static fv_status write_weights(void *job, fv_draft *draft) { return check_sources(job, lay_out(job, draft, NULL)); }

static fv_status write_rest(void *user, fv_draft *draft, const char *data_name) {
    saving *job = user;
    FV_TRY(lay_out(job, NULL, data_name));
    return check_sources(job, fv_onnx_write(&job->model->base, draft, job->path));
}

/* ---- The model ---- */

static int64_t format_version(int64_t opset) { return opset <= 22 ? 10 : fv_min(opset - 12, 13); }

static fv_status encode(fv_onnx_export *export, const fv_graph *graph, Onnx__Model *model) {
    FV_TRY(fv_onnx_require_version(export, "", FV_ONNX_OLDEST_OPSET));
    FV_TRY(fv_onnx_compare_inputs(export, graph));
    FV_TRY(fv_onnx_export_graph(export, graph, NULL, 0, model));
    model->has_ir_version = true;
    model->ir_version = format_version(export->opsets.items[0]->version);
    model->n_opsets = export->opsets.count;
    model->opsets = export->opsets.items;
    if (graph->notes) return FV_OK;
    model->producer_name = "Fovea";
    model->producer_version = (char *)fv_version();
    return FV_OK;
}

static fv_status save(saving *job, const fv_graph *graph) {
    FV_TRY(fv_graph_status(graph));
    FV_REQUIRE(fv_graph_output_count(graph) > 0, "a graph without an output cannot be saved");
    FV_TRY(fv_draft_create(job->path, &job->draft));
    job->model = fv_onnx_recall(&job->export, graph->notes, &onnx__model__descriptor);
    if (!job->model) return FV_ERROR_MEMORY;
    FV_TRY(encode(&job->export, graph, job->model));
    if (onnx__model__get_packed_size(job->model) > FV_ONNX_MESSAGE_LIMIT)
        return fv_save_pair(&(fv_pair){job->path, write_weights, write_rest, job});
    FV_TRY(check_sources(job, fv_onnx_write(&job->model->base, job->draft, job->path)));
    return fv_draft_commit(job->draft);
}

fv_status fv_onnx_save(const fv_graph *graph, const char *path) {
    saving job = {.path = path, .graph = graph};
    const fv_status status = save(&job, graph);
    fv_draft_destroy(job.draft);
    fv_onnx_export_free(&job.export);
    return status;
}
