#ifndef FOVEA_GPU_OPS_INTEGER_H
#define FOVEA_GPU_OPS_INTEGER_H

#include "ops/sliding.h"

/* Input 0, which has its channels last, as signed bytes with each group's channels padded to whole vectors. */
fv_status gpu_pack_signal(fv_call *call, int64_t groups, int64_t channels, gpu_buffer *packed);
/* All the dispatches of a fused.IntegerConv that has `fixed_point`. */
fv_status gpu_add_fused_fixed_point(fv_call *call);

#endif
