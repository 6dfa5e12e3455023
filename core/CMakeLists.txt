find_path(UTHASH_INCLUDE_DIR uthash.h PATHS /usr/include /usr/local/include REQUIRED NO_CMAKE_FIND_ROOT_PATH)
# A copy, so that a cross-compiler sees this header of the host and no other.
configure_file(${UTHASH_INCLUDE_DIR}/uthash.h generated/uthash.h COPYONLY)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
list(FILTER sources EXCLUDE REGEX "/src/(onnx|platform)/")

add_library(fovea ${sources})
add_library(Fovea::fovea ALIAS fovea)
include(src/platform/platform.cmake)
fovea_add_platform(fovea)
set_target_properties(fovea PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(fovea PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> PRIVATE src)
target_include_directories(fovea SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_compile_definitions(fovea PRIVATE FOVEA_VERSION="${PROJECT_VERSION}" FOVEA_DLOPEN=$<BOOL:${BUILD_SHARED_LIBS}>)
target_link_libraries(fovea PRIVATE m)
if(BUILD_SHARED_LIBS)
  fovea_exports(fovea ${CMAKE_CURRENT_SOURCE_DIR}/fovea.map)
endif()
if(FOVEA_TESTS AND NOT FOVEA_SANITIZE)
  target_compile_options(fovea PRIVATE -g) # for abidiff
endif()
if(FOVEA_ONNX)
  include(src/onnx/onnx.cmake)
endif()
