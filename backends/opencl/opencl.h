/* The OpenCL backend's runtime. Its operators and kernel bodies are those of backends/common/gpu. */
#ifndef FOVEA_OPENCL_H
#define FOVEA_OPENCL_H

#include "gpu.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

/* FV_OK, or a failure that says what could not be done: "cannot ACTION: ...". */
fv_status opencl_check(cl_int error, const char *action);

/* ---- Devices, which all plans share ---- */

typedef struct opencl_device {
    cl_device_id id;
    cl_device_type type;
    int rank; /* lower is better */
    char name[256];
} opencl_device;

fv_status opencl_device_count(int *count);
const char *opencl_device_name(int index);
/* The device and its context, which is made on first use and lasts as long as the process. */
fv_status opencl_device_open(int index, const opencl_device **device, cl_context *context);
/* An integer property of at most 64 bits; 0 if the device has none. */
uint64_t opencl_device_number(cl_device_id device, cl_device_info property);
bool opencl_device_extension(cl_device_id device, const char *name);

/* ---- Queues ----
 * Uploads, kernels and downloads each have a queue, so that they overlap. One waits for another only where the
 * memory that they touch demands it. */

typedef enum opencl_lane { LANE_UPLOAD, LANE_COMPUTE, LANE_DOWNLOAD, LANE_COUNT } opencl_lane;

enum { MOST_PENDING = 64, MOST_MARKS = 16 };

typedef struct opencl_access {
    fv_memory memory;
    bool written;
} opencl_access;

/* Queued work and the memory that it touches: a transfer's own `access`, or a recording's borrowed `accesses`. */
typedef struct opencl_work {
    opencl_lane lane;
    opencl_access access;
    const opencl_access *accesses;
    size_t count;
    uint64_t ticket;
} opencl_work;

typedef struct opencl_queues {
    cl_command_queue lanes[LANE_COUNT];
    bool unmarked[LANE_COUNT];
    opencl_work pending[MOST_PENDING];
    size_t pending_count;
    cl_event marks[MOST_MARKS][LANE_COUNT]; /* of the tickets in (finished, issued], modulo their number */
    uint64_t issued, finished;
    uint64_t suspect; /* the last ticket whose work may set the fault */
} opencl_queues;

/* ---- One plan's context ---- */

typedef struct opencl_context {
    gpu_device gpu;
    const opencl_device *device;
    cl_context context;
    opencl_queues queues;
    bool profile;
    struct opencl_pinned *pinned;
} opencl_context;

fv_status opencl_queues_open(opencl_context *context);
void opencl_queues_close(opencl_context *context);
/* Call before enqueuing the work on its lane: makes the lane wait for whatever conflicts with it. */
fv_status opencl_order(opencl_queues *queues, opencl_work work);
fv_status opencl_mark(void *context, uint64_t *ticket);
fv_status opencl_wait(void *context, uint64_t ticket);

fv_status opencl_allocate(void *context, uint64_t bytes, void **buffer);
void opencl_deallocate(void *context, void *buffer);
fv_status opencl_upload(void *context, const fv_memory *target, const void *source);
fv_status opencl_download(void *context, const fv_memory *source, void *target);
fv_status opencl_copy(void *context, const fv_memory *target, const fv_memory *source);
fv_status opencl_allocate_pinned(void *context, uint64_t bytes, void **data);
void opencl_deallocate_pinned(void *context, void *data);

/* A pipeline is a cl_program. */
fv_status opencl_build(gpu_device *gpu, const gpu_program *program, void **pipeline);
void opencl_destroy_program(gpu_device *gpu, void *pipeline);

fv_status opencl_launch(gpu_device *gpu, void *recording, const gpu_launch *launch);
fv_status opencl_record(void *context, fv_call *const calls[], size_t count, void **recording);
fv_status opencl_replay(void *context, void *recording);
void opencl_discard(void *context, void *recording);
fv_status opencl_timings(void *context, void *recording, double milliseconds[]);

/* ---- Embedded by the build ---- */

typedef struct opencl_source {
    const char *name, *text;
} opencl_source;

extern const char opencl_prelude[];
/* Ends with a NULL name. */
extern const opencl_source opencl_sources[];

#endif
