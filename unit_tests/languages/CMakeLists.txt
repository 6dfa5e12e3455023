if(FOVEA_PYTHON AND NOT FOVEA_SANITIZE)
  add_test(NAME languages COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(languages PROPERTIES LABELS unsanitized ENVIRONMENT FOVEA_BUILD=${PROJECT_BINARY_DIR})
endif()
