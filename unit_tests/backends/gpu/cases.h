/* Each test fills one graph with cases, and compares them all on the backend that FOVEA_TEST_BACKEND names. */
#ifndef TEST_GPU_CASES_H
#define TEST_GPU_CASES_H

#include "support/support.h"

const char *tested_backend(void);
/* An input, which will get random values. */
fv_tensor *given(fv_graph *graph, fv_dtype dtype, const fv_shape *shape);
void expect(fv_graph *graph, fv_tensor *result);
/* Of the steps of its plan, those whose kernel has `part` in its name. */
int count_steps(const fv_graph *graph, fv_precision precision, const char *part);
/* Random floats of either sign, between one and two times `scale`. */
fv_array scaled_array(uint64_t *seed, const fv_shape *shape, float scale);
/* Compares with the reference on such inputs. They take the scales in turn. */
void check_scaled(const fv_graph *graph, const fv_floats *scales, double tolerance);
#define SCALES(...) (&(const fv_floats)FV_FLOATS(__VA_ARGS__))
/* Compares with the reference, and destroys the graph. */
void check_cases(fv_graph *graph, double tolerance);

#endif
