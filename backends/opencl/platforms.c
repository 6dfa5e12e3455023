/* The devices of every platform, best first, and the contexts that plans share on them. */
#include "backend.h"
#include "driver.h"

#include <CL/cl_ext.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

/* Some drivers cannot list their devices from two threads at once. */
static struct {
    _Atomic uint32_t owner;
    pthread_mutex_t lock;
    bool listed;
    cl_uint platform_count;
    int count;
    opencl_listed devices[MOST_DEVICES];
    cl_context contexts[MOST_DEVICES];
} loader = {.lock = PTHREAD_MUTEX_INITIALIZER};

fv_status opencl_check(cl_int error, const char *action) {
    switch (error) {
    case CL_SUCCESS: return FV_OK;
    case CL_MEM_OBJECT_ALLOCATION_FAILURE:
    case CL_INVALID_BUFFER_SIZE: return fv_fail(FV_ERROR_MEMORY, "OpenCL could not %s: out of device memory", action);
    case CL_OUT_OF_HOST_MEMORY: return fv_fail(FV_ERROR_MEMORY, "OpenCL could not %s: out of host memory", action);
    case CL_OUT_OF_RESOURCES:
        return fv_fail(FV_ERROR_DEVICE, "OpenCL could not %s: the device is out of resources, or was lost", action);
    case CL_INVALID_WORK_GROUP_SIZE:
        return fv_fail(FV_ERROR_DEVICE, "OpenCL could not %s: the device cannot hold its workgroup", action);
    default: return fv_fail(FV_ERROR_DEVICE, "OpenCL could not %s: error %d", action, error);
    }
}

uint64_t opencl_number(cl_device_id id, cl_device_info property) {
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {0};
    size_t size = 0;
    if (clGetDeviceInfo(id, property, sizeof value, &value, &size) != CL_SUCCESS) return 0;
    return size == sizeof value.wide ? value.wide : value.narrow;
}

/* Discrete GPUs, integrated ones, accelerators, then processors. */
static int rank_of(const opencl_listed *device) {
    if (device->type & CL_DEVICE_TYPE_CPU) return 3;
    if (!(device->type & CL_DEVICE_TYPE_GPU)) return 2;
    return opencl_number(device->id, CL_DEVICE_HOST_UNIFIED_MEMORY) ? 1 : 0;
}

static fv_status find_extensions(opencl_listed *device) {
    size_t size = 0;
    OPENCL_TRY(clGetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, 0, NULL, &size), "list a device's extensions");
    char *list = calloc(size + 1, 1), *rest = NULL;
    if (!list) return fv_out_of_memory();
    const cl_int error = clGetDeviceInfo(device->id, CL_DEVICE_EXTENSIONS, size, list, NULL);
    for (const char *name = strtok_r(list, " ", &rest); name; name = strtok_r(NULL, " ", &rest)) {
        device->has_half |= strcmp(name, "cl_khr_fp16") == 0;
        device->has_int64 |= strcmp(name, "cles_khr_int64") == 0;
        if (strcmp(name, "cl_nv_device_attribute_query") == 0)
            device->nvidia_capability = (int)(10 * opencl_number(device->id, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                                              opencl_number(device->id, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
    }
    free(list);
    return opencl_check(error, "list a device's extensions");
}

/* Leaves out a device that cannot compile OpenCL C 1.2. */
static fv_status list_device(cl_platform_id platform, cl_device_id id) {
    opencl_listed device = {platform, id, opencl_number(id, CL_DEVICE_TYPE), .name = "unnamed device"};
    char version[1024] = "";
    char profile[64] = "";
    (void)clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version, version, NULL);
    (void)clGetDeviceInfo(id, CL_DEVICE_PROFILE, sizeof profile, profile, NULL);
    (void)clGetDeviceInfo(id, CL_DEVICE_NAME, sizeof device.name, device.name, NULL);
    if (strcmp(version, "OpenCL 1.2") < 0 || !opencl_number(id, CL_DEVICE_AVAILABLE) ||
        !opencl_number(id, CL_DEVICE_COMPILER_AVAILABLE))
        return FV_OK;
    device.has_int64 = strcmp(profile, "FULL_PROFILE") == 0;
    FV_TRY(find_extensions(&device));
    int place = loader.count++;
    for (; place > 0 && rank_of(&loader.devices[place - 1]) > rank_of(&device); place--)
        loader.devices[place] = loader.devices[place - 1];
    loader.devices[place] = device;
    return FV_OK;
}

/* A platform that cannot list its devices, as a driver without its card, does not hide the others. */
static fv_status list_devices(void) {
    cl_platform_id platforms[MOST_PLATFORMS];
    loader.count = 0;
    if (clGetPlatformIDs(MOST_PLATFORMS, platforms, &loader.platform_count) != CL_SUCCESS) loader.platform_count = 0;
    for (cl_uint i = 0; i < loader.platform_count && i < MOST_PLATFORMS; i++) {
        cl_device_id ids[MOST_DEVICES];
        cl_uint count = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, MOST_DEVICES, ids, &count) != CL_SUCCESS) continue;
        for (cl_uint j = 0; j < count && j < MOST_DEVICES && loader.count < MOST_DEVICES; j++)
            FV_TRY(list_device(platforms[i], ids[j]));
    }
    loader.listed = true;
    return FV_OK;
}

fv_status opencl_device_count(int *count) {
    *count = 0;
    FV_TRY(gpu_claim_driver(&loader.owner, "OpenCL"));
    pthread_mutex_lock(&loader.lock);
    const fv_status status = loader.listed ? FV_OK : list_devices();
    pthread_mutex_unlock(&loader.lock);
    *count = status == FV_OK ? loader.count : 0;
    FV_TRY(status);
    if (loader.platform_count == 0) return fv_fail(FV_ERROR_DEVICE, "no OpenCL platform is installed");
    if (*count == 0) return fv_fail(FV_ERROR_DEVICE, "no OpenCL platform has a device for OpenCL 1.2 or later");
    return FV_OK;
}

const char *opencl_device_name(int index) {
    int count = 0;
    return opencl_device_count(&count) == FV_OK && index >= 0 && index < count ? loader.devices[index].name : NULL;
}

const opencl_listed *opencl_listed_device(int index) { return &loader.devices[index]; }

fv_status opencl_share_context(const opencl_listed *device, cl_context *context) {
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)device->platform, 0};
    cl_context *shared = &loader.contexts[device - loader.devices];
    cl_int error = CL_SUCCESS;
    pthread_mutex_lock(&loader.lock);
    if (!*shared) *shared = clCreateContext(properties, 1, &device->id, NULL, NULL, &error);
    if (*shared) error = clRetainContext(*shared);
    if (error == CL_SUCCESS) *context = *shared;
    pthread_mutex_unlock(&loader.lock);
    return opencl_check(error, "open the device");
}

void opencl_retire_context(const opencl_listed *device, cl_context context) {
    cl_context *shared = &loader.contexts[device - loader.devices];
    pthread_mutex_lock(&loader.lock);
    if (*shared == context) {
        clReleaseContext(context);
        *shared = NULL;
    }
    pthread_mutex_unlock(&loader.lock);
}
