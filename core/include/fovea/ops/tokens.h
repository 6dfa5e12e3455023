/* Attributes of the layers of language models that carry a state or take subgraphs, and of their losses.
 * Names and meanings are ONNX's, and fv_apply() makes the nodes. */
#ifndef FOVEA_OPS_TOKENS_H
#define FOVEA_OPS_TOKENS_H

#include <fovea/graph.h>

FV_BEGIN_DECLS

typedef struct fv_tensor_scatter_attrs {
    size_t struct_size;
    int64_t axis;
    int64_t mode; /* 1 for circular */
} fv_tensor_scatter_attrs;
#define fv_tensor_scatter_defaults .axis = -2,

typedef struct fv_causal_conv_attrs {
    size_t struct_size;
    int64_t activation; /* 1 for SiLU */
} fv_causal_conv_attrs;
#define fv_causal_conv_defaults

enum { FV_UPDATE_LINEAR, FV_UPDATE_GATED, FV_UPDATE_DELTA, FV_UPDATE_GATED_DELTA };

typedef struct fv_linear_attention_attrs {
    size_t struct_size;
    int64_t q_num_heads, kv_num_heads, update_rule, chunk_size;
    float scale; /* 0: one over the root of the head's size */
    uint32_t reserved;
} fv_linear_attention_attrs;
#define fv_linear_attention_defaults .update_rule = FV_UPDATE_GATED_DELTA, .chunk_size = 64,

typedef struct fv_flex_attention_attrs {
    size_t struct_size;
    const fv_graph *score_mod, *prob_mod;
    int64_t softmax_precision;
    float scale; /* 0: one over the root of the head's size */
    uint32_t reserved;
} fv_flex_attention_attrs;
#define fv_flex_attention_defaults

enum { FV_LOSS_MEAN, FV_LOSS_SUM, FV_LOSS_EACH };

/* NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss. */
typedef struct fv_loss_attrs {
    size_t struct_size;
    int64_t reduction, ignore_index;
} fv_loss_attrs;
#define fv_loss_defaults .ignore_index = FV_ABSENT,

FV_END_DECLS
#endif
