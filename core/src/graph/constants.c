#include "graph/constants.h"

#include "graph/call.h"
#include "graph/effort.h"
#include "registrar/registrar.h"

/* A node is left to the run's tuned kernels if it has this much arithmetic, and this much for each byte it touches. */
enum { LITTLE_ARITHMETIC = 1 << 24, MOST_INTENSITY = 32 };

static bool is_laborious(const fv_node *node) {
    const double arithmetic = node->type->arithmetic ? fv_node_arithmetic(node) : 0;
    if (arithmetic <= LITTLE_ARITHMETIC) return false;
    double bytes = (double)fv_tensor_bytes(fv_node_output(node, 0));
    VECTOR_EACH (link, &node->inputs) bytes += link->tensor ? (double)fv_tensor_bytes(link->tensor) : 0;
    return arithmetic > MOST_INTENSITY * bytes;
}

/* What they point to would not last. */
static bool makes_pointers(const fv_node *node) {
    VECTOR_EACH (output, &node->outputs)
        if (fv_is_indirect((*output)->dtype)) return true;
    return false;
}

bool fv_node_is_constant(const fv_node *node, bool with_shapes) {
    if (fv_node_has(node, FV_OP_SOURCE)) return fv_node_output(node, 0)->value;
    if (!node->inferred || !node->inputs.count || fv_node_has(node, FV_OP_DYNAMIC)) return false;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        if (input && !input->constant && !(with_shapes && fv_input_has(node, i, FV_PORT_SHAPE_ONLY))) return false;
    }
    if (is_laborious(node) || (makes_pointers(node) && !fv_node_has(node, FV_OP_VIEW))) return false;
    const fv_kernel *kernel = NULL;
    if (fv_node_has(node, FV_OP_VIEW) || !fv_select_kernel(fv_backend_with(FV_BACKEND_REFERENCE), node, &kernel))
        return true;
    /* Private operators and those of plugins may expand to what has no reference kernel. */
    fv_expansion expansion = {0};
    bool constant = !fv_expansion_create(node, &expansion);
    for (int i = 0; constant && i < fv_node_output_count(node); i++)
        constant = !expansion.outputs[i] || expansion.outputs[i]->constant;
    fv_expansion_free(&expansion);
    return constant;
}

static bool is_deferred(const fv_folding *folding, const fv_node *node) {
    return folding && folding->defers && !fv_node_has(node, FV_OP_SOURCE) && folding->defers(folding->user, node);
}

void fv_node_mark(const fv_node *node, bool constant) {
    VECTOR_EACH (output, &node->outputs) (*output)->constant = constant;
}

static fv_status infer_node(fv_folding *folding, fv_node *node) {
    if (node->inferred) return FV_OK;
    FV_TRY(fv_node_resolve(node));
    FV_TRY(fv_node_blame(node, fv_node_check_connected(node)));
    for (int i = 0; i < fv_node_input_count(node); i++) {
        fv_tensor *input = fv_node_input(node, i);
        if (input && input->constant && fv_input_has(node, i, FV_PORT_STATIC)) FV_TRY(fv_evaluate(folding, input));
    }
    return fv_node_infer(node);
}

/* A constant's expansion must see the values of its inputs, so they are computed first. */
static fv_status ready_expansion(fv_folding *folding, const fv_node *node) {
    if (!node->type->expand) return FV_OK;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && !fv_node_input(node, i)->constant && !fv_input_has(node, i, FV_PORT_SHAPE_ONLY))
            return FV_OK;
    if (fv_kernel_at(fv_backend_with(FV_BACKEND_REFERENCE), node->type->name, 0)) return FV_OK;
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor && link->tensor->constant) FV_TRY(fv_evaluate(folding, link->tensor));
    return FV_OK;
}

static fv_status infer_and_mark(fv_folding *folding, fv_graph *graph) {
    FV_TRY(fv_graph_sort(graph));
    FV_EACH_NODE (node, graph) {
        FV_TRY(infer_node(folding, node));
        FV_TRY(ready_expansion(folding, node));
        fv_node_mark(node, fv_node_is_constant(node, true) && !is_deferred(folding, node));
        FV_TRY(fv_effort_spend(FV_STEPS, 0)); /* an expansion may have failed for that reason alone */
    }
    return FV_OK;
}

fv_status fv_infer(fv_folding *folding, fv_graph *graph) {
    fv_effort_begin(graph, FV_INFERRING);
    return fv_effort_end(infer_and_mark(folding, graph));
}

fv_status fv_graph_infer(fv_graph *graph) { return fv_infer(NULL, graph); }
