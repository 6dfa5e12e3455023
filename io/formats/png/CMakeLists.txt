fovea_format(png PACKAGES libpng zlib SHARED deflate.c photo.c)
set_source_files_properties(../common/deflate.c write.c PROPERTIES COMPILE_OPTIONS -O3)
