# Builds for a Cortex-M with arm-none-eabi-gcc, and runs tests on that core in QEMU, on an MPS2 board.
set(CORE m4 CACHE STRING "m0, m3, m4 or m7")
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CORE)
set(board_m0 an385) # a Cortex-M3, which runs the M0's code
set(board_m3 an385)
set(board_m4 an386)
set(board_m7 an500)
set(floats_m4 "-mfloat-abi=hard")
set(floats_m7 "-mfloat-abi=hard")

set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_C_COMPILER arm-none-eabi-gcc)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
set(CMAKE_C_FLAGS_INIT "-mcpu=cortex-${CORE} -mthumb ${floats_${CORE}} -ffunction-sections -fdata-sections")
set(CMAKE_EXE_LINKER_FLAGS_INIT "--specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections \
-T \"${CMAKE_CURRENT_LIST_DIR}/board.ld\" \"${CMAKE_CURRENT_LIST_DIR}/board.c\"")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-system-arm -machine mps2-${board_${CORE}} -nodefaults -display none -semihosting
                                  -kernel)
