# Holds today's library to what each release promised. Nothing in a release's folder ever changes.
set(current_headers ${PROJECT_SOURCE_DIR}/core/include)
set(here ${CMAKE_CURRENT_SOURCE_DIR})
find_program(ABIDIFF abidiff)

# Builds the release's program and plugin with `headers`, links them to today's library, and runs them.
function(release_test name release headers)
  add_executable(${name}_program ${release}/program.c)
  add_library(${name}_plugin MODULE ${release}/plugin.c)
  foreach(target ${name}_program ${name}_plugin)
    target_include_directories(${target} PRIVATE ${headers})
    target_link_libraries(${target} PRIVATE $<TARGET_LINKER_FILE:fovea> m)
    add_dependencies(${target} fovea fovea_cpu)
    set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY . LIBRARY_OUTPUT_DIRECTORY .)
  endforeach()
  add_test(NAME ${name} COMMAND ${name}_program $<TARGET_FILE:${name}_plugin> ${here}/${release}/stored.onnx)
endfunction()

function(release release)
  if(FOVEA_ONNX)
    release_test(release_${release}_binary ${release} ${here}/${release}/include)
    release_test(release_${release}_source ${release} ${current_headers})
  endif()
  if(NOT ABIDIFF)
    fovea_missing("the comparison with release ${release}" "abidiff")
  elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    add_test(NAME release_${release}_abi COMMAND ${here}/compare_abi.sh ${here}/${release} $<TARGET_FILE:fovea>)
  else()
    message(STATUS "Leaving out abidiff: release ${release} is described for x86-64")
  endif()
endfunction()

release(1.0)

if(TARGET fovea_python)
  add_test(NAME release_headers COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${here})
  set_tests_properties(release_headers PROPERTIES LABELS unsanitized ENVIRONMENT
    "CC=${CMAKE_C_COMPILER};FOVEA_LIBRARY=$<TARGET_FILE:fovea>;PYTHONPATH=${PROJECT_SOURCE_DIR}/python_binding_stub")
endif()
