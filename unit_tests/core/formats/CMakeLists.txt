fovea_test(formats)
target_sources(test_formats PRIVATE support/files.c ${PROJECT_SOURCE_DIR}/common/draft.c)
target_include_directories(test_formats PRIVATE ${PROJECT_SOURCE_DIR}/common)
