/* Common subexpressions, found in one pass with a hash table of the nodes seen so far. */
#include "recipes.h"

#include <stdlib.h>
#include <string.h>

/* Constants this small, such as axes and scalars, are compared by value: files repeat them for each reader. */
enum { SMALL_BYTES = 256 };

typedef struct table {
    size_t size;
    fv_node **slots;
} table;

typedef struct bytes {
    const void *start;
    size_t length;
} bytes;

static uint64_t mix(uint64_t hash, bytes more) {
    for (size_t i = 0; i < more.length; i++) hash = (hash ^ ((const uint8_t *)more.start)[i]) * 0x100000001b3U;
    return hash;
}

static bool same_bytes(bytes a, bytes b) {
    return a.length == b.length && (!a.length || memcmp(a.start, b.start, a.length) == 0);
}

static bytes text_bytes(const char *text) { return (bytes){text, text ? strlen(text) : 0}; }

static bytes array_bytes(const void *data, fv_dtype dtype, const fv_shape *shape) {
    return (bytes){data, (size_t)fv_shape_count(shape) * fv_dtype_size(dtype)};
}

/* Empty unless the tensor is a small producer. */
static bytes small_value(const fv_tensor *tensor) {
    if (!fv_tensor_has_data(tensor) || !fv_node_has(fv_tensor_node(tensor), FV_OP_PRODUCER)) return (bytes){0};
    const size_t length = array_bytes(NULL, fv_tensor_dtype(tensor), fv_tensor_shape(tensor)).length;
    return length <= SMALL_BYTES ? (bytes){fv_tensor_data(tensor), length} : (bytes){0};
}

static bool same_input(const fv_tensor *a, const fv_tensor *b) {
    return a == b ||
           (small_value(a).length && same_bytes(small_value(a), small_value(b)) &&
            fv_tensor_dtype(a) == fv_tensor_dtype(b) && fv_shape_equal(fv_tensor_shape(a), fv_tensor_shape(b)));
}

static fv_value attribute(const fv_node *node, int index) {
    const fv_operator *op = fv_node_operator(node);
    fv_value value = {0};
    return fv_operator_get(op, fv_operator_attr_name(op, index), &value) ? (fv_value){0} : value;
}

/* Lists of strings and graphs are compared by address, so nodes that set them are never merged. */
static bytes value_bytes(const fv_value *value) {
    const fv_array *array = value->array;
    switch (value->type) {
    case FV_VALUE_INT: return (bytes){&value->integer, sizeof value->integer};
    case FV_VALUE_FLOAT: return (bytes){&value->real, sizeof value->real};
    case FV_VALUE_STRING: return text_bytes(value->string);
    case FV_VALUE_INTS: return (bytes){value->ints.values, (size_t)value->ints.count * sizeof(int64_t)};
    case FV_VALUE_FLOATS: return (bytes){value->floats.values, (size_t)value->floats.count * sizeof(float)};
    case FV_VALUE_STRINGS: return (bytes){value->strings.values, (size_t)value->strings.count * sizeof(char *)};
    case FV_VALUE_ARRAY: return array ? array_bytes(array->data, array->dtype, &array->shape) : (bytes){0};
    case FV_VALUE_GRAPH: return (bytes){&value->graph, sizeof(fv_graph *)};
    default: return (bytes){0};
    }
}

static bool same_value(const fv_value *a, const fv_value *b) {
    if (a->type != b->type || !same_bytes(value_bytes(a), value_bytes(b))) return false;
    if (a->type != FV_VALUE_ARRAY || !a->array || !b->array) return true;
    return a->array->dtype == b->array->dtype && fv_shape_equal(&a->array->shape, &b->array->shape);
}

static bool same_node(const fv_node *a, const fv_node *b) {
    const fv_operator *first = fv_node_operator(a), *second = fv_node_operator(b);
    if (fv_node_type(a) != fv_node_type(b) || fv_operator_body(first) != fv_operator_body(second) ||
        fv_node_input_count(a) != fv_node_input_count(b) || fv_node_output_count(a) != fv_node_output_count(b) ||
        !same_bytes(text_bytes(fv_operator_backend(first)), text_bytes(fv_operator_backend(second))))
        return false;
    for (int i = 0; i < fv_node_input_count(a); i++)
        if (!same_input(fv_node_input(a, i), fv_node_input(b, i))) return false;
    for (int i = 0; i < fv_operator_attr_count(first); i++) {
        const fv_value one = attribute(a, i), other = attribute(b, i);
        if (!same_value(&one, &other)) return false;
    }
    return true;
}

static uint64_t hash_node(const fv_node *node) {
    const uintptr_t kind[] = {(uintptr_t)fv_node_type(node), (uintptr_t)fv_operator_body(fv_node_operator(node))};
    uint64_t hash = mix(0xcbf29ce484222325U, (bytes){kind, sizeof kind});
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        const int64_t id = input ? fv_tensor_id(input) : -1;
        hash = mix(hash, small_value(input).length ? small_value(input) : (bytes){&id, sizeof id});
    }
    for (int i = 0; i < fv_operator_attr_count(fv_node_operator(node)); i++) {
        const fv_value value = attribute(node, i);
        hash = mix(hash, value_bytes(&value));
    }
    return hash ^ hash >> 32U;
}

static fv_tensor *earlier_twin(fv_graph *graph, const fv_match *match, void *user) {
    const table *seen = user;
    fv_node *node = fv_match_last(match);
    if (fv_node_type(node)->flags & FV_OP_UNKNOWN) return NULL;
    size_t slot = hash_node(node) % seen->size;
    while (seen->slots[slot] && !same_node(seen->slots[slot], node)) slot = (slot + 1) % seen->size;
    const fv_node *twin = seen->slots[slot];
    if (!twin) {
        seen->slots[slot] = node;
        return NULL;
    }
    for (int i = 1; i < fv_node_output_count(node); i++) {
        const fv_status status = fv_tensor_replace(fv_node_output(node, i), fv_node_output(twin, i));
        if (status) return fv_graph_fail(graph, status);
    }
    return fv_node_output(twin, 0);
}

fv_status fv_merge_common_subexpressions(fv_graph *graph) {
    FV_TRY(fv_graph_status(graph));
    table seen = {.size = 2 * (size_t)fv_graph_node_count(graph) + 1};
    seen.slots = calloc(seen.size, sizeof(fv_node *));
    if (!seen.slots) return fv_out_of_memory();
    const fv_status status = REWRITE(graph, &seen, {".", earlier_twin});
    free(seen.slots);
    return status;
}
