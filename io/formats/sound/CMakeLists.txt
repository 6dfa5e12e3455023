fovea_format(sound PACKAGES sndfile SHARED text.c units.c)
