if(NOT TARGET fovea_cli OR NOT BUILD_SHARED_LIBS OR NOT (FOVEA_PNG AND FOVEA_JPEG AND FOVEA_TIFF))
  return()
endif()
if(NOT FOVEA_PYTHON)
  fovea_missing("the command's tests" "FOVEA_PYTHON")
  return()
endif()

add_library(faulty_backend MODULE faulty_backend.c)
set_target_properties(faulty_backend PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(faulty_backend PRIVATE fovea)

add_test(NAME cli COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES ENVIRONMENT FOVEA=$<TARGET_FILE:fovea_cli>)
