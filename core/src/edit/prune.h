/* Destroying what an edit leaves unread. */
#ifndef FOVEA_EDIT_PRUNE_H
#define FOVEA_EDIT_PRUNE_H

#include <fovea/graph.h>

bool node_is_read(const fv_node *node);
/* Destroys the node if nothing reads it, and then likewise the nodes before it. Graph inputs stay. */
fv_status prune_from(fv_node *node);
/* Destroys the nodes that were added after `mark` and that nothing reads. */
void prune_added(fv_graph *graph, const fv_node *mark);

#endif
