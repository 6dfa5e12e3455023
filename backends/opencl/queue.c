/* A queue for each lane, and the tickets by which the core waits for them. */
#include "backend.h"

fv_status opencl_open_lanes(opencl_device *device) {
    for (int lane = 0; lane < GPU_LANES; lane++) {
        const cl_command_queue_properties properties =
            device->gpu.profile && lane == GPU_COMPUTE_LANE ? CL_QUEUE_PROFILING_ENABLE : 0;
        cl_int error = CL_SUCCESS;
        device->queues[lane] = clCreateCommandQueue(device->context, device->listed->id, properties, &error);
        OPENCL_TRY(error, "create a command queue");
    }
    return FV_OK;
}

static void drain(const opencl_device *device) {
    for (int lane = 0; lane < GPU_LANES && device->queues[lane]; lane++) clFinish(device->queues[lane]);
}

/* After a command has failed, OpenCL promises nothing more of its context, so later plans get a new one. */
static fv_status lose(opencl_device *device, cl_int error) {
    device->failure = error;
    drain(device);
    opencl_retire_context(device->listed, device->context);
    return fv_fail(FV_ERROR_DEVICE, "OpenCL could not finish a run: the device was lost (error %d); compile a new plan",
                   error);
}

/* ---- Commands ---- */

static void replace_event(cl_event *held, cl_event event) {
    if (event) clRetainEvent(event);
    if (*held) clReleaseEvent(*held);
    *held = event;
}

fv_status opencl_begin_command(opencl_device *device, gpu_lane lane, gpu_relay *relay, opencl_command *command) {
    if (device->failure) return lose(device, device->failure);
    device->unmarked[lane] = true;
    *command = (opencl_command){.lane = lane, .queue = device->queues[lane], .relay = relay};
    for (int other = 0; other < GPU_LANES; other++)
        if (device->awaited[lane][other]) command->earlier[command->count++] = device->awaited[lane][other];
    if (relay && relay->last_use.event) command->earlier[command->count++] = relay->last_use.event;
    return FV_OK;
}

/* Another queue may wait only for a command that has been flushed. */
fv_status opencl_end_command(opencl_device *device, const opencl_command *command) {
    for (int other = 0; other < GPU_LANES; other++) replace_event(&device->awaited[command->lane][other], NULL);
    replace_event(&device->latest[command->lane], command->own);
    if (command->relay) {
        cl_event last_use = command->relay->last_use.event;
        replace_event(&last_use, command->own);
        command->relay->last_use.event = last_use;
    }
    clReleaseEvent(command->own);
    return command->relay ? opencl_check(clFlush(command->queue), "submit work") : FV_OK;
}

fv_status opencl_follow(gpu_device *gpu, gpu_lane lane, gpu_lane other) {
    opencl_device *device = (opencl_device *)gpu;
    replace_event(&device->awaited[lane][other], device->latest[other]);
    return opencl_check(clFlush(device->queues[other]), "submit work");
}

#define EVENTS(command) (command).count, (command).count ? (command).earlier : NULL, &(command).own

fv_status opencl_transfer(gpu_device *gpu, const gpu_transfer *transfer) {
    const fv_memory *memory = &transfer->memory;
    opencl_command command;
    FV_TRY(opencl_begin_command((opencl_device *)gpu, transfer->lane, transfer->relay, &command));
    if (transfer->upload)
        OPENCL_TRY(clEnqueueWriteBuffer(command.queue, memory->buffer, CL_FALSE, memory->offset, memory->size,
                                        transfer->host, EVENTS(command)),
                   "copy to the device");
    else
        OPENCL_TRY(clEnqueueReadBuffer(command.queue, memory->buffer, CL_FALSE, memory->offset, memory->size,
                                       transfer->host, EVENTS(command)),
                   "copy from the device");
    return opencl_end_command((opencl_device *)gpu, &command);
}

