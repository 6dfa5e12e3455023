fovea_format(jpeg PACKAGES libjpeg SHARED photo.c)
