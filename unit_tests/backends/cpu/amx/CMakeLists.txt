if(NOT TARGET cpu_amx OR NOT BUILD_SHARED_LIBS OR NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

# The kernels for AMX once more, on a model of its instructions.
set(cpu ${PROJECT_SOURCE_DIR}/backends/cpu)
add_library(amx_kernels OBJECT ${cpu}/simd/amx.c ${cpu}/simd/table.c model.c)
set_target_properties(amx_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
target_include_directories(amx_kernels PRIVATE . ${cpu}/../common/pool $<TARGET_PROPERTY:cpu_amx,INCLUDE_DIRECTORIES>)
target_compile_options(amx_kernels PRIVATE $<TARGET_PROPERTY:cpu_amx,COMPILE_OPTIONS>)
target_compile_definitions(amx_kernels PRIVATE CPU_ISA_NAME=modelled CPU_ISA=avx512 CPU_ISA_AVX512 HAS_AMX)

# A library loads the plugins that lie beside it, so a copy of it gets a cpu backend with the model.
add_library(amx_backend MODULE wrapped.c $<TARGET_OBJECTS:amx_kernels> $<TARGET_OBJECTS:fovea_cpu>)
set_target_properties(amx_backend PROPERTIES OUTPUT_NAME fovea_cpu LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(amx_backend PRIVATE cpu_compute)
target_link_options(amx_backend PRIVATE -Wl,--wrap=cpu_find_isa,--wrap=cpu_product_cycles)
add_custom_target(amx_library ALL ${CMAKE_COMMAND} -E copy_if_different $<TARGET_FILE:fovea> $<TARGET_SONAME_FILE_NAME:fovea>)
add_dependencies(amx_library fovea)

add_executable(test_cpu_amx amx.c ../tuned/tuned.c)
target_compile_definitions(test_cpu_amx PRIVATE REQUIRED_SET="amx")
target_link_libraries(test_cpu_amx PRIVATE test_support)
add_dependencies(test_cpu_amx amx_backend amx_library)
add_test(NAME cpu_amx COMMAND test_cpu_amx)
set_tests_properties(cpu_amx PROPERTIES ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR})
