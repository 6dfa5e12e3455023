/* Inference over a whole graph, and the folding of what turns out constant. */
#include "graph/effort.h"
#include "plan/engine.h"

#include <fovea/recipes.h>

/* A constant is left to the run if it is over this size and this many times larger than what it is made from. */
enum { SMALL_CONSTANT = 1 << 20, MOST_GROWTH = 4 };

/* So is a node with this much arithmetic, and this much for each byte that it touches: tuned kernels do that better. */
enum { LITTLE_ARITHMETIC = 1 << 24, MOST_INTENSITY = 32 };

static bool is_laborious(const fv_node *node) {
    const double arithmetic = node->type->arithmetic ? fv_node_arithmetic(node) : 0;
    if (arithmetic <= LITTLE_ARITHMETIC) return false;
    double bytes = (double)fv_tensor_bytes(fv_node_output(node, 0));
    VECTOR_EACH (link, &node->inputs) bytes += link->tensor ? (double)fv_tensor_bytes(link->tensor) : 0;
    return arithmetic > MOST_INTENSITY * bytes;
}

static bool is_constant(const fv_node *node, bool with_shapes) {
    if (fv_node_has(node, FV_OP_SOURCE)) return fv_node_output(node, 0)->value;
    if (!node->inferred || !node->inputs.count || fv_node_has(node, FV_OP_DYNAMIC)) return false;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        if (input && !input->constant && !(with_shapes && fv_input_has(node, i, FV_PORT_SHAPE_ONLY))) return false;
    }
    if (is_laborious(node)) return false;
    const fv_kernel *kernel = NULL;
    if (fv_node_has(node, FV_OP_VIEW) || !fv_select_kernel("reference", node, &kernel)) return true;
    /* Private operators and those of plugins may expand to what has no reference kernel. */
    fv_expansion expansion = {0};
    bool constant = !fv_expansion_create(node, &expansion);
    for (int i = 0; constant && i < fv_node_output_count(node); i++)
        constant = !expansion.outputs[i] || expansion.outputs[i]->constant;
    fv_expansion_free(&expansion);
    return constant;
}

static bool awaits_rewrite(const fv_engine *engine, const fv_node *node) {
    const fv_backend *backend = engine ? fv_engine_first(engine)->backend : NULL;
    return backend && backend->folds_late && !node->graph->rewritten && backend->folds_late(node);
}

static void mark(const fv_node *node, bool constant) {
    VECTOR_EACH (output, &node->outputs) (*output)->constant = constant;
}

static fv_status infer_node(fv_engine *engine, fv_node *node) {
    if (node->inferred) return FV_OK;
    FV_TRY(fv_node_resolve(node));
    FV_TRY(fv_node_blame(node, fv_node_check_connected(node)));
    for (int i = 0; i < fv_node_input_count(node); i++) {
        fv_tensor *input = fv_node_input(node, i);
        if (input && input->constant && fv_input_has(node, i, FV_PORT_STATIC)) FV_TRY(fv_evaluate(engine, input));
    }
    return fv_node_infer(node);
}

/* A constant's expansion must see the values of its inputs, so they are computed first. */
static fv_status ready_expansion(fv_engine *engine, const fv_node *node) {
    if (!node->type->expand || fv_kernel_at("reference", node->type->name, 0)) return FV_OK;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && !fv_node_input(node, i)->constant && !fv_input_has(node, i, FV_PORT_SHAPE_ONLY))
            return FV_OK;
    VECTOR_EACH (link, &node->inputs)
        if (link->tensor && link->tensor->constant) FV_TRY(fv_evaluate(engine, link->tensor));
    return FV_OK;
}

static fv_status infer_and_mark(fv_engine *engine, fv_graph *graph, bool *any_to_fold) {
    FV_TRY(fv_graph_sort(graph));
    FV_EACH_NODE (node, graph) {
        FV_TRY(infer_node(engine, node));
        FV_TRY(ready_expansion(engine, node));
        mark(node, is_constant(node, true) && !awaits_rewrite(engine, node));
        FV_TRY(fv_effort_spend(FV_STEPS, 0)); /* an expansion may have failed for that reason alone */
        *any_to_fold |= fv_node_output(node, 0)->constant && !fv_node_has(node, FV_OP_SOURCE);
    }
    return FV_OK;
}

fv_status fv_infer(fv_engine *engine, fv_graph *graph) {
    fv_effort_begin(graph, FV_INFERRING);
    return fv_effort_end(infer_and_mark(engine, graph, &(bool){false}));
}

fv_status fv_graph_infer(fv_graph *graph) { return fv_infer(NULL, graph); }

/* Whether something that runs reads the constant, on a port with any of `flags`, or on any port if they are 0. */
static bool read_by_run(const fv_tensor *tensor, uint32_t flags) {
    VECTOR_EACH (use, &tensor->uses)
        if (!fv_node_output(use->node, 0)->constant && (!flags || fv_input_has(use->node, use->port, flags)))
            return true;
    return !flags && tensor->output_uses;
}

/* A mask or a grid as large as the image is better made tile by tile. */
static fv_status unmark_swollen(const fv_graph *graph) {
    double *made_from = NULL;
    FV_TRY(fv_new(made_from, graph->id_limit));
    FV_EACH_NODE (node, graph) {
        if (fv_node_is_producer(node)) made_from[node->id] = (double)fv_tensor_bytes(fv_node_output(node, 0));
        VECTOR_EACH (link, &node->inputs)
            if (link->tensor && link->tensor->constant) made_from[node->id] += made_from[link->tensor->node->id];
    }
    for (const fv_node *node = graph->last; node; node = node->previous) {
        const fv_tensor *output = fv_node_output(node, 0);
        if (!output->constant || output->value || !read_by_run(output, 0)) continue;
        const size_t bytes = fv_tensor_bytes(output);
        if (bytes > SMALL_CONSTANT && (double)bytes > MOST_GROWTH * made_from[node->id] &&
            !read_by_run(output, FV_PORT_STATIC | FV_PORT_PARAMETER))
            mark(node, false);
    }
    free(made_from);
    return FV_OK;
}

static fv_status replace_by_producer(fv_engine *engine, fv_tensor *tensor) {
    fv_graph *graph = tensor->node->graph;
    FV_TRY(fv_evaluate(engine, tensor));
    fv_tensor *producer = fv_stand_in(graph, tensor);
    FV_TRY(fv_graph_status(graph));
    producer->constant = true;
    return fv_tensor_replace(tensor, producer);
}

static fv_status fold(fv_engine *engine, fv_graph *graph, bool with_shapes) {
    bool any_to_fold = false;
    FV_TRY(fv_remove_dead_nodes(graph));
    FV_TRY(infer_and_mark(engine, graph, &any_to_fold));
    if (!any_to_fold) return FV_OK;
    if (!with_shapes)
        FV_EACH_NODE (node, graph) mark(node, fv_node_output(node, 0)->constant && is_constant(node, false));
    FV_TRY(unmark_swollen(graph));
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        VECTOR_EACH (output, &node->outputs)
            if ((*output)->constant && read_by_run(*output, 0)) FV_TRY(replace_by_producer(engine, *output));
    }
    return fv_remove_dead_nodes(graph);
}

fv_status fv_fold(fv_engine *engine, fv_graph *graph, bool with_shapes) {
    fv_effort_begin(graph, FV_PLANNING);
    return fv_effort_end(fold(engine, graph, with_shapes));
}

fv_status fv_fold_constants(fv_graph *graph) { return fv_fold(NULL, graph, false); }
fv_status fv_fold_shapes(fv_graph *graph) { return fv_fold(NULL, graph, true); }
