/* What the fused operators of <fovea/lower.h> share. Lowering makes them from nodes that were valid, so they check only
 * what keeps their hooks and kernels within bounds. */
#ifndef FOVEA_OPS_FUSED_H
#define FOVEA_OPS_FUSED_H

#include "family.h"
#include "ops/math/common.h"

/* A row for a field of a struct within the attributes. */
#define INNER_ROW(attrs, inner, field, ...)                                                                            \
    {                                                                                                                  \
        .name = #field, .offset = offsetof(attrs, inner.field), .type = FV_VALUE_TYPE_OF(((attrs *)0)->inner.field),   \
        __VA_ARGS__                                                                                                    \
    }
#define EPILOGUE_ROWS(attrs)                                                                                           \
    INNER_ROW(attrs, epilogue, activation, .max = FV_ACTIVATION_KINDS - 1), INNER_ROW(attrs, epilogue, alpha, ),       \
        INNER_ROW(attrs, epilogue, beta, ), INNER_ROW(attrs, epilogue, residual_last, .max = 1)
#define RESULT_ROWS(attrs) FV_ATTR(attrs, dtype, ), FV_ATTR(attrs, low, ), FV_ATTR(attrs, high, )

#define OMISSIBLE (FV_PORT_PARAMETER | FV_PORT_OPTIONAL)
#define LAYER_PORTS                                                                                                    \
    {"X", 0, FV_FLOAT_TYPES}, {"W", FV_PORT_PARAMETER}, {"B", OMISSIBLE},                                              \
        {"residual", FV_PORT_OPTIONAL | FV_PORT_LIKE_FIRST}, {                                                         \
        "slope", OMISSIBLE                                                                                             \
    }
#define FAMILY_OF(...)                                                                                                 \
    .family = &(const fv_fused_family) { __VA_ARGS__ }
#define EPILOGUE_IN(kind) .epilogue = offsetof(fv_##kind##_attrs, epilogue)
#define FUSED(title, traits, ...)                                                                                      \
    { .name = (title), .outputs = FV_PORTS({"Y"}), .flags = FV_OP_PRIVATE | FV_OP_FUSED | (traits), __VA_ARGS__ }

extern const fv_port fv_fused_integer_ports[];

/* In `infer`, for a result whose channels are on `axis`: checks the ports that follow the weights, and sets it. */
fv_status fv_fused_set_result(fv_node *node, fv_dtype dtype, const fv_shape *shape, int64_t axis);
fv_status fv_fused_set_integer_result(fv_node *node, const fv_shape *shape, int64_t axis);

/* Builders for expansions. The first applies the bias, the residual and the activation to a sum. */
fv_tensor *fv_fused_finish(fv_graph *graph, fv_tensor *sum, int64_t axis, const fv_epilogue *epilogue,
                           fv_tensor *const inputs[]);
fv_tensor *fv_fused_clamp(fv_graph *graph, fv_tensor *bytes, int64_t low, int64_t high);
/* A fused.IntegerConv by standard operators, on inputs with channels first. */
fv_tensor *fv_fused_integer_conv(fv_graph *graph, const fv_fused_integer_attrs *attrs, fv_tensor *inputs[]);
/* Fills in the zero points that are omitted. */
void fv_fused_add_zeros(fv_graph *graph, const fv_fused_integer_attrs *attrs, fv_tensor *inputs[]);
/* Copies the `count` first of an expansion's inputs, with NULL for those that the node lacks. */
void fv_fused_inputs(const fv_node *node, fv_tensor *const inputs[], int count, fv_tensor *all[]);

#endif
