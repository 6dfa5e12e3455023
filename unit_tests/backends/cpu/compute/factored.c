/* Holds products by Winograd's inner product to sums in double precision, most of all on data that it is bad at. */
#include "compute.h"
#include "compute/gemm.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

COMPUTE_SUITE(compute_factored);

typedef struct {
    int64_t rows, depth, columns;
    float *left, *right; /* by rows */
} operands;

static operands random_operands(void) {
    operands o = {between(1, 70), between(0, 3) ? between(160, 220) : between(641, 700), between(103, 170)};
    o.left = floats(o.rows * o.depth);
    o.right = floats(o.depth * o.columns);
    return o;
}

static float *multiply(const cpu_machine *machine, const operands *o) {
    const cpu_right_form form = cpu_right_form_of(machine->isa, 1, o->depth, o->columns);
    const cpu_factored how = cpu_plan_factored(machine, &form, o->rows, 0);
    const int64_t needed = machine->threads * how.worker_floats;
    cr_assert(!form.stretch == !machine->isa->factoring && needed <= machine->scratch_floats);
    cr_assert(how.rows || !form.stretch || o->rows < 12 || machine->scratch_floats < INT64_MAX);
    float *pack = floats(cpu_right_size(machine->isa, &form)), *scratch = floats(needed + 1);
    float *output = floats(o->rows * o->columns);
    const cpu_matrix right = cpu_plain_matrix(o->right, o->depth, o->columns, o->columns, 1);
    scratch[needed] = 7;
    cpu_pack_matrix(machine, &right, pack);
    cpu_factor_panels(machine, &form, pack);
    cpu_gemm_run(machine, &(cpu_gemm){o->rows, o->columns, o->depth, o->left, pack, output, .scratch = scratch,
                                      .factored = &how});
    cr_assert(scratch[needed] == 7);
    free(pack);
    free(scratch);
    return output;
}

/* Errors are relative to the magnitudes of each sum's own terms, as those of a plain sum are. */
static void check(operands o, double tolerance) {
    const cpu_machine machine = factoring_machine(between(0, 2) ? INT64_MAX : 1 << between(12, 16));
    float *got = multiply(&machine, &o), *again = multiply(&machine, &o);
    cr_assert(memcmp(got, again, (size_t)(o.rows * o.columns) * sizeof *got) == 0);
    for (int64_t i = 0; i < o.rows * o.columns; i++) {
        const float *left = o.left + i / o.columns * o.depth, *right = o.right + i % o.columns;
        double want = 0, bound = 0;
        for (int64_t k = 0; k < o.depth; k++) {
            const double term = (double)left[k] * right[k * o.columns];
            want += term;
            bound += fabs(term);
        }
        if (isfinite(want) ? fabs(got[i] - want) <= tolerance * bound
                           : got[i] == want || (isnan(want) && isnan(got[i])))
            continue;
        cr_assert_fail("%ld by %ld by %ld: result %ld is %g, not %g", (long)o.rows, (long)o.depth, (long)o.columns,
                       (long)i, got[i], want);
    }
    float *const all[] = {o.left, o.right, got, again};
    for (size_t i = 0; i < FV_COUNT(all); i++) free(all[i]);
}

static void scale(float *values, int64_t count, int64_t stride, float factor) {
    for (int64_t i = 0; i < count; i++) values[i * stride] *= factor;
}

Test(compute_factored, rows_and_columns_of_any_size) {
    static const float sizes[] = {0, 1e-14F, 1e-5F, 1, 1, 1, 30, 1e9F};
    for (int round = 0; round < 12; round++) {
        const operands o = random_operands();
        for (int64_t i = 0; round % 2 && i < o.rows * o.depth; i++) o.left[i] = fabsf(o.left[i]);
        for (int64_t i = 0; i < o.rows; i++) scale(o.left + i * o.depth, o.depth, 1, sizes[between(round % 2, 7)]);
        for (int64_t i = 0; i < o.columns; i++) scale(o.right + i, o.depth, o.columns, sizes[between(0, 7)]);
        check(o, 2e-6);
    }
}

Test(compute_factored, small_integers_are_exact) {
    const operands o = random_operands();
    for (int64_t i = 0; i < o.rows * o.depth; i++) o.left[i] = (float)between(-9, 9);
    for (int64_t i = 0; i < o.depth * o.columns; i++) o.right[i] = (float)(2 * between(-5, 4) + 1);
    check(o, 0);
}

Test(compute_factored, odd_values_act_as_in_a_plain_sum) {
    static const float values[] = {NAN, INFINITY, -INFINITY, -FLT_MAX / 4};
    for (int round = 0; round < 8; round++) {
        const operands o = random_operands();
        if (round < 4) o.left[between(0, o.rows * o.depth - 1)] = values[round];
        if (round >= 4) o.right[between(0, o.depth * o.columns - 1)] = values[round % 4];
        check(o, 2e-6);
    }
}

/* By all the columns, or by half of them. */
Test(compute_factored, large_inputs_that_are_ignored_do_not_drown_the_rest) {
    for (int round = 0; round < 6; round++) {
        const operands o = random_operands();
        for (int64_t k = 0; k < (round % 2 ? o.depth / 4 : 1); k++) {
            scale(o.left + k, o.rows, o.depth, 1e6F);
            scale(o.right + k * o.columns, round % 2 ? o.columns / 2 : o.columns, 1 + round % 2, round % 2 ? 0 : 1e-6F);
        }
        check(o, 2e-6);
    }
}
