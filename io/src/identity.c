/* What a killed run and the one that takes it up must have in common. The budget, the tiles and the devices may differ.
 */
#include "job.h"

#include <fovea/extension.h>
#include <fovea/operator_type.h>

static uint64_t hash_text(uint64_t hash, const char *text) { return hash_bytes(hash, text, text ? strlen(text) : 0); }
static uint64_t hash_number(uint64_t hash, int64_t number) { return hash_bytes(hash, &number, sizeof number); }

static uint64_t hash_shape(uint64_t hash, const fv_shape *shape) {
    return hash_bytes(hash, shape->dims, (size_t)shape->rank * sizeof *shape->dims);
}

/* ---- The model ---- */

static uint64_t hash_graph(uint64_t hash, const fv_graph *graph, fv_status *status);

static uint64_t hash_array(uint64_t hash, fv_dtype dtype, const fv_shape *shape, const void *data) {
    hash = hash_shape(hash_number(hash, dtype), shape);
    if (dtype != FV_STRING) return hash_bytes(hash, data, bytes_of(shape, dtype));
    for (int64_t i = 0; i < fv_shape_count(shape); i++) hash = hash_text(hash, ((const char *const *)data)[i]);
    return hash;
}

static uint64_t hash_attribute(uint64_t hash, const fv_value *value, fv_status *status) {
    switch (value->type) {
    case FV_VALUE_INT: return hash_number(hash, value->integer);
    case FV_VALUE_FLOAT: return hash_bytes(hash, &value->real, sizeof value->real);
    case FV_VALUE_STRING: return hash_text(hash, value->string);
    case FV_VALUE_INTS: return hash_array(hash, FV_I64, FV_SHAPE(value->ints.count), value->ints.values);
    case FV_VALUE_FLOATS: return hash_array(hash, FV_F32, FV_SHAPE(value->floats.count), value->floats.values);
    case FV_VALUE_STRINGS: return hash_array(hash, FV_STRING, FV_SHAPE(value->strings.count), value->strings.values);
    case FV_VALUE_ARRAY:
        return value->array ? hash_array(hash, value->array->dtype, &value->array->shape, value->array->data) : hash;
    case FV_VALUE_GRAPH: return value->graph ? hash_graph(hash, value->graph, status) : hash;
    }
    return hash;
}

/* Through a copy, so that weights that are mapped from a file do not stay resident. */
static uint64_t hash_weights(uint64_t hash, const fv_tensor *weights, fv_status *status) {
    void *copy = malloc(bytes_of(fv_tensor_shape(weights), fv_tensor_dtype(weights)) + 1);
    if (*status == FV_OK) *status = copy ? fv_tensor_read_data(weights, copy) : fv_out_of_memory();
    if (copy && *status == FV_OK) hash = hash_array(hash, fv_tensor_dtype(weights), fv_tensor_shape(weights), copy);
    free(copy);
    return hash;
}

static uint64_t hash_tensor(uint64_t hash, const fv_tensor *tensor) {
    return tensor ? hash_number(hash_text(hash, fv_node_name(fv_tensor_node(tensor))), fv_tensor_port(tensor))
                  : hash + 1;
}

static uint64_t hash_graph(uint64_t hash, const fv_graph *graph, fv_status *status) {
    FV_EACH_NODE (node, graph) {
        const fv_operator *op = fv_node_operator(node);
        const fv_tensor *result = fv_node_output(node, 0);
        hash = hash_text(hash_text(hash, fv_node_name(node)), fv_node_type(node)->name);
        for (int i = 0; i < fv_node_input_count(node); i++) hash = hash_tensor(hash, fv_node_input(node, i));
        for (int i = 0; i < fv_operator_attr_count(op); i++) {
            fv_value value;
            if (fv_operator_get(op, fv_operator_attr_name(op, i), &value) == FV_OK)
                hash = hash_attribute(hash, &value, status);
        }
        if (fv_node_has(node, FV_OP_PRODUCER) && fv_tensor_has_data(result)) hash = hash_weights(hash, result, status);
    }
    for (int i = 0; i < fv_graph_output_count(graph); i++) hash = hash_tensor(hash, fv_graph_output(graph, i));
    return hash;
}

/* ---- The inputs ---- By their sizes and dates, since reading them would take as long as much of the run. */

typedef struct walk {
    const char *folder;
    uint64_t *hash;
    int depth;
} walk;

enum { DEEPEST = 32 };

static fv_status hash_path(const char *path, uint64_t *hash, int depth);

static fv_status hash_entry(void *user, const char *name) {
    const walk *place = user;
    char *path = NULL;
    FV_TRY(io_print(&path, "%s/%s", place->folder, name));
    *place->hash = hash_text(*place->hash, name);
    const fv_status status = hash_path(path, place->hash, place->depth + 1);
    free(path);
    return status;
}

static fv_status hash_path(const char *path, uint64_t *hash, int depth) {
    const fv_facts facts = fv_path_facts(path);
    if (facts.kind == FV_PATH_FOLDER && depth < DEEPEST)
        return fv_list_folder(path, hash_entry, &(walk){path, hash, depth});
    *hash = hash_number(hash_number(*hash, (int64_t)facts.bytes), facts.modified);
    return FV_OK;
}

static uint64_t hash_options(const fv_job *job) {
    const fv_options *options = fv_plan_options(job->plan);
    const fv_region *region = &job->region;
    uint64_t hash = hash_bytes(0, job->settings, offsetof(fv_settings, restart));
    hash = hash_text(hash_text(hash_text(hash, fv_version()), job->outputs->port), job->outputs->format->name);
    hash = hash_number(hash_number(hash_number(hash, options->precision), options->blend), options->layout);
    hash = hash_bytes(hash_shape(hash, &options->window), &options->overlap, sizeof options->overlap);
    return hash_bytes(hash, region->spans, (size_t)region->rank * sizeof *region->spans);
}

fv_status identify_run(const fv_job *job, run_identity *identity, bool *is_known) {
    *identity = (run_identity){0};
    *is_known = job->has_all_inputs;
    for (const job_input *input = job->inputs; input < job->inputs + job->input_count; input++) {
        const fv_source *source = input->file.source;
        const fv_array *numbers = &input->numbers;
        identity->inputs = hash_text(identity->inputs, input->port);
        if (!source) identity->inputs = hash_array(identity->inputs, numbers->dtype, &numbers->shape, numbers->data);
        if (source && source->options.descriptor > 0) *is_known = false;
        if (source && *is_known) FV_TRY(hash_path(source->path, &identity->inputs, 0));
    }
    if (!*is_known) return FV_OK;
    fv_status status = FV_OK;
    identity->model = hash_graph(0, fv_plan_graph(job->plan), &status);
    identity->options = hash_options(job);
    return status;
}
