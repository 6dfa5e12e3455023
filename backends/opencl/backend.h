/* The OpenCL runtime under the shared GPU operators. Each plan has queues of its own, in a context that all share. */
#ifndef FOVEA_OPENCL_BACKEND_H
#define FOVEA_OPENCL_BACKEND_H

#include "gpu.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>

GPU_DECLARE_HOOKS(opencl);

/* ---- platforms.c ---- */

/* Turns an error into a status, with a message that completes "could not ...". */
fv_status opencl_check(cl_int error, const char *action);
#define OPENCL_TRY(call, action) FV_TRY(opencl_check((call), (action)))

typedef struct opencl_listed {
    cl_platform_id platform;
    cl_device_id id;
    cl_device_type type;
    char name[256];
    bool has_half, has_int64;
    int nvidia_capability; /* 90 for 9.0; 0 on other devices */
} opencl_listed;

/* `index` is below what opencl_device_count() gave. */
const opencl_listed *opencl_listed_device(int index);
/* An integer property of at most 64 bits; 0 if the device has none. */
uint64_t opencl_number(cl_device_id id, cl_device_info property);
/* A new reference to the device's context, which is slow to make and therefore kept. */
fv_status opencl_share_context(const opencl_listed *device, cl_context *context);
/* Makes sure that the context is not shared again. */
void opencl_retire_context(const opencl_listed *device, cl_context context);

/* ---- The device ---- */

enum { MOST_MARKS = 16 };

typedef struct opencl_device {
    gpu_device gpu;
    const opencl_listed *listed;
    cl_context context;
    struct opencl_pinned *pinned;

    cl_command_queue queues[GPU_LANES];
    bool unmarked[GPU_LANES];
    cl_event latest[GPU_LANES];             /* of the last command of each lane */
    cl_event awaited[GPU_LANES][GPU_LANES]; /* by the next, of each other lane; or NULL */
    cl_event marks[MOST_MARKS][GPU_LANES];  /* of the tickets in (finished, issued], modulo their number */
    uint64_t issued, finished;
    uint64_t suspect; /* the last ticket whose work may set the fault */
    cl_int failure;   /* of a wait, after which no work is taken */
} opencl_device;

/* ---- queue.c ---- */

fv_status opencl_open_lanes(opencl_device *device);
void opencl_close_lanes(opencl_device *device);

/* One or more commands on a lane, which the next ticket will cover. */
typedef struct opencl_command {
    gpu_lane lane;
    cl_command_queue queue;
    gpu_relay *relay; /* or NULL */
    cl_uint count;
    cl_event earlier[GPU_LANES + 1]; /* for the first to wait for */
    cl_event own;                    /* for the last to set */
} opencl_command;

/* The second follows unless the commands fail. */
fv_status opencl_begin_command(opencl_device *device, gpu_lane lane, gpu_relay *relay, opencl_command *command);
fv_status opencl_end_command(opencl_device *device, const opencl_command *command);

/* ---- pipeline.c; a pipeline is a cl_kernel ---- */

/* The sources that the build embeds; the list ends with a NULL name. */
typedef struct opencl_source {
    const char *name, *text;
} opencl_source;
extern const opencl_source opencl_sources[];
extern const char opencl_prelude[];

#endif
