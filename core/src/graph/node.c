/* Nodes: their life, names and connections. */
#include "graph/internal.h"

enum { MOST_PORTS = 1 << 20 };

const char *fv_node_name(const fv_node *node) { return node->name ? node->name : node->type->name; }
int64_t fv_node_id(const fv_node *node) { return node->id; }
fv_graph *fv_node_graph(const fv_node *node) { return node->graph; }
const fv_operator *fv_node_operator(const fv_node *node) { return node->op; }
const fv_operator_type *fv_node_type(const fv_node *node) { return node->type; }
const void *fv_node_attrs(const fv_node *node) { return node->op->attrs; }

int fv_node_input_count(const fv_node *node) { return (int)node->inputs.count; }
int fv_node_output_count(const fv_node *node) { return (int)node->outputs.count; }

fv_node *fv_node_next(const fv_node *node) { return node->next; }
fv_node *fv_node_previous(const fv_node *node) { return node->previous; }

bool fv_node_has(const fv_node *node, uint64_t traits) { return node && node->type->flags & traits; }

bool fv_node_is(const fv_node *node, const char *type) {
    return node && !fv_node_has(node, FV_OP_UNKNOWN) && !strcmp(node->type->name, type);
}

fv_tensor *fv_node_input(const fv_node *node, int index) {
    return node && (size_t)index < node->inputs.count ? node->inputs.items[index].tensor : NULL;
}

fv_tensor *fv_node_output(const fv_node *node, int index) {
    return node && (size_t)index < node->outputs.count ? node->outputs.items[index] : NULL;
}

static int find_port(const fv_port *ports, const char *name) {
    for (int i = 0; name && ports && ports[i].name; i++)
        if (!strcmp(ports[i].name, name)) return i;
    return -1;
}

int fv_node_find_input(const fv_node *node, const char *port) { return find_port(node->type->inputs, port); }
int fv_node_find_output(const fv_node *node, const char *port) { return find_port(node->type->outputs, port); }

fv_status fv_node_blame(const fv_node *node, fv_status status) {
    return status ? fv_fail(status, "%s '%s': %s", node->type->name, fv_node_name(node), fv_last_error()) : FV_OK;
}

fv_tensor *fv_node_parameter(const fv_node *node, int index) {
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && fv_input_has(node, i, FV_PORT_PARAMETER) && !index--)
            return fv_node_input(node, i);
    return NULL;
}

int64_t fv_node_parameter_count(const fv_node *node) {
    int64_t count = 0;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_shape(node, i) && fv_input_has(node, i, FV_PORT_PARAMETER))
            count += fv_shape_count(fv_input_shape(node, i));
    return count;
}

/* ---- Life ---- */

static fv_status resize_outputs(fv_node *node, size_t count) {
    FV_TRY(vector_reserve_beyond(&node->outputs, node->few_outputs, count));
    while (node->outputs.count > count) {
        fv_tensor *tensor = *vector_last(&node->outputs);
        fv_tensor_close(tensor);
        if (--node->outputs.count) free(tensor);
    }
    while (node->outputs.count < count) {
        fv_tensor *tensor = &node->first_output;
        if (node->outputs.count) FV_TRY(fv_new(tensor, 1));
        vector_start_in(&tensor->uses, tensor->few_uses);
        tensor->node = node;
        tensor->port = (int)node->outputs.count;
        if (node->graph) tensor->id = node->graph->id_limit++;
        node->outputs.items[node->outputs.count++] = tensor;
    }
    return FV_OK;
}

/* Takes the operator, and gives the node at least one output for each of its ports. */
static fv_status take_operator(fv_node *node, fv_operator *op) {
    size_t count = node->outputs.count;
    fv_operator_destroy(node->op);
    node->op = op;
    node->type = op->type;
    for (size_t i = 0; node->type->outputs[i].name; i++) count = count > i ? count : i + 1;
    FV_REQUIRE(fv_operator_type_output(node->type, (int)count - 1), "it cannot have %zu outputs", count);
    return resize_outputs(node, count);
}

