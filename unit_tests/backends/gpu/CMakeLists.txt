# The general kernels that the GPU backends share, on each of them.
if(NOT TARGET fovea_vulkan AND NOT TARGET fovea_opencl)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_gpu ${sources})
target_link_libraries(test_gpu PRIVATE test_support)
add_dependencies(test_gpu fovea_cpu)

if(TARGET fovea_vulkan)
  add_dependencies(test_gpu fovea_vulkan)
  set(long "(fields|long_loops|picks|tiles)/*") # these check shaders, which no sanitizer sees
  add_test(NAME gpu_vulkan COMMAND test_gpu --filter "!${long}")
  add_test(NAME gpu_vulkan_long COMMAND test_gpu --filter "@${long}")
  set_tests_properties(gpu_vulkan_long PROPERTIES LABELS unsanitized)
  # Tests share many kernels, so Mesa keeps its cache.
  set(caches XDG_CACHE_HOME=/dev/null MESA_SHADER_CACHE_DIR=${PROJECT_BINARY_DIR}/mesa)
  set_tests_properties(gpu_vulkan gpu_vulkan_long PROPERTIES ENVIRONMENT "FOVEA_TEST_BACKEND=vulkan;${caches}")
  fovea_validate_vulkan(gpu_vulkan)
  fovea_validate_vulkan(gpu_vulkan_long)
  if(BUILD_SHARED_LIBS)
    add_dependencies(test_gpu emulated)
    add_test(NAME gpu_emulated COMMAND test_gpu --filter "@(tiles/*matrices|tiles/patches*|products/attention_in*|layers/*concat)")
    set_tests_properties(gpu_emulated PROPERTIES LABELS unsanitized ENVIRONMENT
      "FOVEA_TEST_BACKEND=emulated;FOVEA_PLUGIN_PATH=${CMAKE_CURRENT_BINARY_DIR}/emulated;${caches}")
  endif()
endif()

# PoCL takes seconds to compile each kernel, so the whole suite runs there only with `ctest -C full`.
if(TARGET fovea_opencl)
  add_dependencies(test_gpu fovea_opencl)
  add_test(NAME gpu_opencl_fixed_point COMMAND test_gpu --filter "fixed_point/*")
  add_test(NAME gpu_opencl CONFIGURATIONS full COMMAND test_gpu)
  set_tests_properties(gpu_opencl_fixed_point gpu_opencl PROPERTIES ENVIRONMENT
    "FOVEA_TEST_BACKEND=opencl;XDG_CACHE_HOME=/dev/null;POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl")
endif()
