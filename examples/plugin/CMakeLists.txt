# A project of its own: cmake -S examples/plugin -B toy -DCMAKE_PREFIX_PATH=where/fovea/is/installed
cmake_minimum_required(VERSION 3.22)
project(ToyPlugin LANGUAGES C)
if(NOT TARGET Fovea::fovea)
  find_package(Fovea 1.1 REQUIRED)
endif()

add_library(toy MODULE toy.c box_blur.c)
target_link_libraries(toy PRIVATE Fovea::fovea)
add_library(fusing MODULE fusing.c)
target_link_libraries(fusing PRIVATE Fovea::fovea)
set_target_properties(toy fusing PROPERTIES C_VISIBILITY_PRESET hidden
                                            LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/plugins)

if(TARGET Fovea::export)
  add_library(vendor MODULE vendor.c)
  target_link_libraries(vendor PRIVATE Fovea::export)
  set_target_properties(vendor PROPERTIES C_VISIBILITY_PRESET hidden
                                          LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/export_plugins)
endif()

add_executable(make_blur_model make_model.c)
target_link_libraries(make_blur_model PRIVATE Fovea::fovea)
