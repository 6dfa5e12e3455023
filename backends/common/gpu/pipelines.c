/* A device's pipelines: one for each distinct program, built in parallel when a recording first needs them. */
#include "internal.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct gpu_pipeline {
    gpu_program program;
    void *handle; /* NULL until it is built */
    bool queued;
    UT_hash_handle hh;
} gpu_pipeline;

void *gpu_pipeline_handle(const gpu_pipeline *pipeline) { return pipeline->handle; }

int32_t gpu_pipeline_threads(const gpu_pipeline *pipeline) { return pipeline->program.threads; }

fv_status gpu_find_pipeline(gpu_device *device, const gpu_program *program, gpu_pipeline **pipeline) {
    gpu_pipeline *found = NULL;
    HASH_FIND(hh, device->pipelines, program, sizeof *program, found);
    if (!found) {
        found = calloc(1, sizeof *found);
        if (!found) return fv_out_of_memory();
        found->program = *program;
        HASH_ADD(hh, device->pipelines, program, sizeof *program, found);
    }
    *pipeline = found;
    if (found->hh.tbl) return FV_OK;
    free(found);
    return fv_out_of_memory();
}

/* Each thread has a last error of its own, so the first to fail hands over its message. */
typedef struct failure {
    _Atomic fv_status status;
    char message[4096];
} failure;

typedef struct build_queue {
    gpu_device *device;
    gpu_pipeline **pipelines;
    failure *first;
} build_queue;

static void build_one(const void *context, int64_t index, int worker) {
    (void)worker;
    const build_queue *queue = context;
    gpu_pipeline *pipeline = queue->pipelines[index];
    const fv_status status = queue->device->driver->build(queue->device, &pipeline->program, &pipeline->handle);
    fv_status none = FV_OK;
    pipeline->queued = false;
    if (status != FV_OK && atomic_compare_exchange_strong(&queue->first->status, &none, status))
        (void)snprintf(queue->first->message, sizeof queue->first->message, "%s", fv_last_error());
}

fv_status gpu_build_pipelines(gpu_device *device, const gpu_sequence *sequence) {
    failure first = {FV_OK};
    const build_queue queue = {device, calloc(sequence->count + 1, sizeof(gpu_pipeline *)), &first};
    int64_t count = 0;
    if (!queue.pipelines) return fv_out_of_memory();
    for (size_t i = 0; i < sequence->count; i++) {
        gpu_pipeline *pipeline = sequence->launches[i].pipeline;
        if (pipeline->handle || pipeline->queued) continue;
        pipeline->queued = true;
        queue.pipelines[count++] = pipeline;
    }
    gpu_run_on_host(device, count, build_one, &queue);
    free(queue.pipelines);
    return first.status == FV_OK ? FV_OK : fv_fail(first.status, "%s", first.message);
}

void gpu_release_pipelines(gpu_device *device) {
    gpu_pipeline *pipeline = device->pipelines;
    HASH_CLEAR(hh, device->pipelines);
    while (pipeline) {
        gpu_pipeline *next = pipeline->hh.next;
        if (pipeline->handle) device->driver->destroy_pipeline(device, pipeline->handle);
        free(pipeline);
        pipeline = next;
    }
}
