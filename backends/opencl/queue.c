/* Three queues that behave as one in order, and the tickets by which the core waits for them. */
#include "opencl.h"

fv_status opencl_queues_open(opencl_context *context) {
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        const cl_command_queue_properties properties =
            context->profile && lane == LANE_COMPUTE ? CL_QUEUE_PROFILING_ENABLE : 0;
        cl_int error = CL_SUCCESS;
        context->queues.lanes[lane] = clCreateCommandQueue(context->context, context->device->id, properties, &error);
        FV_TRY(opencl_check(error, "create a command queue"));
    }
    return FV_OK;
}

/* ---- Order ---- */

static bool conflicts_with(const opencl_access *access, const opencl_work *work) {
    const opencl_access *others = work->accesses ? work->accesses : &work->access;
    const fv_memory *a = &access->memory;
    for (size_t i = 0; i < (work->accesses ? work->count : 1); i++) {
        const fv_memory *b = &others[i].memory;
        if ((access->written || others[i].written) && a->buffer == b->buffer && a->offset < b->offset + b->size &&
            b->offset < a->offset + a->size)
            return true;
    }
    return false;
}

/* Of two works on different lanes, at least one is a transfer. */
static bool conflict(const opencl_work *a, const opencl_work *b) {
    return a->accesses ? conflicts_with(&b->access, a) : conflicts_with(&a->access, b);
}

/* What `follower` gets from now on waits for what `leader` has so far. */
static fv_status follow(cl_command_queue follower, cl_command_queue leader) {
    cl_event done = NULL;
    FV_TRY(opencl_check(clEnqueueMarkerWithWaitList(leader, 0, NULL, &done), "order two queues"));
    cl_int error = clFlush(leader);
    if (error == CL_SUCCESS) error = clEnqueueBarrierWithWaitList(follower, 1, &done, NULL);
    clReleaseEvent(done);
    return opencl_check(error, "order two queues");
}

static fv_status join_lanes(opencl_queues *queues) {
    for (int lane = 0; lane < LANE_COUNT; lane++)
        for (int other = 0; other < LANE_COUNT; other++)
            if (other != lane) FV_TRY(follow(queues->lanes[lane], queues->lanes[other]));
    queues->pending_count = 0;
    return FV_OK;
}

fv_status opencl_order(opencl_queues *queues, opencl_work work) {
    if (queues->pending_count == MOST_PENDING) FV_TRY(join_lanes(queues));
    bool followed[LANE_COUNT] = {false};
    followed[work.lane] = true;
    for (size_t i = 0; i < queues->pending_count; i++) {
        const opencl_work *earlier = &queues->pending[i];
        if (followed[earlier->lane] || !conflict(&work, earlier)) continue;
        FV_TRY(follow(queues->lanes[work.lane], queues->lanes[earlier->lane]));
        followed[earlier->lane] = true;
    }
    work.ticket = queues->issued + 1;
    queues->pending[queues->pending_count++] = work;
    queues->unmarked[work.lane] = true;
    return FV_OK;
}

/* ---- Tickets ---- */

static fv_status finish(opencl_queues *queues, uint64_t ticket) {
    cl_int error = CL_SUCCESS;
    while (queues->finished < ticket) {
        cl_event *events = queues->marks[++queues->finished % MOST_MARKS];
        for (int lane = 0; lane < LANE_COUNT; lane++) {
            if (!events[lane]) continue;
            const cl_int outcome = clWaitForEvents(1, &events[lane]);
            if (error == CL_SUCCESS) error = outcome;
            clReleaseEvent(events[lane]);
            events[lane] = NULL;
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < queues->pending_count; i++)
        if (queues->pending[i].ticket > ticket) queues->pending[kept++] = queues->pending[i];
    queues->pending_count = kept;
    return opencl_check(error, "finish the device's work");
}

fv_status opencl_mark(void *context, uint64_t *ticket) {
    opencl_queues *queues = &((opencl_context *)context)->queues;
    if (queues->issued - queues->finished == MOST_MARKS) FV_TRY(finish(queues, queues->finished + 1));
    *ticket = ++queues->issued;
    for (int lane = 0; lane < LANE_COUNT; lane++) {
        if (!queues->unmarked[lane]) continue;
        queues->unmarked[lane] = false;
        cl_event *event = &queues->marks[*ticket % MOST_MARKS][lane];
        FV_TRY(opencl_check(clEnqueueMarkerWithWaitList(queues->lanes[lane], 0, NULL, event), "submit work"));
        FV_TRY(opencl_check(clFlush(queues->lanes[lane]), "submit work"));
    }
    return FV_OK;
}

/* The read queues behind any later kernels, so that it never races with them. */
static fv_status take_fault(opencl_context *context) {
    cl_command_queue queue = context->queues.lanes[LANE_COMPUTE];
    cl_mem fault = context->gpu.fault.buffer;
    const cl_int none = 0;
    cl_int code = 0;
    context->queues.suspect = 0;
    FV_TRY(opencl_check(clEnqueueReadBuffer(queue, fault, CL_TRUE, 0, sizeof code, &code, 0, NULL, NULL),
                        "copy from the device"));
    if (code == 0) return FV_OK;
    FV_TRY(opencl_check(clEnqueueWriteBuffer(queue, fault, CL_TRUE, 0, sizeof none, &none, 0, NULL, NULL),
                        "copy to the device"));
    return gpu_fault(code);
}

fv_status opencl_wait(void *context, uint64_t ticket) {
    opencl_queues *queues = &((opencl_context *)context)->queues;
    FV_TRY(finish(queues, ticket));
    return queues->suspect && queues->suspect <= ticket ? take_fault(context) : FV_OK;
}

void opencl_queues_close(opencl_context *context) {
    opencl_queues *queues = &context->queues;
    (void)finish(queues, queues->issued);
    for (int lane = 0; lane < LANE_COUNT && queues->lanes[lane]; lane++) {
        clFinish(queues->lanes[lane]);
        clReleaseCommandQueue(queues->lanes[lane]);
    }
}
