/* Operators that have another form inside, whatever the opset, and the choice of a node's translation. */
#include "onnx/microsoft.h"

#include <fovea/ops/signal.h>

static fv_status constant(fv_onnx_node *node) {
    FV_REQUIRE(node->attribute_count == 1, "it needs exactly one value");
    fv_onnx_attribute *attribute = &node->attributes[0];
    if (attribute->array.data) return fv_onnx_produce(node->graph, NULL, &attribute->array, &node->outputs[0]);
    fv_value *value = &attribute->value;
    fv_array array;
    switch (value->type) {
    case FV_VALUE_ARRAY: array = *value->array; break;
    case FV_VALUE_INT: array = *FV_ARRAY(FV_I64, FV_SCALAR, &value->integer); break;
    case FV_VALUE_FLOAT: array = *FV_ARRAY(FV_F32, FV_SCALAR, &value->real); break;
    case FV_VALUE_INTS: array = *FV_ARRAY(FV_I64, FV_SHAPE(value->ints.count), value->ints.values); break;
    case FV_VALUE_FLOATS: array = *FV_ARRAY(FV_F32, FV_SHAPE(value->floats.count), value->floats.values); break;
    case FV_VALUE_STRING: array = *FV_ARRAY(FV_STRING, FV_SCALAR, &value->string); break;
    case FV_VALUE_STRINGS: array = *FV_ARRAY(FV_STRING, FV_SHAPE(value->strings.count), value->strings.values); break;
    default: return fv_fail(FV_ERROR_INVALID, "its value is a graph");
    }
    node->outputs[0] = fv_constant(node->graph, NULL, &array);
    return FV_OK;
}

static fv_status conv(fv_onnx_node *node) {
    fv_value groups = {.type = FV_VALUE_INT, .integer = 1};
    FV_TRY(get(node, "group", &groups));
    const fv_shape *filters =
        node->inputs[1] && fv_tensor_has_data(node->inputs[1]) ? fv_tensor_shape(node->inputs[1]) : NULL;
    if (groups.integer <= 1 || !filters || filters->rank < 3 || filters->dims[1] != 1) return FV_OK;
    if (filters->dims[0] % groups.integer != 0) return FV_OK;
    node->domain = "ai.fovea";
    node->type = "ConvDepthWise";
    rename_attribute(node, "group", "channels");
    put(node, "multiplier", FV_VALUE(INT, .integer = filters->dims[0] / groups.integer));
    return FV_OK;
}

static fv_status put_indices(fv_onnx_node *node, const char *name, int64_t count) {
    int64_t *indices = NULL;
    FV_TRY(fv_new(indices, count));
    for (int64_t i = 0; i < count; i++) indices[i] = i;
    put(node, name, FV_VALUE(INTS, .ints = {count, indices}));
    node->attributes[node->attribute_count - 1].array.data = indices;
    return FV_OK;
}

/* A classifier's labels are integers, so one with strings gives indices into them. */
static fv_status classifier(fv_onnx_node *node) {
    fv_value labels = {.type = FV_VALUE_STRINGS};
    FV_TRY(take(node, "classlabels_strings", &labels));
    if (labels.strings.count == 0) return FV_OK;
    const char *name = strcmp(node->type, "TreeEnsembleClassifier") == 0 ? "classlabels_int64s" : "classlabels_ints";
    FV_TRY(put_indices(node, name, labels.strings.count));
    FV_TRY(fv_onnx_build(node));
    const fv_array *names = FV_ARRAY(FV_STRING, FV_SHAPE(labels.strings.count), labels.strings.values);
    node->outputs[0] = fv_gather(node->graph, fv_constant(node->graph, NULL, names), node->outputs[0], 0);
    return FV_OK;
}

/* The first LabelEncoder maps strings to their indices, or back. */
static fv_status numbered_classes(fv_onnx_node *node) {
    fv_value classes = {.type = FV_VALUE_STRINGS};
    FV_TRY(get(node, "classes_strings", &classes));
    if (!classes.strings.count) return FV_OK;
    node->type = "CategoryMapper";
    rename_attribute(node, "classes_strings", "cats_strings");
    return put_indices(node, "cats_int64s", classes.strings.count);
}

static fv_status cast(fv_onnx_node *node) {
    fv_value to = {.type = FV_VALUE_INT};
    FV_TRY(get(node, "to", &to));
    return fv_onnx_check_dtype(to.integer);
}

