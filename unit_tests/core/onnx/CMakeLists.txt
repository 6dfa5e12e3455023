if(NOT FOVEA_ONNX OR NOT PROTOC_C)
  return()
endif()
fovea_test(onnx)
target_sources(test_onnx PRIVATE ../formats/support/files.c)

# Tests write models in protobuf's text format, against a schema whose subgraphs are messages rather than bytes.
set(source ${PROJECT_SOURCE_DIR}/core/src/onnx/onnx.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
file(READ ${source} schema)
string(REPLACE "bytes graph" "Graph graph" schema "${schema}")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/text.proto "${schema}")

set(built ${CMAKE_CURRENT_BINARY_DIR}/built)
file(MAKE_DIRECTORY ${built})
target_compile_definitions(test_onnx PRIVATE PROTOC="${PROTOC_C}" SCHEMA_FOLDER="${CMAKE_CURRENT_BINARY_DIR}"
                                             BUILT_FOLDER="${built}")
if(FOVEA_PYTHON)
  add_test(NAME onnx_built_exports
           COMMAND ${FOVEA_PYTHON} ${PROJECT_SOURCE_DIR}/unit_tests/conformance/check_exports.py ${built})
  set_tests_properties(onnx PROPERTIES FIXTURES_SETUP built_exports)
  set_tests_properties(onnx_built_exports PROPERTIES FIXTURES_REQUIRED built_exports)
endif()
if(TARGET fovea_python AND TARGET fovea_cli)
  add_test(NAME onnx_round_trips COMMAND ${FOVEA_PYTHON} -B -m pytest -q -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(onnx_round_trips PROPERTIES LABELS unsanitized
                       ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;FOVEA=$<TARGET_FILE:fovea_cli>")
endif()
