/* The suite that every backend passes. The environment steers it, so that the program can run on another machine:
 * FOVEA_TEST_BACKEND (cpu), FOVEA_TEST_ROUNDS (8), FOVEA_TEST_SEED (0), FOVEA_TEST_PRECISION (fp32 or fp16),
 * FOVEA_TEST_ATTRIBUTES, which if set varies every attribute, and
 * FOVEA_TEST_ONLY, a part of the names of the checks to run. */
#include "check.h"
#include "support/support.h"

#include <stdlib.h>

static const char *setting(const char *name, const char *otherwise) { return getenv(name) ? getenv(name) : otherwise; }

/* One test, since each runs in a process of its own and a driver is slow to start. */
Test(backend, runs_every_operator_as_the_reference_does) {
    const check_options options = {
        .backend = setting("FOVEA_TEST_BACKEND", "cpu"),
        .precision = strcmp(setting("FOVEA_TEST_PRECISION", "fp32"), "fp16") == 0 ? FV_FP16 : FV_FP32,
        .rounds = (int)strtol(setting("FOVEA_TEST_ROUNDS", "8"), NULL, 10),
        .seed = strtoull(setting("FOVEA_TEST_SEED", "0"), NULL, 10),
        .every_attribute = *setting("FOVEA_TEST_ATTRIBUTES", ""),
    };
    int passed = 0;
    for (int i = 0; check_name(i); i++) {
        if (!strstr(check_name(i), setting("FOVEA_TEST_ONLY", ""))) continue;
        check_result result;
        const fv_status status = check_run(&options, i, &result);
        cr_expect(status == FV_OK, "%s could not be checked: %s", check_name(i), fv_last_error());
        cr_expect(!result.failed && !result.refused, "%s: %d failed and %d refused of %d: %s", check_name(i),
                  result.failed, result.refused, options.rounds, result.detail);
        passed += result.passed;
    }
    cr_assert(passed > 0, "no check ran");
}
