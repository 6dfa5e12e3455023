fovea_format(png PACKAGES libpng zlib libdeflate SHARED appender.c deflate.c photo.c scribe.c)
set_source_files_properties(../common/deflate.c write.c PROPERTIES COMPILE_OPTIONS -O3)
