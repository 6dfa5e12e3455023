#include "trial.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 64, UNWRITTEN = 0x7B };

static size_t bytes_of(const fv_array *array) {
    return (size_t)fv_shape_count(&array->shape) * fv_dtype_size(array->dtype);
}

fv_status trial_prepare(trial *t, const maker *m, const fv_graph *graph, const fv_options *options) {
    FV_TRY(fv_compile(graph, options, &t->plan));
    for (int i = 0; i < fv_graph_input_count(m->graph); i++) {
        const char *name = fv_tensor_name(fv_graph_input(m->graph, i));
        const fv_tensor *values = fv_graph_find_tensor(m->values, name);
        FV_TRY(fv_plan_bind_input(t->plan, name,
                                  FV_DATA(.dtype = fv_tensor_dtype(values), .shape = fv_tensor_shape(values),
                                          .data = (void *)fv_tensor_data(values))));
    }
    FV_TRY(fv_plan_prepare(t->plan));
    t->output_count = fv_graph_output_count(m->graph);
    for (int i = 0; i < t->output_count; i++) {
        fv_array output;
        FV_TRY(fv_plan_output(t->plan, fv_graph_output_name(m->graph, i), &output));
        output.data = malloc(bytes_of(&output) + GUARD_BYTES);
        t->outputs[i] = output;
        if (!output.data) return fv_out_of_memory();
        FV_TRY(fv_plan_bind_output(t->plan, fv_graph_output_name(m->graph, i), FV_DATA(.data = output.data)));
    }
    return FV_OK;
}

fv_status trial_run(const trial *t) {
    for (int i = 0; i < t->output_count; i++)
        memset(t->outputs[i].data, UNWRITTEN, bytes_of(&t->outputs[i]) + GUARD_BYTES);
    return fv_plan_run(t->plan);
}

fv_status trial_run_reference(trial *t, const maker *m, const fv_graph *graph) {
    FV_TRY(trial_prepare(t, m, graph, FV_OPTIONS(.backend = "reference")));
    return trial_run(t);
}

void trial_end(trial *t) {
    fv_plan_destroy(t->plan);
    for (int i = 0; i < MOST_OUTPUTS; i++) free(t->outputs[i].data);
    *t = (trial){0};
}

/* Reals may differ by a fraction of the largest, or of 1 where sums have cancelled to less. */
static double allowance(const maker *m, const fv_array *want, fv_precision precision) {
    if (!(FV_TYPE(want->dtype) & FV_FLOAT_TYPES)) return m->slack;
    double largest = 1;
    for (int64_t i = 0; i < fv_shape_count(&want->shape); i++) {
        const double magnitude = fabs(fv_load_real(want->data, want->dtype, i));
        if (isfinite(magnitude)) largest = fmax(largest, magnitude);
    }
    return largest * (precision != FV_FP32 || want->dtype == FV_F16 ? 1e-2 : 5e-5);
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

fv_status trial_compare(const trial *got, const trial *want, const maker *m, fv_precision precision) {
    for (int i = 0; i < want->output_count; i++)
        FV_TRY(compare(&got->outputs[i], &want->outputs[i], i, allowance(m, &want->outputs[i], precision)));
    return FV_OK;
}
