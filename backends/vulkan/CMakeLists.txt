find_package(Vulkan QUIET)
if(NOT Vulkan_FOUND OR NOT Vulkan_GLSLC_EXECUTABLE)
  fovea_missing("the Vulkan backend" "the Vulkan loader and glslc")
  return()
endif()

# Sets `shaders` to the sources that embed every kernel. Headers in the folder `first` take the place of the backend's.
function(fovea_vulkan_shaders first)
  set(own ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set(spirv ${CMAKE_CURRENT_BINARY_DIR}/spirv)
  get_property(kernels GLOBAL PROPERTY FOVEA_GPU_KERNELS)
  file(GLOB own_kernels CONFIGURE_DEPENDS ${own}/kernels/*.kernel)
  foreach(kernel ${kernels} ${own_kernels})
    cmake_path(GET kernel STEM name)
    file(CONFIGURE OUTPUT ${spirv}/${name}.comp
         CONTENT "#version 460\n#include \"prelude.glsl\"\n#include \"dialect.h\"\n#include \"${name}.kernel\"\n")
    add_custom_command(
      OUTPUT ${spirv}/${name}.inc
      COMMAND ${Vulkan_GLSLC_EXECUTABLE} -fshader-stage=compute --target-env=vulkan1.2 -I${first} -I${own}
              -I${own}/kernels -I${PROJECT_SOURCE_DIR}/backends/common/gpu/kernels
              -I${PROJECT_SOURCE_DIR}/core/include -mfmt=c -MD -MF ${spirv}/${name}.d
              ${spirv}/${name}.comp -o ${spirv}/${name}.inc
      DEPENDS ${spirv}/${name}.comp
      DEPFILE ${spirv}/${name}.d
      COMMENT "Compiling ${name}.kernel to SPIR-V"
      VERBATIM)
    list(APPEND compiled ${spirv}/${name}.inc)
    string(APPEND arrays "static const uint32_t ${name}_code[] =\n#include \"${name}.inc\"\n;\n")
    string(APPEND table "    {\"${name}\", ${name}_code, sizeof ${name}_code},\n")
  endforeach()
  file(CONFIGURE OUTPUT ${spirv}/shaders.c
       CONTENT "#include \"backend.h\"\n${arrays}const vulkan_shader vulkan_shaders[] = {\n${table}    {NULL}};\n")
  set(shaders ${spirv}/shaders.c ${compiled} PARENT_SCOPE)
endfunction()

fovea_vulkan_shaders(${CMAKE_CURRENT_SOURCE_DIR})
file(GLOB sources CONFIGURE_DEPENDS *.c)
fovea_plugin(vulkan ${sources} ${shaders})
target_include_directories(fovea_vulkan PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fovea_vulkan PRIVATE fovea_gpu Vulkan::Vulkan)

# Runs a test under the validation layer, with its synchronisation checks, and fails it on any report.
function(fovea_validate_vulkan test)
  set_property(TEST ${test} APPEND PROPERTY ENVIRONMENT VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
               VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
  set_property(TEST ${test} APPEND PROPERTY FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)")
endfunction()
