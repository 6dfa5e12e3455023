/* Tensors: names, declared types and the values of producers. */
#include "graph/internal.h"

enum { GUESSED_EXTENT = 256 };

const char *fv_tensor_name(const fv_tensor *tensor) { return tensor->name ? tensor->name : fv_node_name(tensor->node); }
int64_t fv_tensor_id(const fv_tensor *tensor) { return tensor->id; }
fv_dtype fv_tensor_dtype(const fv_tensor *tensor) { return tensor ? tensor->dtype : FV_NO_DTYPE; }
const fv_shape *fv_tensor_declared_shape(const fv_tensor *tensor) {
    return fv_node_has(tensor->node, FV_OP_PRODUCER) ? fv_tensor_shape(tensor) : tensor->declared_shape;
}
fv_dtype fv_tensor_declared_dtype(const fv_tensor *tensor) { return tensor->declared_dtype; }
bool fv_tensor_has_data(const fv_tensor *tensor) { return tensor && tensor->value; }
const void *fv_tensor_data(const fv_tensor *tensor) {
    return fv_tensor_has_data(tensor) ? fv_blob_data(tensor->value) : NULL;
}
fv_node *fv_tensor_node(const fv_tensor *tensor) { return tensor ? tensor->node : NULL; }
int fv_tensor_port(const fv_tensor *tensor) { return tensor->port; }
int fv_tensor_consumer_count(const fv_tensor *tensor) { return (int)tensor->uses.count; }
bool fv_tensor_is_output(const fv_tensor *tensor) { return tensor->output_uses; }
bool fv_tensor_is_used(const fv_tensor *tensor) { return tensor && (tensor->output_uses || tensor->uses.count); }

const fv_shape *fv_tensor_shape(const fv_tensor *tensor) {
    if (!tensor || tensor->knowledge == FV_SHAPE_UNKNOWN) return NULL;
    const bool guessing = tensor->node->graph && tensor->node->graph->guessing;
    return tensor->knowledge == FV_SHAPE_KNOWN || guessing ? &tensor->shape : NULL;
}

fv_node *fv_tensor_consumer(const fv_tensor *tensor, int index, int *port) {
    if ((size_t)index >= tensor->uses.count) return NULL;
    if (port) *port = tensor->uses.items[index].port;
    return tensor->uses.items[index].node;
}

uint64_t fv_hash_tensor(uint64_t hash, const fv_tensor *tensor) {
    if (!tensor) return fv_hash_word(hash, 0);
    return fv_hash_word(fv_hash_type(hash, tensor->dtype, &tensor->shape), tensor->value ? tensor->value->identity : 0);
}

static void unregister(fv_tensor *tensor) {
    if (tensor->hh.tbl) HASH_DEL(tensor->node->graph->tensors_by_name, tensor);
    tensor->hh.tbl = NULL;
}

static fv_status check_name_free(const fv_tensor *tensor, const char *name) {
    const fv_tensor *holder = NULL;
    if (tensor->node->graph && name) HASH_FIND_STR(tensor->node->graph->tensors_by_name, name, holder);
    FV_REQUIRE(!holder || holder == tensor, "two tensors are named '%s'", name);
    return FV_OK;
}

fv_status fv_tensor_register(fv_tensor *tensor) {
    if (!tensor->name || !tensor->node->graph || tensor->node->graph->unlisted) return FV_OK;
    FV_TRY(check_name_free(tensor, tensor->name));
    HASH_ADD_KEYPTR(hh, tensor->node->graph->tensors_by_name, tensor->name, strlen(tensor->name), tensor);
    return tensor->hh.tbl ? FV_OK : fv_out_of_memory();
}

fv_status fv_tensor_set_name(fv_tensor *tensor, const char *name) {
    FV_TRY(check_name_free(tensor, name));
    unregister(tensor);
    FV_TRY(fv_name_set(&tensor->name, name));
    return fv_tensor_register(tensor);
}

static void forget_consumers(const fv_tensor *tensor) {
    VECTOR_EACH (use, &tensor->uses) fv_node_forget(use->node);
}

