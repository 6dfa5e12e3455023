file(GLOB sources CONFIGURE_DEPENDS lower*.c)
add_library(fovea_common STATIC ${sources})
set_target_properties(fovea_common PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(fovea_common PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_link_libraries(fovea_common PUBLIC fovea m)

if((FOVEA_VULKAN OR FOVEA_OPENCL) AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/gpu/CMakeLists.txt)
  add_subdirectory(gpu)
endif()
