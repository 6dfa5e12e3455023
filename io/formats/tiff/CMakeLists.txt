fovea_format(tiff PACKAGES libtiff-4>=4.5 expat jansson libdeflate libzstd SHARED appender.c deflate.c pixels.c scribe.c text.c units.c)
set_source_files_properties(../common/deflate.c write.c PROPERTIES COMPILE_OPTIONS -O3)
