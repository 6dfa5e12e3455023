/* A rewrite for the scheduler. */
#ifndef FOVEA_RECIPES_TAPS_H
#define FOVEA_RECIPES_TAPS_H

#include <fovea/graph.h>

/* A widely dilated convolution reads few elements, but the box around them is large. This makes it a sum of
 * convolutions, one for each row of taps, which each read only their own rows. */
fv_status fv_split_rows_of_taps(fv_graph *graph);

#endif
