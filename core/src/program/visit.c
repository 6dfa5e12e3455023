/* Visits a box on the host with the first backend's threads. */
#include "program/engine.h"

enum { MOST_PARTS = 64 };

/* A part is one place on the axes before `axis`, and one of `cuts` stretches of that, so its runs stay long. */
typedef struct shared_visit {
    const fv_region *from, *to, *box;
    fv_run_visitor visit;
    void *user;
    int64_t axis, cuts;
    atomic_bool *failed;
} shared_visit;

static void visit_part(const void *user, int64_t index, int worker) {
    (void)worker;
    const shared_visit *job = user;
    fv_region part = *job->box;
    for (int64_t axis = job->axis; axis >= 0; axis--) {
        const fv_span whole = part.spans[axis];
        const int64_t length = fv_span_length(whole), cuts = axis == job->axis ? job->cuts : length, own = index % cuts;
        part.spans[axis] = (fv_span){whole.begin + length * own / cuts, whole.begin + length * (own + 1) / cuts};
        index /= cuts;
    }
    if (fv_region_visit_pair(job->from, job->to, &part, job->visit, job->user)) *job->failed = true;
}

fv_status fv_visit_shared(const fv_engine *engine, const fv_region *from, const fv_region *to, const fv_region *box,
                          int64_t grain, fv_run_visitor visit, void *user) {
    const fv_device *device = fv_engine_first(engine);
    const int64_t parts = fv_region_empty(box) ? 0 : fv_min(fv_region_count(box) / grain, MOST_PARTS);
    if (parts > 1 && device->backend->parallel) {
        atomic_bool failed = false;
        shared_visit job = {from, to, box, visit, user, .failed = &failed};
        int64_t places = 1;
        while (places * fv_span_length(box->spans[job.axis]) < parts) places *= fv_span_length(box->spans[job.axis++]);
        job.cuts = fv_ceil_div(parts, places);
        device->backend->parallel(device->context, places * job.cuts, visit_part, &job);
        if (!failed) return FV_OK;
    }
    /* Also after a failure, whose message is on another thread. */
    return fv_region_visit_pair(from, to, box, visit, user);
}
