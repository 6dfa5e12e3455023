/* Runs dispatches outside any plan, and times them by the host's clock, which every device has. */
#include "internal.h"

#include <fovea/platform.h>
#include <math.h>
#include <stdlib.h>

/* A burst is long beside the jitter of a wait, and the quickest of a few counts. */
enum { BURST_MICROSECONDS = 1500, LONGEST_BURST = 48, TRIALS = 3 };
/* A GPU that has idled through the compiling runs at a third of its speed for the first tenths of a second. */
static const int64_t WARM_UP_NANOSECONDS = 500000000;

static fv_status wait_for_all(gpu_device *device) {
    uint64_t ticket = 0;
    FV_TRY(device->driver->mark(device, &ticket));
    return device->driver->wait(device, ticket);
}

static fv_status time_replays(gpu_device *device, void *recording, double *least) {
    *least = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        const int64_t start = fv_nanoseconds();
        FV_TRY(device->driver->replay(device, recording));
        FV_TRY(wait_for_all(device));
        *least = fmin(*least, (double)(fv_nanoseconds() - start) * 1e-3);
    }
    return FV_OK;
}

/* The launches write the same memory, and so wait for each other. */
static fv_status time_burst(gpu_device *device, const gpu_launch *launch, size_t count, double *microseconds) {
    const gpu_sequence burst = {calloc(count, sizeof *launch), count, count, 1};
    if (!burst.launches) return fv_out_of_memory();
    for (size_t i = 0; i < count; i++) burst.launches[i] = *launch;
    void *recording = NULL;
    fv_status status = device->driver->record(device, &burst, &recording);
    free(burst.launches);
    FV_TRY(status);
    status = time_replays(device, recording, microseconds);
    device->driver->discard(device, recording);
    return status;
}

/* The difference between two bursts leaves out the submission and the wait. */
static fv_status time_launch(gpu_device *device, const gpu_launch *launch, float *microseconds) {
    double once = 0, often = 0;
    FV_TRY(time_burst(device, launch, 1, &once));
    const size_t more = (size_t)fmin(ceil(BURST_MICROSECONDS / once), LONGEST_BURST);
    FV_TRY(time_burst(device, launch, 1 + more, &often));
    *microseconds = (float)(fmax(often - once, often / (double)(16 * more)) / (double)more);
    return FV_OK;
}

static fv_status list_launches(gpu_device *device, const gpu_dispatch dispatches[], gpu_sequence *all) {
    for (const gpu_dispatch *dispatch = dispatches; dispatch < dispatches + all->steps; dispatch++) {
        fv_memory memories[GPU_BUFFERS];
        for (int slot = 0; slot < GPU_BUFFERS; slot++) memories[slot] = dispatch->buffers[slot].memory;
        gpu_launch launch = gpu_launch_of(dispatch, memories);
        launch.in_part = 0;
        FV_TRY(gpu_append_launch(device, all, &dispatch->program, dispatch->work, &launch));
    }
    return gpu_build_pipelines(device, all);
}

fv_status gpu_time_dispatches(gpu_device *device, const gpu_dispatch dispatches[], size_t count, float microseconds[]) {
    gpu_sequence all = {.steps = count};
    fv_status status = list_launches(device, dispatches, &all);
    const int64_t warm = fv_nanoseconds() + (device->software ? 0 : WARM_UP_NANOSECONDS);
    while (!status && fv_nanoseconds() < warm) status = time_launch(device, &all.launches[count - 1], microseconds);
    for (size_t i = 0; !status && i < count; i++) status = time_launch(device, &all.launches[i], &microseconds[i]);
    free(all.launches);
    return status;
}

fv_status gpu_run_dispatches(gpu_device *device, const gpu_dispatch dispatches[], size_t count, fv_memory results,
                             void *host) {
    const gpu_driver *driver = device->driver;
    gpu_sequence all = {.steps = count};
    void *recording = NULL;
    fv_status status = list_launches(device, dispatches, &all);
    if (!status) status = driver->record(device, &all, &recording);
    free(all.launches);
    FV_TRY(status);
    status = driver->replay(device, recording);
    if (!status) status = driver->transfer(device, &(gpu_transfer){GPU_COMPUTE_LANE, results, host});
    if (!status) status = wait_for_all(device);
    driver->discard(device, recording);
    return status;
}
