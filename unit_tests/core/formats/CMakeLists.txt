fovea_test(formats)
target_sources(test_formats PRIVATE support/files.c)
