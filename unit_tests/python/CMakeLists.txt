if(NOT TARGET fovea_python OR NOT TARGET fovea_cli)
  return()
endif()

add_test(NAME python COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES LABELS unsanitized ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
