/* The passes of lower_graph(), and what they share. */
#ifndef FOVEA_COMMON_LOWER_PASSES_H
#define FOVEA_COMMON_LOWER_PASSES_H

#include "lower.h"

#include <fovea/fovea.h>

#define fv_fused_conv_defaults
#define fv_fused_gemm_defaults
#define fv_fused_attention_defaults
typedef fused_conv_attrs fv_fused_conv_attrs;
typedef fused_gemm_attrs fv_fused_gemm_attrs;
typedef fused_attention_attrs fv_fused_attention_attrs;

/* Whether the backend has private operators for the node's element type, and none of its tensors is empty. */
bool lower_accepts(const lowering *how, const fv_node *node);

/* Attention, between Transposes. */
fv_status lower_attention(fv_graph *graph, const lowering *how);
/* Convolutions and pools, between Transposes; products; and what must be spelled out for Transposes to pass it. */
fv_status lower_layers(fv_graph *graph, const lowering *how);
/* Merges into each convolution and product what follows it. */
fv_status lower_epilogues(fv_graph *graph, const lowering *how);
/* A rule's builder: a Slice or Gather of some columns of a product becomes a product of its own. */
fv_tensor *lower_selection(fv_graph *graph, const fv_match *match, void *user);
fv_status lower_to_half(fv_graph *graph, const lowering *how);

#endif
