# 64-bit Windows, with MinGW-w64 and the Universal C Runtime, which is also that of MSVC's programs and libraries.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_C_COMPILER x86_64-w64-mingw32-gcc)
set(CMAKE_RC_COMPILER x86_64-w64-mingw32-windres)
set(CMAKE_CROSSCOMPILING_EMULATOR wine)
include(${CMAKE_CURRENT_LIST_DIR}/common.cmake)

set(CMAKE_C_FLAGS_INIT "-D_UCRT -specs=${CMAKE_CURRENT_LIST_DIR}/ucrt.specs")
