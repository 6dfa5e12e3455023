# Holds today's library to what each release promised. Nothing in a release's folder ever changes.
set(here ${CMAKE_CURRENT_SOURCE_DIR})
find_program(ABIDIFF abidiff)

if(NOT ABIDIFF)
  fovea_missing("the comparison with release 1.0" "abidiff")
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_test(NAME release_1.0_abi COMMAND ${here}/compare_abi.sh ${here}/1.0 $<TARGET_FILE:fovea>)
  set_tests_properties(release_1.0_abi PROPERTIES LABELS unsanitized)
else()
  message(STATUS "Leaving out abidiff: release 1.0 is described for x86-64")
endif()

if(TARGET fovea_python AND TARGET fovea_cli AND TARGET fovea_vulkan AND TARGET fovea_opencl)
  add_test(NAME releases COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${here})
  set_tests_properties(releases PROPERTIES LABELS unsanitized ENVIRONMENT
    "CC=${CMAKE_C_COMPILER};FOVEA_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python:${PROJECT_SOURCE_DIR}/python_binding_stub")
else()
  message(STATUS "Leaving out the programs of earlier releases: they need Python, the command and every backend")
endif()
