/* The receptive field of one node, for callers that have checked their arguments. */
#ifndef FOVEA_NODE_FIELD_H
#define FOVEA_NODE_FIELD_H

#include "graph/effort.h"
#include "tensor/region.h"

/* Every connected input whole, and the others empty: what hooks start from. */
void fv_whole_inputs(const fv_node *node, fv_region inputs[]);
void fv_clip_inputs(const fv_node *node, fv_region inputs[]);

/* With `clip`, boxes lie within the inputs. Without, they go on past the ends, as if the tensors did. */
fv_status fv_field_of(const fv_node *node, int output, const fv_region *region, bool clip, fv_region inputs[]);

/* Given the boxes wanted of some tensors, by id, adds those that they depend on. All others start empty. */
fv_status fv_propagate_back(const fv_node_list *order, bool clip, fv_region boxes[]);
/* An empty box for each tensor of the graph. */
fv_status fv_new_boxes(const fv_graph *graph, fv_region **boxes);

/* What one fv_field_of() counts for, in a question that asks many. */
static inline fv_status fv_spend_on_field(const fv_node *node) {
    return fv_effort_spend(FV_STEPS, (double)node->inputs.count + (double)node->outputs.count / 8);
}

#endif