fv_status opencl_copy(gpu_device *gpu, const fv_memory *target, const fv_memory *source, gpu_relay *relay) {
    opencl_command command;
    FV_TRY(opencl_begin_command((opencl_device *)gpu, GPU_COMPUTE_LANE, relay, &command));
    OPENCL_TRY(clEnqueueCopyBuffer(command.queue, source->buffer, target->buffer, source->offset, target->offset,
                                   source->size, EVENTS(command)),
               "copy within the device");
    return opencl_end_command((opencl_device *)gpu, &command);
}

/* ---- Tickets ---- */

static fv_status finish(opencl_device *device, uint64_t ticket) {
    cl_int error = device->failure;
    while (device->finished < ticket) {
        cl_event *events = device->marks[++device->finished % MOST_MARKS];
        for (int lane = 0; lane < GPU_LANES; lane++) {
            if (!events[lane]) continue;
            if (error == CL_SUCCESS) error = clWaitForEvents(1, &events[lane]);
            clReleaseEvent(events[lane]);
            events[lane] = NULL;
        }
    }
    if (device->finished == device->issued) device->gpu.running = false;
    return error == CL_SUCCESS ? FV_OK : lose(device, error);
}

static cl_int mark_lane(opencl_device *device, int lane, cl_event *mark) {
    cl_event event = NULL;
    const cl_int error = clEnqueueMarkerWithWaitList(device->queues[lane], 0, NULL, &event);
    if (error != CL_SUCCESS) return error;
    *mark = event;
    device->unmarked[lane] = false;
    return clFlush(device->queues[lane]);
}

fv_status opencl_mark(void *context, uint64_t *ticket) {
    opencl_device *device = context;
    if (device->issued - device->finished == MOST_MARKS) FV_TRY(finish(device, device->finished + 1));
    *ticket = ++device->issued;
    cl_int error = CL_SUCCESS;
    for (int lane = 0; lane < GPU_LANES && error == CL_SUCCESS; lane++)
        if (device->unmarked[lane]) error = mark_lane(device, lane, &device->marks[*ticket % MOST_MARKS][lane]);
    if (error != CL_SUCCESS) drain(device); /* no wait will follow, and the host's memory may then be freed */
    return opencl_check(error, "submit work");
}

/* The read queues behind any later kernels, so that it never races with them. */
static fv_status take_fault(opencl_device *device) {
    cl_command_queue queue = device->queues[GPU_COMPUTE_LANE];
    cl_mem fault = device->gpu.fault.buffer;
    const cl_int none = 0;
    cl_int code = 0;
    OPENCL_TRY(clEnqueueReadBuffer(queue, fault, CL_TRUE, 0, sizeof code, &code, 0, NULL, NULL),
               "copy from the device");
    device->suspect = 0;
    if (code == 0) return FV_OK;
    OPENCL_TRY(clEnqueueWriteBuffer(queue, fault, CL_TRUE, 0, sizeof none, &none, 0, NULL, NULL), "copy to the device");
    return gpu_fault(code);
}

fv_status opencl_wait(void *context, uint64_t ticket) {
    opencl_device *device = context;
    FV_TRY(finish(device, ticket));
    return device->suspect && device->suspect <= ticket ? take_fault(device) : FV_OK;
}

void opencl_close_lanes(opencl_device *device) {
    drain(device);
    for (int lane = 0; lane < GPU_LANES && device->queues[lane]; lane++) {
        for (int i = 0; i < MOST_MARKS; i++)
            if (device->marks[i][lane]) clReleaseEvent(device->marks[i][lane]);
        for (int other = 0; other < GPU_LANES; other++) replace_event(&device->awaited[lane][other], NULL);
        replace_event(&device->latest[lane], NULL);
        clReleaseCommandQueue(device->queues[lane]);
    }
    for (int i = 0; i < GPU_RELAYS; i++)
        if (device->gpu.relays[i].last_use.event) clReleaseEvent(device->gpu.relays[i].last_use.event);
}
