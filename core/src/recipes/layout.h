/* Recipes for lowering alone, since they tie a graph to its input shapes. */
#ifndef FOVEA_RECIPES_LAYOUT_H
#define FOVEA_RECIPES_LAYOUT_H

#include <fovea/fovea.h>

/* Those that change nothing, and would only stop a Transpose. */
fv_status fv_remove_idle_reshapes(fv_graph *graph);
/* As fv_cancel_transposes(), and past views that only split or join axes, as between tokens and images. */
fv_status fv_cancel_transposes_past_views(fv_graph *graph);

#endif
