/* A recording is its list of launches. They share their pipelines' kernel objects, so a replay sets the arguments. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

/* The kernel's last argument; see prelude.cl. */
typedef struct kernel_arguments {
    cl_ulong offsets[GPU_COMMON_BUFFERS];
    char params[GPU_PARAMS_BYTES];
} kernel_arguments;

typedef struct opencl_recording {
    gpu_sequence sequence;
    cl_event *events; /* of each launch in the last replay, when profiling */
} opencl_recording;

static void release_events(const opencl_recording *recording) {
    for (size_t i = 0; recording->events && i < recording->sequence.count; i++) {
        if (recording->events[i]) clReleaseEvent(recording->events[i]);
        recording->events[i] = NULL;
    }
}

void opencl_discard(void *context, void *recording) {
    (void)context;
    opencl_recording *self = recording;
    release_events(self);
    free(self->events);
    free(self->sequence.launches);
    free(self);
}

fv_status opencl_record(gpu_device *gpu, const gpu_sequence *sequence, void **recording) {
    opencl_recording *self = calloc(1, sizeof *self);
    if (!self) return fv_out_of_memory();
    self->sequence = *sequence;
    gpu_launch *launches = self->sequence.launches = calloc(sequence->count + 1, sizeof *launches);
    for (size_t i = 0; launches && i < sequence->count; i++) launches[i] = sequence->launches[i];
    if (gpu->profile) self->events = calloc(sequence->count + 1, sizeof(cl_event));
    const fv_status status = launches && (self->events || !gpu->profile) ? FV_OK : fv_out_of_memory();
    if (status != FV_OK) opencl_discard(gpu, self);
    *recording = status == FV_OK ? self : NULL;
    return status;
}

/* Only the first launch of a replay waits for anything. */
static fv_status enqueue(const opencl_command *command, bool first, const gpu_launch *launch, cl_event *event) {
    const cl_uint waits = first ? command->count : 0;
    cl_kernel kernel = gpu_pipeline_handle(launch->pipeline);
    kernel_arguments arguments;
    memcpy(arguments.params, launch->params, sizeof arguments.params);
    for (cl_uint slot = 0; slot < GPU_COMMON_BUFFERS; slot++) {
        cl_mem buffer = launch->buffers[slot].buffer;
        arguments.offsets[slot] = launch->buffers[slot].offset;
        OPENCL_TRY(clSetKernelArg(kernel, slot, sizeof(cl_mem), &buffer), "bind a buffer");
    }
    OPENCL_TRY(clSetKernelArg(kernel, GPU_COMMON_BUFFERS, sizeof arguments, &arguments), "set kernel parameters");
    const size_t local[] = {(size_t)gpu_pipeline_threads(launch->pipeline), 1, 1};
    const size_t global[] = {launch->grid[0] * local[0], launch->grid[1], launch->grid[2]};
    return opencl_check(clEnqueueNDRangeKernel(command->queue, kernel, 3, NULL, global, local, waits,
                                               waits ? command->earlier : NULL, event),
                        "launch a kernel");
}

fv_status opencl_replay(void *context, void *recording) {
    opencl_device *device = context;
    const opencl_recording *self = recording;
    const size_t count = self->sequence.count;
    opencl_command command;
    FV_TRY(opencl_begin_command(device, GPU_COMPUTE_LANE, NULL, &command));
    device->gpu.running = true;
    if (self->sequence.may_fault) device->suspect = device->issued + 1;
    release_events(self);
    if (!count) return FV_OK;
    for (size_t i = 0; i + 1 < count; i++)
        FV_TRY(enqueue(&command, !i, &self->sequence.launches[i], self->events ? &self->events[i] : NULL));
    FV_TRY(enqueue(&command, count == 1, &self->sequence.launches[count - 1], &command.own));
    if (self->events) clRetainEvent(self->events[count - 1] = command.own);
    return opencl_end_command(device, &command);
}

static fv_status read_clock(cl_event event, cl_profiling_info moment, cl_ulong *nanoseconds) {
    return opencl_check(clGetEventProfilingInfo(event, moment, sizeof *nanoseconds, nanoseconds, NULL),
                        "read a kernel's time");
}

fv_status opencl_timings(void *context, void *recording, double milliseconds[]) {
    (void)context;
    const opencl_recording *self = recording;
    memset(milliseconds, 0, self->sequence.steps * sizeof *milliseconds);
    for (size_t i = 0; i < self->sequence.count; i++) {
        cl_ulong start = 0;
        cl_ulong end = 0;
        FV_TRY(read_clock(self->events[i], CL_PROFILING_COMMAND_START, &start));
        FV_TRY(read_clock(self->events[i], CL_PROFILING_COMMAND_END, &end));
        milliseconds[self->sequence.launches[i].step] += (double)(end - start) * 1e-6;
    }
    return FV_OK;
}
