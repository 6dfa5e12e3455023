#include "graph/field.h"

#include <fovea/field.h>

void fv_whole_inputs(const fv_node *node, fv_region inputs[]) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        const fv_tensor *input = node->inputs.items[i].tensor;
        inputs[i].rank = input ? input->shape.rank : 1;
        for (int64_t axis = 0; axis < inputs[i].rank; axis++)
            inputs[i].spans[axis] = (fv_span){0, input ? input->shape.dims[axis] : 0};
    }
}

void fv_clip_inputs(const fv_node *node, fv_region inputs[]) {
    for (size_t i = 0; i < node->inputs.count; i++) {
        const fv_tensor *input = node->inputs.items[i].tensor;
        if (input)
            fv_region_clip(&inputs[i], &input->shape);
        else if (!fv_region_empty(&inputs[i]))
            inputs[i] = fv_region_none(NULL);
    }
}

fv_status fv_new_boxes(const fv_graph *graph, fv_region **boxes) {
    FV_TRY(fv_new(*boxes, graph->id_limit));
    for (int64_t id = 0; id < graph->id_limit; id++) (*boxes)[id].rank = 1;
    return FV_OK;
}

/* A box of any output as one of the first, which is what hooks take: whole where their extents differ. */
static fv_region on_first_output(const fv_node *node, int output, const fv_region *region) {
    const fv_shape *first = &fv_node_output(node, 0)->shape, *own = &fv_node_output(node, output)->shape;
    fv_region box = fv_region_whole(first);
    for (int64_t axis = 0; first->rank == own->rank && axis < first->rank; axis++)
        if (first->dims[axis] == own->dims[axis]) box.spans[axis] = region->spans[axis];
    return box;
}

static fv_status walk_expansion(const fv_node *node, const fv_expansion *expansion, int output, const fv_region *region,
                                bool clip, fv_region inputs[]) {
    fv_region *boxes = NULL;
    fv_node_list order = {0};
    if (!fv_tensor_shape(expansion->outputs[output])) return FV_OK;
    FV_TRY(fv_new_boxes(expansion->graph, &boxes));
    boxes[expansion->outputs[output]->id] = *region;
    fv_status status = fv_graph_order(expansion->graph, &order);
    if (!status) status = fv_propagate_back(&order, clip, boxes);
    for (int i = 0; !status && i < fv_node_input_count(node); i++)
        if (expansion->inputs[i] && !fv_input_has(node, i, FV_PORT_STATIC)) inputs[i] = boxes[expansion->inputs[i]->id];
    free(order.items);
    free(boxes);
    return status;
}

/* Boxes that are not clipped still leave room for the next hook to add to them. */
static void rein_in(const fv_node *node, fv_region inputs[]) {
    const int64_t farthest = (int64_t)1 << 60;
    for (fv_region *box = inputs; box < inputs + node->inputs.count; box++)
        for (fv_span *span = box->spans; span < box->spans + box->rank; span++)
            *span = (fv_span){fv_min(fv_max(span->begin, -farthest), farthest),
                              fv_min(fv_max(span->end, -farthest), farthest)};
}

fv_status fv_field_of(const fv_node *node, int output, const fv_region *region, bool clip, fv_region inputs[]) {
    const fv_operator_type *type = node->type;
    fv_status status = FV_OK;
    fv_whole_inputs(node, inputs);
    if (type->field) {
        const fv_region box = on_first_output(node, output, region);
        type->field(node, &box, inputs);
    } else if (type->field_of_output) {
        type->field_of_output(node, output, region, inputs);
    } else if (type->expand) {
        fv_expansion expansion = {0};
        status = fv_expansion_create(node, &expansion);
        if (!status) status = walk_expansion(node, &expansion, output, region, clip, inputs);
        fv_expansion_free(&expansion);
    }
    for (int i = 0; i < fv_node_input_count(node); i++)
        if (fv_input_has(node, i, FV_PORT_SHAPE_ONLY)) inputs[i] = fv_region_none(fv_input_shape(node, i));
    (clip ? fv_clip_inputs : rein_in)(node, inputs);
    return status == FV_ERROR_UNSUPPORTED ? FV_OK : status;
}

static fv_status check_inferred(const fv_node *node, int output) {
    FV_REQUIRE(fv_node_output(node, output), "it has no output %d", output);
    FV_TRY(fv_node_check_connected(node));
    FV_REQUIRE((node->inferred || fv_node_has(node, FV_OP_SOURCE)) && fv_output_shape(node, output),
               "its shapes are not inferred");
    return FV_OK;
}

fv_status fv_propagate_back(const fv_node_list *order, bool clip, fv_region boxes[]) {
    VECTOR(fv_region) inputs = {0};
    fv_status status = FV_OK;
    for (size_t position = order->count; !status && position-- > 0;) {
        const fv_node *node = order->items[position];
        for (int port = 0; !status && node->inputs.count && port < fv_node_output_count(node); port++) {
            const fv_region *wanted = &boxes[fv_node_output(node, port)->id];
            if (fv_region_empty(wanted)) continue;
            status = fv_node_blame(node, check_inferred(node, port));
            if (!status) status = vector_reserve(&inputs, node->inputs.count);
            if (!status) status = fv_field_of(node, port, wanted, clip, inputs.items);
            for (int i = 0; !status && i < fv_node_input_count(node); i++)
                if (fv_node_input(node, i)) fv_region_include(&boxes[fv_node_input(node, i)->id], &inputs.items[i]);
        }
    }
    free(inputs.items);
    return status;
}

static fv_status check_query(const fv_node *node, int output, const fv_region *region, int capacity) {
    FV_TRY(check_inferred(node, output));
    FV_REQUIRE(capacity >= fv_node_input_count(node), "it has %d inputs, and there is room for %d boxes",
               fv_node_input_count(node), capacity);
    return fv_region_check(region, fv_output_shape(node, output));
}

fv_status fv_node_field(const fv_node *node, int output, const fv_region *region, int capacity, fv_region inputs[]) {
    FV_REQUIRE(node, "a receptive field needs a node");
    FV_TRY(fv_node_blame(node, check_query(node, output, region, capacity)));
    for (int i = fv_node_input_count(node); i < capacity; i++) inputs[i] = fv_region_none(NULL);
    return fv_field_of(node, output, region, true, inputs);
}
