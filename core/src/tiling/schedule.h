/* A schedule: a graph of fixed shapes, as stages that each run tile by tile. */
#ifndef FOVEA_SCHEDULE_H
#define FOVEA_SCHEDULE_H

#include "plan/binding.h"
#include "plan/program.h"

typedef struct fv_schedule fv_schedule;

/* Takes the inferred and folded graph, even on failure. `reserved` bytes of the host's budget are in use already. */
fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, uint64_t reserved, fv_schedule **schedule);
void fv_schedule_destroy(fv_schedule *schedule);
fv_status fv_schedule_run(fv_schedule *schedule, const fv_binding inputs[], const fv_binding outputs[]);

/* What a run takes. */
typedef struct fv_tally {
    int64_t stages, tiles, transfers;
    uint64_t host_bytes, device_bytes, disk_bytes;
    double arithmetic;
} fv_tally;

fv_tally fv_schedule_tally(const fv_schedule *schedule);
fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index);
/* The program of a middle tile. */
const fv_program *fv_schedule_program(const fv_schedule *schedule, int64_t stage);

#endif
