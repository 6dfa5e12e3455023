# 64-bit Arm Linux. FOVEA_LIBRARIES holds Debian's packages, unpacked.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)
set(libraries ${FOVEA_LIBRARIES}/usr/lib/aarch64-linux-gnu)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/pkgconfig:${FOVEA_LIBRARIES}/usr/share/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${FOVEA_LIBRARIES})
set(CMAKE_SYSROOT ${FOVEA_LIBRARIES})
# The compiler has headers of a slightly different glibc, which must not mix with these.
set(CMAKE_C_FLAGS_INIT "-isystem =/usr/include/aarch64-linux-gnu -isystem =/usr/include")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -L ${FOVEA_LIBRARIES})
