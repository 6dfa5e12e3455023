/* Device buffers, pinned host memory and the transfers between them. */
#include "opencl.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct opencl_pinned {
    cl_mem buffer;
    void *data;
    struct opencl_pinned *next;
} opencl_pinned;

static fv_status create_buffer(const opencl_context *context, cl_mem_flags flags, uint64_t bytes, cl_mem *buffer) {
    char action[64];
    (void)snprintf(action, sizeof action, "allocate %" PRIu64 " bytes", bytes);
    if (bytes > SIZE_MAX) return opencl_check(CL_INVALID_BUFFER_SIZE, action);
    cl_int error = CL_SUCCESS;
    *buffer = clCreateBuffer(context->context, flags, bytes ? bytes : 1, NULL, &error);
    return opencl_check(error, action);
}

fv_status opencl_allocate(void *context, uint64_t bytes, void **buffer) {
    cl_mem created = NULL;
    FV_TRY(create_buffer(context, CL_MEM_READ_WRITE, bytes, &created));
    *buffer = created;
    return FV_OK;
}

void opencl_deallocate(void *context, void *buffer) {
    (void)context;
    clReleaseMemObject(buffer);
}

fv_status opencl_upload(void *context, const fv_memory *target, const void *source) {
    opencl_queues *queues = &((opencl_context *)context)->queues;
    if (target->size == 0) return FV_OK;
    FV_TRY(opencl_order(queues, (opencl_work){LANE_UPLOAD, {*target, true}}));
    return opencl_check(clEnqueueWriteBuffer(queues->lanes[LANE_UPLOAD], target->buffer, CL_FALSE, target->offset,
                                             target->size, source, 0, NULL, NULL),
                        "copy to the device");
}

fv_status opencl_download(void *context, const fv_memory *source, void *target) {
    opencl_queues *queues = &((opencl_context *)context)->queues;
    if (source->size == 0) return FV_OK;
    FV_TRY(opencl_order(queues, (opencl_work){LANE_DOWNLOAD, {*source, false}}));
    return opencl_check(clEnqueueReadBuffer(queues->lanes[LANE_DOWNLOAD], source->buffer, CL_FALSE, source->offset,
                                            source->size, target, 0, NULL, NULL),
                        "copy from the device");
}

fv_status opencl_copy(void *context, const fv_memory *target, const fv_memory *source) {
    opencl_queues *queues = &((opencl_context *)context)->queues;
    if (source->size == 0) return FV_OK;
    FV_TRY(opencl_order(queues, (opencl_work){LANE_COMPUTE, {*source, false}}));
    FV_TRY(opencl_order(queues, (opencl_work){LANE_COMPUTE, {*target, true}}));
    return opencl_check(clEnqueueCopyBuffer(queues->lanes[LANE_COMPUTE], source->buffer, target->buffer, source->offset,
                                            target->offset, source->size, 0, NULL, NULL),
                        "copy within the device");
}

/* Drivers pin the host memory of a mapped CL_MEM_ALLOC_HOST_PTR buffer, and recognise its address in a transfer. */
static fv_status map_pinned(opencl_context *context, uint64_t bytes, opencl_pinned *pinned) {
    FV_TRY(create_buffer(context, CL_MEM_ALLOC_HOST_PTR, bytes, &pinned->buffer));
    cl_int error = CL_SUCCESS;
    pinned->data = clEnqueueMapBuffer(context->queues.lanes[LANE_UPLOAD], pinned->buffer, CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, bytes ? bytes : 1, 0, NULL, NULL, &error);
    if (error != CL_SUCCESS) clReleaseMemObject(pinned->buffer);
    return opencl_check(error, "pin host memory");
}

fv_status opencl_allocate_pinned(void *context, uint64_t bytes, void **data) {
    opencl_context *self = context;
    opencl_pinned *pinned = calloc(1, sizeof *pinned);
    if (!pinned) return fv_out_of_memory();
    const fv_status status = map_pinned(self, bytes, pinned);
    if (status != FV_OK) {
        free(pinned);
        return status;
    }
    pinned->next = self->pinned;
    self->pinned = pinned;
    *data = pinned->data;
    return FV_OK;
}

void opencl_deallocate_pinned(void *context, void *data) {
    opencl_context *self = context;
    opencl_pinned **link = &self->pinned;
    while (*link && (*link)->data != data) link = &(*link)->next;
    opencl_pinned *pinned = *link;
    if (!pinned) return;
    *link = pinned->next;
    clEnqueueUnmapMemObject(self->queues.lanes[LANE_UPLOAD], pinned->buffer, data, 0, NULL, NULL);
    clFinish(self->queues.lanes[LANE_UPLOAD]);
    clReleaseMemObject(pinned->buffer);
    free(pinned);
}
