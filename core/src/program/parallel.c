/* Runs the core's own work on the first backend's threads. */
#include "program/engine.h"

typedef struct job {
    fv_part_task *task;
    const void *user;
    atomic_bool *failed;
} job;

static void run_part(const void *user, int64_t index, int worker) {
    const job *all = user;
    (void)worker;
    if (all->task(all->user, index)) *all->failed = true;
}

fv_status fv_run_parts(const fv_engine *engine, int64_t count, fv_part_task *task, const void *user) {
    const fv_device *device = fv_engine_first(engine);
    if (count > 1 && device->backend->parallel) {
        atomic_bool failed = false;
        device->backend->parallel(device->context, count, run_part, &(job){task, user, &failed});
        if (!failed) return FV_OK;
    }
    /* Also after a failure, whose message is on another thread. */
    for (int64_t index = 0; index < count; index++) FV_TRY(task(user, index));
    return FV_OK;
}
