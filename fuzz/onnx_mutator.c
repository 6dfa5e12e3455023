/* Mutates ONNX models as messages. Changed bytes rarely leave a model that loads; these changes mostly do, and they
 * give attributes, extents and constants the values at which arithmetic overflows. */
#include "fuzz.h"

#include <fovea/operator_type.h>
#include <math.h>
#include <onnx.pb-c.h>
#include <stdio.h>

/* NOLINTBEGIN(readability-identifier-naming): libFuzzer's names */
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
/* NOLINTEND(readability-identifier-naming) */

enum { MOST_ELEMENTS = 1024 };

/* ---- Memory: all that one mutation needs, so that messages can share their parts ---- */

static _Alignas(16) char arena[16 << 20];
static size_t arena_used;

static void *take(void *user, size_t size) {
    (void)user;
    if (size > sizeof arena / 2 - arena_used) return NULL;
    void *memory = memset(arena + arena_used, 0, size);
    arena_used += (size + 15) / 16 * 16;
    return memory;
}

static void give_back(void *user, void *memory) { (void)user, (void)memory; }

/* From the half of the arena that unpacking leaves alone. */
static void *copy_of(const void *items, size_t size, size_t new_size) {
    expect(new_size < sizeof arena - arena_used);
    char *memory = memset(arena + arena_used, 0, new_size);
    arena_used += (new_size + 15) / 16 * 16;
    return size ? memcpy(memory, items, size < new_size ? size : new_size) : memory;
}

static void *unpack(const ProtobufCMessageDescriptor *type, const uint8_t *data, size_t size) {
    if (arena_used > sizeof arena / 2) return NULL;
    return protobuf_c_message_unpack(type, &(ProtobufCAllocator){take, give_back, NULL}, size, data);
}

#define NEW(type, ...) ((type *)copy_of((type[]){__VA_ARGS__}, sizeof(type), sizeof(type)))
#define RESIZE(message, list, count)                                                                                   \
    ((message)->list = copy_of((message)->list, (message)->n_##list * sizeof(__typeof__(*(message)->list)),            \
                               (count) * sizeof(__typeof__(*(message)->list))),                                        \
     (message)->n_##list = (count))
#define APPEND(message, list, item) (RESIZE(message, list, (message)->n_##list + 1), LAST(message, list) = (item))
#define LAST(message, list) ((message)->list[(message)->n_##list - 1])
#define ANY(message, list) ((message)->list[below((message)->n_##list)])
#define ONE_OF(table) ((table)[below(FV_COUNT(table))])

/* ---- Values ---- */

static uint64_t state;

static size_t below(size_t limit) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    return limit ? (size_t)(state >> 33) % limit : 0;
}

static int64_t any_integer(void) {
    static const int64_t edges[] = {INT64_MAX, INT64_MIN, INT64_MIN + 1, INT32_MAX, INT32_MIN, 1LL << 31, 1LL << 62};
    if (below(3)) return below(4) ? (int64_t)below(6) : (int64_t)below(40) - 8;
    if (below(2)) return ONE_OF(edges);
    return ((1LL << below(62)) - (int64_t)below(2)) * (below(5) ? 1 : -1);
}

static float any_real(void) {
    static const float edges[] = {0.5F, 1.5F, 0.3F, 1e-9F, 1e-45F, 1e9F, 3e38F, -3e38F, INFINITY, -INFINITY, NAN};
    return below(2) ? ONE_OF(edges) : (float)any_integer();
}

static int32_t any_dtype(void) { return below(2) ? (below(2) ? FV_F32 : FV_I64) : (int32_t)below(14); }

static char *new_name(void) {
    char *name = copy_of(NULL, 0, 16);
    snprintf(name, 16, "n%zx", below(1 << 20));
    return name;
}

static char *any_name(const Onnx__Graph *graph) {
    const Onnx__Node *node = ANY(graph, nodes);
    if (below(2) && node->n_outputs) return ANY(node, outputs);
    return node->n_inputs && below(8) ? ANY(node, inputs) : "";
}

static const fv_operator_type *any_type(void) {
    static int count;
    while (fv_operator_type_at(count)) count++;
    return fv_operator_type_at((int)below((size_t)count));
}

/* ---- Constants and inputs ---- */

static void change_element(Onnx__Tensor *tensor, size_t index) {
    const fv_dtype dtype = (fv_dtype)tensor->dtype;
    if (FV_TYPE(dtype) & FV_FLOAT_TYPES)
        fv_store_real(tensor->raw.data, dtype, (int64_t)index, any_real());
    else
        fv_store_integer(tensor->raw.data, dtype, (int64_t)index, any_integer());
}

