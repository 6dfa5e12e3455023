if(NOT FOVEA_ONNX)
  return()
endif()
add_executable(conformance conformance.c)
target_link_libraries(conformance PRIVATE fovea m)
get_property(plugins GLOBAL PROPERTY FOVEA_PLUGINS)
add_dependencies(conformance ${plugins})

if(FOVEA_PYTHON)
  execute_process(COMMAND ${FOVEA_PYTHON} -c "import importlib.util as u; print(u.find_spec('onnx').origin, end='')"
                  OUTPUT_VARIABLE onnx_module ERROR_QUIET)
endif()
if(NOT onnx_module)
  fovea_missing("the conformance tests" "FOVEA_PYTHON, with the onnx package")
  return()
endif()
cmake_path(REPLACE_FILENAME onnx_module backend/test/data OUTPUT_VARIABLE standard)
set(here ${CMAKE_CURRENT_BINARY_DIR})
set(scripts ${CMAKE_CURRENT_SOURCE_DIR})
file(MAKE_DIRECTORY ${here}/standard ${here}/extra)

set(known ${CMAKE_CURRENT_SOURCE_DIR}/known)

add_test(NAME conformance_cpu COMMAND conformance --export ${here}/standard ${standard} cpu ${known}/all.txt
                                     ${known}/cpu.txt)
add_test(NAME conformance_exports COMMAND ${FOVEA_PYTHON} ${scripts}/check_exports.py ${here}/standard ${standard})
set_tests_properties(conformance_cpu PROPERTIES FIXTURES_SETUP standard_exports)
set_tests_properties(conformance_exports PROPERTIES FIXTURES_REQUIRED standard_exports)

if(TARGET fovea_python)
  add_test(NAME conformance_backend COMMAND ${FOVEA_PYTHON} -B -m pytest -qs -p no:cacheprovider ${scripts}/test_cases.py)
  set_tests_properties(conformance_backend PROPERTIES LABELS unsanitized ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()

add_test(NAME conformance_extra_cases COMMAND ${FOVEA_PYTHON} ${scripts}/extra_cases.py ${here}/cases)
add_test(NAME conformance_extra COMMAND conformance --suite cases --export ${here}/extra ${here} cpu)
add_test(NAME conformance_extra_exports COMMAND ${FOVEA_PYTHON} ${scripts}/check_exports.py ${here}/extra ${here})
set_tests_properties(conformance_extra_cases PROPERTIES FIXTURES_SETUP extra_cases)
set_tests_properties(conformance_extra PROPERTIES FIXTURES_REQUIRED extra_cases FIXTURES_SETUP extra_exports)
set_tests_properties(conformance_extra_exports PROPERTIES FIXTURES_REQUIRED extra_exports)

# These are the longest, so they start first.
foreach(backend vulkan opencl)
  if(TARGET fovea_${backend} AND NOT CMAKE_CROSSCOMPILING)
    add_test(NAME conformance_${backend} COMMAND conformance --common-types --together 256 ${standard} ${backend}
                                                 ${known}/all.txt ${known}/gpu.txt)
    set_tests_properties(conformance_${backend} PROPERTIES LABELS unsanitized COST 1000 ENVIRONMENT "${quick_drivers}")
  endif()
endforeach()

# A surprise in either direction fails.
add_test(NAME conformance_unlisted_failure COMMAND conformance --only test_adam_multiple ${standard} cpu)
file(WRITE ${here}/planted.txt "test_abs\ntest_absent\n")
add_test(NAME conformance_unexpected_pass COMMAND conformance --only test_abs ${standard} cpu ${here}/planted.txt)
set_tests_properties(conformance_unlisted_failure PROPERTIES PASS_REGULAR_EXPRESSION "FAILED: test_adam_multiple is refused")
set_tests_properties(conformance_unexpected_pass PROPERTIES PASS_REGULAR_EXPRESSION
                     "FAILED: test_abs passes.*FAILED: test_absent is listed")
