if(NOT TARGET fovea_opencl)
  return()
endif()

fovea_test(opencl)
add_dependencies(test_opencl fovea_opencl)

if(FOVEA_EXAMPLES)
  add_test(NAME example_fixed_point COMMAND fixed_point opencl)
  set_tests_properties(example_fixed_point PROPERTIES PASS_REGULAR_EXPRESSION "^4 2 -3 -5\n$")
endif()
