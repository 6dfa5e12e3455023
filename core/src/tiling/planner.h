/* Chooses which nodes are kept, by dynamic programming over cuts of the graph's order. A cut keeps every tensor that
 * crosses it, so few cuts recompute halos and many cuts copy and store more. */
#ifndef FOVEA_PLANNER_H
#define FOVEA_PLANNER_H

#include "tiling/estimate.h"

/* The quickest stages found that are estimated to fit, and the size up to which their tensors stay in memory, in
 * `allowance`. `stages` stays empty if nothing fits. */
fv_status fv_plan_quickest(fv_tiler *tiler, fv_allowance *allowance, fv_stage_list *stages);
/* The same for the stages that are estimated to need the least memory, with their smallest tiles. */
fv_status fv_plan_smallest(fv_tiler *tiler, fv_allowance *allowance, fv_stage_list *stages);

#endif
