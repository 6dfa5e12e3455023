# As a plugin for FOVEA_PLUGIN_PATH, and linked into a program that reads the device's counters.
add_library(accelerator_parts OBJECT backend.c device.c)
set_target_properties(accelerator_parts PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(accelerator_parts PUBLIC fovea m)

add_library(accelerator MODULE)
target_link_libraries(accelerator PRIVATE accelerator_parts)
set_target_properties(accelerator PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(accelerated_mobilenet main.c mobilenet.c)
target_link_libraries(accelerated_mobilenet PRIVATE accelerator_parts)
add_dependencies(accelerated_mobilenet fovea_cpu)
