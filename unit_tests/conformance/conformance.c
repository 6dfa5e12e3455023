/* Runs the ONNX standard's own test cases, from the onnx package, on one backend; or one --suite laid out like them.
 *
 * Each case must pass, unless a LIST names it: then it must be refused as unsupported or, if the word "differs" follows
 * its name, give another result. With --export, each model that passes is also saved, loaded and run again, and left in
 * FOLDER as SUITE.CASE.onnx. Cases that take or give containers are left to test_cases.py. --common-types also leaves
 * out those with strings, bfloat16 or the small types.
 *
 * --together first tries that many unlisted cases at a time, side by side in one plan, in which a device compiles a
 * kernel once for all of them. If that fails, each is run alone. */
#include <fovea/fovea.h>
#include <fovea/platform.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] = "usage: conformance [--suite NAME] [--only PART] [--export FOLDER] [--common-types] "
                            "[--together COUNT] [--verbose] DATA BACKEND [LIST...]\n";

static const char *const suites[] = {"node", "pytorch-converted", "pytorch-operator"};

typedef enum outcome { PASSES, REFUSED, DIFFERS, LEFT_OUT } outcome;

static const char *const outcome_names[] = {"passes", "is refused", "fails"};

typedef struct known_failure {
    char name[160];
    outcome expected;
    bool seen;
} known_failure;

static known_failure known[4096];
static size_t known_count;

typedef struct settings {
    const char *data, *backend, *suite, *only, *export_folder;
    uint32_t types; /* of the inputs and outputs of the cases to run */
    size_t together;
    bool verbose;
} settings;

typedef struct path {
    char text[FV_PATH_SIZE];
} path;

static path array_path(const char *folder, const char *side, int index) {
    path result;
    snprintf(result.text, sizeof result.text, "%s/test_data_set_0/%s_%d.pb", folder, side, index);
    return result;
}

static bool agrees(const fv_array *got, const fv_array *want, int64_t index) {
    if (want->dtype == FV_STRING) return strcmp(((char **)got->data)[index], ((char **)want->data)[index]) == 0;
    if (!(FV_TYPE(want->dtype) & (FV_FLOAT_TYPES | FV_SMALL_FLOAT_TYPES)))
        return fv_load_integer(got->data, got->dtype, index) == fv_load_integer(want->data, want->dtype, index);
    const double a = fv_load_real(got->data, got->dtype, index), b = fv_load_real(want->data, want->dtype, index);
    if (!isfinite(b)) return a == b || (isnan(a) && isnan(b));
    return fabs(a - b) <= (want->dtype == FV_F16 ? 1e-3 + 4e-3 * fabs(b) : 1e-5 + 1e-3 * fabs(b));
}

static fv_status compare(const char *name, const fv_array *got, const fv_array *want) {
    FV_REQUIRE(got->dtype == want->dtype && fv_shape_equal(&got->shape, &want->shape), "'%s' is %s %s, not %s %s", name,
               fv_dtype_name(got->dtype), fv_shape_text(&got->shape).text, fv_dtype_name(want->dtype),
               fv_shape_text(&want->shape).text);
    for (int64_t i = 0; i < fv_shape_count(&want->shape); i++)
        FV_REQUIRE(agrees(got, want, i), "element %lld of '%s' is %g, not %g", (long long)i, name,
                   fv_load_real(got->data, got->dtype, i), fv_load_real(want->data, want->dtype, i));
    return FV_OK;
}

static fv_status check_output(const fv_plan *plan, const char *name, const char *file) {
    fv_array got, want;
    FV_TRY(fv_plan_output(plan, name, &got));
    FV_TRY(fv_onnx_load_array(file, &want));
    const fv_status status = compare(name, &got, &want);
    free(want.data);
    return status;
}

/* Without a folder, the name of each input and output is its file. */
static fv_status run_plan(const fv_graph *graph, fv_plan *plan, const char *folder, fv_array inputs[]) {
    for (int i = 0; i < fv_graph_input_count(graph); i++) {
        const char *name = fv_tensor_name(fv_graph_input(graph, i));
        FV_TRY(fv_onnx_load_array(folder ? array_path(folder, "input", i).text : name, &inputs[i]));
        FV_TRY(fv_plan_bind_input(
            plan, name, FV_DATA(.dtype = inputs[i].dtype, .shape = &inputs[i].shape, .data = inputs[i].data)));
    }
    FV_TRY(fv_plan_run(plan));
    for (int i = 0; i < fv_graph_output_count(graph); i++) {
        const char *name = fv_graph_output_name(graph, i);
        FV_TRY(check_output(plan, name, folder ? array_path(folder, "output", i).text : name));
    }
    return FV_OK;
}

