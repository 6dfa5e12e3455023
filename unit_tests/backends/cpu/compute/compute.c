#include "compute.h"

uint64_t seed = 1;
static cpu_pool *pool;

void start_pool(void) { cr_assert(pool = cpu_pool_create(3)); }
void stop_pool(void) { cpu_pool_destroy(pool); }

int64_t between(int64_t low, int64_t high) { return low + random_below(&seed, high - low + 1); }

cpu_machine random_machine(int64_t scratch_floats) {
    static const char *const sets[] = {"portable", "avx2", "avxvnni", "avx512", "zen5", "neon", "neondot"};
    const cpu_isa *isa = NULL;
    while (!isa) isa = cpu_find_isa(sets[between(0, FV_COUNT(sets) - 1)]);
    return (cpu_machine){isa,  pool,        between(1, cpu_pool_size(pool)), 1 << between(12, 18), scratch_floats,
                         NULL, CPU_ANY_FORM};
}

cpu_machine factoring_machine(int64_t scratch_floats) {
    cpu_machine machine = random_machine(scratch_floats);
    if (cpu_find_isa("avx512")) cr_assert(machine.isa = cpu_find_isa("zen5"));
    return machine;
}

float *floats(int64_t count) { return random_array(&seed, FV_F32, FV_SHAPE(count)).data; }
