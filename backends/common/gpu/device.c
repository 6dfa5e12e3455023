/* What every GPU device has on the host: its limits and its end. */
#include "internal.h"

#include "kernels/dialect.h"
#include "pool.h"

#include <stdlib.h>
#include <string.h>

/* How many times as quick whole networks are where their products run on matrices. */
enum { MATRIX_GAIN = 2 };

/* The times in ops/product/tiles.c are those of NVIDIA's H100, and of the H200, which has the same chip. */
static bool needs_own_times(const gpu_device *device) {
    const char *asked = secure_getenv("FOVEA_GPU_TIMING");
    if (asked) return strcmp(asked, "0") != 0;
    return !device->software && !strstr(device->name, "NVIDIA H100") && !strstr(device->name, "NVIDIA H200") &&
           gpu_cache_writable();
}

/* No interface tells the bandwidth, so it is taken from the balance that devices of each kind have. */
void gpu_set_limits(gpu_device *device, const fv_device_request *request, fv_device_limits *limits) {
    const bool on_host = device->software || device->integrated;
    limits->alignment = device->alignment;
    limits->bandwidth = limits->flops / (device->software ? 1 : 12);
    limits->latency = device->software ? 1e-4 : device->integrated ? 1e-5 : 3e-6;
    limits->flags = on_host ? FV_DEVICE_IN_HOST_MEMORY : 0;
    device->largest_tensor = limits->largest_tensor;
    device->flops = limits->flops;
    if (gpu_matrix_pieces(device, device->precision == FV_FP16 ? FV_F16 : FV_F32)) limits->flops *= MATRIX_GAIN;
    const char *tile = secure_getenv("FOVEA_GPU_TILE");
    device->asked_tile = tile ? strtol(tile, NULL, 10) : 0;
    device->times_tiles = needs_own_times(device);
    device->room = request->memory && request->memory < limits->capacity ? request->memory : limits->capacity;
    limits->overhead = gpu_size_relays(device, request);
}

void gpu_release(gpu_device *device) {
    gpu_release_relays(device);
    gpu_release_pipelines(device);
    free(device->tile_times);
    cpu_pool_destroy(device->pool);
}

fv_status gpu_fault(int32_t code) {
    static const char *const causes[] = {
        [FAULT_INDEX] = "an index of a gather or a scatter is out of range",
        [FAULT_LENGTH] = "an entry of sequence_lens is negative or longer than the sequence",
        [FAULT_REGION] = "a region's batch index is out of range, or it is too large to sample or not finite"};
    return fv_fail(FV_ERROR_INVALID, "%s", causes[code == FAULT_INDEX || code == FAULT_REGION ? code : FAULT_LENGTH]);
}
