if(NOT (BUILD_SHARED_LIBS AND TARGET fovea_vulkan AND TARGET fovea_opencl))
  message(STATUS "Leaving out the checks of the manual: they need every backend")
  return()
endif()
add_executable(operator_reference operator_reference.c)
target_link_libraries(operator_reference PRIVATE fovea)
add_dependencies(operator_reference fovea_cpu fovea_vulkan fovea_opencl)

set(page ${PROJECT_SOURCE_DIR}/docs/operators.md)
add_custom_target(update_operator_reference COMMAND operator_reference > ${page})
add_test(NAME operator_reference_is_current COMMAND sh -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:operator_reference> ${page})

if(TARGET fovea_python AND TARGET fovea_cli AND FOVEA_JPEG AND FOVEA_TIFF)
  add_test(NAME manual COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(manual PROPERTIES LABELS unsanitized
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;FOVEA_BUILD=${PROJECT_BINARY_DIR}")
endif()
