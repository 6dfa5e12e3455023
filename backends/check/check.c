/* Runs a check's graphs on both backends and compares the results. */
#include "check.h"
#include "witnesses.h"

#include <fovea/operator_type.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The most graphs that are drawn in search of witnesses. */
enum { MOST_DRAWS = 1000 };

static const check *check_at(int index) {
    static const check *const lists[] = {math_checks,    shape_checks, window_checks,
                                         network_checks, chain_checks, fused_checks};
    for (size_t i = 0; i < FV_COUNT(lists); i++)
        for (const check *next = lists[i]; next->name; next++)
            if (index-- == 0) return next;
    return NULL;
}

const char *check_name(int index) { return check_at(index) ? check_at(index)->name : NULL; }

/* Twice, since the second run finds the first one's leavings in its memory. */
static fv_status run_and_compare(const maker *m, const trial *tested, const trial *reference, fv_precision precision) {
    for (int pass = 0; pass < 2; pass++) {
        FV_TRY(trial_run(tested));
        FV_TRY(trial_compare(tested, reference, m, precision));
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

static fv_options plan_options(const check_options *options) {
    return *FV_OPTIONS(.backend = options->backend, .precision = options->precision, .threads = options->threads);
}

/* Tells a backend that does not open from one that lacks an operator. */
static fv_status open_backend(const check_options *options) {
    fv_graph *graph = fv_graph_create();
    fv_plan *plan = NULL;
    fv_output(graph, "y", fv_input(graph, "x", FV_F32, FV_SCALAR));
    const fv_options settings = plan_options(options);
    const fv_status status = fv_compile(graph, &settings, &plan);
    fv_plan_destroy(plan);
    fv_graph_destroy(graph);
    return status;
}

/* One check in progress. */
typedef struct inquiry {
    const check_options *options;
    const check *chosen;
    witnesses witnesses;
    check_result *outcome;
} inquiry;

static bool is_fused(const check *chosen) {
    const fv_operator_type *type = fv_operator_type_find(chosen->name);
    return type && type->flags & FV_OP_PRIVATE;
}

/* A backend may have a fused operator and lack those around it, such as Transpose. The reference then runs them. */
static fv_status prepare_with_help(const inquiry *q, const maker *m, trial *tested) {
    fv_text both;
    fv_options settings = plan_options(q->options);
    (void)snprintf(both.text, sizeof both.text, "%s,reference", settings.backend);
    settings.backend = both.text;
    trial_end(tested);
    FV_TRY(trial_prepare(tested, m, m->graph, &settings));
    const fv_step_info *step = NULL;
    for (int64_t i = 0; (step = fv_plan_step(tested->plan, i)); i++)
        if (fv_operator_type_find(step->op) == fv_operator_type_find(q->chosen->name)) return FV_OK;
    return fv_fail(FV_ERROR_UNSUPPORTED, "it neither takes the graph as %s nor has a kernel for each node",
                   q->chosen->name);
}

/* Whether an activation or a sum ran as a step of its own, after the fused operator. */
static bool has_loose_epilogue(const inquiry *q, const trial *tested) {
    const fv_step_info *step = NULL;
    for (int64_t i = 0; (step = fv_plan_step(tested->plan, i)); i++) {
        const fv_operator_type *type = fv_operator_type_find(step->op);
        if (type && type != q->witnesses.type && type->flags & FV_OP_ELEMENTWISE && !(type->flags & FV_OP_CAST))
            return true;
    }
    return false;
}

/* Past the rounds that were asked for, only a witness that is still wanted is tried. */
static fv_status hold_trials(inquiry *q, const maker *m, trial *reference, trial *tested) {
    attribute_set found = {0};
    FV_TRY(fv_graph_status(m->values));
    FV_TRY(fv_graph_status(m->graph));
    if (!witnesses_suffice(&q->witnesses)) FV_TRY(witnesses_find(&q->witnesses, m, &found));
    if (m->round >= q->options->rounds && !found.any) return FV_OK;
    FV_TRY(trial_run_reference(reference, m, m->graph));

    const fv_options settings = plan_options(q->options);
    fv_status status = trial_prepare(tested, m, m->graph, &settings);
    if (status == FV_ERROR_UNSUPPORTED && is_fused(q->chosen)) status = prepare_with_help(q, m, tested);
    const bool refused = status == FV_ERROR_UNSUPPORTED;
    record(m, status ? status : run_and_compare(m, tested, reference, settings.precision), refused, q->outcome);
    const bool in_part = !status && is_fused(q->chosen) && has_loose_epilogue(q, tested);
    witnesses_count(&q->witnesses, &found, refused ? REFUSED_WITNESS : in_part ? PARTLY_FUSED_WITNESS : RUN_WITNESS);
    return status && !tested->plan ? open_backend(q->options) : FV_OK;
}

static fv_status run_round(inquiry *q, int round) {
    /* Values that each precision holds exactly. */
    const double grid = q->options->precision == FV_FP16 ? 0x1p-8 : q->options->precision == FV_BFLOAT16 ? 0x1p-5 : 0;
    maker m = {
        fv_graph_create(), fv_graph_create(), q->chosen->name, round, q->options->seed * 1000003U + (unsigned)round,
        .grid = grid};
    for (const char *letter = m.op; *letter; letter++) m.state = (m.state ^ (uint8_t)*letter) * 0x100000001b3U;
    trial reference = {0}, tested = {0};
    if (m.graph && m.values) q->chosen->build(&m);
    const fv_status status = m.graph && m.values ? hold_trials(q, &m, &reference, &tested) : fv_out_of_memory();
    trial_end(&reference);
    trial_end(&tested);
    fv_graph_destroy(m.graph);
    fv_graph_destroy(m.values);
    return status;
}

fv_status check_run(const check_options *options, int index, check_result *result) {
    inquiry q = {options, check_at(index), .outcome = result};
    *result = (check_result){0};
    FV_REQUIRE(q.chosen, "there is no check %d", index);
    if (options->every_attribute) FV_TRY(witnesses_begin(&q.witnesses, q.chosen));
    int round = 0;
    while (round < options->rounds) FV_TRY(run_round(&q, round++));
    while (result->passed && !result->failed && !witnesses_suffice(&q.witnesses) &&
           round - options->rounds < MOST_DRAWS)
        FV_TRY(run_round(&q, round++));
    result->unvaried = witnesses_missing(&q.witnesses);
    return FV_OK;
}
