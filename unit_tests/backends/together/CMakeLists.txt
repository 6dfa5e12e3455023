if(NOT TARGET fovea_vulkan OR NOT TARGET fovea_opencl)
  return()
endif()
fovea_test(together)
add_dependencies(test_together fovea_vulkan fovea_opencl)
set_tests_properties(together PROPERTIES LABELS unsanitized ENVIRONMENT
  "XDG_CACHE_HOME=/dev/null;MESA_SHADER_CACHE_DIR=${PROJECT_BINARY_DIR}/mesa;POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl")
