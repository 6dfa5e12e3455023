fovea_test(lower)
target_link_libraries(test_lower PRIVATE fovea_common)