static fv_status run_graph(const fv_graph *graph, const char *backend, const char *folder) {
    fv_plan *plan = NULL;
    FV_TRY(fv_compile(graph, FV_OPTIONS(.backend = backend, .threads = 1), &plan));
    fv_array *inputs = calloc((size_t)fv_graph_input_count(graph) + 1, sizeof *inputs);
    const fv_status status = inputs ? run_plan(graph, plan, folder, inputs) : fv_out_of_memory();
    fv_plan_destroy(plan);
    for (int i = 0; inputs && i < fv_graph_input_count(graph); i++) free(inputs[i].data);
    free(inputs);
    return status;
}

static fv_status run_exported(const fv_graph *graph, const char *backend, const char *folder, const char *file) {
    fv_graph *again = NULL;
    remove(file); /* replacing a file makes some file systems wait for the disk */
    FV_TRY(fv_onnx_save(graph, file));
    FV_TRY(fv_onnx_load(file, &again));
    const fv_status status = run_graph(again, backend, folder);
    fv_graph_destroy(again);
    return status;
}

static uint32_t port_types(const fv_graph *graph) {
    uint32_t types = 0;
    for (int i = 0; i < fv_graph_input_count(graph); i++)
        types |= FV_TYPE(fv_tensor_declared_dtype(fv_graph_input(graph, i)));
    for (int i = 0; i < fv_graph_output_count(graph); i++)
        types |= FV_TYPE(fv_tensor_declared_dtype(fv_graph_output(graph, i)));
    return types & ~FV_TYPE(FV_NO_DTYPE);
}

/* FV_ERROR_CANCELLED for a case that is left out. The caller destroys the graph either way. */
static fv_status load_case(const settings *run, const char *folder, fv_graph **graph) {
    path file;
    snprintf(file.text, sizeof file.text, "%s/model.onnx", folder);
    FV_TRY(fv_onnx_load(file.text, graph));
    return port_types(*graph) & ~run->types ? FV_ERROR_CANCELLED : FV_OK;
}

static fv_status run_case(const settings *run, const char *suite, const char *folder) {
    path file;
    fv_graph *graph = NULL;
    fv_status status = load_case(run, folder, &graph);
    if (status == FV_OK) status = run_graph(graph, run->backend, folder);
    if (status == FV_OK && run->export_folder) {
        snprintf(file.text, sizeof file.text, "%s/%s.%s.onnx", run->export_folder, suite, strrchr(folder, '/') + 1);
        if (run_exported(graph, run->backend, folder, file.text) != FV_OK)
            status = fv_fail(FV_ERROR_INVALID, "after export: %s", fv_last_error());
    }
    fv_graph_destroy(graph);
    return status;
}

static bool read_list(const char *file) {
    FILE *stream = fopen(file, "re");
    if (!stream) return perror(file), false;
    char line[256];
    while (known_count < FV_COUNT(known) && fgets(line, sizeof line, stream)) {
        known_failure *entry = &known[known_count];
        entry->expected = strstr(line, " differs") ? DIFFERS : REFUSED;
        known_count += line[0] != '#' && sscanf(line, "%159s", entry->name) == 1;
    }
    fclose(stream);
    return true;
}

static outcome expected_of(const char *name) {
    for (known_failure *entry = known; entry < known + known_count; entry++) {
        if (strcmp(entry->name, name) != 0) continue;
        entry->seen = true;
        return entry->expected;
    }
    return PASSES;
}

static const char *name_of(const char *folder) { return strrchr(folder, '/') + 1; }

/* ---- Several cases in one plan ---- */

static bool join_case(const settings *run, const char *folder, fv_graph *joint) {
    fv_tensor *inputs[64], *outputs[64];
    fv_graph *graph = NULL;
    const bool joins = strstr(name_of(folder), run->only) && expected_of(name_of(folder)) == PASSES &&
                       load_case(run, folder, &graph) == FV_OK &&
                       fv_max(fv_graph_input_count(graph), fv_graph_output_count(graph)) <= (int)FV_COUNT(inputs);
    for (int i = 0; joins && i < fv_graph_input_count(graph); i++) {
        const fv_tensor *own = fv_graph_input(graph, i);
        inputs[i] = fv_input(joint, array_path(folder, "input", i).text, fv_tensor_declared_dtype(own),
                             fv_tensor_declared_shape(own));
    }
    if (joins && fv_apply_graph(joint, graph, inputs, outputs) == FV_OK)
        for (int i = 0; i < fv_graph_output_count(graph); i++)
            fv_output(joint, array_path(folder, "output", i).text, outputs[i]);
    fv_graph_destroy(graph);
    return joins;
}

/* Marks those that are shown to pass. */
static void run_together(const settings *run, char *const folders[], size_t count, bool passed[]) {
    fv_graph *joint = fv_graph_create();
    for (size_t i = 0; i < count; i++) passed[i] = join_case(run, folders[i], joint);
    if (fv_graph_output_count(joint) && run_graph(joint, run->backend, NULL) != FV_OK) {
        printf("From %s on, cases run alone: %s\n", name_of(folders[0]), fv_last_error());
        memset(passed, 0, count * sizeof *passed);
    }
    fv_graph_destroy(joint);
}

