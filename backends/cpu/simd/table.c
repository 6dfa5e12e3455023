#include "simd/vector.h"

#define QUOTE(word) #word
#define NAME_OF(isa) QUOTE(isa)
#define ENTRY(name) .name = SIMD(name),

#ifdef HAS_AMX
extern const struct cpu_amx SIMD_EXPAND(routines, CPU_ISA_NAME);
#endif
#ifdef HAS_FACTORING
extern const struct cpu_factoring SIMD_EXPAND(routines, CPU_ISA_NAME);
#endif

const cpu_isa SIMD_EXPAND(isa, CPU_ISA_NAME) = {.name = NAME_OF(CPU_ISA_NAME),
                                                .lanes = LANES,
                                                .panel = PANEL,
#ifdef CPU_ISA_NEON
                                                .signed_quads = true,
#endif
#ifdef HAS_AMX
                                                .amx = &SIMD_EXPAND(routines, CPU_ISA_NAME),
#endif
#ifdef HAS_FACTORING
                                                .factoring = &SIMD_EXPAND(routines, CPU_ISA_NAME),
#endif
#ifdef HAS_BFLOATS
                                                ENTRY(round_to_bfloats) ENTRY(multiply_bfloats)
#endif
#ifdef HAS_QUADS
                                                    ENTRY(multiply_quads)
#endif
                                                        CPU_ROUTINES(ENTRY)};
