/* What lowering asks of a fused operator. */
#ifndef FOVEA_OPS_FUSED_FAMILY_H
#define FOVEA_OPS_FUSED_FAMILY_H

#include "ops/spatial/window.h"

#include <fovea/lower.h>
#include <string.h>

#define BYTE_TYPES (FV_TYPE(FV_I8) | FV_TYPE(FV_U8))

/* The `family` of each. */
typedef struct fv_fused_family {
    window_family window; /* if it has one */
    uint64_t fusion;      /* the flag that asks for it */
    size_t epilogue;      /* its offset in the attributes, or 0 */
} fv_fused_family;

/* NULL for any other operator, and for a NULL node. */
static inline const fv_fused_family *fv_fused_family_of(const fv_node *node) {
    return fv_node_has(node, FV_OP_FUSED) ? fv_node_type(node)->family : NULL;
}

/* Of AttentionStep: the block of the keys that it takes. */
typedef struct fv_attention_step_attrs {
    size_t struct_size;
    int64_t begin, end;
} fv_attention_step_attrs;
#define fv_attention_step_defaults

/* Room to edit the attributes of any. Those with a window have it in one place. */
typedef union fv_fused_attrs {
    fv_fused_window_attrs window;
    fv_fused_integer_attrs integer;
    fv_fused_gemm_attrs gemm;
    fv_fused_integer_add_attrs add;
} fv_fused_attrs;
_Static_assert(offsetof(fv_fused_window_attrs, window) == offsetof(fv_fused_integer_attrs, window), "one place");

static inline fv_fused_attrs fv_fused_attrs_of(const fv_node *node) {
    fv_fused_attrs attrs;
    memcpy(&attrs, fv_node_attrs(node), *(const size_t *)fv_node_attrs(node));
    return attrs;
}

/* Within `attrs`, which are the node's or a copy of them; NULL if it has none. */
static inline fv_epilogue *fv_fused_epilogue(const fv_node *node, const void *attrs) {
    const fv_fused_family *family = fv_fused_family_of(node);
    return family && family->epilogue ? (fv_epilogue *)((const char *)attrs + family->epilogue) : NULL;
}

#endif
