fovea_format(png PACKAGES libpng SHARED photo.c)