/* Puts stand-ins for the dynamic extents of a declared shape, and says how much of it is known. */
static fv_knowledge fill_in(fv_shape *shape) {
    fv_knowledge knowledge = FV_SHAPE_KNOWN;
    for (int64_t axis = 0; axis < fv_min(shape->rank, FV_MAX_RANK); axis++) {
        if (shape->dims[axis] != FV_DYNAMIC) continue;
        shape->dims[axis] = axis && axis < 5 ? GUESSED_EXTENT : 1;
        knowledge = FV_SHAPE_GUESSED;
    }
    return knowledge;
}

fv_status fv_tensor_declare(fv_tensor *tensor, fv_dtype dtype, const fv_shape *shape) {
    const bool source = fv_node_has(tensor->node, FV_OP_SOURCE);
    fv_shape filled = shape ? *shape : *FV_SCALAR;
    const fv_knowledge knowledge = shape && dtype ? fill_in(&filled) : (fill_in(&filled), FV_SHAPE_UNKNOWN);
    size_t bytes = 0;
    if (fv_shape_bytes(&filled, dtype ? dtype : FV_U8, &bytes))
        return fv_fail(FV_ERROR_INVALID, "'%s': %s", fv_tensor_name(tensor), fv_last_error());
    FV_REQUIRE(!fv_node_has(tensor->node, FV_OP_PRODUCER) || (knowledge == FV_SHAPE_KNOWN && !tensor->value),
               "producer '%s' needs a type and a fixed shape, before it has values", fv_tensor_name(tensor));
    fv_shape *declared = NULL;
    if (shape && !fv_node_has(tensor->node, FV_OP_PRODUCER)) {
        FV_TRY(fv_new(declared, 1));
        *declared = *shape;
    }
    free(tensor->declared_shape);
    tensor->declared_shape = declared;
    if (dtype != tensor->declared_dtype) tensor->contents[0] = FV_NO_DTYPE;
    tensor->declared_dtype = dtype;
    if (!source) return FV_OK;
    if (dtype != tensor->dtype || knowledge != tensor->knowledge || !fv_shape_equal(&filled, &tensor->shape))
        forget_consumers(tensor);
    tensor->dtype = dtype;
    tensor->shape = filled;
    tensor->knowledge = knowledge;
    return FV_OK;
}

const fv_dtype *fv_tensor_declared_contents(const fv_tensor *tensor) { return tensor->contents; }

fv_status fv_tensor_declare_contents(fv_tensor *tensor, const fv_dtype contents[]) {
    const char *name = fv_tensor_name(tensor);
    int count = 0;
    for (fv_dtype holder = tensor->declared_dtype; fv_is_container(holder); holder = contents[count++]) {
        FV_REQUIRE(holder != FV_MAP || contents[count] == FV_I64 || contents[count] == FV_STRING,
                   "'%s': the keys of a map are int64 or strings", name);
        count += holder == FV_MAP;
        FV_REQUIRE(count < FV_MOST_CONTENTS, "'%s': the contents have more than %d types", name, FV_MOST_CONTENTS);
        FV_REQUIRE(fv_dtype_size(contents[count]), "'%s': the contents lack the type in a %s", name,
                   fv_dtype_name(holder));
    }
    FV_REQUIRE(!contents[count], "'%s': only a container has contents", name);
    memmove(tensor->contents, contents, ((size_t)count + 1) * sizeof *contents);
    return FV_OK;
}

/* A producer made alone takes the type and shape of its first values. */
static fv_status check_values(fv_tensor *tensor, const fv_array *array, size_t *bytes) {
    FV_REQUIRE(tensor && array, "setting weights needs a tensor and an array");
    FV_REQUIRE(fv_node_has(tensor->node, FV_OP_PRODUCER), "'%s' is not a producer, so it has no values to set",
               fv_tensor_name(tensor));
    FV_TRY(fv_shape_bytes(&array->shape, array->dtype, bytes));
    FV_REQUIRE(!fv_is_container(array->dtype), "'%s' cannot be a constant %s: build it from its items",
               fv_tensor_name(tensor), fv_dtype_name(array->dtype));
    FV_REQUIRE(array->data || !*bytes, "the array for '%s' has no data", fv_tensor_name(tensor));
    if (!tensor->knowledge) return fv_tensor_declare(tensor, array->dtype, &array->shape);
    FV_REQUIRE(array->dtype == tensor->dtype && fv_shape_equal(&array->shape, &tensor->shape),
               "'%s' is %s %s, but the array is %s %s", fv_tensor_name(tensor), fv_dtype_name(tensor->dtype),
               fv_shape_text(&tensor->shape).text, fv_dtype_name(array->dtype), fv_shape_text(&array->shape).text);
    return FV_OK;
}

