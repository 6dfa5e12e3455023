/* Divides a graph between devices by its data flow, and lowers each part. */
#include "lower/lower.h"
#include "program/engine.h"

/* Rough figures for a transfer, and for a device that states none. */
#define TRANSFER_BYTES_A_SECOND 1e10
#define TRANSFER_LATENCY 5e-5
#define DEFAULT_FLOPS 1e11
#define FLOPS_A_BYTE 6.0

/* ---- Islands ----
 * Connected nodes of one device, with nodes of one other on both sides. A few light ones are not worth the trip. */

typedef struct island {
    struct island *parent;
    fv_device *around;
    bool entered, left, fixed;
    double gain; /* seconds, from running on the device around it */
} island;

static island *island_of(island islands[], const fv_node *node) {
    island *at = &islands[node->id];
    for (; at->parent; at = at->parent)
        if (at->parent->parent) at->parent = at->parent->parent;
    return at;
}

static bool is_computed(const fv_tensor *tensor) { return tensor && !fv_node_has(tensor->node, FV_OP_SOURCE); }

static double seconds_on(const fv_device *device, const fv_node *node) {
    const double flops = device->limits.flops > 0 ? device->limits.flops : DEFAULT_FLOPS;
    return (fv_node_arithmetic(node) + 2 * FLOPS_A_BYTE * (double)fv_tensor_bytes(fv_node_output(node, 0))) / flops;
}

static void add_crossing(island *side, fv_device *other, const fv_device *own, const fv_tensor *tensor) {
    side->fixed |= (side->around && side->around != other) || own->home == other->home;
    side->around = other;
    side->gain +=
        (TRANSFER_LATENCY + (double)fv_tensor_bytes(tensor) / TRANSFER_BYTES_A_SECOND) / (double)tensor->uses.count;
}

static void find_islands(const fv_graph *graph, island islands[]) {
    FV_EACH_NODE (node, graph)
        VECTOR_EACH (link, &node->inputs) {
            if (!is_computed(link->tensor) || link->tensor->node->device != node->device) continue;
            island *own = island_of(islands, node), *other = island_of(islands, link->tensor->node);
            if (own != other) own->parent = other;
        }
    FV_EACH_NODE (node, graph)
        VECTOR_EACH (link, &node->inputs) {
            const fv_node *maker = is_computed(link->tensor) ? link->tensor->node : node;
            if (maker->device == node->device) continue;
            island_of(islands, node)->entered = island_of(islands, maker)->left = true;
            add_crossing(island_of(islands, node), maker->device, node->device, link->tensor);
            add_crossing(island_of(islands, maker), node->device, maker->device, link->tensor);
        }
}

/* Only from a device's own memory to the host's, so that two neighbours never swap. */
static fv_status move_islands(const fv_graph *graph) {
    island *islands = NULL;
    FV_TRY(fv_new(islands, graph->id_limit));
    find_islands(graph, islands);
    FV_EACH_NODE (node, graph) {
        island *own = island_of(islands, node);
        if (!own->around) continue;
        own->fixed |= node->op->backend || !fv_is_host(own->around->home) || !fv_device_runs(own->around, node);
        own->gain += seconds_on(node->device, node) - seconds_on(own->around, node);
    }
    FV_EACH_NODE (node, graph) {
        const island *own = island_of(islands, node);
        if (own->entered && own->left && !own->fixed && own->gain > 0) node->device = own->around;
    }
    free(islands);
    return FV_OK;
}

/* ---- Layers ----
 * A device that has no room for more weights leaves the rest of the graph to those that are listed after it. */

static uint64_t weights_of(const fv_node *node) {
    uint64_t bytes = 0;
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor && link->tensor->value) bytes += link->tensor->value->bytes;
    return bytes;
}

static size_t position_of(const fv_engine *engine, const fv_device *device) {
    size_t position = 0;
    while (position < engine->listed.count && engine->listed.items[position] != device) position++;
    return position;
}

/* The first from that position on that takes the node; or, if none does, the one that has it. */
static fv_status next_taker(const fv_engine *engine, size_t position, fv_node *node) {
    for (; position < engine->listed.count; position++) {
        const fv_status status = fv_device_takes(engine->listed.items[position], node);
        if (!status) node->device = engine->listed.items[position];
        if (status != FV_ERROR_UNSUPPORTED) return status;
    }
    return FV_OK;
}