/* Gives the tensor as many elements as its shape needs, and returns their number. */
static size_t fit_data(Onnx__Tensor *tensor) {
    double count = 1;
    for (size_t axis = 0; axis < tensor->n_dims; axis++) count *= fabs((double)tensor->dims[axis]);
    const size_t size = fv_dtype_size((fv_dtype)tensor->dtype);
    if (!(count <= MOST_ELEMENTS) || !size) return 0;
    const size_t bytes = (size_t)count * size;
    tensor->raw = (ProtobufCBinaryData){bytes, copy_of(tensor->raw.data, tensor->raw.len, bytes)};
    tensor->has_raw = true;
    return (size_t)count;
}

static void change_tensor(Onnx__Tensor *tensor) {
    const size_t choice = below(10), rank = below(5);
    if (choice == 0) tensor->dtype = any_dtype();
    if (choice == 1) RESIZE(tensor, dims, rank);
    if (choice == 1 || choice == 2)
        for (size_t axis = 0; axis < tensor->n_dims; axis++)
            if (!tensor->dims[axis] || below(2)) tensor->dims[axis] = any_integer();
    const size_t count = fit_data(tensor);
    for (size_t changes = 1 + below(3); count && changes; changes--) change_element(tensor, below(count));
}

static Onnx__Tensor *new_tensor(void) {
    Onnx__Tensor *tensor = NEW(Onnx__Tensor, ONNX__TENSOR__INIT);
    tensor->name = new_name();
    tensor->dtype = any_dtype();
    tensor->has_dtype = true;
    if (below(4)) APPEND(tensor, dims, 1 + (int64_t)below(4));
    for (size_t i = 0, count = fit_data(tensor); i < count; i++) change_element(tensor, i);
    return tensor;
}

static void change_input(Onnx__TensorType *type) {
    Onnx__Shape *shape = type->shape;
    const size_t choice = below(12);
    if (choice == 0) type->dtype = any_dtype();
    if (choice == 0 || !shape) return;
    if (choice == 1 || !shape->n_extents) APPEND(shape, extents, NEW(Onnx__Extent, ONNX__EXTENT__INIT));
    Onnx__Extent *extent = choice == 1 ? LAST(shape, extents) : ANY(shape, extents);
    extent->value = any_integer();
    extent->has_value = true;
    if (choice == 2) shape->n_extents--;
}

/* One extent changes wherever it occurs, so that the inputs still fit one another. */
static void change_extents_alike(const Onnx__Graph *graph) {
    const int64_t old = 1 + (int64_t)below(8), new = below(4) ? any_integer() : 0;
    for (size_t i = 0; i < graph->n_inputs; i++) {
        const Onnx__Type *type = graph->inputs[i]->type;
        const Onnx__Shape *shape = type && type->tensor ? type->tensor->shape : NULL;
        for (size_t axis = 0; shape && axis < shape->n_extents; axis++)
            if (shape->extents[axis]->value == old) shape->extents[axis]->value = new;
    }
}

/* ---- Nodes ---- */

