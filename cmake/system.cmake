# All that the build does differently from one system to another.
set(platform ${PROJECT_SOURCE_DIR}/core/src/platform)
set(FOVEA_ORIGIN $ORIGIN) # in a search path, the folder of the binary itself
set(FOVEA_PLUGIN_FOLDER ${CMAKE_INSTALL_LIBDIR}) # beside the library

if(WIN32)
  enable_language(RC)
  set(FOVEA_SYSTEM_FOLDERS windows)
  set(FOVEA_PLUGIN_FOLDER ${CMAKE_INSTALL_BINDIR})
  add_compile_definitions(_WIN32_WINNT=0x0A00 __USE_MINGW_ANSI_STDIO=1)
  if(CMAKE_C_COMPILER_ID STREQUAL GNU)
    # GCC keeps vectors on the stack as if it were aligned for them, which here it is not.
    add_compile_options(-Wa,-muse-unaligned-vector-move)
  endif()
elseif(APPLE)
  set(FOVEA_SYSTEM_FOLDERS posix macos)
  set(FOVEA_ORIGIN @loader_path)
elseif(CMAKE_SYSTEM_NAME STREQUAL Generic)
  set(FOVEA_SYSTEM_FOLDERS bare)
else()
  set(FOVEA_SYSTEM_FOLDERS posix linux)
endif()

if(NOT linux IN_LIST FOVEA_SYSTEM_FOLDERS)
  add_compile_options("$<$<COMPILE_LANGUAGE:C>:SHELL:-include ${platform}/supplement.h>")
endif()

# A shared library exports what the version script lists. On macOS that is what its headers mark.
function(fovea_exports target script)
  if(WIN32)
    target_link_options(${target} PRIVATE LINKER:--export-all-symbols,--version-script=${script})
  elseif(NOT APPLE)
    target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions,--no-undefined-version,--version-script=${script})
    # musl gives a program's threads the most stack that its libraries ask for, and otherwise too little.
    target_link_options(${target} PRIVATE LINKER:-z,stack-size=2097152)
  endif()
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

# Gives a program UTF-8 arguments, and the stack that it would have on Linux.
function(fovea_command target)
  if(WIN32)
    target_sources(${target} PRIVATE ${PROJECT_SOURCE_DIR}/core/src/platform/windows/command.rc)
    target_link_options(${target} PRIVATE LINKER:--stack,8388608)
  endif()
endfunction()
