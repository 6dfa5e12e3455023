fovea_test(check)
target_link_libraries(test_check PRIVATE fovea_check)
