function(script_test name)
  add_test(NAME ${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}
                                ${CMAKE_INSTALL_LIBDIR})
endfunction()

# A sanitised or cross-compiled library cannot serve programs that the host's plain compiler builds.
if(NOT FOVEA_SANITIZE AND NOT CMAKE_C_FLAGS MATCHES coverage AND NOT CMAKE_CROSSCOMPILING)
  script_test(minimal_build)
  if(TARGET fovea_cli)
    script_test(moved_install)
    script_test(packages)
  endif()
endif()