static fv_status split_by_layers(const fv_engine *engine, const fv_graph *graph) {
    size_t open = 0; /* the devices before this position are full */
    VECTOR_EACH (device, &engine->listed) (*device)->layer_bytes = 0;
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE) || node->op->backend) continue;
        const uint64_t bytes = weights_of(node);
        while (true) {
            if (position_of(engine, node->device) < open) FV_TRY(next_taker(engine, open, node));
            const fv_device *device = node->device;
            const size_t position = position_of(engine, device);
            const bool full = device->layer_limit && device->layer_bytes + bytes > device->layer_limit;
            if (!full || position < open || position + 1 >= engine->listed.count) break;
            open = position + 1;
        }
        node->device->layer_bytes += bytes;
    }
    return FV_OK;
}

bool fv_relieve_device(fv_engine *engine) {
    fv_device *device = engine->weights.overfull;
    if (!device || position_of(engine, device) + 1 >= engine->listed.count) return false;
    const uint64_t taken = fv_within_limit(device->layer_bytes, device->layer_limit);
    const uint64_t limit = fv_within_limit(taken, device->limits.capacity) / 4 * 3;
    if (!limit) return false;
    device->layer_limit = limit;
    engine->weights.overfull = NULL;
    return true;
}

/* ---- Parts ----
 * The devices take turns. Each node goes to the first turn of its device that comes after all that it reads. */

typedef struct seat {
    size_t turn;
    int64_t position;
    fv_node *node;
} seat;

static int by_turn(const void *left, const void *right) {
    const seat *a = left, *b = right;
    return a->turn != b->turn ? (a->turn > b->turn) - (a->turn < b->turn)
                              : (a->position > b->position) - (a->position < b->position);
}

/* `seats` has room for every id, and ends up with the nodes in order. */
static size_t take_turns(const fv_graph *graph, size_t devices, seat seats[]) {
    size_t count = 0, opening = 0;
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        if (!count) opening = node->device->number;
        size_t turn = opening;
        VECTOR_EACH (link, &node->inputs)
            if (is_computed(link->tensor) && seats[link->tensor->node->id].turn > turn)
                turn = seats[link->tensor->node->id].turn;
        while (turn % devices != node->device->number % devices) turn++;
        seats[node->id] = (seat){turn, (int64_t)count++, node};
    }
    for (int64_t id = 0, kept = 0; id < graph->id_limit; id++)
        if (seats[id].node) seats[kept++] = seats[id];
    qsort(seats, count, sizeof *seats, by_turn);
    return count;
}

static fv_status lower_on(fv_engine *engine, fv_graph *graph, fv_device *device) {
    FV_TRY(fv_lower(device->backend, device->context, graph));
    graph->lowered = true;
    return fv_place(engine, graph, device);
}

static fv_status lower_part(fv_engine *engine, fv_graph *graph, const fv_node_list *nodes) {
    fv_device *device = nodes->items[0]->device;
    fv_extract part = {0};
    fv_status status = fv_extract_nodes(nodes->items, nodes->count, &part);
    if (!status) status = lower_on(engine, part.graph, device);
    const fv_node *last = graph->last;
    if (!status) status = fv_put_back(graph, &part);
    for (fv_node *made = last->next; made; made = made->next)
        made->device = fv_node_has(made, FV_OP_SOURCE) ? NULL : device;
    fv_extract_free(&part);
    return status;
}

static fv_status lower_in_turns(fv_engine *engine, fv_graph *graph, const seat seats[], size_t count) {
    fv_node_list nodes = {0};
    fv_status status = FV_OK;
    for (size_t i = 0; !status && i < count; i++) {
        status = vector_push(&nodes, seats[i].node);
        if (status || (i + 1 < count && seats[i + 1].turn == seats[i].turn)) continue;
        status = lower_part(engine, graph, &nodes);
        nodes.count = 0;
    }
    free(nodes.items);
    graph->lowered = true;
    return status ? status : fv_place(engine, graph, NULL);
}

fv_status fv_lower_parts(fv_engine *engine, fv_graph *graph) {
    seat *seats = NULL;
    FV_TRY(fv_place(engine, graph, NULL));
    if (engine->devices.count == 1) return lower_on(engine, graph, fv_engine_first(engine));
    FV_TRY(split_by_layers(engine, graph));
    FV_TRY(move_islands(graph));
    FV_TRY(fv_new(seats, graph->id_limit));
    const fv_status status = lower_in_turns(engine, graph, seats, take_turns(graph, engine->devices.count, seats));
    free(seats);
    return status;
}
