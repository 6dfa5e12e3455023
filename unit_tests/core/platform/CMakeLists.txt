fovea_test(platform)
# Compiled in, since most of it is private and the tests stand in for system calls.
file(GLOB platform CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/core/src/platform/*.c)
target_sources(test_platform PRIVATE ../formats/support/files.c ${platform})
target_include_directories(test_platform PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
