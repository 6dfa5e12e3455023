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

fv_status opencl_take_queue(opencl_device *device, gpu_lane lane, cl_command_queue *queue) {
    if (device->failure) return lose(device, device->failure);
    device->unmarked[lane] = true;
    *queue = device->queues[lane];
    return FV_OK;
}

/* ---- Transfers and copies ---- */

/* The event lists of a command that may use a relay. */
typedef struct ordering {
    cl_uint count;
    cl_event earlier, own;
} ordering;

static ordering order_after(const gpu_relay *relay) {
    cl_event earlier = relay ? relay->last_use.event : NULL;
    return (ordering){earlier != NULL, earlier};
}

#define EVENTS(order, relay) (order).count, (order).count ? &(order).earlier : NULL, (relay) ? &(order).own : NULL

/* Another queue may wait only for a command that has been flushed. */
static fv_status pass_relay(gpu_relay *relay, const ordering *order, cl_command_queue queue) {
    if (!relay) return FV_OK;
    if (order->earlier) clReleaseEvent(order->earlier);
    relay->last_use.event = order->own;
    return opencl_check(clFlush(queue), "submit work");
}

fv_status opencl_transfer(gpu_device *gpu, const gpu_transfer *transfer) {
    const fv_memory *memory = &transfer->memory;
    ordering order = order_after(transfer->relay);
    cl_command_queue queue = NULL;
    FV_TRY(opencl_take_queue((opencl_device *)gpu, transfer->lane, &queue));
    if (transfer->upload)
        OPENCL_TRY(clEnqueueWriteBuffer(queue, memory->buffer, CL_FALSE, memory->offset, memory->size, transfer->host,
                                        EVENTS(order, transfer->relay)),
                   "copy to the device");
    else
        OPENCL_TRY(clEnqueueReadBuffer(queue, memory->buffer, CL_FALSE, memory->offset, memory->size, transfer->host,
                                       EVENTS(order, transfer->relay)),
                   "copy from the device");
    return pass_relay(transfer->relay, &order, queue);
}

fv_status opencl_copy(gpu_device *gpu, const fv_memory *target, const fv_memory *source, gpu_relay *relay) {
    ordering order = order_after(relay);
    cl_command_queue queue = NULL;
    FV_TRY(opencl_take_queue((opencl_device *)gpu, GPU_COMPUTE_LANE, &queue));
    OPENCL_TRY(clEnqueueCopyBuffer(queue, source->buffer, target->buffer, source->offset, target->offset, source->size,
                                   EVENTS(order, relay)),
               "copy within the device");
    return pass_relay(relay, &order, queue);
}

fv_status opencl_follow(gpu_device *gpu, gpu_lane lane, gpu_lane other) {
    cl_command_queue queue = NULL, leader = NULL;
    cl_event mark = NULL;
    FV_TRY(opencl_take_queue((opencl_device *)gpu, lane, &queue));
    FV_TRY(opencl_take_queue((opencl_device *)gpu, other, &leader));
    OPENCL_TRY(clEnqueueMarkerWithWaitList(leader, 0, NULL, &mark), "submit work");
    cl_int error = clFlush(leader);
    if (error == CL_SUCCESS) error = clEnqueueMarkerWithWaitList(queue, 1, &mark, NULL);
    clReleaseEvent(mark);
    return opencl_check(error, "submit work");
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
        clReleaseCommandQueue(device->queues[lane]);
    }
    for (int i = 0; i < GPU_RELAYS; i++)
        if (device->gpu.relays[i].last_use.event) clReleaseEvent(device->gpu.relays[i].last_use.event);
}
