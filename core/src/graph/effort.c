#include "graph/effort.h"
#include "graph/value.h"

#define MIB 0x1p20

static const struct {
    double base[2];                     /* by task */
    double each_node, each_weight_byte; /* of the graph and its subgraphs */
    double unit;                        /* of the message */
    const char *work, *units;
} rules[FV_COST_COUNT] = {
    [FV_FOLDED_BYTES] = {{256 * MIB, 1024 * MIB}, 256, 32, MIB, "computing the constants", "MiB"},
    [FV_FOLDED_OPERATIONS] = {{2.5e8, 1e9}, 256, 128, 1e6, "computing the constants", "million operations"},
    [FV_STEPS] = {{4e7, 1e8}, 4096, 0, 1e6, "analysing the graph", "million steps"},
};

static _Thread_local struct {
    int depth;
    const fv_graph *unmeasured; /* until a base is spent, which spares most graphs the walk */
    double spent[FV_COST_COUNT], allowed[FV_COST_COUNT];
} effort;

void fv_effort_begin(const fv_graph *graph, fv_job task) {
    if (effort.depth++) return;
    effort.unmeasured = graph;
    for (int cost = 0; cost < FV_COST_COUNT; cost++) {
        effort.spent[cost] = 0;
        effort.allowed[cost] = rules[cost].base[task];
    }
}

fv_status fv_effort_end(fv_status status) {
    effort.depth--;
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as subgraphs are nested */
static void allow_for(const fv_graph *graph) {
    FV_EACH_NODE (node, graph) {
        const fv_blob *value = fv_node_output(node, 0)->value;
        const double bytes = value && !value->computed && fv_node_has(node, FV_OP_PRODUCER) ? (double)value->bytes : 0;
        for (int cost = 0; cost < FV_COST_COUNT; cost++)
            effort.allowed[cost] += rules[cost].each_node + rules[cost].each_weight_byte * bytes;
        allow_for(node->op->body);
        for (size_t i = 0; i < node->type->attr_count; i++)
            if (node->type->attrs[i].type == FV_VALUE_GRAPH)
                allow_for(fv_value_load(&node->type->attrs[i], node->op->attrs).graph);
    }
}

fv_status fv_effort_spend(fv_work cost, double amount) {
    effort.spent[cost] += amount;
    if (!effort.depth || effort.spent[cost] <= effort.allowed[cost]) return FV_OK;
    allow_for(effort.unmeasured);
    effort.unmeasured = NULL;
    if (effort.spent[cost] <= effort.allowed[cost]) return FV_OK;
    return fv_fail(FV_ERROR_INVALID, "%s takes more than the limit for this model, %.0f %s", rules[cost].work,
                   effort.allowed[cost] / rules[cost].unit, rules[cost].units);
}
