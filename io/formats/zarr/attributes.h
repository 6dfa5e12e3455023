/* What attributes say of an array: OME-Zarr's multiscales, the names of dimensions, and the user's own. */
#ifndef ZARR_ATTRIBUTES_H
#define ZARR_ATTRIBUTES_H

#include "node.h"

#include <fovea/file_format.h>

/* By fv_axis_kind. */
#define AXIS_NAMES "?xyzctp"

/* Items of metadata by which an output takes the form of its input: "2" or "3", and the names of the axes. */
#define VERSION_KEY "zarr.version"
#define AXES_KEY "zarr.axes"

/* NULL unless the group is an OME-Zarr image. */
const json_t *multiscales_of(const zarr_node *group);

/* Both come after the description has the array's type and shape. */
fv_status read_multiscale(const zarr_node *group, const json_t *multiscale, int level, fv_description *description);
fv_status read_array_attributes(const zarr_node *array, fv_description *description);

/* The description has only the axes that are stored. NULL when out of memory. */
json_t *image_attributes(const fv_description *description, const char *name, const fv_access *pyramid, int version);
json_t *array_attributes(const fv_description *description);
json_t *dimension_names(const fv_description *description);

#endif