static void change_graph(Onnx__Graph *graph);

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the subgraphs of a small file */
static void change_subgraph(ProtobufCBinaryData *bytes) {
    Onnx__Graph *graph = unpack(&onnx__graph__descriptor, bytes->data, bytes->len);
    if (!graph) return;
    change_graph(graph);
    bytes->data = copy_of(NULL, 0, onnx__graph__get_packed_size(graph));
    bytes->len = onnx__graph__pack(graph, bytes->data);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void change_attribute(Onnx__Attribute *attribute) {
    if (attribute->has_real) attribute->real = any_real();
    if (attribute->has_integer) attribute->integer = any_integer();
    if (attribute->n_floats) ANY(attribute, floats) = any_real();
    if (attribute->n_ints) ANY(attribute, ints) = any_integer();
    if (attribute->n_ints && !below(4)) ANY(attribute, ints) = attribute->ints[0];
    if (attribute->n_ints && !below(8)) attribute->n_ints--;
    if (attribute->tensor) change_tensor(attribute->tensor);
    if (attribute->has_graph) change_subgraph(&attribute->graph);
}

static Onnx__Attribute *new_attribute(const fv_attr *row) {
    Onnx__Attribute *attribute = NEW(Onnx__Attribute, ONNX__ATTRIBUTE__INIT);
    attribute->name = (char *)row->name;
    size_t choices = 0;
    while (row->choices && row->choices[choices]) choices++;
    const char *text = choices ? row->choices[below(choices)] : "";
    attribute->text = (ProtobufCBinaryData){strlen(text), (uint8_t *)text};
    attribute->has_text = choices;
    attribute->has_integer = row->type == FV_VALUE_INT && !choices;
    attribute->has_real = row->type == FV_VALUE_FLOAT;
    if (row->type == FV_VALUE_ARRAY) attribute->tensor = new_tensor();
    for (size_t count = below(2) ? 2 : 1 + below(6); count; count--) {
        if (row->type == FV_VALUE_INTS) APPEND(attribute, ints, 1 + (int64_t)below(3));
        if (row->type == FV_VALUE_FLOATS) APPEND(attribute, floats, 1.0F);
    }
    change_attribute(attribute);
    return attribute;
}

static void set_attribute(Onnx__Node *node, const fv_attr *row) {
    size_t index = 0;
    while (index < node->n_attributes && strcmp(node->attributes[index]->name, row->name) != 0) index++;
    if (index == node->n_attributes) RESIZE(node, attributes, index + 1);
    node->attributes[index] = new_attribute(row);
}

static char *new_constant(Onnx__Graph *graph) { return APPEND(graph, initializers, new_tensor())->name; }

/* Another operator, with the attributes and the inputs that it requires. */
static void retype(Onnx__Graph *graph, Onnx__Node *node, const fv_operator_type *type) {
    node->type = (char *)type->name;
    node->domain = type->domain ? (char *)type->domain : "";
    node->n_attributes = 0;
    for (size_t i = 0; i < type->attr_count; i++)
        if (type->attrs[i].required) set_attribute(node, &type->attrs[i]);
    while (node->n_inputs && !fv_operator_type_input(type, (int)node->n_inputs - 1)) node->n_inputs--;
    for (size_t i = 0; type->inputs && type->inputs[i].name; i++) {
        if (i < node->n_inputs) continue;
        if (type->inputs[i].flags & FV_PORT_OPTIONAL && below(2)) break;
        char *name = type->inputs[i].flags & FV_PORT_STATIC || !below(3) ? new_constant(graph) : any_name(graph);
        APPEND(node, inputs, name);
    }
}

/* A new node takes over an output of `node`, and reads what that was. */
static void insert_after(Onnx__Graph *graph, Onnx__Node *node) {
    Onnx__Node *next = NEW(Onnx__Node, ONNX__NODE__INIT);
    APPEND(next, outputs, node->outputs[0]);
    APPEND(next, inputs, node->outputs[0] = new_name());
    retype(graph, next, any_type());
    APPEND(graph, nodes, next);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void change_node(Onnx__Graph *graph, Onnx__Node *node) {
    const fv_operator_type *type = fv_operator_type_find(node->type);
    const size_t choice = below(16);
    if (choice < 4 && node->n_attributes) {
        change_attribute(ANY(node, attributes));
    } else if (choice < 9 && type && type->attr_count) {
        set_attribute(node, &type->attrs[below(type->attr_count)]);
    } else if (choice < 11 && node->n_outputs) {
        insert_after(graph, node);
    } else if (choice < 12) {
        retype(graph, node, any_type());
    } else if (choice < 15) {
        char *name = below(2) ? new_constant(graph) : any_name(graph);
        if (!node->n_inputs || !below(3)) APPEND(node, inputs, name);
        ANY(node, inputs) = name;
    } else if (below(2) && node->n_inputs) {
        node->n_inputs--;
    } else {
        Onnx__Value *output = NEW(Onnx__Value, ONNX__VALUE__INIT);
        output->name = below(2) ? any_name(graph) : APPEND(node, outputs, new_name());
        APPEND(graph, outputs, output);
    }
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void change_graph(Onnx__Graph *graph) {
    const size_t choice = below(10);
    if (choice < 2 && graph->n_initializers) {
        change_tensor(ANY(graph, initializers));
    } else if (choice < 4 && graph->n_inputs) {
        const Onnx__Type *type = ANY(graph, inputs)->type;
        if (type && type->tensor) change_input(type->tensor);
    } else if (choice < 5) {
        change_extents_alike(graph);
    } else if (graph->n_nodes) {
        change_node(graph, ANY(graph, nodes));
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    state = seed;
    arena_used = 0;
    Onnx__Model *model = below(8) ? unpack(&onnx__model__descriptor, data, size) : NULL;
    if (!model || !model->graph) return LLVMFuzzerMutate(data, size, capacity);
    if (model->n_opsets && !below(32)) ANY(model, opsets)->version = (int64_t)below(28);
    change_graph(model->graph);
    return onnx__model__get_packed_size(model) <= capacity ? onnx__model__pack(model, data) : size;
}
