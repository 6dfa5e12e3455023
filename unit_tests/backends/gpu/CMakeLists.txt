# The general kernels that the GPU backends share, on each of them.
if(NOT TARGET fovea_vulkan AND NOT TARGET fovea_opencl)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_gpu ${sources} ../../core/schedule/maker.c
                        ${PROJECT_SOURCE_DIR}/backends/common/gpu/ops/product/tiles.c)
target_include_directories(test_gpu PRIVATE ${PROJECT_SOURCE_DIR}/backends/common/gpu)
target_link_libraries(test_gpu PRIVATE test_support)
add_dependencies(test_gpu fovea_cpu)

if(TARGET fovea_vulkan)
  add_dependencies(test_gpu fovea_vulkan)
  set(long "@(fields|long_loops|picks)/*|tiles/!(of_bytes*)") # these check shaders, which no sanitizer sees
  set(longest "timing/*|parts/of_a_split*|parts/that*|products/attention_by*|tiles/of_bytes*") # for `ctest -C full`
  add_test(NAME gpu_vulkan COMMAND test_gpu --filter "!(${long}|${longest})")
  add_test(NAME gpu_vulkan_long COMMAND test_gpu --filter "@(${long})")
  add_test(NAME gpu_vulkan_full CONFIGURATIONS full COMMAND test_gpu --filter "@(${longest})")
  set_tests_properties(gpu_vulkan_long PROPERTIES LABELS unsanitized)
  set_tests_properties(gpu_vulkan PROPERTIES ENVIRONMENT "FOVEA_TEST_BACKEND=vulkan;${quick_drivers}")
  set_tests_properties(gpu_vulkan_long gpu_vulkan_full PROPERTIES ENVIRONMENT "FOVEA_TEST_BACKEND=vulkan;${driver_caches}")
  fovea_validate_vulkan(gpu_vulkan)
  fovea_validate_vulkan(gpu_vulkan_long)
  if(BUILD_SHARED_LIBS)
    add_dependencies(test_gpu emulated)
    add_test(NAME gpu_emulated COMMAND test_gpu --filter
      "@(tiles/on_float16*|tiles/keep*|tiles/patches*|products/attention_in*|layers/*concat|quantized/layers*)")
    add_test(NAME gpu_emulated_full CONFIGURATIONS full COMMAND test_gpu --filter
      "@(tiles/on_bfloat16*|tiles/on_pairs*|products/attention_by*|products/take*|parts/*)")
    set_tests_properties(gpu_emulated gpu_emulated_full PROPERTIES LABELS unsanitized ENVIRONMENT
      "FOVEA_TEST_BACKEND=emulated;FOVEA_PLUGIN_PATH=${CMAKE_CURRENT_BINARY_DIR}/emulated;${quick_drivers}")
  endif()
endif()

# PoCL takes seconds to compile each kernel, so the whole suite runs there only with `ctest -C full`.
if(TARGET fovea_opencl)
  add_dependencies(test_gpu fovea_opencl)
  add_test(NAME gpu_opencl_fixed_point COMMAND test_gpu --filter "fixed_point/*")
  add_test(NAME gpu_opencl CONFIGURATIONS full COMMAND test_gpu)
  set_tests_properties(gpu_opencl_fixed_point gpu_opencl PROPERTIES ENVIRONMENT
    "FOVEA_TEST_BACKEND=opencl;${driver_caches}")
endif()
