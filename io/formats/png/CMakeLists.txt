fovea_format(png PACKAGES libpng zlib SHARED photo.c)
set_source_files_properties(deflate.c write.c PROPERTIES COMPILE_OPTIONS -O3)
