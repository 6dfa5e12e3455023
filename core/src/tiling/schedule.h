/* A schedule: a graph of fixed shapes, as stages that each run tile by tile. */
#ifndef FOVEA_SCHEDULE_H
#define FOVEA_SCHEDULE_H

#include "tiling/estimate.h"
#include "tiling/pass.h"
#include "tiling/spill.h"

/* A tensor that passes from one stage to later ones. Its lifetime counts stages. */
typedef struct fv_kept {
    fv_spilled place;
    fv_storage storage;
    fv_lifetime lifetime;
} fv_kept;

/* What a run takes. */
typedef struct fv_tally {
    int64_t stages, tiles, transfers;
    uint64_t host_bytes, device_bytes, disk_bytes;
    double arithmetic;
} fv_tally;

typedef struct fv_schedule {
    fv_tiler tiler;
    fv_allowance allowance;
    fv_stage_list stages;
    VECTOR(fv_pass) passes; /* one for each stage */
    VECTOR(fv_kept) kept;
    fv_tally tally;

    /* During a run. */
    fv_binding *stores; /* by tensor id */
    fv_draft *spill;
} fv_schedule;

/* Takes the inferred and folded graph, even on failure. `reserved` bytes of the host's budget are in use already.
 * A budget that is too small is refused with the least that would do. */
fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, uint64_t reserved, fv_schedule **schedule);
void fv_schedule_destroy(fv_schedule *schedule);
fv_status fv_schedule_run(fv_schedule *schedule, const fv_binding inputs[], const fv_binding outputs[]);
fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index);
/* All its tiles as one ordinary graph. */
fv_status fv_schedule_export(fv_schedule *schedule, fv_graph **graph);

/* Plans the stages, compiles them and lays out their memory. */
fv_status fv_schedule_fit(fv_schedule *schedule, uint64_t reserved);
void fv_schedule_clear(fv_schedule *schedule);

#endif
