# A plain program, since ThreadSanitizer does not work under Criterion.
if(FOVEA_THREADS AND FOVEA_ONNX)
  add_executable(concurrent_plans plans.c)
  target_link_libraries(concurrent_plans PRIVATE fovea m Threads::Threads)
  add_dependencies(concurrent_plans fovea_cpu)
  add_test(NAME concurrent_plans COMMAND concurrent_plans)
endif()
