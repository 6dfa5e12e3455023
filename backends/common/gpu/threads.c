/* The host threads that work for a GPU device. */
#include "internal.h"

#include "pool.h"

#include <fovea/platform.h>
#include <string.h>

/* A few cores fill the bus to a device, which one alone does not, and more only take longer to wake. */
enum { MOST_THREADS = 8, COPY_PIECE = 128 << 10, LEAST_SHARED_COPY = 512 << 10 };

static cpu_pool *create_pool(int threads) {
    return cpu_pool_create((int)fv_min(threads ? threads : fv_processor_count(), MOST_THREADS));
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
