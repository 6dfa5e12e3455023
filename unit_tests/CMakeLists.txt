file(GLOB_RECURSE suites CONFIGURE_DEPENDS */CMakeLists.txt)
list(REMOVE_ITEM suites ${CMAKE_CURRENT_LIST_FILE})
if(CMAKE_CROSSCOMPILING)
  include(portable/suites.cmake)
else()
  pkg_check_modules(CRITERION IMPORTED_TARGET criterion)
  if(NOT CRITERION_FOUND)
    fovea_missing("the tests" "Criterion")
    return()
  endif()
  set(test_runner PkgConfig::CRITERION)
endif()

file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(test_support PUBLIC fovea ${test_runner} m $<TARGET_NAME_IF_EXISTS:Threads::Threads>)
target_compile_options(test_support PUBLIC -O0 -Wno-vla -Wno-shadow)

# The program test_NAME, from the C files of the calling folder.
function(fovea_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.c)
  if(unportable_files)
    list(FILTER sources EXCLUDE REGEX "/(${unportable_files})$")
  endif()
  add_executable(test_${name} ${sources})
  target_link_libraries(test_${name} PRIVATE test_support)
  add_dependencies(test_${name} fovea_cpu)
  add_test(NAME ${name} COMMAND test_${name})
endfunction()

# For the ENVIRONMENT of tests on software GPUs, which spend nearly all their time in the drivers' compilers. Tests share
# the drivers' caches; Fovea's own would make PoCL compile twice. Those with hundreds of kernels and tiny tensors also
# leave out the optimisers, without which PoCL is quick only if it need not inline.
set(driver_caches XDG_CACHE_HOME=/dev/null MESA_SHADER_CACHE_DIR=${PROJECT_BINARY_DIR}/mesa
                  POCL_CACHE_DIR=${PROJECT_BINARY_DIR}/pocl)
set(quick_drivers ${driver_caches} GALLIVM_PERF=nopt "POCL_EXTRA_BUILD_FLAGS=-cl-opt-disable -DFUNCTION=static")

foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
