/* Nodes whose shapes only a run can tell. Planning stops before them, yet a run fails if no backend has them. */
#include "job.h"

#include <fovea/operator_type.h>

static bool port_has(const fv_node *node, int port, uint32_t flags) {
    const fv_port *described = fv_operator_type_input(fv_node_type(node), port);
    return described && described->flags & flags;
}

/* Such a value is a constant by the time its readers are compiled. */
static bool decides_shapes(const fv_tensor *tensor) {
    for (int i = 0, port; i < fv_tensor_consumer_count(tensor); i++) {
        const fv_node *reader = fv_tensor_consumer(tensor, i, &port);
        if (port_has(reader, port, FV_PORT_STATIC)) return true;
    }
    return false;
}

/* Anything else is folded, and needs no kernel. */
static bool reads_data(const fv_node *node, const bool is_data[]) {
    for (int port = 0; port < fv_node_input_count(node); port++) {
        const fv_tensor *input = fv_node_input(node, port);
        if (input && is_data[fv_node_id(fv_tensor_node(input))] && !port_has(node, port, FV_PORT_SHAPE_ONLY) &&
            !decides_shapes(input))
            return true;
    }
    return false;
}

static fv_status place_late_nodes(fv_plan *plan, fv_graph *graph) {
    FV_TRY(fv_remove_dead_nodes(graph));
    FV_TRY(fv_graph_sort(graph));
    FV_TRY(fv_graph_infer(graph));
    bool *is_data = allocate((size_t)fv_graph_id_limit(graph), sizeof *is_data);
    fv_status status = FV_OK;
    FV_EACH_NODE (node, graph) {
        const char *backend = NULL;
        is_data[fv_node_id(node)] = fv_node_has(node, FV_OP_INPUT) || reads_data(node, is_data);
        if (status == FV_OK && is_data[fv_node_id(node)] && !fv_tensor_shape(fv_node_output(node, 0)))
            status = fv_plan_place(plan, node, &backend);
    }
    free(is_data);
    return status;
}

fv_status job_check_late_nodes(const job *work) {
    fv_graph *copy = NULL;
    FV_TRY(fv_graph_clone(work->graph, FV_SHARE_WEIGHTS, &copy));
    const fv_status status = place_late_nodes(work->plan, copy);
    fv_graph_destroy(copy);
    return status;
}
