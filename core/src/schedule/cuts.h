/* Chooses which groups are kept, by dynamic programming over cuts of their order. A cut keeps every tensor that crosses
 * it: that costs storage and copies, and spares the rows that one long sweep would carry or the halos that it would
 * compute twice. A merge is always kept, and where no cut follows it, what it read is computed again. */
#ifndef FOVEA_CUTS_H
#define FOVEA_CUTS_H

#include "schedule/cost.h"

/* The quickest stages found that are foreseen to fit, and in `allowance` the sizes up to which their tensors stay on
 * the device and in memory. `stages` stays empty if nothing fits. Their strips and bands are still to be chosen. */
fv_status fv_cut_quickest(fv_model *model, fv_allowance *allowance, fv_stage_list *stages);
/* The same for the stages that are foreseen to need the least memory. */
fv_status fv_cut_smallest(fv_model *model, fv_allowance *allowance, fv_stage_list *stages);

#endif
