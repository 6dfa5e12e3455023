/* Compares a backend with the backend "reference" on small graphs of seeded, awkward shapes and attributes. There is a
 * check for each operator that every backend should run, and some for chains that backends fuse. */
#ifndef FOVEA_CHECK_H
#define FOVEA_CHECK_H

#include <fovea/plan.h>

typedef struct check_options {
    const char *backend; /* as in fv_options */
    fv_precision precision;
    int threads;
    int rounds; /* graphs for each check */
    uint64_t seed;
} check_options;

typedef struct check_result {
    int passed, refused, failed; /* rounds. A backend that refuses them all lacks the operator */
    char detail[1024];           /* the first failure, with its graph; without one, the first refusal */
} check_result;

/* An operator's type, or a chain such as "Conv+Add+Relu". NULL past the last. */
const char *check_name(int index);
/* Fails only if the check could not be made, as for an unknown backend. */
fv_status check_run(const check_options *options, int index, check_result *result);

#endif
