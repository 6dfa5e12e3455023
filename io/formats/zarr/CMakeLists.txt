fovea_format(zarr PACKAGES jansson blosc libzstd zlib SHARED pixels.c scribe.c text.c units.c)
