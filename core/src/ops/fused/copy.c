/* The copy with which a sweep carries rows. <fovea/lower.h> says what a kernel for it does. */
#include "ops/ops.h"

OPERATORS(fused_copy, {.name = "fused.Copy",
                       .doc = "The bytes of its input",
                       .inputs = FV_PORTS({"X"}),
                       .outputs = FV_PORTS({"Y"}),
                       .flags = FV_OP_PRIVATE,
                       .infer = fv_infer_like_input});
