/* The cost model: the time and the memory of a stage, from its geometry alone. */
#ifndef FOVEA_COST_H
#define FOVEA_COST_H

#include "schedule/stage.h"

/* What a stage may use. */
typedef struct fv_allowance {
    double host, device, tensor; /* bytes */
    double safety_factor;        /* multiplies the memory that is foreseen */
    uint64_t largest_in_memory;  /* kept tensors above this go to disk */
    bool sweeps;                 /* false where each strip must stand alone as a tile */
    bool spills;
    double thrift; /* what is computed twice counts this many times more */
    bool uncut;    /* stages end only where they must */
    bool keeps_on_device;
    uint64_t largest_on_device; /* kept tensors up to this stay there */
} fv_allowance;

/* Bytes of kept tensors, which lie before a stage's own memory. */
typedef struct fv_resident {
    double host, device;
} fv_resident;

typedef struct fv_cost {
    double rank;                /* the seconds, with the allowance's thrift */
    double pressure;            /* memory over allowance: it fits up to 1 */
    double seconds, arithmetic; /* of all its strips */
} fv_cost;

typedef struct fv_model {
    const fv_pipeline *pipeline;
    double flops, bandwidth, latency, cache; /* of the first device */
    double threads;                          /* that each have a part of that cache */
    bool on_host;
    double arithmetic;             /* of the graph, with nothing done twice */
    struct fv_forecast *forecasts; /* scratch, for each role */
    double *halos;                 /* likewise */
    uint64_t work;                 /* roles weighed so far */
} fv_model;

/* `portable` disregards how fast this machine is. The caller frees the model, also on failure. */
fv_status fv_model_init(fv_model *model, const fv_pipeline *pipeline, bool portable);
void fv_model_free(fv_model *model);

fv_storage fv_storage_of(const fv_tensor *tensor, const fv_allowance *allowance);
/* The home in which kernels can count on a view of a stored tensor, or NULL. Only a trace knows that its inputs and
 * outputs are arrays. */
fv_device *fv_keeper_of(const fv_pipeline *pipeline, const fv_tensor *tensor, const fv_allowance *allowance);
/* What is left for a stage. Where tensors are kept on a device, all must lie in one of its buffers. */
fv_allowance fv_allowance_beside(const fv_pipeline *pipeline, fv_allowance allowance, fv_resident resident);
/* Whether one step's transfers overlap another's work, which takes two sets of the host's buffers. */
bool fv_overlaps_transfers(const fv_engine *engine, const fv_stage *stage);
/* Whether all its kernels get the same scratch, so that each thread finds its part of that in its own cache. */
bool fv_shares_scratch(const fv_pipeline *pipeline, const fv_stage *stage);

fv_cost fv_stage_cost(fv_model *model, const fv_stage *stage, const fv_allowance *allowance);

/* Gives the stage the quickest strips and bands found that fit, or the smallest if none do. */
fv_cost fv_choose_quickest(fv_model *model, fv_stage *stage, const fv_allowance *allowance);
/* The rank that it would give, if that fits and is under `bound`; otherwise infinity. */
double fv_least_rank(fv_model *model, fv_stage *stage, const fv_allowance *allowance, double bound);
fv_cost fv_choose_smallest(fv_model *model, fv_stage *stage, const fv_allowance *allowance);
/* Widens them along the axis that has most. False if they are as large as they may be. */
bool fv_halve_strip_count(fv_model *model, fv_stage *stage);

#endif
