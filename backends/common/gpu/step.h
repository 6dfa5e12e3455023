/* The functions of every GPU kernel, whose `data` is its gpu_operator. */
#ifndef FOVEA_GPU_STEP_H
#define FOVEA_GPU_STEP_H

#include "gpu.h"

fv_status gpu_step_prepare(fv_call *call);
fv_status gpu_step_record(const fv_call *call);
void gpu_step_release(void *context, void *state);

#endif
