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

bool fv_engine_runs(fv_engine *engine, const fv_node *node) {
    fv_device_list pinned = {0};
    bool runs = node->op->backend && fv_engine_find_devices(engine, node->op->backend, &pinned); /* placing says why */
    VECTOR_EACH (device, node->op->backend ? &pinned : &engine->listed) runs |= fv_device_runs(*device, node);
    free(pinned.items);
    return runs;
}

/* Whether the node alone lowers to a fused operator for which the device has a kernel. */
static fv_status takes_lowered(const fv_device *device, fv_node *node, bool *taken) {
    fv_extract alone = {0};
    fv_status status = fv_extract_nodes(&node, 1, &alone);
    if (!status) status = fv_lower(device->backend, device->context, alone.graph);
    if (!status)
        FV_EACH_NODE (lowered, alone.graph) *taken |= fv_node_has(lowered, FV_OP_FUSED) && !has_kernel(device, lowered);
    fv_extract_free(&alone);
    return status;
}

/* Until it is lowered for the device, a fused node may have a layout or an epilogue that its kernels do not know. */
static bool is_foreign(const fv_node *node) { return fv_node_has(node, FV_OP_FUSED) && !node->graph->conforms; }

static fv_status takes(const fv_device *device, fv_node *node) {
    if (!device->backend->lowering || node->graph->lowered) return has_kernel(device, node);
    const fv_status status = is_foreign(node) ? FV_ERROR_UNSUPPORTED : has_kernel(device, node);
    if (status != FV_ERROR_UNSUPPORTED) return status;
    bool taken = false;
    if (!node->type->expand || fv_node_has(node, FV_OP_FUSED | FV_OP_WINDOW | FV_OP_PRODUCT))
        FV_TRY(takes_lowered(device, node, &taken));
    if (taken) return FV_OK;
    FV_TRY(has_kernel(device, node));
    return fv_fail(FV_ERROR_UNSUPPORTED, "backend '%s' does not ask for it", device->backend->name);
}

fv_status fv_device_takes(const fv_device *device, fv_node *node) {
    return needs_kernel(node) ? takes(device, node) : FV_OK;
}

/* ---- Groups that a device takes only as a whole ---- */

static bool is_layer(const fv_node *node) { return fv_node_has(node, FV_OP_CONVOLUTION | FV_OP_PRODUCT); }

/* Whether the graph has a part of a float group for which the device knows no kernel, nor a way to spell it. */
static bool lacks_standard_kernels(const fv_device *device, const fv_graph *graph) {
    FV_EACH_NODE (node, graph) {
        bool fusible = (is_layer(node) && !node->type->expand) || fv_node_has(node, FV_OP_ACTIVATION);
        VECTOR_EACH (link, &node->inputs)
            fusible |= link->tensor && is_layer(link->tensor->node) && fv_node_has(node, FV_OP_ELEMENTWISE) &&
                       node->inputs.count == 2;
        if (fusible && !fv_node_has(node, FV_OP_INTEGER | FV_OP_FUSED | FV_OP_QUANTIZES) &&
            !fv_kernel_at(device->backend->name, node->type->name, 0))
            return true;
    }
    return false;
}

/* A group does not take what the user or an earlier device has claimed, unless that is a trifle. */
static void keep_claimed(const fv_engine *engine, size_t position, const fv_graph *graph) {
    const fv_device *own = engine->listed.items[position];
    FV_EACH_NODE (node, graph) {
        node->kept = node->op->backend || (!own->backend->lowering && is_layer(node) && !has_kernel(own, node));
        if (!needs_kernel(node) || fv_node_has(node, FV_OP_ACTIVATION | FV_OP_QUANTIZES | FV_OP_DEQUANTIZES)) continue;
        for (size_t i = 0; i < position && !node->kept; i++) node->kept = !takes(engine->listed.items[i], node);
    }
}

static fv_status fuse_groups(fv_engine *engine, fv_graph *graph) {
    FV_EACH_NODE (node, graph)
        if (!fv_node_has(node, FV_OP_SOURCE) && (!node->inferred || fv_node_has(node, FV_OP_DYNAMIC))) return FV_OK;
    if (fv_engine_first(engine)->backend->lowering && fv_graph_has_any(graph, FV_OP_GROUPED)) {
        FV_TRY(fv_regroup_instances(graph));
        FV_TRY(fv_fold(&engine->folding, graph, true));
    }
    for (size_t i = 0; i < engine->listed.count; i++) {
        const fv_device *device = engine->listed.items[i];
        const bool floats = device->backend->lowering && lacks_standard_kernels(device, graph);
        if (!floats && !(device->takes_integers && fv_graph_has_any(graph, FV_OP_DEQUANTIZES))) continue;
        keep_claimed(engine, i, graph);
        FV_TRY(fv_fuse_groups(device->backend, device->context, floats, graph));
        FV_TRY(fv_fold(&engine->folding, graph, true));
    }
    return FV_OK;
}

