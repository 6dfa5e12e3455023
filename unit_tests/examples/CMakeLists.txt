if(NOT FOVEA_EXAMPLES)
  return()
endif()

fovea_test(accelerator)
target_sources(test_accelerator PRIVATE ${PROJECT_SOURCE_DIR}/examples/accelerator/mobilenet.c)
target_include_directories(test_accelerator PRIVATE ${PROJECT_SOURCE_DIR}/examples/accelerator)
target_link_libraries(test_accelerator PRIVATE accelerator_parts fovea_check)

add_test(NAME example_depthwise COMMAND depthwise)
set_tests_properties(example_depthwise PROPERTIES PASS_REGULAR_EXPRESSION "0:1,0:1,30:35,30:35\nit is 36, from 16 tiles")