static const fv_onnx_node *holder(const fv_onnx_node *node) {
    return node->scope->owner ? node->scope->owner : node->scope->call;
}

/* Draws depend on the seed alone: nodes without one must not share theirs, and the turns of a loop would. */
static fv_status seeded(fv_onnx_node *node) {
    for (const fv_onnx_node *outer = holder(node); outer; outer = holder(outer))
        if (!*outer->domain && (strcmp(outer->type, "Loop") == 0 || strcmp(outer->type, "Scan") == 0))
            return fv_fail(FV_ERROR_UNSUPPORTED, "random operators are not supported inside a loop");
    if (fv_onnx_find_attribute(node, "seed")) return FV_OK;
    put(node, "seed", FV_VALUE(FLOAT, .real = (float)(FV_FIRST_SEED + node->scope->import->random_count++)));
    return FV_OK;
}

static const fv_onnx_translation forms[] = {
    {ALWAYS, seeded, "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike"},
    {ALWAYS, fv_onnx_translate_batch_norm, "BatchNormalization"},
    {ALWAYS, cast, "Cast"},
    {ALWAYS, constant, "Constant"},
    {ALWAYS, conv, "Conv"},
    {ALWAYS, classifier, "LinearClassifier SVMClassifier TreeEnsembleClassifier", "ai.onnx.ml"},
    {2, numbered_classes, "LabelEncoder", "ai.onnx.ml"},
    {0},
};

static bool has_word(const char *words, const char *word) {
    const size_t length = strlen(word);
    for (const char *next = words; *next; next += strspn(next, " ")) {
        const size_t span = strcspn(next, " ");
        if (span == length && strncmp(next, word, length) == 0) return true;
        next += span;
    }
    return false;
}

static const fv_onnx_translation *find(const fv_onnx_translation *row, const fv_onnx_node *node) {
    for (; row->translate; row++) {
        if (row->before != ALWAYS && node->opset >= row->before) continue;
        if (strcmp(node->domain, row->domain ? row->domain : "") == 0 && has_word(row->types, node->type)) return row;
    }
    return NULL;
}

/* A plugin's operator comes first. */
static const fv_onnx_translation *find_foreign(const fv_onnx_node *node) {
    const fv_onnx_translation *const tables[] = {fv_onnx_fusions, fv_onnx_quantized, fv_onnx_weights,
                                                 fv_onnx_transformers, fv_onnx_decoders};
    const fv_onnx_translation *row = NULL;
    if (fv_onnx_registered_type(node)) return NULL;
    for (size_t i = 0; !row && i < FV_COUNT(tables); i++) row = find(tables[i], node);
    return row;
}

/* What the translation has passed over would change the result. */
static fv_status translate_foreign(fv_onnx_node *node, const fv_onnx_translation *row) {
    FV_REQUIRE(node->inputs[0], "it has no input");
    FV_TRY(row->translate(node));
    for (int i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].name)
            return fv_fail(FV_ERROR_UNSUPPORTED, "attribute '%.80s' is not supported", node->attributes[i].name);
    for (int i = 0; i < node->output_count; i++)
        if (wants_output(node, i) && !node->outputs[i])
            return fv_fail(FV_ERROR_UNSUPPORTED, "output %d is not supported", i);
    return fv_graph_status(node->graph);
}

bool fv_onnx_has_translation(const fv_onnx_node *node) {
    const fv_onnx_node newest = {.domain = node->domain, .type = node->type, .opset = FV_ONNX_NEWEST_OPSET};
    return find(fv_onnx_upgrades, &newest) || find(forms, &newest) || find_foreign(&newest);
}

fv_status fv_onnx_translate(fv_onnx_node *node) {
    if (strcmp(node->domain, "com.microsoft.nchwc") == 0 && !fv_onnx_registered_type(node))
        return fv_fail(FV_ERROR_UNSUPPORTED, "ONNX Runtime saved this model in a layout for one machine: save it at a "
                                             "lower level of optimisation, such as ORT_ENABLE_EXTENDED");
    if (!*node->domain) drop(node, "consumed_inputs");
    const fv_onnx_translation *row = find_foreign(node);
    if (row) return translate_foreign(node, row);
    row = find(fv_onnx_upgrades, node);
    if (!row) row = find(forms, node);
    if (row) FV_TRY(row->translate(node));
    return fv_graph_status(node->graph);
}
