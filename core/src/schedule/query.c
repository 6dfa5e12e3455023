/* Receptive fields across a whole graph, backward and forward. */
#include "schedule/query.h"

#include <fovea/field.h>

static fv_status check_ends(const fv_tensor *start, const fv_region *region, const fv_tensor *end) {
    FV_REQUIRE(start && end, "a receptive field needs two tensors");
    FV_REQUIRE(start->node->graph && start->node->graph == end->node->graph, "'%s' and '%s' are not in one graph",
               fv_tensor_name(start), fv_tensor_name(end));
    FV_TRY(fv_graph_status(start->node->graph));
    FV_REQUIRE(fv_tensor_shape(start) && fv_tensor_shape(end), "the shape of '%s' is not inferred",
               fv_tensor_name(fv_tensor_shape(start) ? end : start));
    if (fv_region_check(region, &start->shape))
        return fv_fail(FV_ERROR_INVALID, "'%s': %s", fv_tensor_name(start), fv_last_error());
    return FV_OK;
}

typedef fv_status (*propagation)(const fv_node_list *order, fv_region boxes[]);

static fv_status walk(const fv_tensor *start, const fv_region *region, const fv_tensor *end, propagation propagate,
                      fv_region *result) {
    fv_region *boxes = NULL;
    fv_node_list order = {0};
    FV_TRY(fv_new_boxes(start->node->graph, &boxes));
    boxes[start->id] = *region;
    fv_status status = fv_graph_order(start->node->graph, &order);
    fv_effort_begin(start->node->graph, FV_INFERRING);
    status = fv_effort_end(status ? status : propagate(&order, boxes));
    if (!status) *result = fv_region_empty(&boxes[end->id]) ? fv_region_none(&end->shape) : boxes[end->id];
    free(order.items);
    free(boxes);
    return status;
}

/* ---- Through flat axes ----
 * A question between an input and an output is put to a copy of the graph that is unflattened. */

static int find_end(const fv_tensor *tensor, fv_tensor *(*listed)(const fv_graph *graph, int index)) {
    for (int i = 0; listed(tensor->node->graph, i); i++)
        if (listed(tensor->node->graph, i) == tensor) return i;
    return -1;
}

static bool may_have_flat_axes(const fv_graph *graph) {
    bool merges = false;
    FV_EACH_NODE (node, graph) {
        if (!fv_output_shape(node, 0) || (!node->inferred && !fv_node_has(node, FV_OP_SOURCE))) return false;
        merges |= fv_node_has(node, FV_OP_VIEW) && fv_output_shape(node, 0)->rank > 2;
    }
    return merges;
}

fv_status fv_unflatten_ends(const fv_tensor **source, const fv_tensor **target, fv_graph **copy,
                            fv_unflattened *unflattened) {
    const fv_graph *graph = (*source)->node->graph;
    const int input = find_end(*source, fv_graph_input), output = find_end(*target, fv_graph_output);
    if (input < 0 || output < 0 || !may_have_flat_axes(graph)) return FV_OK;
    FV_TRY(fv_graph_clone_unlisted(graph, copy));
    EACH_NODE_BACKWARDS (node, *copy)
        if (node->type->field_of_output && node->type->expand) FV_TRY(fv_node_expand(node));
    FV_TRY(fv_graph_infer(*copy));
    FV_TRY(fv_unflatten(*copy, unflattened));
    if (unflattened->graph) *source = fv_graph_input(unflattened->graph, input);
    if (unflattened->graph) *target = fv_graph_output(unflattened->graph, output);
    return FV_OK;
}

static fv_status query(const fv_tensor *start, const fv_region *region, const fv_tensor *end, propagation propagate,
                       bool from_input, fv_region *result) {
    FV_TRY(check_ends(start, region, end));
    fv_graph *copy = NULL;
    fv_unflattened unflattened = {0};
    fv_status status = fv_unflatten_ends(from_input ? &start : &end, from_input ? &end : &start, &copy, &unflattened);
    if (!status) status = walk(start, region, end, propagate, result);
    fv_unflattened_free(&unflattened);
    fv_graph_destroy(copy);
    return status;
}

/* ---- Backward ---- */

static fv_status backward(const fv_node_list *order, fv_region boxes[]) {
    return fv_propagate_back(order, true, boxes);
}

fv_status fv_walk_back(const fv_tensor *target, const fv_region *region, const fv_tensor *source, fv_region *field) {
    return walk(target, region, source, backward, field);
}

fv_status fv_receptive_field(const fv_tensor *target, const fv_region *region, const fv_tensor *source,
                             fv_region *field) {
    return query(target, region, source, backward, false, field);
}

/* ---- Forward ----
 * Whether a box of an output reads anything changed can only grow with the box, so bisection finds each bound from
 * `field` alone, and no operator needs a second hook. */

typedef struct search {
    const fv_tensor *output;
    const fv_region *boxes;
    fv_region *inputs;
    fv_status status;
} search;

static bool reads_change(search *in, const fv_region *box) {
    const fv_node *node = in->output->node;
    if (!in->status) in->status = fv_spend_on_field(node);
    if (!in->status) in->status = fv_field_of(node, in->output->port, box, true, in->inputs);
    for (int i = 0; !in->status && i < fv_node_input_count(node); i++)
        if (fv_node_input(node, i) && fv_region_overlap(&in->inputs[i], &in->boxes[fv_node_input(node, i)->id]))
            return true;
    return false;
}

/* The length of the longest stretch at one end of an axis of `box` that reads nothing changed. */
static int64_t unchanged_length(search *in, fv_region box, int64_t axis, bool at_end) {
    const fv_span span = box.spans[axis];
    int64_t clean = 0, touched = fv_span_length(span);
    while (touched - clean > 1) {
        const int64_t length = clean + (touched - clean) / 2;
        box.spans[axis] = at_end ? (fv_span){span.end - length, span.end} : (fv_span){span.begin, span.begin + length};
        *(reads_change(in, &box) ? &touched : &clean) = length;
    }
    return clean;
}

static fv_region changed_box(search *in) {
    fv_region box = fv_region_whole(&in->output->shape);
    if (fv_region_empty(&box) || !reads_change(in, &box)) return fv_region_none(NULL);
    for (int64_t axis = 0; axis < box.rank; axis++) {
        box.spans[axis].begin += unchanged_length(in, box, axis, false);
        box.spans[axis].end -= unchanged_length(in, box, axis, true);
    }
    return reads_change(in, &box) ? box : fv_region_none(NULL); /* a stride can step over the change */
}

static fv_status forward_through(const fv_node *node, fv_region boxes[]) {
    search in = {.boxes = boxes};
    bool reached = false;
    VECTOR_EACH (link, &node->inputs) reached |= link->tensor && !fv_region_empty(&boxes[link->tensor->id]);
    if (!reached || !node->inferred) return FV_OK;
    FV_TRY(fv_new(in.inputs, node->inputs.count));
    VECTOR_EACH (output, &node->outputs) {
        in.output = *output;
        if (fv_tensor_shape(*output)) boxes[(*output)->id] = changed_box(&in);
    }
    free(in.inputs);
    return in.status;
}

static fv_status forward(const fv_node_list *order, fv_region boxes[]) {
    VECTOR_EACH (node, order) FV_TRY(forward_through(*node, boxes));
    return FV_OK;
}

fv_status fv_influence(const fv_tensor *source, const fv_region *region, const fv_tensor *target,
                       fv_region *influence) {
    return query(source, region, target, forward, true, influence);
}
