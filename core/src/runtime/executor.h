/* The executor: moves the data that a schedule speaks of, and runs its pieces. */
#ifndef FOVEA_EXECUTOR_H
#define FOVEA_EXECUTOR_H

#include "program/binding.h"
#include "runtime/mover.h"
#include "schedule/schedule.h"

/* Where a tensor is between stages. A binding in host memory may hold just a box of it. */
typedef struct fv_store {
    fv_binding binding;
    fv_region box;
    fv_device *device; /* that keeps it, in `memory`, in place of the binding; or NULL */
    bool spilled;      /* in place of either, it lies in temporary files, from `memory.offset` */
    fv_memory memory;
} fv_store;

static inline fv_store fv_whole_store(const fv_binding *binding) {
    return (fv_store){*binding, fv_region_whole(&binding->shape)};
}

/* A band of a sink, on its way to the store. */
typedef struct fv_delivery {
    const fv_line *line;
    fv_region band, stored;
    int set;
    double weight; /* of a partial result */
    bool complete; /* no other is to be merged with it */
} fv_delivery;

/* The run of one sweep. */
typedef struct fv_executor {
    fv_sweep *sweep;
    const fv_store *stores; /* by tensor id */
    uint64_t host_offset;   /* of its areas */
    bool alone;             /* the strip's partial results are not merged with those of other strips */

    int set;       /* of the host's areas, for this tick */
    bool set_used; /* by any transfer */
    uint64_t tickets[2];
    VECTOR(fv_delivery) deliveries;
    VECTOR(uint64_t) offsets; /* of a piece's workspaces */
    fv_mover mover;
} fv_executor;

/* Starts on a sweep whose arenas are reserved. An executor keeps its memory from one to the next. */
fv_status fv_executor_start(fv_executor *executor, fv_sweep *sweep, const fv_store stores[], uint64_t host_offset);
void fv_executor_free(fv_executor *executor);
/* Does what the sweep has chosen for this tick. Results may be under way until fv_executor_finish(). */
fv_status fv_execute_tick(fv_executor *executor);
fv_status fv_executor_finish(fv_executor *executor);
/* Copies the rows in the ring of `old` to the start of the line's, between ticks. */
fv_status fv_refill_ring(fv_executor *executor, const fv_line *line, const fv_line *old);
/* Grows the arenas to suit a sweep. */
fv_status fv_reserve_for(const fv_sweep *sweep, uint64_t host_offset);

/* ---- A whole schedule ---- */

/* What its runs keep. */
typedef struct fv_runner {
    fv_schedule *schedule;
    fv_executor executor;
    fv_store *stores;
} fv_runner;

/* Takes the schedule. The caller destroys the runner, also on failure. */
fv_status fv_runner_create(fv_schedule *schedule, fv_runner **runner);
void fv_runner_destroy(fv_runner *runner);
fv_status fv_runner_run(fv_runner *runner, const fv_binding inputs[], const fv_binding outputs[]);
/* One strip of one stage, on the stores as the caller has set them. */
fv_status fv_runner_run_strip(fv_runner *runner, int64_t stage, const int64_t index[]);

#endif
