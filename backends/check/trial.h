/* One run of a check's graph on one backend, and its comparison with another. */
#ifndef FOVEA_CHECK_TRIAL_H
#define FOVEA_CHECK_TRIAL_H

#include "maker.h"

enum { MOST_OUTPUTS = 4 };

/* A plan, and its outputs with a guard after each. It starts zeroed, and is ended even after a failure. */
typedef struct trial {
    fv_plan *plan;
    int output_count;
    fv_array outputs[MOST_OUTPUTS];
} trial;

/* `graph` has the inputs of the maker's, and gets their values. */
fv_status trial_prepare(trial *t, const maker *m, const fv_graph *graph, const fv_options *options);
fv_status trial_run(const trial *t);
/* Both, on the backend "reference". */
fv_status trial_run_reference(trial *t, const maker *m, const fv_graph *graph);
/* Refuses results that differ by more than rounding in that precision. */
fv_status trial_compare(const trial *got, const trial *want, const maker *m, fv_precision precision);
void trial_end(trial *t);

#endif
