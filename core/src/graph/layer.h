/* What the builders of layers share. */
#ifndef FOVEA_GRAPH_LAYER_H
#define FOVEA_GRAPH_LAYER_H

#include <fovea/graph.h>

/* A builder: a node on data input `x`, with a producer "NAME.weight" on the next port and, unless `bias` is
 * NULL, "NAME.bias" on the one after, both of x's type. fv_node_set_name() renames them with the node. */
fv_tensor *fv_apply_layer(fv_graph *graph, const char *type, const void *attrs, fv_tensor *x, const fv_shape *weight,
                          const fv_shape *bias);
/* The shape from which a layer builder sizes its weights. Dynamic extents of graph inputs count as 1 on the first axis
 * and 256 on others. NULL, with the graph's error set, if it is unknown. */
const fv_shape *fv_layer_input_shape(fv_graph *graph, const fv_tensor *x);

#endif
