#ifndef FOVEA_RECIPES_SEQUENCES_H
#define FOVEA_RECIPES_SEQUENCES_H

#include <fovea/graph.h>

/* Replaces the operators on sequences whose items can be told without running by operators on those items, which can be
 * fused and tiled. It ties an inferred graph to its input shapes. Sets `changed` if it did anything. */
fv_status fv_resolve_sequences(fv_graph *graph, bool *changed);

#endif
