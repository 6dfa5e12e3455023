#include "prune.h"

#include <fovea/operator_type.h>
#include <stdlib.h>

bool node_is_read(const fv_node *node) {
    for (int i = 0; i < fv_node_output_count(node); i++)
        if (fv_tensor_is_used(fv_node_output(node, i))) return true;
    return false;
}

static bool is_spare(const fv_node *node) { return !node_is_read(node) && !fv_node_has(node, FV_OP_INPUT); }

typedef struct stack {
    fv_node **nodes;
    size_t count, capacity;
} stack;

static fv_status push(stack *spare, fv_node *node) {
    if (spare->count == spare->capacity) {
        const size_t capacity = 2 * spare->capacity + 16;
        fv_node **nodes = realloc(spare->nodes, capacity * sizeof(fv_node *));
        if (!nodes) return fv_out_of_memory();
        spare->nodes = nodes;
        spare->capacity = capacity;
    }
    spare->nodes[spare->count++] = node;
    return FV_OK;
}

/* One port at a time, so that a source becomes spare, and is pushed, just once. */
static fv_status release(stack *spare, fv_node *node) {
    for (int port = fv_node_input_count(node) - 1; port >= 0; port--) {
        const fv_tensor *input = fv_node_input(node, port);
        if (!input) continue;
        FV_TRY(fv_node_set_input(node, port, NULL));
        if (is_spare(fv_tensor_node(input))) FV_TRY(push(spare, fv_tensor_node(input)));
    }
    fv_node_destroy(node);
    return FV_OK;
}

fv_status prune_from(fv_node *node) {
    stack spare = {0};
    fv_status status = is_spare(node) ? release(&spare, node) : FV_OK;
    while (!status && spare.count) status = release(&spare, spare.nodes[--spare.count]);
    free(spare.nodes);
    return status;
}

void prune_added(fv_graph *graph, const fv_node *mark) {
    for (fv_node *node = fv_graph_last(graph), *previous = NULL; node != mark; node = previous) {
        previous = fv_node_previous(node);
        if (!node_is_read(node)) fv_node_destroy(node);
    }
}
