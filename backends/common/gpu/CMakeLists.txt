file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(fovea_gpu STATIC ${sources} ../pool/pool$<$<NOT:$<BOOL:${FOVEA_THREADS}>>:_serial>.c)
set_target_properties(fovea_gpu PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories(fovea_gpu PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(fovea_gpu PUBLIC fovea m)
target_include_directories(fovea_gpu PRIVATE ../pool)
target_link_libraries(fovea_gpu PRIVATE $<TARGET_NAME_IF_EXISTS:Threads::Threads>)

# Each backend embeds these in its own form.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.kernel)
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.h)
set_property(GLOBAL PROPERTY FOVEA_GPU_KERNELS ${kernels})
set_property(GLOBAL PROPERTY FOVEA_GPU_KERNEL_HEADERS ${kernel_headers})
