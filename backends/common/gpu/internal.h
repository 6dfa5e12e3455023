/* What gpu_register() hands to the core. */
#ifndef FOVEA_GPU_INTERNAL_H
#define FOVEA_GPU_INTERNAL_H

#include "gpu.h"

/* ---- rewrite/layers.c and oversize.c: before lowering ---- */

fv_status gpu_simplify_layers(fv_graph *graph);
fv_status gpu_split_oversize(void *device, fv_graph *graph);

/* ---- rewrite/statistics.c, products.c, formulas.c and parts.c: after it ---- */

static inline bool gpu_is_cast(const fv_node *node, fv_dtype from, fv_dtype to) {
    return fv_node_has(node, FV_OP_CAST) && fv_input_dtype(node, 0) == from && fv_output_dtype(node, 0) == to;
}

fv_status gpu_shorten_statistics(fv_graph *graph);
fv_status gpu_improve_products(const gpu_device *device, fv_graph *graph);
fv_status gpu_join_formulas(fv_graph *graph);
fv_status gpu_place_parts(fv_graph *graph);

/* ---- step.c: the functions of every kernel, whose `data` is its gpu_operator ---- */

fv_status gpu_step_prepare(fv_call *call);
fv_status gpu_step_record(const fv_call *call);
void gpu_step_release(void *context, void *state);

/* ---- sequence.c: for a kernel's `run` ---- */

/* A launch with the dispatch's grid and parameters, and with `memories` in its slots. */
gpu_launch gpu_launch_of(const gpu_dispatch *dispatch, const fv_memory memories[GPU_BUFFERS]);
/* Appends a launch, of which all but the pipeline, the step and the time is filled in. */
fv_status gpu_append_launch(gpu_device *device, gpu_sequence *sequence, const gpu_program *program, int64_t work,
                            const gpu_launch *launch);
/* The hook of fv_backend. */
fv_status gpu_record(void *context, fv_call *const calls[], size_t count, void **recording);
/* The whole kernel of fused.Copy, which reads nothing of its node. */
fv_status gpu_record_copy(const fv_call *call);

/* ---- pipelines.c ---- */

/* The device's one entry for that program, which may not be built yet. */
fv_status gpu_find_pipeline(gpu_device *device, const gpu_program *program, struct gpu_pipeline **pipeline);
fv_status gpu_build_pipelines(gpu_device *device, const gpu_sequence *sequence);
void gpu_release_pipelines(gpu_device *device);

/* ---- transfer.c ---- */

void gpu_lend_threads(void *context, int64_t count, gpu_task *task, const void *user);
fv_status gpu_upload(void *context, const fv_memory *target, const void *source);
fv_status gpu_download(void *context, const fv_memory *source, void *target);
fv_status gpu_upload_early(void *context, const fv_memory *target, const void *source);
fv_status gpu_download_late(void *context, const fv_memory *source, void *target);
fv_status gpu_replay(void *context, void *recording);
fv_status gpu_copy_memory(void *context, const fv_memory *target, const fv_memory *source);
/* Returns how much of the budget the relays may take. */
uint64_t gpu_size_relays(gpu_device *device, const fv_device_request *request);
void gpu_release_relays(gpu_device *device);

#endif
