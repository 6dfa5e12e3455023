#include "onnx/export.h"

#include "formats/io.h"
#include <inttypes.h>
#include <stdio.h>

enum {
    OLDEST_OPSET = 21,
    ML_OPSET = 4, /* the next one drops the tree ensembles */
    SMALLEST_EXTERNAL = 1024,
    EXTERNAL_ALIGNMENT = 4096, /* so that a reader can map a weight */
};

void *fv_onnx_allocate(fv_onnx_export *export, size_t count, size_t size) {
    if (vector_push(&export->allocations, NULL) != FV_OK) return NULL;
    void *memory = calloc(count + !count, size);
    if (!memory) fv_set_error("out of memory");
    *vector_last(&export->allocations) = memory;
    return memory;
}

/* ---- Opsets ---- */

/* What came after the oldest opset that is written. With neither an attribute nor an input, the operator itself. */
static const struct {
    int64_t opset;
    const char *type, *attribute;
    int input;
} novelties[] = {
    {5, "TreeEnsemble"},
    {22, "AveragePool", "ceil_mode"}, /* the last window may no longer start in the padding */
    {22, "LpPool", "ceil_mode"},
    {22, "MaxPool", "ceil_mode"},
    {23, "Attention"},
    {23, "DequantizeLinear", "output_dtype"},
    {23, "QuantizeLinear", "precision"},
    {23, "RMSNormalization"},
    {23, "RotaryEmbedding"},
    {24, "Attention", NULL, 6},
    {24, "Cast", "round_mode"},
    {24, "CastLike", "round_mode"},
    {24, "Swish"},
    {24, "TensorScatter"},
    {26, "BitCast"},
    {26, "CumProd"},
    {27, "CausalConvWithState"},
    {27, "LinearAttention"},
    {27, "Range", "stash_type"},
};

static bool sets_attribute(const fv_operator *op, const char *name) {
    for (int i = 0; i < fv_operator_attr_count(op); i++)
        if (strcmp(fv_operator_attr_name(op, i), name) == 0) return !fv_operator_attr_is_default(op, i);
    return false;
}

static int64_t standard_opset(const fv_node *node) {
    int64_t opset = 0;
    for (size_t i = 0; i < FV_COUNT(novelties); i++) {
        if (strcmp(fv_node_type(node)->name, novelties[i].type) != 0) continue;
        if (novelties[i].attribute && !sets_attribute(fv_node_operator(node), novelties[i].attribute)) continue;
        if (novelties[i].input && !fv_node_input(node, novelties[i].input)) continue;
        opset = fv_max(opset, novelties[i].opset);
    }
    /* Element types that came late. */
    if (fv_node_is(node, "QuantizeLinear") && fv_input_dtype(node, 0) != FV_NO_DTYPE &&
        fv_input_dtype(node, 0) != fv_input_dtype(node, 1))
        opset = 23;
    if (fv_node_is(node, "Range") && fv_input_dtype(node, 0) == FV_F16) opset = 27;
    return opset;
}

static fv_status require_version(fv_onnx_export *export, const char *domain, int64_t version) {
    VECTOR_EACH (opset, &export->opsets) {
        if (strcmp((*opset)->domain, domain) != 0) continue;
        (*opset)->version = fv_max((*opset)->version, version);
        return FV_OK;
    }
    Onnx__Opset *opset = NULL;
    FV_TRY(fv_onnx_new(export, opset, 1));
    onnx__opset__init(opset);
    opset->domain = (char *)domain;
    opset->has_version = true;
    opset->version = version;
    return vector_push(&export->opsets, opset);
}

fv_status fv_onnx_require_opset(fv_onnx_export *export, const fv_node *node) {
    const char *domain = fv_node_type(node)->domain;
    const int64_t read = node->op->opset;
    /* Of the standard operators that stay placeholders, this one alone has lost an attribute. */
    if (!domain && read && read < 20 && strcmp(node->type->name, "DFT") == 0)
        return fv_fail(FV_ERROR_UNSUPPORTED, "DFT '%s' of opset %" PRId64 " would mean something else in opset %d",
                       fv_node_name(node), read, OLDEST_OPSET);
    if (!domain) return require_version(export, "", fv_max(read, standard_opset(node)));
    const int64_t least = strcmp(domain, "ai.onnx.ml") == 0 ? fv_max(ML_OPSET, standard_opset(node)) : 1;
    return require_version(export, domain, fv_max(read, least));
}

static int64_t format_version(int64_t opset) { return opset <= 22 ? 10 : fv_min(opset - 12, 13); }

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

static fv_status move_weights_out(fv_onnx_export *export, const Onnx__Graph *graph, const char *model_path,
                                  fv_draft **draft) {
    char *path = NULL;
    const size_t size = strlen(model_path) + sizeof ".data";
    FV_TRY(fv_onnx_new(export, path, size));
    snprintf(path, size, "%s.data", model_path);
    const char *slash = strrchr(path, '/');
    FV_TRY(fv_draft_create(path, draft));

    uint64_t offset = 0;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        Onnx__Tensor *tensor = graph->initializers[i];
        if (tensor->raw.len < SMALLEST_EXTERNAL) continue;
        FV_TRY(fv_write_at(fv_draft_descriptor(*draft), path, tensor->raw.data, tensor->raw.len, offset));
        FV_TRY(point_outside(export, tensor, slash ? slash + 1 : path, offset));
        offset = fv_align(offset + tensor->raw.len, EXTERNAL_ALIGNMENT);
    }
    return FV_OK;
}

/* ---- The model ---- */

static fv_status save(fv_onnx_export *export, const fv_graph *graph, const char *path, fv_draft **file,
                      fv_draft **data) {
    FV_TRY(fv_graph_status(graph));
    FV_REQUIRE(fv_graph_output_count(graph) > 0, "a graph without an output cannot be saved");
    FV_TRY(fv_draft_create(path, file));
    Onnx__Graph message;
    FV_TRY(require_version(export, "", OLDEST_OPSET));
    FV_TRY(fv_onnx_export_graph(export, graph, NULL, 0, &message));

    Onnx__Model model = ONNX__MODEL__INIT;
    model.has_ir_version = true;
    model.ir_version = format_version(export->opsets.items[0]->version);
    model.producer_name = "Fovea";
    model.producer_version = (char *)fv_version();
    model.graph = &message;
    model.n_opsets = export->opsets.count;
    model.opsets = export->opsets.items;
    if (onnx__model__get_packed_size(&model) > FV_ONNX_MESSAGE_LIMIT)
        FV_TRY(move_weights_out(export, &message, path, data));
    FV_TRY(fv_onnx_write(&model.base, *file, path));
    if (*data) FV_TRY(fv_draft_commit(*data));
    return fv_draft_commit(*file);
}

fv_status fv_onnx_save(const fv_graph *graph, const char *path) {
    fv_onnx_export export = {0};
    fv_draft *file = NULL, *data = NULL;
    const fv_status status = save(&export, graph, path, &file, &data);
    fv_draft_destroy(file);
    fv_draft_destroy(data);
    fv_onnx_forget_names(&export);
    VECTOR_EACH (probe, &export.graphs) fv_onnx_probe_free(probe);
    VECTOR_EACH (memory, &export.allocations) free(*memory);
    free(export.graphs.items);
    free((void *)export.allocations.items);
    free((void *)export.opsets.items);
    return status;
}
