find_path(UTHASH_INCLUDE_DIR uthash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH)
# A copy, so that a cross-compiler sees this header of the host and no other.
configure_file(${UTHASH_INCLUDE_DIR}/uthash.h generated/uthash.h COPYONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/onnx/")

add_library(fovea ${sources})
add_library(Fovea::fovea ALIAS fovea)
set_target_properties(fovea PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(fovea PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> PRIVATE src)
target_include_directories(fovea SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(fovea PRIVATE FOVEA_VERSION="${PROJECT_VERSION}" FOVEA_THREADS=$<BOOL:${FOVEA_THREADS}>
                                         FOVEA_DLOPEN=$<BOOL:${BUILD_SHARED_LIBS}>)
target_link_libraries(fovea PRIVATE m $<$<BOOL:${FOVEA_THREADS}>:Threads::Threads>)
if(BUILD_SHARED_LIBS)
  target_link_libraries(fovea PRIVATE ${CMAKE_DL_LIBS})
  target_link_options(fovea PRIVATE LINKER:-Bsymbolic-functions,--no-undefined-version
                                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/fovea.map)
  set_target_properties(fovea PROPERTIES LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/fovea.map)
endif()
if(FOVEA_TESTS AND NOT FOVEA_SANITIZE)
  target_compile_options(fovea PRIVATE -g) # for abidiff
endif()
if(FOVEA_ONNX)
  include(src/onnx/onnx.cmake)
endif()
