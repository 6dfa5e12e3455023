fovea_test(platform)
# Compiled in, since most of it is private and the tests stand in for system calls.
fovea_add_platform(test_platform)
target_sources(test_platform PRIVATE ../formats/support/files.c ${PROJECT_SOURCE_DIR}/core/src/base/memory.c)
target_include_directories(test_platform PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
