/* Opens a device for one plan: checks what it offers, and states its limits. */
#include "backend.h"

#include <stdlib.h>
#include <string.h>

enum { NVIDIA_LANES = 128, OTHER_GPU_LANES = 32, PROCESSOR_LANES = 8, MOST_GRID_AXES = 16 };

/* What the device lacks of what the kernels need, or NULL. The full profile promises all but the workgroups. */
static const char *missing_feature(const opencl_listed *device, fv_precision precision) {
    const cl_device_fp_config arithmetic = CL_FP_INF_NAN | CL_FP_ROUND_TO_NEAREST;
    cl_device_id id = device->id;
    size_t threads[MOST_GRID_AXES] = {0};
    (void)clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof threads, threads, NULL);
    if (precision == FV_BFLOAT16) return "bf16 arithmetic: use fp32";
    if (precision == FV_FP16 && !device->has_half) return "fp16 arithmetic (cl_khr_fp16): use fp32";
    if (!device->has_int64) return "64-bit integers";
    if (opencl_number(id, CL_DEVICE_ENDIAN_LITTLE) != (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__))
        return "the host's byte order";
    if ((opencl_number(id, CL_DEVICE_SINGLE_FP_CONFIG) & arithmetic) != arithmetic)
        return "infinities or rounding to nearest";
    if (opencl_number(id, CL_DEVICE_LOCAL_MEM_SIZE) < GPU_LEAST_SHARED_BYTES) return "16 KiB of local memory";
    if (opencl_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE) < GPU_THREADS || threads[0] < GPU_THREADS)
        return "workgroups of 256 threads";
    return NULL;
}

static uint64_t identify(cl_device_id id) {
    static const cl_device_info identity[] = {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    uint64_t key = 0;
    for (size_t i = 0; i < FV_COUNT(identity); i++) {
        char text[1024] = "";
        (void)clGetDeviceInfo(id, identity[i], sizeof text, text, NULL);
        key = gpu_hash(key, text, strlen(text) + 1);
    }
    return key;
}

static void describe(opencl_device *device, fv_device_limits *limits) {
    cl_device_id id = device->listed->id;
    gpu_device *gpu = &device->gpu;
    gpu->name = device->listed->name;
    gpu->identity = identify(id);
    gpu->units = (int32_t)fv_max(1, (int64_t)opencl_number(id, CL_DEVICE_MAX_COMPUTE_UNITS));
    gpu->shared_bytes = (int64_t)opencl_number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    gpu->alignment = sizeof(cl_float4);
    gpu->software = device->listed->type & CL_DEVICE_TYPE_CPU;
    gpu->integrated = !gpu->software && opencl_number(id, CL_DEVICE_HOST_UNIFIED_MEMORY);

    /* The driver and the display keep some of the memory. */
    limits->capacity = opencl_number(id, CL_DEVICE_GLOBAL_MEM_SIZE) / 8 * 7;
    limits->largest_buffer = opencl_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    limits->largest_tensor = limits->largest_buffer < GPU_LARGEST_TENSOR ? limits->largest_buffer : GPU_LARGEST_TENSOR;

    const int gpu_lanes = device->listed->nvidia_capability ? NVIDIA_LANES : OTHER_GPU_LANES;
    limits->flops = 1e6 * (double)opencl_number(id, CL_DEVICE_MAX_CLOCK_FREQUENCY) * gpu->units *
                    (gpu->software ? PROCESSOR_LANES : gpu_lanes);
}

static fv_status start(opencl_device *device, const fv_device_request *request, fv_device_limits *limits) {
    static const gpu_driver driver = GPU_DRIVER(opencl);
    device->gpu = (gpu_device){&driver, request->precision, request->profile, request->threads};
    device->listed = opencl_listed_device(request->device);
    const char *missing = missing_feature(device->listed, request->precision);
    if (missing) return fv_fail(FV_ERROR_UNSUPPORTED, "the OpenCL device '%s' lacks %s", device->listed->name, missing);
    describe(device, limits);
    gpu_set_limits(&device->gpu, request, limits);
    FV_TRY(opencl_share_context(device->listed, &device->context));
    FV_TRY(opencl_open_lanes(device));

    cl_int none = 0;
    cl_int error = CL_SUCCESS;
    cl_mem fault = clCreateBuffer(device->context, CL_MEM_COPY_HOST_PTR, sizeof none, &none, &error);
    device->gpu.fault = (fv_memory){fault, 0, sizeof none};
    return opencl_check(error, "allocate a buffer");
}

fv_status opencl_open(const fv_device_request *request, fv_device_limits *limits, void **context) {
    opencl_device *device = calloc(1, sizeof *device);
    if (!device) return fv_out_of_memory();
    const fv_status status = start(device, request, limits);
    if (status != FV_OK) opencl_close(device);
    *context = status == FV_OK ? device : NULL;
    return status;
}

void opencl_close(void *context) {
    opencl_device *device = context;
    opencl_close_lanes(device);
    gpu_release(&device->gpu);
    if (device->gpu.fault.buffer) clReleaseMemObject(device->gpu.fault.buffer);
    if (device->context) clReleaseContext(device->context);
    free(device);
}
