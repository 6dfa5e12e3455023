/* What gpu_register() hands to the core. */
#ifndef FOVEA_GPU_INTERNAL_H
#define FOVEA_GPU_INTERNAL_H

#include "gpu.h"

/* ---- oversize.c: a part of `rewrite` ---- */

fv_status gpu_split_oversize(void *device, fv_graph *graph);

/* ---- step.c: the functions of every kernel, whose `data` is its gpu_operator ---- */

fv_status gpu_step_prepare(fv_call *call);
fv_status gpu_step_record(const fv_call *call);
void gpu_step_release(void *context, void *state);

/* ---- transfer.c ---- */

fv_status gpu_upload(void *context, const fv_memory *target, const void *source);
fv_status gpu_download(void *context, const fv_memory *source, void *target);
fv_status gpu_copy_memory(void *context, const fv_memory *target, const fv_memory *source);
void gpu_release_relays(gpu_device *device);

#endif
