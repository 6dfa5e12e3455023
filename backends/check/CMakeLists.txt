file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fovea_check STATIC ${sources})
target_include_directories(fovea_check PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fovea_check PUBLIC fovea m)
