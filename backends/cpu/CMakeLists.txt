option(FOVEA_CPUINFO "Find the processor's features and caches with cpuinfo" ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS compute/*.c kernels/*.c reference/*.c rewrite/*.c)
fovea_plugin(cpu plugin.c machine/machine.c ${sources})
target_include_directories(fovea_cpu PRIVATE .)

if(FOVEA_THREADS)
  target_sources(fovea_cpu PRIVATE machine/pool.c)
  target_link_libraries(fovea_cpu PRIVATE Threads::Threads)
else()
  target_sources(fovea_cpu PRIVATE machine/pool_serial.c)
endif()

if(FOVEA_CPUINFO AND NOT CMAKE_CROSSCOMPILING)
  pkg_check_modules(CPUINFO IMPORTED_TARGET libcpuinfo)
  if(CPUINFO_FOUND)
    target_compile_definitions(fovea_cpu PRIVATE CPU_HAS_CPUINFO)
    target_link_libraries(fovea_cpu PRIVATE PkgConfig::CPUINFO)
  else()
    fovea_missing("the detection of cache sizes" "cpuinfo")
  endif()
endif()

# Compiles the templates in simd/ for one instruction set. Nothing else gets its flags.
file(GLOB templates CONFIGURE_DEPENDS simd/*.c)
function(cpu_instruction_set name)
  string(TOUPPER ${name} upper)
  add_library(cpu_${name} OBJECT ${templates})
  set_target_properties(cpu_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(cpu_${name} PRIVATE .)
  target_compile_definitions(cpu_${name} PRIVATE CPU_ISA=${name} CPU_ISA_${upper})
  target_compile_options(cpu_${name} PRIVATE -fno-math-errno -ffp-contract=off ${ARGN})
  target_sources(fovea_cpu PRIVATE $<TARGET_OBJECTS:cpu_${name}>)
endfunction()

# Has GCC weave the independent chains of these files' unrolled loops together, as Clang does unasked.
set_source_files_properties(simd/cell.c simd/finish.c simd/fold.c PROPERTIES COMPILE_OPTIONS
                            "$<$<C_COMPILER_ID:GNU>:-fschedule-insns>;$<$<C_COMPILER_ID:GNU>:-fsched-pressure>")

cpu_instruction_set(portable)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  cpu_instruction_set(avx2 -mavx2 -mfma -mprfchw)
  cpu_instruction_set(avx512 -mfma -mprfchw -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  cpu_instruction_set(neon)
endif()
