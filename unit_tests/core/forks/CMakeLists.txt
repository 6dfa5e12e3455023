if(FOVEA_THREADS)
  fovea_test(forks)
  target_link_libraries(test_forks PRIVATE Threads::Threads)
endif()