fv_status fv_node_resolve(fv_node *node) {
    fv_operator *real = NULL;
    FV_TRY(fv_node_blame(node, fv_operator_resolve(node->op, &real)));
    if (!real) return FV_OK;
    return fv_node_blame(node, take_operator(node, real));
}

static void unregister(fv_node *node) {
    if (node->hh.tbl) HASH_DEL(node->graph->nodes_by_name, node);
    node->hh.tbl = NULL;
}

static void leave_graph(fv_node *node) {
    fv_graph *graph = node->graph;
    unregister(node);
    *(node->previous ? &node->previous->next : &graph->first) = node->next;
    *(node->next ? &node->next->previous : &graph->last) = node->previous;
    graph->node_count--;
    for (size_t i = graph->inputs.count; fv_node_has(node, FV_OP_INPUT) && i-- > 0;) {
        if (graph->inputs.items[i]->node != node) continue;
        vector_remove(&graph->inputs, i);
        break;
    }
}

void fv_node_destroy(fv_node *node) {
    if (!node) return;
    while (node->inputs.count) fv_node_link(node, (int)node->inputs.count - 1, NULL);
    if (node->graph) leave_graph(node);
    resize_outputs(node, 0);
    fv_operator_destroy(node->op);
    vector_free_beyond(&node->inputs, node->few_inputs);
    vector_free_beyond(&node->outputs, node->few_outputs);
    fv_blob_release(node->notes);
    fv_name_release(node->name);
    free(node);
}

static fv_status keep_if_ok(fv_status status, fv_node **node) {
    if (!status) return FV_OK;
    fv_node_destroy(*node);
    *node = NULL;
    return status;
}

fv_status fv_node_create(fv_operator *op, const char *name, fv_node **node) {
    *node = NULL;
    FV_REQUIRE(op, "a node needs an operator");
    if (fv_new(*node, 1)) {
        fv_operator_destroy(op);
        return FV_ERROR_MEMORY;
    }
    vector_start_in(&(*node)->inputs, (*node)->few_inputs);
    vector_start_in(&(*node)->outputs, (*node)->few_outputs);
    FV_TRY(keep_if_ok(take_operator(*node, op), node));
    return keep_if_ok(fv_name_set(&(*node)->name, name && *name ? name : NULL), node);
}

fv_status fv_graph_new_node(fv_graph *graph, fv_operator *op, const char *name, fv_node **node) {
    FV_TRY(fv_node_create(op, name, node));
    return keep_if_ok(fv_graph_add(graph, *node), node);
}

fv_status fv_graph_new_namesake(fv_graph *graph, fv_operator *op, const char *name, fv_node **node) {
    FV_TRY(fv_node_create(op, NULL, node));
    (*node)->name = name && *name ? fv_name_retain(name) : NULL;
    return keep_if_ok(fv_graph_add(graph, *node), node);
}

/* Users may hold on to the operator of a node of theirs while they change it. */
fv_status fv_node_copy_operator(const fv_node *model, const fv_graph *graph, fv_operator **op) {
    const bool private = graph && graph->unlisted && model->graph && model->graph->unlisted;
    return private ? fv_operator_share(model->op, op) : fv_operator_clone(model->op, op);
}

fv_status fv_node_set_output_count(fv_node *node, int count) {
    if (count == fv_node_output_count(node)) return FV_OK;
    const fv_port *last = count <= MOST_PORTS ? fv_operator_type_output(node->type, count - 1) : NULL;
    if (!last || !(last->flags & FV_PORT_VARIADIC))
        return fv_node_blame(node, fv_fail(FV_ERROR_INVALID, "it cannot have %d outputs", count));
    fv_node_forget(node);
    return resize_outputs(node, (size_t)count);
}

/* ---- Names ---- */

