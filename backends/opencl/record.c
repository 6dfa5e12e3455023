/* A recording holds a kernel object for each launch, with its arguments set, so that a replay only enqueues. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

/* The kernel's last argument; see prelude.cl. */
typedef struct kernel_arguments {
    cl_ulong offsets[GPU_BUFFERS];
    char params[GPU_PARAMS_BYTES];
} kernel_arguments;

typedef struct recorded_launch {
    cl_kernel kernel;
    size_t global[3], local[3];
    size_t step;
    cl_event event; /* of the last replay, when profiling */
} recorded_launch;

typedef struct opencl_recording {
    recorded_launch *launches;
    size_t count, capacity;
    size_t steps;
    bool may_fault;
} opencl_recording;

static fv_status make_room(opencl_recording *recording) {
    if (recording->count < recording->capacity) return FV_OK;
    const size_t capacity = 2 * recording->capacity + 16;
    recorded_launch *launches = reallocarray(recording->launches, capacity, sizeof *launches);
    if (!launches) return fv_out_of_memory();
    recording->launches = launches;
    recording->capacity = capacity;
    return FV_OK;
}

static fv_status set_arguments(cl_kernel kernel, const gpu_launch *launch) {
    kernel_arguments arguments;
    memcpy(arguments.params, launch->params, sizeof arguments.params);
    for (cl_uint slot = 0; slot < GPU_BUFFERS; slot++) {
        cl_mem buffer = launch->buffers[slot].buffer;
        arguments.offsets[slot] = launch->buffers[slot].offset;
        OPENCL_TRY(clSetKernelArg(kernel, slot, sizeof(cl_mem), &buffer), "bind a buffer");
    }
    return opencl_check(clSetKernelArg(kernel, GPU_BUFFERS, sizeof arguments, &arguments), "set kernel parameters");
}

fv_status opencl_launch(gpu_device *gpu, void *recording, const gpu_launch *launch) {
    opencl_recording *self = recording;
    FV_TRY(make_room(self));
    cl_int error = CL_SUCCESS;
    cl_kernel kernel = clCreateKernel(launch->pipeline, "run", &error);
    OPENCL_TRY(error, "create a kernel");

    for (int slot = 0; slot < GPU_BUFFERS; slot++) self->may_fault |= launch->buffers[slot].buffer == gpu->fault.buffer;
    recorded_launch *recorded = &self->launches[self->count++];
    *recorded = (recorded_launch){.kernel = kernel, .step = self->steps};
    OPENCL_TRY(clGetKernelWorkGroupInfo(kernel, ((opencl_device *)gpu)->listed->id, CL_KERNEL_COMPILE_WORK_GROUP_SIZE,
                                        sizeof recorded->local, recorded->local, NULL),
               "read a kernel's workgroup size");
    for (int axis = 0; axis < 3; axis++) recorded->global[axis] = launch->grid[axis] * recorded->local[axis];
    return set_arguments(kernel, launch);
}

void opencl_discard(void *context, void *recording) {
    (void)context;
    opencl_recording *self = recording;
    for (size_t i = 0; i < self->count; i++) {
        if (self->launches[i].event) clReleaseEvent(self->launches[i].event);
        clReleaseKernel(self->launches[i].kernel);
    }
    free(self->launches);
    free(self);
}

fv_status opencl_record(void *context, fv_call *const calls[], size_t count, void **recording) {
    opencl_recording *self = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    fv_status status = FV_OK;
    for (; self->steps < count && status == FV_OK; self->steps++) status = fv_call_record(calls[self->steps], self);
    if (status != FV_OK) opencl_discard(context, self);
    *recording = status == FV_OK ? self : NULL;
    return status;
}

fv_status opencl_replay(void *context, void *recording) {
    opencl_device *device = context;
    opencl_recording *self = recording;
    cl_command_queue queue = NULL;
    FV_TRY(opencl_take_queue(device, GPU_COMPUTE_LANE, &queue));
    device->gpu.running = true;
    if (self->may_fault) device->suspect = device->issued + 1;
    for (recorded_launch *launch = self->launches; launch < self->launches + self->count; launch++) {
        if (launch->event) clReleaseEvent(launch->event);
        launch->event = NULL;
        OPENCL_TRY(clEnqueueNDRangeKernel(queue, launch->kernel, 3, NULL, launch->global, launch->local, 0, NULL,
                                          device->gpu.profile ? &launch->event : NULL),
                   "launch a kernel");
    }
    return FV_OK;
}

static fv_status read_clock(cl_event event, cl_profiling_info moment, cl_ulong *nanoseconds) {
    return opencl_check(clGetEventProfilingInfo(event, moment, sizeof *nanoseconds, nanoseconds, NULL),
                        "read a kernel's time");
}

fv_status opencl_timings(void *context, void *recording, double milliseconds[]) {
    (void)context;
    const opencl_recording *self = recording;
    memset(milliseconds, 0, self->steps * sizeof *milliseconds);
    for (size_t i = 0; i < self->count; i++) {
        cl_ulong start = 0;
        cl_ulong end = 0;
        FV_TRY(read_clock(self->launches[i].event, CL_PROFILING_COMMAND_START, &start));
        FV_TRY(read_clock(self->launches[i].event, CL_PROFILING_COMMAND_END, &end));
        milliseconds[self->launches[i].step] += (double)(end - start) * 1e-6;
    }
    return FV_OK;
}
