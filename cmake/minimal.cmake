# cmake -C cmake/minimal.cmake: the core and the cpu backend as static libraries that need only libc and libm.
foreach(option BUILD_SHARED_LIBS FOVEA_THREADS FOVEA_ONNX FOVEA_CPUINFO FOVEA_PCRE2 FOVEA_VULKAN FOVEA_OPENCL)
  set(${option} OFF CACHE BOOL "")
endforeach()
set(CMAKE_C_FLAGS "-ffunction-sections -fdata-sections" CACHE STRING "")
