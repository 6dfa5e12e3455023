/* Lowering as the planner calls it. <fovea/lower.h> says what it makes. Each function takes the open `context`. */
#ifndef FOVEA_LOWER_INTERNAL_H
#define FOVEA_LOWER_INTERNAL_H

#include "graph/internal.h"

#include <fovea/lower.h>

/* Lowers an inferred graph, all of whose nodes run on the backend, as that declares. Inputs and outputs keep their
 * order, types and shapes. The graph ends sorted and inferred, with constants left to be folded. */
fv_status fv_lower(const fv_backend *backend, void *context, fv_graph *graph);

/* Whether the node's expansion is right at any size for which it can be inferred. */
bool fv_expands_for_any_size(const fv_node *node);
/* Whether an inferred node is to be left as it is until its extents are final. */
bool fv_waits_for_size(const fv_node *node);
/* fv_lower() for a graph without such nodes. The backend's own first pass is left out. */
fv_status fv_lower_for_any_size(const fv_backend *backend, void *context, fv_graph *graph);

/* Turns the InstanceNormalization of a Reshape into GroupNormalization, with the factors and terms that follow it. */
fv_status fv_regroup_instances(fv_graph *graph);

/* For the scheduler, whatever the backend: attention over many keys becomes one node, so that its scores are no tensor,
 * or, if the keys and values take more than `most_bytes`, a chain of nodes that each read a block of them. */
fv_status fv_fuse_long_attention(fv_graph *graph, uint64_t most_bytes);

/* Whether the backend asks for 8-bit layers or, declaring nothing, has a kernel for a standard one. */
bool fv_takes_integers(const fv_backend *backend, void *context);
/* Whether its products read weights as they are stored, and whether a node widens such weights for a product. */
bool fv_takes_narrow_weights(const fv_backend *backend, void *context);
bool fv_makes_narrow_weights(const fv_node *node);

/* Nodes are placed one by one, but a backend may take only a group: a Conv with its Relu, or between dequantise and
 * quantise. So before placement this fuses the 8-bit groups, or with `floats` all, in the standard layout and types,
 * which any backend can take over. It leaves the nodes that are `kept`, and clears that mark. */
fv_status fv_fuse_groups(const fv_backend *backend, void *context, bool floats, fv_graph *graph);

#endif
