/* Visits a box on the host with the first backend's threads. */
#include "program/engine.h"

enum { MOST_PARTS = 64, FEW_ROWS = 8 };

/* A part is one of `cuts` stretches of `axis`, at one place on the axes from `outermost` to that. */
typedef struct shared_visit {
    const fv_region *from, *to, *box;
    fv_run_visitor visit;
    void *user;
    int64_t outermost, axis, cuts;
    atomic_bool *failed;
} shared_visit;

static void visit_part(const void *user, int64_t index, int worker) {
    (void)worker;
    const shared_visit *job = user;
    fv_region part = *job->box;
    for (int64_t axis = job->axis; axis >= job->outermost; axis--) {
        const fv_span whole = part.spans[axis];
        const int64_t length = fv_span_length(whole), cuts = axis == job->axis ? job->cuts : length, own = index % cuts;
        part.spans[axis] = (fv_span){whole.begin + length * own / cuts, whole.begin + length * (own + 1) / cuts};
        index /= cuts;
    }
    if (fv_region_visit_pair(job->from, job->to, &part, job->visit, job->user)) *job->failed = true;
}

/* A few long rows of pixels go to the threads as they do in kernels: each takes the same columns of all. */
static int64_t cut_columns(shared_visit *job, int64_t parts) {
    const fv_region *box = job->box;
    for (int64_t axis = 0, rows = 1; axis + 1 < box->rank && rows <= FEW_ROWS;
         rows *= fv_span_length(box->spans[axis++])) {
        if (fv_span_length(box->spans[axis]) < fv_max(parts, FEW_ROWS + 1)) continue;
        job->outermost = job->axis = axis;
        return job->cuts = parts & ~1;
    }
    return 0;
}

/* Otherwise runs stay as long as they can. */
static int64_t cut_rows(shared_visit *job, int64_t parts) {
    int64_t places = 1;
    while (places * fv_span_length(job->box->spans[job->axis]) < parts)
        places *= fv_span_length(job->box->spans[job->axis++]);
    job->cuts = fv_ceil_div(parts, places);
    return places * job->cuts;
}

static fv_status share(const fv_engine *engine, shared_visit job, int64_t grain, bool as_kernels) {
    const fv_device *device = fv_engine_first(engine);
    const int64_t parts = fv_region_empty(job.box) ? 0 : fv_min(fv_region_count(job.box) / grain, MOST_PARTS);
    if (parts > 1 && device->backend->parallel) {
        atomic_bool failed = false;
        job.failed = &failed;
        const int64_t columns = as_kernels ? cut_columns(&job, parts) : 0;
        device->backend->parallel(device->context, columns ? columns : cut_rows(&job, parts), visit_part, &job);
        if (!failed) return FV_OK;
    }
    /* Also after a failure, whose message is on another thread. */
    return fv_region_visit_pair(job.from, job.to, job.box, job.visit, job.user);
}

fv_status fv_visit_shared(const fv_engine *engine, const fv_region *from, const fv_region *to, const fv_region *box,
                          int64_t grain, fv_run_visitor visit, void *user) {
    return share(engine, (shared_visit){from, to, box, visit, user}, grain, false);
}

fv_status fv_visit_band(const fv_engine *engine, const fv_region *from, const fv_region *to, const fv_region *box,
                        int64_t grain, fv_run_visitor visit, void *user) {
    return share(engine, (shared_visit){from, to, box, visit, user}, grain, true);
}
