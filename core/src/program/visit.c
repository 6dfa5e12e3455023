/* Visits a box on the host with the first backend's threads. */
#include "program/engine.h"

enum { MOST_PARTS = 64 };

typedef struct shared_visit {
    const fv_region *from, *to, *box;
    fv_run_visitor visit;
    void *user;
    int64_t axis, parts;
    atomic_bool *failed;
} shared_visit;

static void visit_part(const void *user, int64_t index, int worker) {
    (void)worker;
    const shared_visit *job = user;
    const fv_span whole = job->box->spans[job->axis];
    fv_region part = *job->box;
    part.spans[job->axis] = (fv_span){whole.begin + fv_span_length(whole) * index / job->parts,
                                      whole.begin + fv_span_length(whole) * (index + 1) / job->parts};
    if (fv_region_visit_pair(job->from, job->to, &part, job->visit, job->user)) *job->failed = true;
}

fv_status fv_visit_shared(const fv_engine *engine, const fv_region *from, const fv_region *to, const fv_region *box,
                          int64_t grain, fv_run_visitor visit, void *user) {
    const fv_device *device = fv_engine_first(engine);
    const int64_t parts = fv_region_empty(box) ? 0 : fv_min(fv_region_count(box) / grain, MOST_PARTS);
    if (parts > 1 && device->backend->parallel) {
        atomic_bool failed = false;
        shared_visit job = {from, to, box, visit, user, .failed = &failed};
        for (int64_t axis = 0; axis < box->rank && job.parts < parts; axis++) {
            if (fv_span_length(box->spans[axis]) <= job.parts) continue;
            job.axis = axis;
            job.parts = fv_min(fv_span_length(box->spans[axis]), parts);
        }
        device->backend->parallel(device->context, job.parts, visit_part, &job);
        if (!failed) return FV_OK;
    }
    /* Also after a failure, whose message is on another thread. */
    return fv_region_visit_pair(from, to, box, visit, user);
}