fv_status fv_node_register(fv_node *node) {
    fv_graph *graph = node->graph;
    while (!node->name || fv_graph_find_node(graph, node->name))
        FV_TRY(fv_name_number(&node->name, fv_node_name(node), node->id));
    if (graph->unlisted) return FV_OK;
    HASH_ADD_KEYPTR(hh, graph->nodes_by_name, node->name, strlen(node->name), node);
    return node->hh.tbl ? FV_OK : fv_out_of_memory();
}

static fv_status rename_node(fv_node *node, const char *name) {
    unregister(node);
    FV_TRY(fv_name_set(&node->name, name));
    return node->graph ? fv_node_register(node) : FV_OK;
}

/* Turns a producer "OLD.weight" of a node "OLD" into "NEW.weight". */
static fv_status rename_parameter(fv_tensor *tensor, const char *old, const char *name) {
    const size_t length = strlen(old);
    if (!tensor->name || !fv_node_has(tensor->node, FV_OP_PRODUCER)) return FV_OK;
    if (strncmp(tensor->name, old, length) != 0 || tensor->name[length] != '.') return FV_OK;
    char *renamed = NULL;
    FV_TRY(fv_format(&renamed, "%s%s", name, tensor->name + length));
    fv_status status = fv_tensor_set_name(tensor, renamed);
    if (!status) status = rename_node(tensor->node, renamed);
    free(renamed);
    return status;
}

fv_status fv_node_set_name(fv_node *node, const char *name) {
    FV_REQUIRE(name && *name, "a node's name cannot be empty");
    const fv_node *holder = fv_graph_find_node(node->graph, name);
    if (holder == node) return FV_OK;
    FV_REQUIRE(!holder, "two nodes are named '%s'", name);
    if (fv_node_has(node, FV_OP_SOURCE)) FV_TRY(fv_tensor_set_name(node->outputs.items[0], name));
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor) FV_TRY(rename_parameter(link->tensor, fv_node_name(node), name));
    return rename_node(node, name);
}

/* ---- Changes ---- */

static void forget_outputs(fv_node *node) {
    node->inferred = false;
    VECTOR_EACH (output, &node->outputs) {
        fv_blob_release((*output)->value);
        (*output)->value = NULL;
        (*output)->dtype = FV_NO_DTYPE;
        (*output)->knowledge = FV_SHAPE_UNKNOWN;
    }
}

void fv_node_forget(fv_node *node) {
    if (fv_node_has(node, FV_OP_SOURCE)) return;
    forget_outputs(node);
    node->queued = NULL;
    for (fv_node *queue = node; queue;) {
        const fv_node *current = queue;
        queue = queue->queued;
        VECTOR_EACH (output, &current->outputs) {
            VECTOR_EACH (use, &(*output)->uses) {
                fv_node *consumer = use->node;
                if (!consumer->inferred && !fv_output_dtype(consumer, 0)) continue;
                forget_outputs(consumer);
                consumer->queued = queue;
                queue = consumer;
            }
        }
    }
}

bool fv_node_depends_on_value(const fv_node *node, int port) {
    VECTOR_EACH (output, &node->outputs)
        if ((*output)->value) return true;
    return !node->type->infer || fv_input_has(node, port, FV_PORT_STATIC);
}

static fv_status unshare_operator(fv_node *node) {
    fv_operator *own = NULL;
    if (!node->op->sharers) return FV_OK;
    FV_TRY(fv_operator_clone(node->op, &own));
    return take_operator(node, own);
}

fv_status fv_node_set(fv_node *node, const char *name, const fv_value *value) {
    FV_TRY(unshare_operator(node));
    FV_TRY(fv_operator_set(node->op, name, value));
    fv_node_forget(node);
    return FV_OK;
}

fv_status fv_node_set_backend(fv_node *node, const char *backend) {
    if (backend == node->op->backend) return FV_OK;
    FV_TRY(unshare_operator(node));
    return fv_operator_set_backend(node->op, backend);
}

