# libfovea-export. The kernels of exported programs are text to it, and are compiled here only to be checked.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.c kernels/*.h)
add_custom_command(OUTPUT kernel_files.c DEPENDS embed.cmake ${kernels} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/kernels -DOUTPUT=kernel_files.c
                           -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake)

add_library(fovea_export ${sources} kernel_files.c)
add_library(Fovea::export ALIAS fovea_export)
set_target_properties(fovea_export PROPERTIES OUTPUT_NAME fovea-export EXPORT_NAME export VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(fovea_export PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> PRIVATE src)
target_include_directories(fovea_export SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/core/generated)
target_link_libraries(fovea_export PUBLIC fovea PRIVATE m)

add_library(export_kernels OBJECT EXCLUDE_FROM_ALL ${kernels})
set_target_properties(export_kernels PROPERTIES C_STANDARD 99)
