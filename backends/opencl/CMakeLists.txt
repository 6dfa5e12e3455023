find_package(OpenCL 1.2)
if(NOT OpenCL_FOUND)
  fovea_missing("the OpenCL backend" "the OpenCL ICD loader")
  return()
endif()

get_property(kernels GLOBAL PROPERTY FOVEA_GPU_KERNELS)
get_property(headers GLOBAL PROPERTY FOVEA_GPU_KERNEL_HEADERS)
set(include ${PROJECT_SOURCE_DIR}/core/include)
add_custom_command(
  OUTPUT sources.c
  COMMAND ${CMAKE_COMMAND} "-DKERNELS=${kernels}" -DOUTPUT=sources.c -DINCLUDE=${include}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake prelude.cl ${kernels} ${headers} ${include}/fovea/activation_table.h
  VERBATIM)

file(GLOB sources CONFIGURE_DEPENDS *.c)
fovea_plugin(opencl ${sources} sources.c)
target_include_directories(fovea_opencl PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fovea_opencl PRIVATE fovea_gpu OpenCL::OpenCL $<TARGET_NAME_IF_EXISTS:Threads::Threads>)
