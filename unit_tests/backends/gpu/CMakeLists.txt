# The general kernels that the GPU backends share, on each of them.
if(NOT TARGET fovea_vulkan AND NOT TARGET fovea_opencl)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(test_gpu ${sources})
target_link_libraries(test_gpu PRIVATE test_support)
foreach(backend vulkan opencl)
  if(TARGET fovea_${backend})
    add_dependencies(test_gpu fovea_cpu fovea_${backend})
    add_test(NAME gpu_${backend} COMMAND test_gpu)
    set_tests_properties(gpu_${backend} PROPERTIES ENVIRONMENT "FOVEA_TEST_BACKEND=${backend};XDG_CACHE_HOME=/dev/null")
  endif()
endforeach()

# Races and bad accesses. Oclgrind runs only code that is neither optimised nor inlined.
find_program(OCLGRIND oclgrind)
if(TARGET fovea_opencl AND OCLGRIND)
  add_test(NAME gpu_oclgrind COMMAND ${OCLGRIND} --data-races --max-errors 5
                                     --build-options "-cl-opt-disable -DFUNCTION=static" $<TARGET_FILE:test_gpu>)
  set_tests_properties(gpu_oclgrind PROPERTIES ENVIRONMENT "FOVEA_TEST_BACKEND=opencl;XDG_CACHE_HOME=/dev/null"
                                               FAIL_REGULAR_EXPRESSION "Kernel: run")
elseif(TARGET fovea_opencl)
  fovea_missing("the check of the kernels' accesses" "Oclgrind")
endif()