static void take_value(fv_tensor *tensor, fv_blob *value) {
    fv_blob_release(tensor->value);
    tensor->value = value;
    VECTOR_EACH (use, &tensor->uses)
        if (fv_node_depends_on_value(use->node, use->port)) fv_node_forget(use->node);
}

fv_status fv_tensor_read_data(const fv_tensor *tensor, void *target) {
    FV_REQUIRE(tensor->value, "'%s' has no values", fv_tensor_name(tensor));
    return fv_blob_read(tensor->value, target);
}

fv_status fv_tensor_set_data(fv_tensor *tensor, const fv_array *array) {
    size_t bytes = 0;
    fv_blob *value = NULL;
    FV_TRY(check_values(tensor, array, &bytes));
    FV_TRY(fv_blob_copy(array, &value));
    take_value(tensor, value);
    return FV_OK;
}

fv_status fv_tensor_borrow_data(fv_tensor *tensor, const fv_array *array, void (*release)(void *), void *user) {
    size_t bytes = 0;
    fv_blob *value = NULL;
    const fv_status status = check_values(tensor, array, &bytes);
    if (status && release) release(user);
    FV_TRY(status);
    FV_TRY(fv_blob_wrap(array->data, bytes, release, user, &value));
    if (array->dtype == FV_STRING) value->identity = fv_fresh_identity();
    take_value(tensor, value);
    return FV_OK;
}

fv_status fv_graph_set_weights(fv_graph *graph, const char *name, const fv_array *array) {
    FV_TRY(fv_graph_status(graph));
    fv_tensor *tensor = fv_graph_find_tensor(graph, name);
    if (!tensor) return fv_fail(FV_ERROR_NOT_FOUND, "the graph has no weights named '%s'", name ? name : "");
    return fv_tensor_set_data(tensor, array);
}

fv_status fv_tensor_replace(fv_tensor *tensor, fv_tensor *replacement) {
    FV_REQUIRE(tensor && replacement, "replacing a tensor needs both tensors");
    FV_REQUIRE(tensor->node->graph == replacement->node->graph, "'%s' and its replacement are in different graphs",
               fv_tensor_name(tensor));
    if (tensor == replacement) return FV_OK;
    FV_TRY(fv_reserve_uses(replacement, tensor->uses.count));
    for (size_t i = tensor->uses.count; i-- > 0;) {
        const fv_use use = tensor->uses.items[i];
        if (use.node != replacement->node) FV_TRY(fv_node_set_input(use.node, use.port, replacement));
    }
    for (size_t i = 0; tensor->output_uses; i++) {
        fv_graph_result *output = &tensor->node->graph->outputs.items[i];
        if (output->tensor != tensor) continue;
        output->tensor = replacement;
        tensor->output_uses--;
        replacement->output_uses++;
    }
    return FV_OK;
}

void fv_tensor_close(fv_tensor *tensor) {
    forget_consumers(tensor);
    while (tensor->uses.count) fv_node_link(vector_last(&tensor->uses)->node, vector_last(&tensor->uses)->port, NULL);
    fv_graph *graph = tensor->node->graph;
    for (int i = fv_graph_output_count(graph) - 1; tensor->output_uses; i--)
        if (fv_graph_output(graph, i) == tensor) fv_graph_remove_output(graph, i);
    unregister(tensor);
    fv_blob_release(tensor->value);
    vector_free_beyond(&tensor->uses, tensor->few_uses);
    free(tensor->declared_shape);
    fv_blob_release(tensor->notes);
    fv_name_release(tensor->name);
}
