/* What every GPU device has on the host: its limits, its threads and its end. */
#include "internal.h"

#include "kernels/dialect.h"
#include "pool.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

/* A few cores fill the bus to a device, which one alone does not, and more only take longer to wake. */
enum { MOST_THREADS = 8, COPY_PIECE = 128 << 10, LEAST_SHARED_COPY = 512 << 10 };

/* No interface tells the bandwidth, so it is taken from the balance that devices of each kind have. */
void gpu_set_limits(gpu_device *device, const fv_device_request *request, fv_device_limits *limits) {
    const bool on_host = device->software || device->integrated;
    limits->alignment = device->alignment;
    limits->bandwidth = limits->flops / (device->software ? 1 : 12);
    limits->latency = device->software ? 1e-4 : device->integrated ? 1e-5 : 3e-6;
    limits->flags = on_host ? FV_DEVICE_IN_HOST_MEMORY : 0;
    limits->overhead = gpu_size_relays(device, request, limits->capacity);
    device->largest_tensor = limits->largest_tensor;
    device->flops = limits->flops;
    const char *tile = secure_getenv("FOVEA_GPU_TILE");
    device->asked_tile = tile ? strtol(tile, NULL, 10) : 0;
}

static cpu_pool *create_pool(int threads) {
    cpu_set_t allowed;
    if (!threads) threads = sched_getaffinity(0, sizeof allowed, &allowed) ? MOST_THREADS : CPU_COUNT(&allowed);
    return cpu_pool_create((int)fv_min(threads, MOST_THREADS));
}

void gpu_run_on_host(gpu_device *device, int64_t count, gpu_task *task, const void *context) {
    if (!device->pool && count > 1) device->pool = create_pool(device->threads);
    if (device->pool)
        cpu_pool_run(device->pool, cpu_pool_size(device->pool), count, task, context);
    else
        for (int64_t i = 0; i < count; i++) task(context, i, 0);
}

void gpu_lend_threads(void *context, int64_t count, gpu_task *task, const void *user) {
    gpu_run_on_host(context, count, task, user);
}

typedef struct host_copy {
    char *target;
    const char *source;
    int64_t bytes;
} host_copy;

static void copy_piece(const void *context, int64_t index, int worker) {
    (void)worker;
    const host_copy *copy = context;
    const int64_t start = index * COPY_PIECE;
    memcpy(copy->target + start, copy->source + start, (size_t)fv_min(copy->bytes - start, COPY_PIECE));
}

void gpu_copy_on_host(gpu_device *device, void *target, const void *source, size_t bytes) {
    const host_copy copy = {target, source, (int64_t)bytes};
    if (bytes < LEAST_SHARED_COPY || device->software)
        memcpy(target, source, bytes);
    else
        gpu_run_on_host(device, fv_ceil_div(copy.bytes, COPY_PIECE), copy_piece, &copy);
}

void gpu_release(gpu_device *device) {
    gpu_release_relays(device);
    gpu_release_pipelines(device);
    cpu_pool_destroy(device->pool);
}

fv_status gpu_fault(int32_t code) {
    return fv_fail(FV_ERROR_INVALID, "%s",
                   code == FAULT_INDEX ? "Gather: an index is out of range"
                                       : "an entry of sequence_lens is negative or longer than the sequence");
}
