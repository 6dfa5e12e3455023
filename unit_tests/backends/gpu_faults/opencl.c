#include "backend.h"
#include "faults.h"

fv_backend tested_backend(void) { return *GPU_BACKEND(opencl); }

static void *refuse(cl_int *error) {
    *error = CL_MEM_OBJECT_ALLOCATION_FAILURE;
    return NULL;
}

static void *count_object(void *object) {
    held += object != NULL;
    return object;
}

static cl_int count_event(cl_int error, const cl_event *event) {
    held += event && error == CL_SUCCESS;
    return error;
}

#define RELEASE_WRAP(type, name)                                                                                       \
    WRAP(cl_int, name, (type object)) {                                                                                \
        held--;                                                                                                        \
        return REAL(name)(object);                                                                                     \
    }

RELEASE_WRAP(cl_command_queue, clReleaseCommandQueue)
RELEASE_WRAP(cl_event, clReleaseEvent)
RELEASE_WRAP(cl_kernel, clReleaseKernel)
RELEASE_WRAP(cl_mem, clReleaseMemObject)

WRAP(cl_int, clRetainEvent, (cl_event event)) {
    held++;
    return REAL(clRetainEvent)(event);
}

WRAP(cl_command_queue, clCreateCommandQueue,
     (cl_context context, cl_device_id id, cl_command_queue_properties properties, cl_int *error)) {
    return strikes(DEVICE_MEMORY) ? refuse(error)
                                  : count_object(REAL(clCreateCommandQueue)(context, id, properties, error));
}

WRAP(cl_mem, clCreateBuffer, (cl_context context, cl_mem_flags flags, size_t size, void *data, cl_int *error)) {
    return strikes(DEVICE_MEMORY) ? refuse(error)
                                  : count_object(REAL(clCreateBuffer)(context, flags, size, data, error));
}

WRAP(cl_kernel, clCreateKernel, (cl_program program, const char *name, cl_int *error)) {
    return strikes(DEVICE_MEMORY) ? refuse(error) : count_object(REAL(clCreateKernel)(program, name, error));
}

/* Drivers find the memory of a buffer only when a command uses it. */
#define ENQUEUE(name, ...)                                                                                             \
    (strikes(DEVICE_MEMORY) ? CL_MEM_OBJECT_ALLOCATION_FAILURE                                                         \
                            : count_event(REAL(name)(__VA_ARGS__, count, earlier, event), event))
#define EVENTS cl_uint count, const cl_event *earlier, cl_event *event

WRAP(cl_int, clEnqueueWriteBuffer,
     (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, const void *data, EVENTS)) {
    return ENQUEUE(clEnqueueWriteBuffer, queue, buffer, blocks, offset, size, data);
}

WRAP(cl_int, clEnqueueReadBuffer,
     (cl_command_queue queue, cl_mem buffer, cl_bool blocks, size_t offset, size_t size, void *data, EVENTS)) {
    return ENQUEUE(clEnqueueReadBuffer, queue, buffer, blocks, offset, size, data);
}

WRAP(cl_int, clEnqueueCopyBuffer,
     (cl_command_queue queue, cl_mem source, cl_mem target, size_t from, size_t to, size_t size, EVENTS)) {
    return ENQUEUE(clEnqueueCopyBuffer, queue, source, target, from, to, size);
}

WRAP(cl_int, clEnqueueNDRangeKernel,
     (cl_command_queue queue, cl_kernel kernel, cl_uint axes, const size_t *first, const size_t *global,
      const size_t *local, EVENTS)) {
    return ENQUEUE(clEnqueueNDRangeKernel, queue, kernel, axes, first, global, local);
}

WRAP(cl_int, clEnqueueMarkerWithWaitList, (cl_command_queue queue, EVENTS)) {
    return ENQUEUE(clEnqueueMarkerWithWaitList, queue);
}

WRAP(cl_int, clWaitForEvents, (cl_uint count, const cl_event *events)) {
    return strikes(DEVICE_LOSS) ? CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST : REAL(clWaitForEvents)(count, events);
}
