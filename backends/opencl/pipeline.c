/* Programs, built from the embedded sources or taken from the cache on disk. */
#include "backend.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OPTIONS_BYTES = 128 + 32 * GPU_CONSTANTS };

static const char *find_source(const char *name) {
    const opencl_source *source = opencl_sources;
    while (source->name && strcmp(source->name, name) != 0) source++;
    return source->text;
}

/* Warnings are off because some drivers print them. */
static void write_options(const opencl_listed *device, const gpu_program *program, char options[OPTIONS_BYTES]) {
    int length = snprintf(options, OPTIONS_BYTES, "-cl-std=CL1.2 -w -DNVIDIA_CAPABILITY=%d -DTHREADS=%d",
                          device->nvidia_capability, program->threads);
    for (int i = 0; i < GPU_CONSTANTS; i++)
        length += snprintf(options + length, OPTIONS_BYTES - length, " -DCONSTANT_%d=%d", i, program->constants[i]);
}

static uint64_t hash_text(uint64_t key, const char *text) { return gpu_hash(key, text, strlen(text) + 1); }

/* NULL unless the cache has the program and the driver accepts it. */
static cl_program load_cached(const opencl_device *device, uint64_t key, const char *options) {
    const cl_device_id *id = &device->listed->id;
    size_t bytes = 0;
    unsigned char *binary = gpu_cache_load("opencl", key, &bytes);
    if (!binary) return NULL;
    cl_program program =
        clCreateProgramWithBinary(device->context, 1, id, &bytes, (const unsigned char **)&binary, NULL, NULL);
    free(binary);
    if (!program || clBuildProgram(program, 1, id, options, NULL, NULL) == CL_SUCCESS) return program;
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

static fv_status report_build(cl_program program, const opencl_listed *device, const char *kernel) {
    size_t bytes = 0;
    (void)clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = calloc(bytes + 1, 1);
    if (!log) return fv_out_of_memory();
    (void)clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    fv_set_error("kernel '%s' does not build on '%s':\n%s", kernel, device->name, log);
    free(log);
    return FV_ERROR_DEVICE;
}

static fv_status compile(const opencl_device *device, const char *kernel, const char *options, cl_program *program) {
    const char *parts[] = {opencl_prelude, find_source(kernel)};
    cl_int error = CL_SUCCESS;
    *program = clCreateProgramWithSource(device->context, FV_COUNT(parts), parts, NULL, &error);
    OPENCL_TRY(error, "create a program");
    error = clBuildProgram(*program, 1, &device->listed->id, options, NULL, NULL);
    if (error == CL_SUCCESS) return FV_OK;
    const fv_status status = error == CL_BUILD_PROGRAM_FAILURE ? report_build(*program, device->listed, kernel)
                                                               : opencl_check(error, "compile a kernel");
    clReleaseProgram(*program);
    return status;
}

fv_status opencl_build(gpu_device *gpu, const gpu_program *program, void **pipeline) {
    const opencl_device *device = (const opencl_device *)gpu;
    const char *source = find_source(program->kernel);
    if (!source) return fv_fail(FV_ERROR_NOT_FOUND, "there is no OpenCL kernel '%s'", program->kernel);
    char options[OPTIONS_BYTES];
    write_options(device->listed, program, options);

    const uint64_t key = hash_text(hash_text(hash_text(gpu->identity, opencl_prelude), source), options);
    cl_program built = load_cached(device, key, options);
    if (!built) {
        FV_TRY(compile(device, program->kernel, options, &built));
        store_cached(built, key);
    }
    cl_int error = CL_SUCCESS;
    *pipeline = clCreateKernel(built, "run", &error);
    clReleaseProgram(built);
    return opencl_check(error, "create a kernel");
}

void opencl_destroy_pipeline(gpu_device *gpu, void *pipeline) {
    (void)gpu;
    clReleaseKernel(pipeline);
}
