pkg_check_modules(PROTOBUF_C IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(PROTOC_C protoc-c)
if(NOT PROTOBUF_C_FOUND OR NOT PROTOC_C)
  fovea_missing("ONNX import and export" "protobuf-c and its compiler")
  return()
endif()

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(OUTPUT ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h
                   COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_LIST_DIR} --c_out=${generated} onnx.proto
                   DEPENDS ${CMAKE_CURRENT_LIST_DIR}/onnx.proto VERBATIM)
file(GLOB onnx_sources CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.c)
target_sources(fovea PRIVATE ${onnx_sources} ${generated}/onnx.pb-c.c ${generated}/onnx.pb-c.h)
target_compile_definitions(fovea PRIVATE FOVEA_ONNX)
target_link_libraries(fovea PRIVATE PkgConfig::PROTOBUF_C)
