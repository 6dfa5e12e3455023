add_executable(test_backend backend.c activations.c)
target_link_libraries(test_backend PRIVATE test_support fovea_check)

# A software GPU compiles a kernel for nearly every graph, so those backends get fewer.
set(rounds_cpu 24)
set(rounds_vulkan 1)
set(rounds_opencl 1)
get_property(plugins GLOBAL PROPERTY FOVEA_PLUGINS)
add_dependencies(test_backend ${plugins})
list(FILTER plugins EXCLUDE REGEX _format_)
foreach(plugin ${plugins})
  string(REPLACE fovea_ "" backend ${plugin})
  add_test(NAME backend_${backend} COMMAND test_backend)
  set_tests_properties(backend_${backend} PROPERTIES ENVIRONMENT
    "FOVEA_TEST_BACKEND=${backend};FOVEA_TEST_ROUNDS=${rounds_${backend}};${quick_drivers}")
  if(NOT backend STREQUAL cpu) # the driver's compiler is several times slower on a sanitizer's allocator
    set_tests_properties(backend_${backend} PROPERTIES LABELS unsanitized)
  endif()
endforeach()
set_property(TEST backend_cpu APPEND PROPERTY ENVIRONMENT FOVEA_TEST_ATTRIBUTES=1)
if(TARGET fovea_vulkan)
  fovea_validate_vulkan(backend_vulkan)
endif()
