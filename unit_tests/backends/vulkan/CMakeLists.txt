if(NOT TARGET fovea_vulkan)
  return()
endif()

fovea_test(vulkan)
add_dependencies(test_vulkan fovea_vulkan)
target_link_libraries(test_vulkan PRIVATE ${CMAKE_DL_LIBS})
fovea_validate_vulkan(vulkan)