/* ---- Nodes ---- */

static bool expansion_fits(fv_engine *engine, const fv_node *node, fv_device *device) {
    fv_expansion expansion = {0};
    const bool fits = !fv_expansion_create(node, &expansion) && !fv_place(engine, expansion.graph, device);
    fv_expansion_free(&expansion);
    return fits;
}

/* Gives the node the first device with a kernel for it, or expands it if that lets an earlier device run it. */
static fv_status place_on(fv_engine *engine, fv_node *node, const fv_device_list *devices, bool *expanded) {
    char reasons[2048];
    *reasons = '\0';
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
    if (only) {
        /* What lowering adds, such as a Transpose, may be left to another device once the parts are joined. */
        const bool has_others = node->graph->lowered && !node->graph->rewritten && engine->devices.count > 1;
        const fv_status status = place_on(engine, node, &(fv_device_list){&only, 1, 1}, expanded);
        return status == FV_ERROR_UNSUPPORTED && has_others ? FV_OK : status;
    }
    if (!node->op->backend) {
        const fv_status status = place_on(engine, node, &engine->listed, expanded);
        if (status != FV_ERROR_UNSUPPORTED || !node->swollen) return status;
        *expanded = true;
        return fv_fold_swollen(&engine->folding, node);
    }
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

/* Adds the other operators that no device takes to the refusal of a node. All that can expand has done so by now. */
static fv_status refuse_with_the_rest(const fv_engine *engine, const fv_node *refused) {
    char reason[2048], others[1024] = "";
    snprintf(reason, sizeof reason, "%s", fv_last_error());
    for (fv_node *node = fv_node_previous(refused); node; node = fv_node_previous(node)) {
        char entry[128];
        snprintf(entry, sizeof entry, " %.100s,", node->type->name);
        bool lacking = needs_kernel(node) && node->inferred && !node->op->backend && node->type != refused->type &&
                       !fv_node_has(node, FV_OP_FUSED) && !strstr(others, entry);
        for (size_t i = 0; lacking && i < engine->listed.count; i++)
            lacking = takes(engine->listed.items[i], node) == FV_ERROR_UNSUPPORTED;
        if (lacking) snprintf(others + strlen(others), sizeof others - strlen(others), "%s", entry);
    }
    return fv_fail(FV_ERROR_UNSUPPORTED, "%s%s%.*s", reason, *others ? "; also without a kernel:" : "",
                   (int)strlen(others) - 1, others);
}

/* Sets `again` unless all is placed. A node that no device takes may yet form a group with what others expand to. */
static fv_status place_round(fv_engine *engine, fv_graph *graph, fv_device *only, bool *again) {
    const bool grouping = !only && !graph->lowered && !graph->grouped;
    bool unplaced = false;
    FV_TRY(fv_fold(&engine->folding, graph, true));
    if (grouping) FV_TRY(fuse_groups(engine, graph));
    /* Backwards, since expansions join the end of the list and are folded before they are placed. */
    EACH_NODE_BACKWARDS (node, graph) {
        /* A group that no device takes comes apart only afterwards, or it would form again. */
        const bool waits = grouping && is_foreign(node);
        const fv_status status = needs_kernel(node) && !waits ? place_node(engine, node, only, again) : FV_OK;
        unplaced |= status || waits;
        if (status == FV_ERROR_UNSUPPORTED && !only && graph->grouped && !graph->lowered)
            return refuse_with_the_rest(engine, node);
        if (status && !(status == FV_ERROR_UNSUPPORTED && grouping)) return status;
    }
    if (!grouping || *again) return FV_OK;
    graph->grouped = true;
    *again = unplaced || fv_graph_has_any(graph, FV_OP_DEQUANTIZES);
    return FV_OK;
}

fv_status fv_place(fv_engine *engine, fv_graph *graph, fv_device *only) {
    bool again = true;
    for (int round = 0; again; round++) {
        FV_REQUIRE(round <= MOST_ROUNDS, "operators are nested more than %d deep", MOST_ROUNDS);
        again = false;
        FV_TRY(place_round(engine, graph, only, &again));
    }
    place_followers(engine, graph, only);
    return FV_OK;
}
