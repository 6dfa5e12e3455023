/* Runs a check's graphs on both backends and compares the results. */
#include "check.h"
#include "maker.h"

#include <fovea/operator_type.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OUTPUTS = 4, GUARD_BYTES = 64, UNWRITTEN = 0x7B };

static const check *check_at(int index) {
    static const check *const lists[] = {math_checks, shape_checks, window_checks, network_checks, chain_checks};
    for (size_t i = 0; i < FV_COUNT(lists); i++)
        for (const check *next = lists[i]; next->name; next++)
            if (index-- == 0) return next;
    return NULL;
}

const char *check_name(int index) { return check_at(index) ? check_at(index)->name : NULL; }

/* A plan, and its outputs with a guard after each. */
typedef struct trial {
    fv_plan *plan;
    fv_array outputs[MOST_OUTPUTS];
} trial;

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

static fv_status prepare(const maker *m, trial *t) {
    for (int i = 0; i < fv_graph_input_count(m->graph); i++) {
        const char *name = fv_tensor_name(fv_graph_input(m->graph, i));
        const fv_tensor *values = fv_graph_find_tensor(m->values, name);
        FV_TRY(fv_plan_bind_input(t->plan, name,
                                  FV_DATA(.dtype = fv_tensor_dtype(values), .shape = fv_tensor_shape(values),
                                          .data = (void *)fv_tensor_data(values))));
    }
    FV_TRY(fv_plan_prepare(t->plan));
    for (int i = 0; i < fv_graph_output_count(m->graph); i++) {
        fv_array output;
        FV_TRY(fv_plan_output(t->plan, fv_graph_output_name(m->graph, i), &output));
        output.data = malloc(bytes_of(&output) + GUARD_BYTES);
        t->outputs[i] = output;
        if (!output.data) return fv_out_of_memory();
        FV_TRY(fv_plan_bind_output(t->plan, fv_graph_output_name(m->graph, i), FV_DATA(.data = output.data)));
    }
    return FV_OK;
}

static fv_status run(const maker *m, const trial *t) {
    for (int i = 0; i < fv_graph_output_count(m->graph); i++)
        memset(t->outputs[i].data, UNWRITTEN, bytes_of(&t->outputs[i]) + GUARD_BYTES);
    return fv_plan_run(t->plan);
}

static void end_trial(trial *t) {
    fv_plan_destroy(t->plan);
    for (int i = 0; i < MOST_OUTPUTS; i++) free(t->outputs[i].data);
}

/* Reals may differ by a fraction of the largest, or of 1 where sums have cancelled to less. */
static double allowance(const maker *m, const fv_array *want, fv_precision precision) {
    if (!(FV_TYPE(want->dtype) & FV_FLOAT_TYPES)) return m->slack;
    double largest = 1;
    for (int64_t i = 0; i < fv_shape_count(&want->shape); i++) {
        const double magnitude = fabs(fv_load_real(want->data, want->dtype, i));
        if (isfinite(magnitude)) largest = fmax(largest, magnitude);
    }
    return largest * (precision == FV_FP16 || want->dtype == FV_F16 ? 1e-2 : 5e-5);
}

static fv_status compare(const fv_array *got, const fv_array *want, int index, double allowed) {
    FV_REQUIRE(got->dtype == want->dtype && fv_shape_equal(&got->shape, &want->shape), "output %d is %s %s", index,
               fv_dtype_name(got->dtype), fv_shape_text(&got->shape).text);
    for (int64_t i = 0; i < fv_shape_count(&want->shape); i++) {
        const double a = fv_load_real(got->data, got->dtype, i), b = fv_load_real(want->data, want->dtype, i);
        FV_REQUIRE(a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b)),
                   "element %" PRId64 " of output %d is %g, not %g", i, index, a, b);
    }
    for (size_t i = 0; i < GUARD_BYTES; i++)
        FV_REQUIRE(((const uint8_t *)got->data)[bytes_of(got) + i] == UNWRITTEN, "it wrote past output %d", index);
    return FV_OK;
}

