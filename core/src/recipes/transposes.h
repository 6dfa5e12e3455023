#ifndef FOVEA_RECIPES_TRANSPOSES_H
#define FOVEA_RECIPES_TRANSPOSES_H

#include <fovea/fovea.h>

/* As fv_cancel_transposes(), and past views that only split or join axes, as between tokens and images. That ties the
 * graph to its input shapes. */
fv_status fv_cancel_transposes_past_views(fv_graph *graph);

#endif
