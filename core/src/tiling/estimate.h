/* The planner's model of what a stage costs, and the choice of its tile. The model only ranks plans: the memory of
 * the chosen one is then measured on its compiled programs. */
#ifndef FOVEA_ESTIMATE_H
#define FOVEA_ESTIMATE_H

#include "tiling/stage.h"

/* What a stage may use. */
typedef struct fv_allowance {
    double host, device, tensor; /* bytes */
    double caution;              /* multiplies estimated memory */
    uint64_t largest_in_memory;  /* kept tensors above this go to disk */
} fv_allowance;

typedef struct fv_estimate {
    double seconds;  /* for all its tiles */
    double pressure; /* memory over allowance: it fits up to 1 */
} fv_estimate;

fv_storage fv_storage_of(const fv_tensor *tensor, const fv_allowance *allowance);
/* Whether one tile's transfers overlap another's work, which takes two sets of buffers. */
bool fv_overlaps_transfers(const fv_engine *engine);

fv_estimate fv_estimate_stage(fv_tiler *tiler, const fv_stage *stage, const fv_allowance *allowance);
/* Sets the stage's tile to the quickest found that fits, or to the smallest if none does. `thorough` takes longer, and
 * makes the extents multiples of the stage's strides, so that fewer tiles need a program of their own. */
fv_estimate fv_choose_tile(fv_tiler *tiler, fv_stage *stage, const fv_allowance *allowance, bool thorough);
/* Sets the smallest tile that the planner would use. */
void fv_choose_least_tile(fv_tiler *tiler, fv_stage *stage);

#endif
