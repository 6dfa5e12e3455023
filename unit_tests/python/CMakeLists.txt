if(NOT TARGET fovea_python OR NOT TARGET fovea_cli)
  return()
endif()

add_test(NAME python COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(python PROPERTIES LABELS unsanitized ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)

cmake_path(SET zarr2 NORMALIZE ${FOVEA_PYTHON}/../../zarr2)
if(NOT EXISTS ${zarr2})
  fovea_missing("the tests with Zarr 2" "it in ${zarr2}, where scripts/test puts it")
  return()
endif()
add_test(NAME python_zarr2 COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider -p no:zarr -k zarr
                                   ${CMAKE_CURRENT_SOURCE_DIR}/test_overlap.py)
set_tests_properties(python_zarr2 PROPERTIES LABELS unsanitized
                                             ENVIRONMENT PYTHONPATH=${zarr2}:${PROJECT_BINARY_DIR}/python)
