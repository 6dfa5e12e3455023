/* What the options mean, for the parts of the core that obey them. */
#ifndef FOVEA_OPTIONS_INTERNAL_H
#define FOVEA_OPTIONS_INTERNAL_H

#include <fovea/options.h>

/* One entry of a list of backends, "NAME[:DEVICE]", which is cut in place. `name` gets the registered spelling, or
 * the given one if no backend has it. */
fv_status fv_parse_device(char *entry, const char **name, int *device);

/* The largest tile, on the last axes of an inferred graph's first output. One number stands for every spatial axis. */
fv_shape fv_tile_extents(const fv_graph *graph, const fv_shape *tile);
/* The axes of an input that a window of one number slides along. */
fv_span fv_spatial_axes(const fv_shape *shape, fv_layout layout);

/* Refuses what is out of range among the options of the sliding window, and those that are given without one. */
fv_status fv_check_window(const fv_options *options);

#endif
