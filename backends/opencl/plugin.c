/* The backend's entry point, and the opening of a device for one plan. */
#include "opencl.h"

#include <stdlib.h>

enum { LEAST_THREADS = 256, NVIDIA_LANES = 128, OTHER_GPU_LANES = 32, PROCESSOR_LANES = 8 };

static const gpu_driver driver = {opencl_build, opencl_destroy_program, opencl_launch};

static void describe(opencl_context *context, fv_device_limits *limits) {
    cl_device_id id = context->device->id;
    gpu_device *gpu = &context->gpu;
    gpu->driver = &driver;
    gpu->units = (int32_t)opencl_device_number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    gpu->most_threads = (int32_t)opencl_device_number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    gpu->shared_bytes = (int32_t)fv_min((int64_t)opencl_device_number(id, CL_DEVICE_LOCAL_MEM_SIZE), INT32_MAX);
    gpu->most_groups = INT32_MAX;
    gpu->software = context->device->type & CL_DEVICE_TYPE_CPU;

    /* The driver and the display keep some of the memory. */
    limits->capacity = opencl_device_number(id, CL_DEVICE_GLOBAL_MEM_SIZE) / 8 * 7;
    limits->largest_buffer = opencl_device_number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    limits->largest_tensor = limits->largest_buffer < GPU_LARGEST_TENSOR ? limits->largest_buffer : GPU_LARGEST_TENSOR;
    limits->alignment = 256;

    const bool nvidia = opencl_device_extension(id, "cl_nv_device_attribute_query");
    const int lanes = gpu->software ? PROCESSOR_LANES : nvidia ? NVIDIA_LANES : OTHER_GPU_LANES;
    limits->flops = 1e6 * (double)opencl_device_number(id, CL_DEVICE_MAX_CLOCK_FREQUENCY) * gpu->units * lanes;
}

static fv_status check_device(const opencl_context *context) {
    const char *name = context->device->name;
    if (context->gpu.precision == FV_FP16 && !opencl_device_extension(context->device->id, "cl_khr_fp16"))
        return fv_fail(FV_ERROR_UNSUPPORTED, "'%s' does not offer fp16 arithmetic (cl_khr_fp16): use fp32", name);
    if (context->gpu.most_threads < LEAST_THREADS)
        return fv_fail(FV_ERROR_UNSUPPORTED, "'%s' has workgroups of %d threads, but the kernels need %d", name,
                       context->gpu.most_threads, LEAST_THREADS);
    return FV_OK;
}

static fv_status start(opencl_context *context, int device, fv_device_limits *limits) {
    FV_TRY(opencl_device_open(device, &context->device, &context->context));
    describe(context, limits);
    FV_TRY(check_device(context));
    FV_TRY(opencl_queues_open(context));

    cl_int none = 0;
    cl_int error = CL_SUCCESS;
    cl_mem fault = clCreateBuffer(context->context, CL_MEM_COPY_HOST_PTR, sizeof none, &none, &error);
    context->gpu.fault = (fv_memory){fault, 0, sizeof none};
    return opencl_check(error, "allocate a buffer");
}

static void close_device(void *opened) {
    opencl_context *context = opened;
    opencl_queues_close(context);
    gpu_release(&context->gpu);
    if (context->gpu.fault.buffer) clReleaseMemObject(context->gpu.fault.buffer);
    free(context);
}

static fv_status open_device(const fv_device_request *request, fv_device_limits *limits, void **opened) {
    opencl_context *context = calloc(1, sizeof *context);
    if (!context) return fv_out_of_memory();
    context->gpu.precision = request->precision;
    context->profile = request->profile;
    const fv_status status = start(context, request->device, limits);
    if (status != FV_OK) close_device(context);
    *opened = status == FV_OK ? context : NULL;
    return status;
}

static const fv_backend backend = {
    .struct_size = sizeof backend,
    .name = "opencl",
    .device_count = opencl_device_count,
    .device_name = opencl_device_name,
    .open = open_device,
    .close = close_device,
    .rewrite = gpu_rewrite,
    .allocate = opencl_allocate,
    .deallocate = opencl_deallocate,
    .upload = opencl_upload,
    .download = opencl_download,
    .allocate_pinned = opencl_allocate_pinned,
    .deallocate_pinned = opencl_deallocate_pinned,
    .mark = opencl_mark,
    .wait = opencl_wait,
    .record = opencl_record,
    .replay = opencl_replay,
    .discard = opencl_discard,
    .timings = opencl_timings,
    .copy = opencl_copy,
};

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, &backend));
    return gpu_register(registrar, backend.name);
}
