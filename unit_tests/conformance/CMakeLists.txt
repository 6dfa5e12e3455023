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

# The counts are those of onnx 1.22.
set(standard_cases 1426)
set(gpu_cases 1045)
set(extra_cases 43)

add_test(NAME conformance_cpu COMMAND conformance --export ${here}/standard ${standard} cpu ${standard_cases})
add_test(NAME conformance_exports COMMAND ${FOVEA_PYTHON} ${scripts}/check_exports.py ${here}/standard ${standard})
set_tests_properties(conformance_cpu PROPERTIES FIXTURES_SETUP standard_exports)
set_tests_properties(conformance_exports PROPERTIES FIXTURES_REQUIRED standard_exports)

add_test(NAME conformance_extra_cases COMMAND ${FOVEA_PYTHON} ${scripts}/extra_cases.py ${here}/cases)
add_test(NAME conformance_extra COMMAND conformance --suite cases --export ${here}/extra ${here} cpu ${extra_cases})
add_test(NAME conformance_extra_exports COMMAND ${FOVEA_PYTHON} ${scripts}/check_exports.py ${here}/extra ${here})
set_tests_properties(conformance_extra_cases PROPERTIES FIXTURES_SETUP extra_cases)
set_tests_properties(conformance_extra PROPERTIES FIXTURES_REQUIRED extra_cases FIXTURES_SETUP extra_exports)
set_tests_properties(conformance_extra_exports PROPERTIES FIXTURES_REQUIRED extra_exports)

# A software GPU takes minutes to compile the kernels, so these run only with `ctest -C full`.
foreach(backend vulkan opencl)
  if(TARGET fovea_${backend})
    add_test(NAME conformance_${backend} CONFIGURATIONS full COMMAND conformance ${standard} ${backend} ${gpu_cases})
  endif()
endforeach()
