/* The linker sends the backend's calls of two functions here. */
#include "compute/panels.h"

#include <string.h>

extern const cpu_isa cpu_isa_modelled;
const cpu_isa *find_real(const char *name) __asm__("__real_cpu_find_isa");
const cpu_isa *find_any(const char *name) __asm__("__wrap_cpu_find_isa");

/* The model serves as "amx" where the processor has all but the tiles. */
const cpu_isa *find_any(const char *name) {
    const cpu_isa *real = find_real(name), *base = find_real("avx512");
    return !real && strcmp(name, "amx") == 0 && base && cpu_has_bfloats(base) ? &cpu_isa_modelled : real;
}

double slow_cycles(const cpu_machine *machine, int64_t rows, int64_t floats, int64_t sharers,
                   bool first) __asm__("__wrap_cpu_product_cycles");

/* Vectors seem slow, so that tiles take even the small layers of a test. */
double slow_cycles(const cpu_machine *machine, int64_t rows, int64_t floats, int64_t sharers, bool first) {
    (void)machine, (void)rows, (void)floats, (void)sharers, (void)first;
    return 1e12;
}