fv_status fv_node_link(fv_node *node, int port, fv_tensor *tensor) {
    if (fv_node_input(node, port) == tensor) return FV_OK;
    FV_TRY(vector_reserve_beyond(&node->inputs, node->few_inputs, (size_t)port + 1));
    if (tensor) {
        FV_TRY(fv_reserve_uses(tensor, 1));
        tensor->uses.items[tensor->uses.count++] = (fv_use){node, port};
        if (node->graph && (node->next || tensor->node == node)) node->graph->sorted = false;
    }
    fv_link *link = &node->inputs.items[port];
    if (link->tensor) {
        const fv_use moved = link->tensor->uses.items[--link->tensor->uses.count];
        link->tensor->uses.items[link->use] = moved;
        moved.node->inputs.items[moved.port].use = link->use;
    }
    *link = (fv_link){tensor, tensor ? tensor->uses.count - 1 : 0};
    node->inputs.count = (size_t)fv_max((int64_t)node->inputs.count, port + 1);
    while (node->inputs.count && !vector_last(&node->inputs)->tensor) node->inputs.count--;
    return FV_OK;
}

/* Whether the node's inference stands when `tensor` takes the place of what the port reads now. */
static bool interchangeable(const fv_node *node, int port, const fv_tensor *tensor) {
    const fv_tensor *old = fv_node_input(node, port);
    if (!fv_tensor_shape(old) || !fv_tensor_shape(tensor)) return false;
    if (old->dtype != tensor->dtype || !fv_shape_equal(&old->shape, &tensor->shape)) return false;
    if (!old->value || (tensor->value && old->value->identity == tensor->value->identity)) return true;
    return !fv_node_depends_on_value(node, port);
}

fv_status fv_node_set_input(fv_node *node, int input, fv_tensor *tensor) {
    if (input >= MOST_PORTS || !fv_operator_type_input(node->type, input))
        return fv_node_blame(node, fv_fail(FV_ERROR_INVALID, "it has no input %d", input));
    fv_graph *other = tensor ? tensor->node->graph : NULL;
    if (other && node->graph && other != node->graph)
        return fv_node_blame(node, fv_fail(FV_ERROR_INVALID, "'%s' is in another graph", fv_tensor_name(tensor)));
    if (other && !node->graph) FV_TRY(fv_graph_add(other, node));
    if (tensor && !other && node->graph) FV_TRY(fv_graph_add(node->graph, tensor->node));
    if (!interchangeable(node, input, tensor)) fv_node_forget(node);
    return fv_node_link(node, input, tensor);
}

fv_status fv_connect(fv_node *from, int output, fv_node *to, int input) {
    FV_REQUIRE(from && to, "connecting needs two nodes");
    if (!fv_node_output(from, output))
        return fv_node_blame(from, fv_fail(FV_ERROR_INVALID, "it has no output %d", output));
    return fv_node_set_input(to, input, fv_node_output(from, output));
}

static fv_status require_port(const fv_node *node, const fv_port *ports, const char *side, const char *name) {
    if (find_port(ports, name) >= 0) return FV_OK;
    fv_set_error("it has no %s '%s'; it has%s", side, name ? name : "", ports && ports->name ? "" : " none");
    for (int i = 0; ports && ports[i].name; i++) fv_set_error("%s%s %s", fv_last_error(), i ? "," : "", ports[i].name);
    return fv_node_blame(node, FV_ERROR_NOT_FOUND);
}

fv_status fv_connect_ports(fv_node *from, const char *output, fv_node *to, const char *input) {
    FV_REQUIRE(from && to, "connecting needs two nodes");
    FV_TRY(require_port(from, from->op->type->outputs, "output", output));
    FV_TRY(require_port(to, to->op->type->inputs, "input", input));
    return fv_connect(from, fv_node_find_output(from, output), to, fv_node_find_input(to, input));
}
