/* A schedule: a graph of fixed shapes, as stages that fit a budget. */
#ifndef FOVEA_SCHEDULE_H
#define FOVEA_SCHEDULE_H

#include "schedule/sweep.h"

/* A tensor that goes from one stage to later ones. Its lifetime counts stages, and its offset is on disk or on the
 * device. */
typedef struct fv_kept {
    const fv_tensor *tensor;
    fv_storage storage;
    fv_lifetime lifetime;
} fv_kept;

/* Where a kept tensor lies in the host's arena. */
typedef struct fv_kept_place {
    const fv_kept *kept;
    uint64_t offset;
} fv_kept_place;

typedef VECTOR(fv_kept_place) fv_place_list;

/* A stage with all that its run needs. */
typedef struct fv_realization {
    fv_sweep sweep;
    uint64_t resident, on_device; /* bytes of kept tensors, which lie before its areas in those two arenas */
    fv_cost cost;                 /* foreseen */
    fv_place_list places; /* of the tensors that move down before it, in order, and then of those that it makes */
} fv_realization;

/* What a run takes. */
typedef struct fv_tally {
    int64_t stages, tiles, transfers;
    uint64_t host_bytes, device_bytes, disk_bytes;
    double arithmetic, whole_arithmetic; /* as done, and with nothing done twice */
} fv_tally;

typedef struct fv_schedule {
    fv_pipeline pipeline;
    fv_model model;
    fv_allowance allowance;
    fv_stage_list stages;
    VECTOR(fv_realization) realizations; /* one for each stage */
    VECTOR(fv_kept) kept;
    fv_tally tally;
} fv_schedule;

typedef enum fv_schedule_use {
    FV_TO_RUN,
    FV_TO_SHARE,  /* tile by tile among processes: nothing is swept, and the speed of this machine does not count */
    FV_TO_EXPORT, /* nothing is swept, lowered or compiled */
} fv_schedule_use;

/* Takes the inferred and folded graph, even on failure. `reserved` bytes of the host's budget are in use already.
 * A budget that is too small is refused with the least that would do. */
fv_status fv_schedule_create(fv_engine *engine, fv_graph *graph, fv_schedule_use use, uint64_t reserved,
                             fv_schedule **schedule);
/* Likewise for a graph that could run whole, as that program, but gives NULL unless a sweep that stays in the cache is
 * foreseen to be clearly quicker. The first says whether that is worth asking. */
bool fv_outgrows_cache(const fv_program *whole);
fv_status fv_schedule_outrun(const fv_program *whole, fv_graph *graph, uint64_t reserved, fv_schedule **schedule);
void fv_schedule_destroy(fv_schedule *schedule);
fv_stage_info fv_schedule_stage(const fv_schedule *schedule, int64_t index);
/* All its tiles as one ordinary graph. */
fv_status fv_schedule_export(fv_schedule *schedule, fv_graph **graph);

/* ---- For the files that make one ---- */

static inline uint64_t fv_host_room(const fv_engine *engine, uint64_t reserved) {
    return engine->host_limit > reserved ? engine->host_limit - reserved : 0;
}

/* Chooses the stages, and sizes them so that they fit for certain. */
fv_status fv_schedule_fit(fv_schedule *schedule, uint64_t reserved);
/* As fv_schedule_fit(), but leaves it empty unless rows alone fit the cache, and outrun the program. */
fv_status fv_schedule_fit_cache(fv_schedule *schedule, const fv_program *whole, uint64_t reserved);
/* Only chooses them. */
fv_status fv_schedule_sketch(fv_schedule *schedule);
/* Gives the stages their realizations, and the tensors between them their storage, as if no gap lay between any two. */
fv_status fv_schedule_list_kept(fv_schedule *schedule);
/* Once the realizations are sized: gives the tensors in memory their places, so that no stage takes over `limit` bytes.
 */
fv_status fv_schedule_place_kept(fv_schedule *schedule, uint64_t limit);
void fv_schedule_clear(fv_schedule *schedule);

#endif
