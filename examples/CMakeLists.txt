add_subdirectory(upscale)

add_executable(fixed_point fixed_point.c)
target_link_libraries(fixed_point PRIVATE fovea)
add_dependencies(fixed_point fovea_cpu)
