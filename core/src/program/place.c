/* Decides on which device each node runs. Fallback happens only between the backends that the user listed. */
#include "lower/lower.h"
#include "program/engine.h"

#include <stdio.h>

enum { MOST_ROUNDS = 64 };

static bool needs_kernel(const fv_node *node) { return !node->cut && !fv_node_has(node, FV_OP_SOURCE | FV_OP_VIEW); }

static fv_status has_kernel(const fv_device *device, const fv_node *node) {
    const fv_kernel *kernel = NULL;
    return fv_select_kernel(device->backend->name, node, &kernel);
}

bool fv_device_runs(const fv_device *device, const fv_node *node) {
    return !needs_kernel(node) || !has_kernel(device, node);
}

/* Whether the node alone lowers to a fused operator for which the device has a kernel. */
static fv_status takes_lowered(const fv_device *device, fv_node *node, bool *taken) {
    fv_extract alone = {0};
    fv_status status = fv_extract_nodes(&node, 1, &alone);
    if (!status) status = fv_lower(device->backend, device->context, alone.graph);
    if (!status)
        FV_EACH_NODE (lowered, alone.graph)
            *taken |= fv_node_has(lowered, FV_OP_PRIVATE) && !has_kernel(device, lowered);
    fv_extract_free(&alone);
    return status;
}

static fv_status takes(const fv_device *device, fv_node *node) {
    const fv_status status = has_kernel(device, node);
    if (status != FV_ERROR_UNSUPPORTED || !device->backend->lowering || node->graph->lowered) return status;
    bool taken = false;
    FV_TRY(takes_lowered(device, node, &taken));
    return taken ? FV_OK : has_kernel(device, node);
}

static bool expansion_fits(fv_engine *engine, const fv_node *node, fv_device *device) {
    fv_expansion expansion = {0};
    const bool fits = !fv_expansion_create(node, &expansion) && !fv_place(engine, expansion.graph, device);
    fv_expansion_free(&expansion);
    return fits;
}

/* Gives the node the first device with a kernel for it, or expands it if that lets an earlier device run it. */
static fv_status place_on(fv_engine *engine, fv_node *node, const fv_device_list *devices, bool *expanded) {
    char reasons[2048] = "";
    for (size_t i = 0; i < devices->count; i++) {
        const fv_status status = takes(devices->items[i], node);
        if (!status) node->device = devices->items[i];
        if (status != FV_ERROR_UNSUPPORTED) return status;
        const size_t length = strlen(reasons);
        snprintf(reasons + length, sizeof reasons - length, "%s%s", i ? "; " : "", fv_last_error());
        if (i + 1 < devices->count && node->type->expand && expansion_fits(engine, node, devices->items[i])) break;
    }
    const fv_status status = node->type->expand ? fv_node_expand(node) : FV_ERROR_UNSUPPORTED;
    *expanded |= !status;
    return status == FV_ERROR_UNSUPPORTED ? fv_node_blame(node, fv_fail(status, "%s", reasons)) : status;
}

static fv_status place_node(fv_engine *engine, fv_node *node, fv_device *only, bool *expanded) {
    if (!node->inferred) return fv_node_blame(node, fv_fail(FV_ERROR_UNSUPPORTED, "its shapes are not known in time"));
    if (!only && node->graph->lowered && node->device && fv_device_runs(node->device, node)) return FV_OK;
    if (only) return place_on(engine, node, &(fv_device_list){&only, 1, 1}, expanded);
    if (!node->op->backend) return place_on(engine, node, &engine->listed, expanded);
    fv_device_list chosen = {0};
    fv_status status = fv_node_blame(node, fv_engine_find_devices(engine, node->op->backend, &chosen));
    if (!status) status = place_on(engine, node, &chosen, expanded);
    free(chosen.items);
    return status;
}

/* Views and cuts stay where their data is. */
static void place_followers(const fv_engine *engine, const fv_graph *graph, fv_device *only) {
    FV_EACH_NODE (node, graph) {
        if (needs_kernel(node) || fv_node_has(node, FV_OP_SOURCE)) continue;
        const fv_node *maker = fv_node_input(node, 0)->node;
        if (only || maker->device || !graph->lowered) node->device = only ? only : maker->device;
        if (!node->device) node->device = fv_engine_first(engine);
    }
}

fv_status fv_place(fv_engine *engine, fv_graph *graph, fv_device *only) {
    bool expanded = true;
    for (int round = 0; expanded; round++) {
        FV_REQUIRE(round < MOST_ROUNDS, "operators are nested more than %d deep", MOST_ROUNDS);
        FV_TRY(fv_fold(&engine->folding, graph, true));
        expanded = false;
        /* Backwards, since expansions join the end of the list and are folded before they are placed. */
        EACH_NODE_BACKWARDS (node, graph) {
            if (needs_kernel(node)) FV_TRY(place_node(engine, node, only, &expanded));
        }
    }
    place_followers(engine, graph, only);
    return FV_OK;
}
