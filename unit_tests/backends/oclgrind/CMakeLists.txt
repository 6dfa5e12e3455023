option(FOVEA_OCLGRIND "Check the GPU kernels' accesses (Oclgrind)" ON)
if(NOT TARGET fovea_opencl OR NOT FOVEA_OCLGRIND)
  return()
endif()
find_program(OCLGRIND oclgrind)
if(NOT OCLGRIND)
  fovea_missing("the check of the GPU kernels' accesses" "Oclgrind")
  return()
endif()

add_executable(test_oclgrind accesses.c ../gpu/cases.c)
target_link_libraries(test_oclgrind PRIVATE test_support)
add_dependencies(test_oclgrind fovea_cpu fovea_opencl)

# Oclgrind runs only code that is neither optimised nor inlined, and its compiler crashes on two threads.
add_test(NAME oclgrind COMMAND ${OCLGRIND} --data-races --max-errors 5
                               --build-options "-cl-opt-disable -DFUNCTION=static" $<TARGET_FILE:test_oclgrind>)
set_tests_properties(oclgrind PROPERTIES FAIL_REGULAR_EXPRESSION "Kernel: run" LABELS unsanitized ENVIRONMENT
                     "FOVEA_TEST_BACKEND=opencl;FOVEA_TEST_ONE_THREAD=1;XDG_CACHE_HOME=/dev/null")
