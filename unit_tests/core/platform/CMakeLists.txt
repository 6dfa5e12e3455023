fovea_test(platform)
target_sources(test_platform PRIVATE ../formats/support/files.c ${PROJECT_SOURCE_DIR}/core/src/platform/machine.c)
target_include_directories(test_platform PRIVATE ${PROJECT_SOURCE_DIR}/core/src)
