/* GeoTIFF. The keys of a coordinate system are copied and not interpreted, so none is approximated or unknown. */
#ifndef TIFF_GEO_H
#define TIFF_GEO_H

#include "stream.h"

#include <fovea/file_format.h>

/* From the current directory, and from the world file or the .aux.xml beside `path`. */
fv_status read_georeferencing(TIFF *tiff, const char *path, fv_description *description);
bool is_georeferenced(const fv_description *description);
/* For a level whose pixels are so many times as wide and high. */
void coarsen_georeferencing(fv_description *description, double across, double down);
fv_status write_georeferencing(const tiff_stream *stream, const fv_description *description);

/* GDAL's tags: no-data, the names of bands, and other items. */
fv_status read_gdal_tags(TIFF *tiff, const fv_read_request *request, fv_description *description);
bool write_no_data(TIFF *tiff, const fv_description *description);
fv_status write_gdal_items(const tiff_stream *stream, const fv_description *description);

#endif
