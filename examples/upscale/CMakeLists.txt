pkg_check_modules(PNG IMPORTED_TARGET libpng)
if(NOT PNG_FOUND)
  fovea_missing("the demo" "libpng")
  return()
endif()

add_executable(compare_images compare_images.c)
target_link_libraries(compare_images PRIVATE fovea PkgConfig::PNG m)
