/* The devices of every platform, best first. */
#include "opencl.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

static pthread_once_t listed = PTHREAD_ONCE_INIT;
static opencl_device devices[MOST_DEVICES];
static int device_count;
static cl_uint platform_count;

static pthread_mutex_t context_lock = PTHREAD_MUTEX_INITIALIZER;
static cl_context contexts[MOST_DEVICES];

fv_status opencl_check(cl_int error, const char *action) {
    switch (error) {
    case CL_SUCCESS: return FV_OK;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE: return fv_fail(FV_ERROR_MEMORY, "cannot %s: out of device memory", action);
    case CL_OUT_OF_HOST_MEMORY: return fv_fail(FV_ERROR_MEMORY, "cannot %s: out of host memory", action);
    case CL_OUT_OF_RESOURCES:
        return fv_fail(FV_ERROR_DEVICE, "cannot %s: the device is out of resources, or was lost", action);
    default: return fv_fail(FV_ERROR_DEVICE, "cannot %s: OpenCL error %d", action, error);
    }
}

uint64_t opencl_device_number(cl_device_id device, cl_device_info property) {
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {0};
    size_t size = 0;
    if (clGetDeviceInfo(device, property, sizeof value, &value, &size) != CL_SUCCESS) return 0;
    return size == sizeof value.wide ? value.wide : value.narrow;
}

bool opencl_device_extension(cl_device_id device, const char *name) {
    size_t size = 0;
    if (clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, 0, NULL, &size) != CL_SUCCESS) return false;
    char *list = calloc(size + 1, 1);
    const bool found =
        list && clGetDeviceInfo(device, CL_DEVICE_EXTENSIONS, size, list, NULL) == CL_SUCCESS && strstr(list, name);
    free(list);
    return found;
}

/* Kernels need OpenCL C 1.2, a compiler, 64-bit integers and the host's byte order. */
static bool is_usable(cl_device_id id) {
    char version[256] = "";
    char profile[64] = "";
    (void)clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL);
    (void)clGetDeviceInfo(id, CL_DEVICE_PROFILE, sizeof profile, profile, NULL);
    return strcmp(version, "OpenCL 1.2") >= 0 && opencl_device_number(id, CL_DEVICE_AVAILABLE) &&
           opencl_device_number(id, CL_DEVICE_COMPILER_AVAILABLE) &&
           opencl_device_number(id, CL_DEVICE_ENDIAN_LITTLE) == (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) &&
           (strcmp(profile, "FULL_PROFILE") == 0 || opencl_device_extension(id, "cles_khr_int64"));
}

/* Discrete GPUs, integrated ones, accelerators, then processors. */
static int rank_of(const opencl_device *device) {
    if (device->type & CL_DEVICE_TYPE_CPU) return 3;
    if (!(device->type & CL_DEVICE_TYPE_GPU)) return 2;
    return opencl_device_number(device->id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 1 : 0;
}

static void insert_device(cl_device_id id) {
    opencl_device device = {.id = id, .type = opencl_device_number(id, CL_DEVICE_TYPE), .name = "unnamed device"};
    (void)clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device.name, device.name, NULL);
    device.rank = rank_of(&device);
    int place = device_count++;
    for (; place > 0 && devices[place - 1].rank > device.rank; place--) devices[place] = devices[place - 1];
    devices[place] = device;
}

static void list_devices(void) {
    cl_platform_id platforms[MOST_PLATFORMS];
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &platform_count) != CL_SUCCESS) platform_count = 0;
    for (cl_uint i = 0; i < platform_count && i < MOST_PLATFORMS; i++) {
        cl_device_id ids[MOST_DEVICES];
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) != CL_SUCCESS) continue;
        for (cl_uint j = 0; j < count && j < MOST_DEVICES && device_count < MOST_DEVICES; j++)
            if (is_usable(ids[j])) insert_device(ids[j]);
    }
}

fv_status opencl_device_count(int *count) {
    pthread_once(&listed, list_devices);
    *count = device_count;
    if (platform_count == 0) return fv_fail(FV_ERROR_DEVICE, "no OpenCL platform is installed");
    if (device_count == 0) return fv_fail(FV_ERROR_DEVICE, "no OpenCL platform has a device for OpenCL 1.2 or later");
    return FV_OK;
}

const char *opencl_device_name(int index) {
    pthread_once(&listed, list_devices);
    return index >= 0 && index < device_count ? devices[index].name : NULL;
}

fv_status opencl_device_open(int index, const opencl_device **device, cl_context *context) {
    int count = 0;
    FV_TRY(opencl_device_count(&count));
    if (index < 0 || index >= count)
        return fv_fail(FV_ERROR_NOT_FOUND, "there is no OpenCL device %d: they are numbered 0 to %d", index, count - 1);
    cl_int error = CL_SUCCESS;
    pthread_mutex_lock(&context_lock);
    if (!contexts[index]) contexts[index] = clCreateContext(NULL, 1, &devices[index].id, NULL, NULL, &error);
    *context = contexts[index];
    pthread_mutex_unlock(&context_lock);
    *device = &devices[index];
    return opencl_check(error, "open the OpenCL device");
}
