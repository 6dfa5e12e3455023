fovea_format(tiff PACKAGES libtiff-4>=4.5 expat jansson SHARED pixels.c text.c units.c)
