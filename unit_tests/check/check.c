/* The checker catches kernels that are wrong. */
#include "check.h"
#include "support/support.h"

#include <math.h>

/* Takes no care of the last element. */
static fv_status short_abs(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0) - 1; i++) y[i] = fabsf(x[i]);
    return FV_OK;
}

/* Rounds ties away from zero. */
static fv_status school_round(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) y[i] = roundf(x[i]);
    return FV_OK;
}

/* Writes one element too many, which lands in the checker's guard. */
static fv_status long_neg(const fv_call *call) {
    const float *x = fv_call_input(call, 0);
    float *y = fv_call_output(call, 0);
    for (int64_t i = 0; i < fv_call_output_elements(call, 0); i++) y[i] = -x[i];
    y[fv_call_output_elements(call, 0)] = 0;
    return FV_OK;
}

FV_PLUGIN(registrar) {
    FV_TRY(fv_register_backend(registrar, FV_BACKEND(.name = "sloppy")));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "sloppy", .op = "Abs", .run = short_abs)));
    FV_TRY(fv_register_kernel(registrar, FV_KERNEL(.backend = "sloppy", .op = "Round", .run = school_round)));
    return fv_register_kernel(registrar, FV_KERNEL(.backend = "sloppy", .op = "Neg", .run = long_neg));
}

static fv_status check_named(const char *backend, const char *name, check_result *result) {
    assert_ok(fv_plugin_add(&fv_plugin_entry));
    int index = 0;
    while (strcmp(check_name(index), name) != 0) index++;
    return check_run(&(check_options){.backend = backend, .rounds = 4}, index, result);
}

Test(check, says_what_is_wrong_and_on_which_graph) {
    const char *const faults[][2] = {
        {"Abs", "Abs(float32 "}, {"Round", "of output 0 is"}, {"Neg", "wrote past output 0"}};
    for (size_t i = 0; i < FV_COUNT(faults); i++) {
        check_result result;
        assert_ok(check_named("sloppy", faults[i][0], &result));
        cr_assert(result.failed && strstr(result.detail, faults[i][1]), "%s: %s", faults[i][0], result.detail);
    }
}

Test(check, varies_every_attribute_of_every_operator) {
    for (int i = 0; check_name(i); i++) {
        check_result result;
        assert_ok(
            check_run(&(check_options){.backend = "reference", .rounds = 1, .every_attribute = true}, i, &result));
        cr_expect(result.passed && !result.failed && !result.refused, "%s: %s", check_name(i), result.detail);
        cr_expect_str_empty(result.unvaried.text, "%s: no graph depends on %s", check_name(i), result.unvaried.text);
    }
}

Test(check, tells_a_missing_operator_from_a_missing_backend) {
    check_result result;
    assert_ok(check_named("sloppy", "Exp", &result));
    cr_assert(result.refused == 4 && strstr(result.detail, "no kernel"), "%s", result.detail);
    assert_refused(check_named("absent", "Exp", &result), "absent");
}
