/* The passes of lowering, and what they share. */
#ifndef FOVEA_LOWER_PASSES_H
#define FOVEA_LOWER_PASSES_H

#include "graph/internal.h"
#include "lower.h"
#include "ops/fused/family.h"

#include <fovea/fovea.h>

enum { LOWER_INTEGERS = FV_FUSE_INTEGER_CONV | FV_FUSE_INTEGER_GEMM | FV_FUSE_INTEGER_ADD };

typedef struct lowering {
    fv_lowering asked;
    const char *backend; /* whose kernels may be consulted; NULL for none */
} lowering;

static inline bool lower_fuses(const lowering *how, uint64_t fusion) { return how->asked.fusions & fusion; }

/* Whether the backend has fused operators for the node's element type, and none of its tensors is empty. */
bool lower_accepts(const lowering *how, const fv_node *node);
/* Whether it is a product that sums along the image, as attention over channels has. That is a statistic, and no layer.
 */
static inline bool lower_is_long_product(const fv_node *node) {
    return fv_node_has(node, FV_OP_PRODUCT) && node->type->reduction &&
           fv_node_product(node).depth > FV_LONGEST_LOCAL_AXIS && node->type->reduction(node, &(uint32_t){0});
}
bool lower_takes_activation(const lowering *how, const fv_epilogue *epilogue);
/* Whether an operand that broadcasts to `result` varies along no other axis. */
bool lower_varies_along(const fv_tensor *operand, const fv_shape *result, int64_t axis);
/* A builder: the first output of the node's expansion. */
fv_tensor *lower_expansion(fv_graph *graph, const fv_node *node);

/* Whether rules can rewrite the node, or make it, without knowing its extents. */
bool lower_suits_any_size(const fv_node *node);

/* The storage of a fused window's lists. */
typedef struct window_lists {
    int64_t kernel_shape[FV_MAX_RANK], strides[FV_MAX_RANK], dilations[FV_MAX_RANK], pads[2 * FV_MAX_RANK];
    int64_t output_padding[FV_MAX_RANK];
} window_lists;

/* False if the backend does not take such a window. */
bool lower_window(const lowering *how, const fv_node *node, window_lists *lists, fv_fused_window *window);
/* A builder: `x`, which has layout `from`, in layout `to`. */
fv_tensor *lower_to_layout(fv_graph *graph, fv_tensor *x, int64_t from, int64_t to);

/* Fused nodes that are there already take the backend's layout, or are expanded if it does not ask for them. */
fv_status lower_conform(fv_graph *graph, const lowering *how);
/* The 8-bit operators, in place of quantised ones and of float ones between dequantise and quantise. */
fv_status lower_integers(fv_graph *graph, const lowering *how);
/* What is left between those of a dequantise and a quantise, with perhaps a Relu or a Clip, works on the bytes. */
fv_status lower_requantizers(fv_graph *graph, const lowering *how);
/* Attention, between Transposes. */
fv_status lower_attention(fv_graph *graph, const lowering *how);
/* Convolutions and pools, between Transposes; products; and what must be spelled out for Transposes to pass it. */
fv_status lower_layers(fv_graph *graph, const lowering *how);
/* Merges into each convolution and product what follows it. */
fv_status lower_epilogues(fv_graph *graph, const lowering *how);
/* A rule's builder: a Slice or Gather of some columns of a product becomes a product of its own. */
fv_tensor *lower_selection(fv_graph *graph, const fv_match *match, void *how);
/* Whether a product's weights are to be read as they are stored, and so must not be scaled or cut; and doing that. */
bool lower_keeps_narrow(const lowering *how, const fv_tensor *weights);
fv_status lower_narrow_weights(fv_graph *graph, const lowering *how);
/* Lets convolutions read the inputs of a Concat. */
fv_status lower_joins(fv_graph *graph, const lowering *how);

/* ---- Half precision ---- */

/* Whether a number, or the largest of a constant, is too far from 1 for float16 to serve what is made from it. */
bool lower_is_tiny(double value);
/* A tiny term that varies by channel is a bias, and no epsilon. */
bool lower_is_extreme(const fv_tensor *constant, bool is_term);
/* Whether that input is float32, and is to be float16 if the node runs so. Weights are left to the backend. */
bool lower_may_narrow(const fv_node *node, int port);
/* Whether the port takes either type in either case, as the mask of attention does. */
bool lower_keeps_type(const fv_node *node, int port);
/* Sets, by id, whether each node can run in float16 without leaving its range. */
fv_status lower_find_narrow_nodes(fv_graph *graph, bool narrows[]);
fv_status lower_to_half(fv_graph *graph, const lowering *how);

#endif
