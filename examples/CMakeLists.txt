add_subdirectory(upscale)

add_executable(fixed_point fixed_point.c)
target_link_libraries(fixed_point PRIVATE fovea)
add_dependencies(fixed_point fovea_cpu)

add_executable(depthwise depthwise.c)
target_link_libraries(depthwise PRIVATE fovea)
add_dependencies(depthwise fovea_cpu)

# It links only against a static build, which unit_tests/install makes.
add_library(embedded OBJECT embedded.c)
target_link_libraries(embedded PRIVATE fovea)

add_subdirectory(accelerator)
add_subdirectory(plugin)