/* ---- All cases ---- */

enum { MOST_TOGETHER = 256 };

typedef struct tally {
    int cases[LEFT_OUT + 1], surprises;
} tally;

typedef struct case_list {
    path suite;
    size_t count;
    char *folders[4096];
} case_list;

static fv_status list_case(void *user, const char *name) {
    case_list *cases = user;
    if (strncmp(name, "test_", strlen("test_")) != 0) return FV_OK;
    FV_REQUIRE(cases->count < FV_COUNT(cases->folders), "%s has too many cases", cases->suite.text);
    if (asprintf(&cases->folders[cases->count], "%s/%s", cases->suite.text, name) < 0) return fv_out_of_memory();
    cases->count++;
    return FV_OK;
}

static void run_suite(const settings *run, const char *suite, tally *total) {
    case_list cases = {0};
    snprintf(cases.suite.text, sizeof cases.suite.text, "%s/%s", run->data, suite);
    const fv_status listed = fv_list_folder(cases.suite.text, list_case, &cases);
    if (listed != FV_OK || !cases.count) {
        printf("FAILED: %s: %s\n", suite, listed ? fv_last_error() : "it has no cases");
        total->surprises++;
    }
    bool passed[MOST_TOGETHER] = {0};
    for (size_t i = 0; i < cases.count; i++) {
        const char *name = name_of(cases.folders[i]);
        const size_t left = cases.count - i, place = i % run->together;
        if (run->together > 1 && !place)
            run_together(run, cases.folders + i, left < run->together ? left : run->together, passed);
        if (!strstr(name, run->only)) continue;
        const fv_status status = passed[place] ? FV_OK : run_case(run, suite, cases.folders[i]);
        total->cases[LEFT_OUT] += status == FV_ERROR_CANCELLED;
        if (status == FV_ERROR_CANCELLED) continue;
        const bool refused = status == FV_ERROR_UNSUPPORTED || status == FV_ERROR_NOT_FOUND;
        const outcome found = status == FV_OK ? PASSES : refused ? REFUSED : DIFFERS;
        const bool surprises = found != expected_of(name);
        total->cases[found]++;
        total->surprises += surprises;
        if (surprises || (status != FV_OK && run->verbose))
            printf("%s%s %s: %s\n", surprises ? "FAILED: " : "", name, outcome_names[found],
                   status == FV_OK ? "take it off the list of known failures" : fv_last_error());
    }
    for (size_t i = 0; i < cases.count; i++) free(cases.folders[i]);
}

static bool parse_options(int count, char *arguments[], settings *run) {
    static const struct option options[] = {
        {"suite", required_argument, NULL, 's'},
        {"only", required_argument, NULL, 'o'},
        {"export", required_argument, NULL, 'e'},
        {"common-types", no_argument, NULL, 'c'},
        {"together", required_argument, NULL, 't'},
        {"verbose", no_argument, NULL, 'v'},
        {NULL, 0, NULL, 0},
    };
    for (int option = 0; (option = getopt_long(count, arguments, "", options, NULL)) != -1;) {
        if (option == '?') return false;
        if (option == 's') run->suite = optarg;
        if (option == 'o') run->only = optarg;
        if (option == 'e') run->export_folder = optarg;
        if (option == 'c') run->types = FV_COMMON_TYPES;
        if (option == 't') run->together = strtoul(optarg, NULL, 10);
        if (option == 'v') run->verbose = true;
    }
    return count - optind >= 2 && run->together && run->together <= MOST_TOGETHER;
}

int main(int count, char *arguments[]) {
    settings run = {.only = "", .types = FV_TENSOR_TYPES, .together = 1};
    if (!parse_options(count, arguments, &run)) {
        fputs(usage, stderr);
        return 2;
    }
    run.data = arguments[optind];
    run.backend = arguments[optind + 1];
    for (int i = optind + 2; i < count; i++)
        if (!read_list(arguments[i])) return 2;

    setvbuf(stdout, NULL, _IOLBF, 0);
    tally total = {0};
    if (run.suite) run_suite(&run, run.suite, &total);
    for (size_t i = 0; !run.suite && i < FV_COUNT(suites); i++) run_suite(&run, suites[i], &total);
    for (const known_failure *entry = known; entry < known + known_count; entry++) {
        if (entry->seen || !strstr(entry->name, run.only)) continue;
        printf("FAILED: %s is listed twice, or is no case\n", entry->name);
        total.surprises++;
    }
    printf("%s: %d cases pass, %d are refused as unsupported, %d differ, %d are left out; %d are not as listed\n",
           run.backend, total.cases[PASSES], total.cases[REFUSED], total.cases[DIFFERS], total.cases[LEFT_OUT],
           total.surprises);
    return total.surprises > 0 || total.cases[PASSES] == 0;
}
