# Shorthand for the optional parts of the build.

function(fovea_part folder switch)
  if(${switch} AND EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endfunction()

# Says that `part` is left out for want of `library`.
function(fovea_missing part library)
  if(FOVEA_STRICT)
    message(FATAL_ERROR "${part} needs ${library}")
  endif()
  message(WARNING "Leaving out ${part}: it needs ${library}")
endfunction()

# The target fovea_NAME. Linked statically, its entry point is fv_plugin_NAME.
function(fovea_plugin name)
  if(BUILD_SHARED_LIBS)
    add_library(fovea_${name} MODULE ${ARGN})
  else()
    add_library(fovea_${name} STATIC ${ARGN})
    target_compile_definitions(fovea_${name} PRIVATE FV_PLUGIN_SYMBOL=fv_plugin_${name})
  endif()
  target_link_libraries(fovea_${name} PRIVATE fovea m)
  set_property(GLOBAL APPEND PROPERTY FOVEA_PLUGINS fovea_${name})
endfunction()
