/* A driver's threads and its handles do not survive fork(), and calling it in the child can hang. */
#ifndef FOVEA_GPU_DRIVER_H
#define FOVEA_GPU_DRIVER_H

#include <fovea/platform.h>
#include <stdatomic.h>

/* Call it before the driver. `owner` starts as 0, and remembers the first process to come. */
static inline fv_status gpu_claim_driver(_Atomic uint32_t *owner, const char *name) {
    const uint32_t now = fv_process_generation();
    uint32_t first = 0;
    if (atomic_compare_exchange_strong(owner, &first, now) || first == now) return FV_OK;
    return fv_fail(FV_ERROR_DEVICE,
                   "the %s driver was started before this process was forked: fork earlier, or spawn a new process",
                   name);
}

#endif
