#include "folding/fold.h"
#include "graph/effort.h"

#include <fovea/recipes.h>
#include <math.h>

/* A constant is left to the run if it is over this size and this many times larger than what it is made from. */
enum { SMALL_CONSTANT = 1 << 20, MOST_GROWTH = 4 };

/* Where sizes vary, so is a part of a table of this size, such as the embeddings of a sentence's positions. Copying it
 * in each run is quicker than finding fresh memory for it once. */
enum { SMALL_PART = 1 << 14 };

/* A Cast of this few elements takes no more room in a file folded than it does as a node. */
enum { FEW_ELEMENTS = 64, MOST_STEPS_BACK = 64 };

static int64_t elements(const fv_tensor *tensor) {
    return fv_tensor_shape(tensor) ? fv_shape_count(&tensor->shape) : 0;
}

static const fv_tensor *largest_input(const fv_node *node) {
    const fv_tensor *largest = NULL;
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (!fv_input_has(node, i, FV_PORT_SHAPE_ONLY) && elements(fv_node_input(node, i)) > elements(largest))
            largest = fv_node_input(node, i);
    return largest;
}

bool fv_is_stored_narrower(const fv_tensor *constant) {
    if (constant->node->graph->unlisted) return false;
    const fv_tensor *at = constant;
    for (int i = 0; at && i < MOST_STEPS_BACK; i++, at = largest_input(at->node)) {
        if (fv_node_has(at->node, FV_OP_DEQUANTIZES)) return FV_TYPE(constant->dtype) & FV_FLOAT_TYPES;
        const bool widened = fv_dtype_size(fv_input_dtype(at->node, 0)) < fv_dtype_size(constant->dtype);
        if (fv_node_has(at->node, FV_OP_CAST) && widened && elements(at) > FEW_ELEMENTS) return true;
    }
    return false;
}

/* Whether something that runs reads the constant, on a port with any of `flags`, or on any port if they are 0. */
static bool read_by_run(const fv_tensor *tensor, uint32_t flags) {
    VECTOR_EACH (use, &tensor->uses)
        if (!fv_node_output(use->node, 0)->constant && (!flags || fv_input_has(use->node, use->port, flags)))
            return true;
    return !flags && tensor->output_uses;
}

/* Of the constants behind a node. Its inputs often share theirs, so only a join adds them up. */
static double source_bytes(const fv_node *node, const double made_from[]) {
    double bytes = fv_node_has(node, FV_OP_PRODUCER) ? (double)fv_tensor_bytes(fv_node_output(node, 0)) : 0;
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_tensor *input = fv_node_input(node, i);
        if (!input || !input->constant || fv_input_has(node, i, FV_PORT_SHAPE_ONLY | FV_PORT_STATIC)) continue;
        const double own = made_from[input->node->id];
        bytes = fv_node_has(node, FV_OP_JOIN) ? bytes + own : fmax(bytes, own);
    }
    return bytes;
}

/* A mask or a grid as large as the image is better made tile by tile, and weights are better saved narrow. */
static fv_status unmark_swollen(const fv_graph *graph, bool sizes_vary) {
    double *made_from = NULL;
    FV_TRY(fv_new(made_from, graph->id_limit));
    FV_EACH_NODE (node, graph) made_from[node->id] = source_bytes(node, made_from);
    for (fv_node *node = graph->last; node; node = node->previous) {
        const fv_tensor *output = fv_node_output(node, 0);
        VECTOR_EACH (each, &node->outputs)
            if ((*each)->constant && read_by_run(*each, 0) && fv_is_stored_narrower(*each)) fv_node_mark(node, false);
        if (!output->constant || output->value || !read_by_run(output, 0)) continue;
        const size_t bytes = fv_tensor_bytes(output);
        const bool grown = bytes > SMALL_CONSTANT && (double)bytes > MOST_GROWTH * made_from[node->id];
        const bool picked = sizes_vary && bytes > SMALL_PART && fv_node_has(node, FV_OP_SELECTION) &&
                            fv_node_has(fv_node_input(node, 0)->node, FV_OP_PRODUCER);
        node->swollen = (grown || picked) && !read_by_run(output, FV_PORT_STATIC | FV_PORT_PARAMETER);
        if (node->swollen) fv_node_mark(node, false);
    }
    free(made_from);
    return FV_OK;
}

static fv_status replace_by_producer(fv_folding *folding, fv_tensor *tensor) {
    fv_graph *graph = tensor->node->graph;
    FV_TRY(fv_evaluate(folding, tensor));
    fv_tensor *producer = fv_stand_in(graph, tensor);
    FV_TRY(fv_graph_status(graph));
    producer->constant = true;
    return fv_tensor_replace(tensor, producer);
}

fv_status fv_fold_swollen(fv_folding *folding, const fv_node *node) {
    VECTOR_EACH (output, &node->outputs)
        if (fv_tensor_is_used(*output)) FV_TRY(replace_by_producer(folding, *output));
    return FV_OK;
}

static fv_status fold(fv_folding *folding, fv_graph *graph, bool with_shapes) {
    bool any_to_fold = false;
    FV_TRY(fv_remove_dead_nodes(graph));
    FV_TRY(fv_infer(folding, graph));
    FV_EACH_NODE (node, graph) {
        any_to_fold |= fv_node_output(node, 0)->constant && !fv_node_has(node, FV_OP_SOURCE);
        node->swollen = false;
    }
    if (!any_to_fold) return FV_OK;
    if (!with_shapes)
        FV_EACH_NODE (node, graph)
            fv_node_mark(node, fv_node_output(node, 0)->constant && fv_node_is_constant(node, false));
    FV_TRY(unmark_swollen(graph, folding && folding->sizes_vary));
    FV_EACH_NODE (node, graph) {
        if (fv_node_has(node, FV_OP_SOURCE)) continue;
        VECTOR_EACH (output, &node->outputs)
            if ((*output)->constant && read_by_run(*output, 0)) FV_TRY(replace_by_producer(folding, *output));
    }
    return fv_remove_dead_nodes(graph);
}

fv_status fv_fold(fv_folding *folding, fv_graph *graph, bool with_shapes) {
    fv_effort_begin(graph, FV_PLANNING);
    return fv_effort_end(fold(folding, graph, with_shapes));
}

fv_status fv_fold_constants(fv_graph *graph) { return fv_fold(NULL, graph, false); }
fv_status fv_fold_shapes(fv_graph *graph) { return fv_fold(NULL, graph, true); }
