/* Graphs: membership, inputs and outputs, the kept error, and order. */
#include "graph/internal.h"
#include "graph/value.h"

#include <fovea/recipes.h>
#include <stdarg.h>
#include <stdio.h>

fv_graph *fv_graph_create(void) {
    fv_graph *graph = NULL;
    return fv_new(graph, 1) ? NULL : graph;
}

void fv_graph_truncate(fv_graph *graph, const fv_node *last) {
    while (graph->last != last) fv_node_destroy(graph->last);
}

void fv_graph_destroy(fv_graph *graph) {
    if (!graph) return;
    while (graph->outputs.count) fv_graph_remove_output(graph, (int)graph->outputs.count - 1);
    graph->inputs.count = 0;
    fv_graph_truncate(graph, NULL);
    VECTOR_EACH (notice, &graph->notices) free(*notice);
    fv_blob_release(graph->notes);
    free(graph->notices.items);
    free(graph->inputs.items);
    free(graph->outputs.items);
    free(graph->error);
    free(graph);
}

fv_status fv_graph_status(const fv_graph *graph) {
    if (!graph) return fv_fail(FV_ERROR_MEMORY, "there is no graph: it was not created, or memory ran out");
    return graph->status ? fv_fail(graph->status, "%s", graph->error ? graph->error : "out of memory") : FV_OK;
}

fv_tensor *fv_graph_fail(fv_graph *graph, fv_status status) {
    if (graph && status && !graph->status) {
        graph->status = status;
        graph->error = strdup(fv_last_error());
    }
    return NULL;
}

void fv_graph_clear_status(fv_graph *graph) {
    free(graph->error);
    graph->error = NULL;
    graph->status = FV_OK;
}

const char *fv_graph_notice(const fv_graph *graph, int index) {
    return (size_t)index < graph->notices.count ? graph->notices.items[index] : NULL;
}

fv_status fv_graph_add_notice(fv_graph *graph, const char *format, ...) {
    FV_TRY(vector_reserve(&graph->notices, graph->notices.count + 1));
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return length < 0 ? fv_out_of_memory() : vector_push(&graph->notices, text);
}

int fv_graph_input_count(const fv_graph *graph) { return graph ? (int)graph->inputs.count : 0; }
int fv_graph_output_count(const fv_graph *graph) { return graph ? (int)graph->outputs.count : 0; }
int64_t fv_graph_node_count(const fv_graph *graph) { return graph->node_count; }
int64_t fv_graph_id_limit(const fv_graph *graph) { return graph->id_limit; }
fv_node *fv_graph_first(const fv_graph *graph) { return graph ? graph->first : NULL; }
fv_node *fv_graph_last(const fv_graph *graph) { return graph ? graph->last : NULL; }

fv_tensor *fv_graph_input(const fv_graph *graph, int index) {
    return (size_t)index < graph->inputs.count ? graph->inputs.items[index] : NULL;
}

fv_tensor *fv_graph_output(const fv_graph *graph, int index) {
    return (size_t)index < graph->outputs.count ? graph->outputs.items[index].tensor : NULL;
}

const char *fv_graph_output_name(const fv_graph *graph, int index) {
    return (size_t)index < graph->outputs.count ? graph->outputs.items[index].name : NULL;
}

fv_status fv_graph_add_output(fv_graph *graph, const char *name, fv_tensor *tensor) {
    fv_graph_result output = {NULL, tensor};
    FV_TRY(vector_reserve(&graph->outputs, graph->outputs.count + 1));
    FV_TRY(fv_set_string(&output.name, name));
    tensor->output_uses++;
    return vector_push(&graph->outputs, output);
}

fv_status fv_graph_redirect_output(fv_graph_result *output, fv_tensor *tensor) {
    FV_TRY(fv_graph_status(output->tensor->node->graph));
    output->tensor->output_uses--;
    output->tensor = tensor;
    tensor->output_uses++;
    return FV_OK;
}

void fv_graph_remove_output(fv_graph *graph, int index) {
    if ((size_t)index >= graph->outputs.count) return;
    graph->outputs.items[index].tensor->output_uses--;
    fv_blob_release(graph->outputs.items[index].notes);
    free(graph->outputs.items[index].name);
    vector_remove(&graph->outputs, index);
}

fv_node *fv_graph_find_node(const fv_graph *graph, const char *name) {
    fv_node *found = NULL;
    if (graph && name) HASH_FIND_STR(graph->nodes_by_name, name, found);
    return found;
}

fv_tensor *fv_graph_find_tensor(const fv_graph *graph, const char *name) {
    if (!graph || !name) return NULL;
    VECTOR_EACH (output, &graph->outputs)
        if (!strcmp(output->name, name)) return output->tensor;
    fv_tensor *found = NULL;
    HASH_FIND_STR(graph->tensors_by_name, name, found);
    return found ? found : fv_node_output(fv_graph_find_node(graph, name), 0);
}

static void append(fv_graph *graph, fv_node *node) {
    node->previous = graph->last;
    node->next = NULL;
    *(graph->last ? &graph->last->next : &graph->first) = node;
    graph->last = node;
}

