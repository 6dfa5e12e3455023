/* Builders: each adds a node and returns a tensor, and the graph keeps the first error. */
#include "graph/internal.h"
#include "graph/layer.h"

#define BUILD(graph, call)                                                                                             \
    do {                                                                                                               \
        const fv_status build_status = (call);                                                                         \
        if (build_status) return fv_graph_fail(graph, build_status);                                                   \
    } while (0)

/* If so, the kept error is this thread's last again. */
static bool failed(const fv_graph *graph) { return fv_graph_status(graph); }

/* A node that fails leaves nothing behind. */
static fv_tensor *finish(fv_graph *graph, fv_node *node, fv_status status) {
    if (!status) return node->outputs.items[0];
    fv_node_destroy(node);
    return fv_graph_fail(graph, status);
}

/* The node gets `label`, or a free name like it; with `named`, the tensor gets exactly that. */
static fv_tensor *source(fv_graph *graph, const char *type, const char *label, bool named, fv_dtype dtype,
                         const fv_shape *shape) {
    if (failed(graph)) return NULL;
    fv_operator *op = NULL;
    fv_node *node = NULL;
    BUILD(graph, fv_operator_create(type, NULL, &op));
    BUILD(graph, fv_graph_new_node(graph, op, label, &node));
    fv_status status = fv_tensor_set_name(node->outputs.items[0], named ? label : NULL);
    if (!status) status = fv_tensor_declare(node->outputs.items[0], dtype, shape);
    return finish(graph, node, status);
}

fv_tensor *fv_input(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape) {
    return source(graph, "Input", name, true, dtype, shape);
}

fv_tensor *fv_producer(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape) {
    return source(graph, "Producer", name, true, dtype, shape);
}

fv_tensor *fv_shared_constant(fv_graph *graph, const char *name, fv_dtype dtype, const fv_shape *shape,
                              fv_blob *value) {
    fv_tensor *tensor = source(graph, "Producer", name, false, dtype, shape);
    if (tensor) tensor->value = fv_blob_retain(value);
    return tensor;
}

fv_tensor *fv_stand_in(fv_graph *graph, const fv_tensor *tensor) {
    const char *name = fv_tensor_name(tensor);
    if (tensor->value) return fv_shared_constant(graph, name, tensor->dtype, &tensor->shape, tensor->value);
    return source(graph, "Input", name, false, tensor->dtype, tensor->knowledge ? &tensor->shape : NULL);
}

fv_tensor *fv_constant(fv_graph *graph, const char *name, const fv_array *array) {
    if (!array) return fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "a constant needs an array"));
    fv_tensor *tensor = fv_producer(graph, name, array->dtype, &array->shape);
    return tensor ? finish(graph, tensor->node, fv_tensor_set_data(tensor, array)) : NULL;
}

fv_tensor *fv_constant_scalar(fv_graph *graph, fv_dtype dtype, double value) {
    _Alignas(double) char element[sizeof(double)] = {0};
    fv_store_real(element, dtype, 0, value);
    return fv_constant(graph, NULL, FV_ARRAY(dtype, FV_SCALAR, element));
}

fv_tensor *fv_constant_ints(fv_graph *graph, int64_t count, const int64_t *values) {
    return fv_constant(graph, NULL, FV_ARRAY(FV_I64, FV_SHAPE(count), values));
}

static fv_status add_output(fv_graph *graph, const char *name, fv_tensor *tensor) {
    FV_REQUIRE(tensor, "output '%s' has no tensor", name ? name : "");
    if (!name) name = fv_tensor_name(tensor);
    VECTOR_EACH (output, &graph->outputs) FV_REQUIRE(strcmp(output->name, name), "two outputs are named '%s'", name);
    FV_TRY(fv_graph_add(graph, tensor->node));
    return fv_graph_add_output(graph, name, tensor);
}

fv_tensor *fv_output(fv_graph *graph, const char *name, fv_tensor *tensor) {
    if (failed(graph)) return NULL;
    BUILD(graph, add_output(graph, name, tensor));
    return tensor;
}

/* Takes `op`. */
static fv_tensor *apply(fv_graph *graph, fv_operator *op, const fv_node *model, int count, fv_tensor *const inputs[]) {
    fv_node *node = NULL;
    BUILD(graph, fv_graph_new_namesake(graph, op, model ? model->name : NULL, &node));
    if (model && !graph->unlisted) node->notes = fv_blob_retain(model->notes);
    fv_status status = model ? fv_node_set_output_count(node, fv_node_output_count(model)) : FV_OK;
    for (int i = 0; !status && i < count; i++)
        if (inputs[i]) status = fv_node_set_input(node, i, inputs[i]);
    if (!status) status = fv_node_infer(node);
    return finish(graph, node, status);
}

