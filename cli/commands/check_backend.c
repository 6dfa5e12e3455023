/* fovea check-backend. A wrong result is a failure; an operator that the backend lacks or refuses is not. */
#include "check.h"
#include "commands.h"
#include "text/progress.h"

/* Lists of checks, by outcome. */
typedef struct findings {
    json_t *passed, *partial, *lacking, *failed;
} findings;

static void record(const findings *found, const char *name, const check_result *outcome) {
    json_t *list = outcome->failed    ? found->failed
                   : !outcome->passed ? found->lacking
                   : outcome->refused ? found->partial
                                      : found->passed;
    append(list, json_pack("{ss,si,si,si,so}", "name", name, "passed", outcome->passed, "refused", outcome->refused,
                           "failed", outcome->failed, "detail", json_of_text(outcome->detail)));
}

static fv_status run_checks(const arguments *args, const findings *found) {
    const check_options options = {.backend = args->operand,
                                   .precision = args->options.precision,
                                   .threads = args->options.threads,
                                   .rounds = (int)args->rounds,
                                   .seed = (uint64_t)args->seed,
                                   .every_attribute = true};
    int count = 0, chosen = 0;
    while (check_name(count)) count++;
    for (int i = 0; i < count; i++) {
        if (!strstr(check_name(i), args->only)) continue;
        check_result outcome;
        FV_TRY(check_run(&options, i, &outcome));
        record(found, check_name(i), &outcome);
        progress_show((double)(i + 1) / count);
        chosen++;
    }
    FV_REQUIRE(chosen, "no check has '%s' in its name", args->only);
    return FV_OK;
}

static const char *text_at(const json_t *list, size_t index, const char *key) {
    return json_string_value(json_object_get(json_array_get(list, index), key));
}

static void print_details(const char *verdict, const json_t *list) {
    for (size_t i = 0; i < json_array_size(list); i++)
        printf("%s %s: %s\n", verdict, text_at(list, i, "name"), text_at(list, i, "detail"));
}

static void print_findings(const findings *found) {
    const size_t lacking = json_array_size(found->lacking);
    for (size_t i = 0; i < lacking; i++)
        printf("%s%s%s", i ? ", " : "Lacks ", text_at(found->lacking, i, "name"), i + 1 == lacking ? "\n" : "");
    print_details("Refuses some of", found->partial);
    print_details("Fails", found->failed);
    printf("Checks: %zu right, %zu right but partly refused, %zu lacking, %zu wrong\n", json_array_size(found->passed),
           json_array_size(found->partial), lacking, json_array_size(found->failed));
}

fv_status command_check_backend(const arguments *args, json_t *result) {
    findings found;
    found.passed = put_array(result, "passed");
    found.partial = put_array(result, "partial");
    found.lacking = put_array(result, "lacking");
    found.failed = put_array(result, "failed");
    for (int i = 0; fv_plugin_problem(i); i++) notice("%s", fv_plugin_problem(i));
    progress_begin("Checking");
    const fv_status status = run_checks(args, &found);
    progress_end();
    FV_TRY(status);

    if (!args->json) print_findings(&found);
    if (!json_array_size(found.failed)) return FV_OK;
    if (args->json) print_json(result); /* unlike other failures, this one is the result */
    return fv_fail(FV_ERROR_INVALID, "the backend '%s' differs from the reference", args->operand);
}