static void adopt(fv_graph *graph, fv_node *node) {
    if (node->graph) return;
    node->graph = graph;
    node->id = graph->id_limit++;
    VECTOR_EACH (output, &node->outputs) (*output)->id = graph->id_limit++;
    graph->node_count++;
    append(graph, node);
}

fv_status fv_graph_add(fv_graph *graph, fv_node *node) {
    FV_REQUIRE(graph && node, "adding a node needs a graph and a node");
    if (node->graph == graph) return FV_OK;
    FV_REQUIRE(!node->graph, "'%s' is in another graph", fv_node_name(node));
    /* The end of the list is the queue. Adopting cannot fail, so the graph owns them all whatever follows. */
    adopt(graph, node);
    for (const fv_node *next = node; next; next = next->next) {
        VECTOR_EACH (link, &next->inputs)
            if (link->tensor) adopt(graph, link->tensor->node);
        VECTOR_EACH (output, &next->outputs)
            VECTOR_EACH (use, &(*output)->uses) adopt(graph, use->node);
    }
    if (node->next || node->inputs.count) graph->sorted = false;
    for (fv_node *next = node; next; next = next->next) {
        FV_TRY(fv_node_register(next));
        VECTOR_EACH (output, &next->outputs) FV_TRY(fv_tensor_register(*output));
        if (fv_node_has(next, FV_OP_INPUT)) FV_TRY(vector_push(&graph->inputs, next->outputs.items[0]));
    }
    return FV_OK;
}

typedef struct visit {
    fv_node *parent; /* the node to go back to */
    int next_input;
    enum { UNSEEN, OPEN, DONE } state;
} visit;

/* Depth first from `node`, towards the inputs. */
static fv_status order_from(fv_node *node, visit visits[], fv_node_list *order) {
    while (node) {
        visit *current = &visits[node->id];
        current->state = OPEN;
        if (current->next_input == fv_node_input_count(node)) {
            current->state = DONE;
            order->items[order->count++] = node;
            node = current->parent;
            continue;
        }
        fv_node *source = fv_tensor_node(fv_node_input(node, current->next_input++));
        if (!source || visits[source->id].state == DONE) continue;
        if (visits[source->id].state == OPEN)
            return fv_node_blame(source, fv_fail(FV_ERROR_INVALID, "it is part of a cycle"));
        visits[source->id].parent = node;
        node = source;
    }
    return FV_OK;
}

fv_status fv_graph_order(const fv_graph *graph, fv_node_list *order) {
    visit *visits = NULL;
    FV_TRY(vector_reserve(order, (size_t)graph->node_count));
    FV_TRY(fv_new(visits, graph->id_limit));
    fv_status status = FV_OK;
    for (fv_node *node = graph->first; node && !status; node = fv_node_next(node))
        if (visits[node->id].state == UNSEEN) status = order_from(node, visits, order);
    free(visits);
    return status;
}

bool fv_graph_has_any(const fv_graph *graph, uint64_t traits) {
    FV_EACH_NODE (node, graph)
        if (fv_node_has(node, traits)) return true;
    return false;
}

fv_status fv_graph_sort(fv_graph *graph) {
    fv_node_list order = {0};
    FV_TRY(fv_graph_status(graph));
    if (graph->sorted) return FV_OK;
    const fv_status status = fv_graph_order(graph, &order);
    if (!status) {
        graph->sorted = true;
        graph->first = graph->last = NULL;
        VECTOR_EACH (node, &order) append(graph, *node);
    }
    free(order.items);
    return status;
}

fv_status fv_remove_dead_nodes(fv_graph *graph) {
    FV_TRY(fv_graph_sort(graph));
    EACH_NODE_BACKWARDS (node, graph) {
        bool used = fv_node_has(node, FV_OP_INPUT);
        VECTOR_EACH (output, &node->outputs) used |= fv_tensor_is_used(*output);
        if (!used) fv_node_destroy(node);
    }
    return FV_OK;
}

uint64_t fv_graph_largest_tensor(const fv_graph *graph) {
    uint64_t largest = 0;
    FV_EACH_NODE (node, graph)
        VECTOR_EACH (output, &node->outputs)
            if (fv_tensor_is_used(*output) && fv_tensor_shape(*output) && !(*output)->value &&
                fv_tensor_bytes(*output) > largest)
                largest = fv_tensor_bytes(*output);
    return largest;
}

double fv_graph_arithmetic(const fv_graph *graph) {
    double total = 0;
    FV_EACH_NODE (node, graph) total += fv_node_arithmetic(node);
    return total;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs are nested */
fv_status fv_visit_weights(const fv_graph *graph, fv_status (*visitor)(void *user, const fv_tensor *weights),
                           void *user) {
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_PRODUCER) && fv_node_output(node, 0)->value)
            FV_TRY(visitor(user, fv_node_output(node, 0)));
        FV_TRY(fv_visit_weights(node->op->body, visitor, user));
        for (size_t i = 0; i < node->type->attr_count; i++)
            if (node->type->attrs[i].type == FV_VALUE_GRAPH)
                FV_TRY(fv_visit_weights(fv_value_load(&node->type->attrs[i], node->op->attrs).graph, visitor, user));
    }
    return FV_OK;
}