/* Twice, since the second run finds the first one's leavings in its memory. */
static fv_status run_and_compare(const maker *m, const trial *tested, const trial *reference, fv_precision precision) {
    for (int pass = 0; pass < 2; pass++) {
        FV_TRY(run(m, tested));
        for (int i = 0; i < fv_graph_output_count(m->graph); i++)
            FV_TRY(compare(&tested->outputs[i], &reference->outputs[i], i,
                           allowance(m, &reference->outputs[i], precision)));
    }
    return FV_OK;
}

FV_PRINTF(2, 3) static void append(check_result *outcome, const char *format, ...) {
    const size_t used = strlen(outcome->detail);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(outcome->detail + used, sizeof outcome->detail - used, format, arguments);
    va_end(arguments);
}

static void describe(const fv_node *node, check_result *outcome) {
    char attributes[256];
    fv_operator_print(fv_node_operator(node), attributes, sizeof attributes);
    append(outcome, " %s(", fv_node_type(node)->name);
    for (int i = 0; i < fv_node_input_count(node); i++) {
        const fv_shape *shape = fv_input_shape(node, i);
        append(outcome, "%s%s%s %s", i ? ", " : "", fv_input_data(node, i) ? "constant " : "",
               shape ? fv_dtype_name(fv_input_dtype(node, i)) : "no", shape ? fv_shape_text(shape).text : "input");
    }
    append(outcome, "%s%s)", *attributes ? "; " : "", attributes);
}

static void record(const maker *m, fv_status status, bool refused, check_result *outcome) {
    const bool first = status && !outcome->failed && !(refused && outcome->refused);
    ++*(refused ? &outcome->refused : status ? &outcome->failed : &outcome->passed);
    if (!first) return;
    outcome->detail[0] = '\0';
    append(outcome, "%s", fv_last_error());
    if (refused) return;
    append(outcome, ", in round %d:", m->round);
    FV_EACH_NODE (node, m->graph)
        if (fv_node_input_count(node)) describe(node, outcome);
}

static fv_status compile(const fv_graph *graph, const check_options *options, fv_plan **plan) {
    return fv_compile(
        graph, FV_OPTIONS(.backend = options->backend, .precision = options->precision, .threads = options->threads),
        plan);
}

/* Tells a backend that does not open from one that lacks an operator. */
static fv_status open_backend(const check_options *options) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_output(graph, "y", fv_input(graph, "x", FV_F32, FV_SCALAR));
    const fv_status status = compile(graph, options, &plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

static fv_status hold_trials(const maker *m, const check_options *options, trial trials[2], check_result *outcome) {
    trial *reference = &trials[0], *tested = &trials[1];
    FV_TRY(fv_graph_status(m->values));
    FV_TRY(fv_compile(m->graph, FV_OPTIONS(.backend = "reference"), &reference->plan));
    FV_TRY(prepare(m, reference));
    FV_TRY(run(m, reference));

    fv_status status = compile(m->graph, options, &tested->plan);
    if (status) FV_TRY(open_backend(options));
    if (!status) status = prepare(m, tested);
    record(m, status ? status : run_and_compare(m, tested, reference, options->precision),
           status == FV_ERROR_UNSUPPORTED, outcome);
    return FV_OK;
}

static fv_status run_round(const check_options *options, const check *chosen, int round, check_result *outcome) {
    maker m = {fv_graph_create(),
               fv_graph_create(),
               chosen->name,
               round,
               options->seed * 1000003U + (unsigned)round,
               .grid = options->precision == FV_FP16 ? 0x1p-8 : 0};
    for (const char *letter = chosen->name; *letter; letter++) m.state = (m.state ^ (uint8_t)*letter) * 0x100000001b3U;
    trial trials[2] = {0};
    if (m.graph && m.values) chosen->build(&m);
    const fv_status status = m.graph && m.values ? hold_trials(&m, options, trials, outcome) : fv_out_of_memory();
    end_trial(&trials[0]);
    end_trial(&trials[1]);
    fv_graph_destroy(m.graph);
    fv_graph_destroy(m.values);
    return status;
}

fv_status check_run(const check_options *options, int index, check_result *result) {
    const check *chosen = check_at(index);
    *result = (check_result){0};
    FV_REQUIRE(chosen, "there is no check %d", index);
    for (int round = 0; round < options->rounds; round++) FV_TRY(run_round(options, chosen, round, result));
    return FV_OK;
}