fv_tensor *fv_apply(fv_graph *graph, const char *type, const void *attrs, int count, fv_tensor *const inputs[]) {
    if (failed(graph)) return NULL;
    fv_operator *op = NULL;
    BUILD(graph, fv_operator_create(type, attrs, &op));
    return apply(graph, op, NULL, count, inputs);
}

fv_tensor *fv_apply_like(fv_graph *graph, const fv_node *model, const void *attrs, int count,
                         fv_tensor *const inputs[]) {
    if (failed(graph)) return NULL;
    fv_operator *op = NULL;
    BUILD(graph, attrs ? fv_operator_create(model->type->name, attrs, &op) : fv_node_copy_operator(model, graph, &op));
    fv_tensor *result = apply(graph, op, model, count, inputs);
    return result ? finish(graph, result->node, fv_node_set_backend(result->node, model->op->backend)) : NULL;
}

const fv_shape *fv_layer_input_shape(fv_graph *graph, const fv_tensor *x) {
    if (failed(graph)) return NULL;
    if (x && !x->knowledge) fv_graph_fail(graph, fv_graph_infer(graph));
    if (x && x->knowledge && !failed(graph)) return &x->shape;
    fv_set_error("a layer cannot size its weights: the shape of '%s' is not known", x ? fv_tensor_name(x) : "NULL");
    fv_graph_fail(graph, FV_ERROR_INVALID);
    return NULL;
}

static fv_status name_parameter(const fv_node *node, fv_tensor *parameter, const char *suffix) {
    if (!parameter) return FV_OK;
    char *name = NULL;
    FV_TRY(fv_format(&name, "%s.%s", node->name, suffix));
    const fv_status status = fv_node_set_name(parameter->node, name);
    free(name);
    return status;
}

fv_tensor *fv_apply_layer(fv_graph *graph, const char *type, const void *attrs, fv_tensor *x, const fv_shape *weight,
                          const fv_shape *bias) {
    fv_tensor *w = fv_producer(graph, NULL, fv_tensor_dtype(x), weight);
    fv_tensor *b = bias ? fv_producer(graph, NULL, fv_tensor_dtype(x), bias) : NULL;
    fv_tensor *y = fv_apply(graph, type, attrs, FV_INPUTS(x, w, b));
    if (!y) return NULL;
    BUILD(graph, name_parameter(y->node, w, "weight"));
    BUILD(graph, name_parameter(y->node, b, "bias"));
    return y;
}

fv_tensor *fv_named(fv_graph *graph, const char *name, fv_tensor *tensor) {
    if (failed(graph)) return NULL;
    if (!tensor) return fv_graph_fail(graph, fv_fail(FV_ERROR_INVALID, "the tensor to name is NULL"));
    BUILD(graph, fv_node_set_name(tensor->node, name));
    return tensor;
}

fv_tensor *fv_cut(fv_graph *graph, fv_tensor *x, const fv_region *box) {
    const fv_shape *shape = fv_layer_input_shape(graph, x);
    int64_t starts[FV_MAX_RANK], ends[FV_MAX_RANK], axes[FV_MAX_RANK], count = 0;
    if (!shape) return NULL;
    for (int64_t axis = 0; axis < shape->rank; axis++) {
        if (box->spans[axis].begin == 0 && box->spans[axis].end == shape->dims[axis]) continue;
        starts[count] = box->spans[axis].begin;
        ends[count] = box->spans[axis].end;
        axes[count++] = axis;
    }
    if (!count) return x;
    fv_tensor *inputs[] = {x, fv_constant_ints(graph, count, starts), fv_constant_ints(graph, count, ends),
                           fv_constant_ints(graph, count, axes)};
    fv_tensor *y = fv_apply(graph, "Slice", NULL, FV_COUNT(inputs), inputs);
    if (y) y->node->cut = true;
    return y;
}

fv_status fv_take_outputs(const fv_graph *graph, const fv_tensor *first, int count, fv_tensor *outputs[]) {
    FV_TRY(fv_graph_status(graph));
    for (int i = 0; i < count; i++) outputs[i] = fv_node_output(fv_tensor_node(first), i);
    return FV_OK;
}
