#include "compute/slabs.h"
#include "compute.h"

#include <stdlib.h>

COMPUTE_SUITE(compute_slabs);

enum { FENCE = 64 };

static void compare(const cpu_machine *machine, cpu_gemm gemm, const cpu_slabs *slabs) {
    const int64_t count = gemm.rows * gemm.columns, used = machine->threads * slabs->worker_floats;
    float *panels = floats(cpu_panels_size(machine->isa, gemm.depth, gemm.columns)), *scratch = floats(used + FENCE);
    float *got = floats(count), *want = floats(count), *bias = floats(gemm.columns), fence[FENCE];
    cpu_pack_matrix(machine, &gemm.right, panels);
    gemm.epilogue = (cpu_epilogue){.bias = bias, .residual = got, .function = between(0, 1) ? CPU_LEAKY : CPU_ERF};
    cpu_gemm packed = gemm;
    packed.panels = panels;
    packed.output = want;
    cpu_machine roomy = *machine; /* a panel that overflows the cache is summed in stretches */
    roomy.cache_floats = 1 << 18;
    cpu_gemm_run(&roomy, &packed);
    gemm.output = got;
    gemm.scratch = scratch;
    memcpy(fence, scratch + used, sizeof fence);
    cpu_slabs_run(machine, &gemm, slabs);
    cr_assert_arr_eq(got, want, (size_t)count * sizeof *got, "%ld x %ld x %ld on %s", (long)gemm.rows, (long)gemm.depth,
                     (long)gemm.columns, machine->isa->name);
    cr_assert_arr_eq(fence, scratch + used, sizeof fence);
    float *const all[] = {panels, scratch, got, want, bias};
    for (size_t i = 0; i < FV_COUNT(all); i++) free(all[i]);
}

Test(compute_slabs, have_the_bits_of_a_packed_product) {
    for (int round = 0; round < 40;) {
        const cpu_machine machine = random_machine(between(0, 1) ? INT64_MAX : 1 << between(12, 16));
        cpu_gemm gemm = {
            .rows = round % 10 ? between(1, 20) : 300, .columns = between(17, 200), .depth = between(1, 200)};
        cpu_slabs slabs;
        if ((gemm.columns - 1) % machine.isa->panel < 8)
            continue; /* a packed block so narrow adds its terms in pairs */
        if (!cpu_slabs_plan(&machine, &gemm, &slabs)) continue;
        cr_assert(machine.threads * slabs.worker_floats <= machine.scratch_floats);
        float *left = floats(gemm.rows * gemm.depth), *right = floats(gemm.depth * gemm.columns);
        const bool transposed = round++ % 3 == 0;
        gemm.left = left;
        gemm.right = cpu_plain_matrix(right, gemm.depth, transposed ? 1 : gemm.columns, gemm.columns,
                                      transposed ? gemm.depth : 1);
        compare(&machine, gemm, &slabs);
        free(left);
        free(right);
    }
}
