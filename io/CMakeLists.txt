# libfovea-io, and a plugin for each library of formats. The names have a hyphen, so the core does not load them unasked.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.c)
add_library(fovea_io ${sources})
add_library(Fovea::io ALIAS fovea_io)
set_target_properties(fovea_io PROPERTIES OUTPUT_NAME fovea-io EXPORT_NAME io VERSION ${PROJECT_VERSION}
                                          SOVERSION ${PROJECT_VERSION_MAJOR})
target_include_directories(fovea_io PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                           $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}> PRIVATE src common)
# The loops over samples are written to be vectorised.
set_source_files_properties(src/boxes.c src/lines.c src/reader.c src/writer.c src/labels.c src/pyramid.c src/y4m.c
                            PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math;-ffp-contract=off")
find_package(Threads REQUIRED)
target_link_libraries(fovea_io PUBLIC fovea PRIVATE Threads::Threads m)
# The plugin that a wheel leaves to an extra, as pyproject.toml says.
set_source_files_properties(src/catalogue.c PROPERTIES COMPILE_DEFINITIONS FOVEA_EXTRA="$<$<BOOL:${SKBUILD}>:slide>")

# fovea_format(NAME [PACKAGES pkg-config names...] [SHARED files of formats/common...]): the target fovea_format_NAME,
# from the sources in the current folder, under the option FOVEA_<NAME>. It is left out if a package is missing.
function(fovea_format name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PACKAGES;SHARED")
  string(TOUPPER ${name} upper)
  option(FOVEA_${upper} "The plugin for ${name} files" ON)
  if(NOT FOVEA_${upper})
    return()
  endif()
  if(arg_PACKAGES)
    pkg_check_modules(FORMAT_${upper} IMPORTED_TARGET ${arg_PACKAGES})
    if(NOT FORMAT_${upper}_FOUND)
      fovea_missing("${name} files" "${arg_PACKAGES}")
      return()
    endif()
    set(libraries PkgConfig::FORMAT_${upper})
  endif()
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  list(TRANSFORM arg_SHARED PREPEND ../common/)
  add_library(fovea_format_${name} MODULE ${sources} ${arg_SHARED})
  set_target_properties(fovea_format_${name} PROPERTIES OUTPUT_NAME fovea-${name})
  target_include_directories(fovea_format_${name} PRIVATE .. ../../common)
  target_link_libraries(fovea_format_${name} PRIVATE fovea_io ${libraries} Threads::Threads m)
  set_property(GLOBAL APPEND PROPERTY FOVEA_PLUGINS fovea_format_${name})
endfunction()

file(GLOB formats CONFIGURE_DEPENDS formats/*/CMakeLists.txt)
foreach(list IN LISTS formats)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
