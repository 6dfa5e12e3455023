/* What many tests need: seeded data, one-call runs and comparisons. Each fails the test on an error. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <criterion/criterion.h>
#include <fovea/fovea.h>
#include <fovea/plugin.h>
#include <string.h>

#define assert_ok(call) cr_assert((call) == FV_OK, "%s", fv_last_error())
/* The call fails, and its message holds `part`. */
#define assert_refused(call, part)                                                                                     \
    cr_assert((call) != FV_OK && strstr(fv_last_error(), part), "wanted a failure with '%s'; the last was '%s'", part, \
              fv_last_error())

/* A number in [0, limit), advancing the seed. */
int64_t random_below(uint64_t *seed, int64_t limit);
/* Floats in [-1, 1) or small integers. Free the data. */
fv_array random_array(uint64_t *seed, fv_dtype dtype, const fv_shape *shape);
fv_tensor *random_constant(fv_graph *graph, uint64_t *seed, fv_dtype dtype, const fv_shape *shape);
/* Gives every producer that has no values random ones, scaled so that a deep network keeps its magnitude. */
void randomize_weights(fv_graph *graph, uint64_t *seed);

/* Compiles and runs. `inputs` and `outputs` follow the graph's order; free the outputs' data. `report` may be NULL. */
void run_graph(const fv_graph *graph, const fv_options *options, const fv_array inputs[], fv_array outputs[],
               fv_report *report);

/* Floats agree within `tolerance` of the largest expected magnitude; integers exactly. */
void assert_close(const fv_array *got, const fv_array *want, double tolerance);
/* The graph, on random inputs of its declared shapes, gives with `options` what the reference backend gives whole. */
void assert_matches_reference(const fv_graph *graph, const fv_options *options, double tolerance);

#endif
