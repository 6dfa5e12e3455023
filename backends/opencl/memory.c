/* Device buffers and pinned host memory. */
#include "backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct opencl_pinned {
    cl_mem buffer;
    void *data;
    struct opencl_pinned *next;
} opencl_pinned;

static fv_status create_buffer(const opencl_device *device, cl_mem_flags flags, uint64_t bytes, cl_mem *buffer) {
    char action[64];
    (void)snprintf(action, sizeof action, "allocate %" PRIu64 " bytes", bytes);
    if (bytes > SIZE_MAX) return opencl_check(CL_INVALID_BUFFER_SIZE, action);
    cl_int error = CL_SUCCESS;
    *buffer = clCreateBuffer(device->context, flags, bytes ? bytes : 1, NULL, &error);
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

/* Drivers pin the host memory of a mapped CL_MEM_ALLOC_HOST_PTR buffer, and recognise its address in a transfer. */
static fv_status map_pinned(opencl_device *device, uint64_t bytes, opencl_pinned *pinned) {
    FV_TRY(create_buffer(device, CL_MEM_ALLOC_HOST_PTR, bytes, &pinned->buffer));
    cl_int error = CL_SUCCESS;
    pinned->data = clEnqueueMapBuffer(device->queues[GPU_UPLOAD_LANE], pinned->buffer, CL_TRUE,
                                      CL_MAP_READ | CL_MAP_WRITE, 0, bytes ? bytes : 1, 0, NULL, NULL, &error);
    if (error != CL_SUCCESS) clReleaseMemObject(pinned->buffer);
    return opencl_check(error, "pin host memory");
}

fv_status opencl_allocate_pinned(void *context, uint64_t bytes, void **data) {
    opencl_device *device = context;
    opencl_pinned *pinned = calloc(1, sizeof *pinned);
    if (!pinned) return fv_out_of_memory();
    const fv_status status = map_pinned(device, bytes, pinned);
    if (status != FV_OK) {
        free(pinned);
        return status;
    }
    pinned->next = device->pinned;
    device->pinned = pinned;
    *data = pinned->data;
    return FV_OK;
}

void opencl_deallocate_pinned(void *context, void *data) {
    opencl_device *device = context;
    opencl_pinned **link = &device->pinned;
    while (*link && (*link)->data != data) link = &(*link)->next;
    opencl_pinned *pinned = *link;
    if (!pinned) return;
    *link = pinned->next;
    clEnqueueUnmapMemObject(device->queues[GPU_UPLOAD_LANE], pinned->buffer, data, 0, NULL, NULL);
    clFinish(device->queues[GPU_UPLOAD_LANE]);
    clReleaseMemObject(pinned->buffer);
    free(pinned);
}
