fovea_format(slide PACKAGES openslide SHARED text.c units.c)
