/* Compares a backend with the backend "reference" on small graphs of seeded, awkward shapes and attributes. There is a
 * check for each operator that every backend should run, for each fused one, and for some chains. */
#ifndef FOVEA_CHECK_H
#define FOVEA_CHECK_H

#include <fovea/plan.h>

typedef struct check_options {
    const char *backend; /* as in fv_options */
    fv_precision precision;
    int threads;
    int rounds; /* graphs for each check */
    uint64_t seed;
    bool every_attribute; /* adds graphs until each of the operator's attributes has decided a result */
} check_options;

typedef struct check_result {
    int passed, refused, failed; /* rounds. A backend that refuses them all lacks the operator */
    char detail[1024];           /* the first failure, with its graph; without one, the first refusal */
    fv_text unvaried;            /* with `every_attribute`: those that decided no result */
} check_result;

/* An operator's type, or a chain such as "Conv+Add+Relu". NULL past the last. */
const char *check_name(int index);
/* Fails only if the check could not be made, as for an unknown backend. */
fv_status check_run(const check_options *options, int index, check_result *result);

#endif
