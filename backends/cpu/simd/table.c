#include "simd/vector.h"

#define QUOTE(word) #word
#define NAME_OF(isa) QUOTE(isa)
#define ENTRY(name) .name = SIMD(name),

const cpu_isa SIMD(isa) = {.name = NAME_OF(CPU_ISA),
                           .lanes = LANES,
                           .panel = PANEL,
#ifdef HAS_QUADS
                           ENTRY(multiply_quads)
#endif
                               CPU_ROUTINES(ENTRY)};
