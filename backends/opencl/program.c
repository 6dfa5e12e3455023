/* Programs, built from the embedded sources or taken from the cache on disk. */
#include "opencl.h"

#include <CL/cl_ext.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTIONS_BYTES = 128 + 32 * GPU_CONSTANTS };

static const char *find_source(const char *name) {
    const opencl_source *source = opencl_sources;
    while (source->name && strcmp(source->name, name) != 0) source++;
    return source->text;
}

static int nvidia_capability(cl_device_id device) {
    if (!opencl_device_extension(device, "cl_nv_device_attribute_query")) return 0;
    return (int)(10 * opencl_device_number(device, CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV) +
                 opencl_device_number(device, CL_DEVICE_COMPUTE_CAPABILITY_MINOR_NV));
}

/* Warnings are off because some drivers print them. */
static void write_options(cl_device_id device, const gpu_program *program, char options[OPTIONS_BYTES]) {
    int length = snprintf(options, OPTIONS_BYTES, "-cl-std=CL1.2 -w -DNVIDIA_CAPABILITY=%d -DTHREADS=%d",
                          nvidia_capability(device), program->threads);
    for (int i = 0; i < GPU_CONSTANTS; i++)
        length += snprintf(options + length, OPTIONS_BYTES - length, " -DCONSTANT_%d=%d", i, program->constants[i]);
}

static uint64_t hash_text(uint64_t key, const char *text) { return gpu_hash(key, text, strlen(text) + 1); }

static uint64_t cache_key(cl_device_id device, const char *source, const char *options) {
    static const cl_device_info identity[] = {CL_DEVICE_VENDOR, CL_DEVICE_NAME, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    uint64_t key = hash_text(hash_text(hash_text(0, opencl_prelude), source), options);
    for (size_t i = 0; i < FV_COUNT(identity); i++) {
        char text[1024] = "";
        (void)clGetDeviceInfo(device, identity[i], sizeof text, text, NULL);
        key = hash_text(key, text);
    }
    return key;
}

/* NULL unless the cache has the program and the driver accepts it. */
static cl_program load_cached(const opencl_context *context, uint64_t key, const char *options) {
    const cl_device_id *device = &context->device->id;
    size_t bytes = 0;
    unsigned char *binary = gpu_cache_load("opencl", key, &bytes);
    if (!binary) return NULL;
    cl_program program =
        clCreateProgramWithBinary(context->context, 1, device, &bytes, (const unsigned char **)&binary, NULL, NULL);
    free(binary);
    if (!program || clBuildProgram(program, 1, device, options, NULL, NULL) == CL_SUCCESS) return program;
    clReleaseProgram(program);
    return NULL;
}

/* Asking for a binary can make a driver compile a second time, so it is not done in vain. */
static void store_cached(cl_program program, uint64_t key) {
    if (!gpu_cache_writable()) return;
    size_t bytes = 0;
    if (clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL) != CL_SUCCESS || !bytes) return;
    unsigned char *binary = malloc(bytes);
    if (binary && clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
        gpu_cache_store("opencl", key, binary, bytes);
    free(binary);
}

static fv_status report_build(cl_program program, const opencl_device *device, const char *kernel, cl_int error) {
    size_t bytes = 0;
    (void)clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log) return fv_out_of_memory();
    (void)clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    fv_set_error("kernel '%s' does not build on '%s' (OpenCL error %d):\n%s", kernel, device->name, error, log);
    free(log);
    return FV_ERROR_DEVICE;
}

static fv_status compile(const opencl_context *context, const char *kernel, const char *options, cl_program *program) {
    const char *parts[] = {opencl_prelude, find_source(kernel)};
    cl_int error = CL_SUCCESS;
    *program = clCreateProgramWithSource(context->context, FV_COUNT(parts), parts, NULL, &error);
    FV_TRY(opencl_check(error, "create a program"));
    error = clBuildProgram(*program, 1, &context->device->id, options, NULL, NULL);
    if (error == CL_SUCCESS) return FV_OK;
    const fv_status status = report_build(*program, context->device, kernel, error);
    clReleaseProgram(*program);
    return status;
}

fv_status opencl_build(gpu_device *gpu, const gpu_program *program, void **pipeline) {
    const opencl_context *context = (const opencl_context *)gpu;
    const char *source = find_source(program->kernel);
    if (!source) return fv_fail(FV_ERROR_NOT_FOUND, "there is no OpenCL kernel '%s'", program->kernel);
    char options[OPTIONS_BYTES];
    write_options(context->device->id, program, options);

    const uint64_t key = cache_key(context->device->id, source, options);
    cl_program built = load_cached(context, key, options);
    if (!built) {
        FV_TRY(compile(context, program->kernel, options, &built));
        store_cached(built, key);
    }
    *pipeline = built;
    return FV_OK;
}

void opencl_destroy_program(gpu_device *gpu, void *pipeline) {
    (void)gpu;
    clReleaseProgram(pipeline);
}
