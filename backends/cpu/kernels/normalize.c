/* Softmax, and normalisation of each row. */
#include "kernels/kernels.h"

#include <fovea/ops/math.h>
#include <fovea/ops/nn.h>
#include <math.h>

enum { NORM_WORK = 16, SOFTMAX_WORK = 40, SOFTMAX_COLUMNS = 64 };

typedef struct {
    const cpu_isa *isa;
    const float *input;
    float *output;
    int64_t length, inner;
    cpu_normalization norm;
    bool logarithmic;
} row_job;

static const bool CENTRES = true, LOGARITHMIC = true;

static fv_status supports_norm(const fv_node *node) {
    const fv_shape *shape = fv_input_shape(node, 0);
    int64_t axis = fv_node_reduced_axis(node), length = fv_shape_product(shape, axis, shape->rank);
    for (int port = 1; port < fv_node_input_count(node); port++) {
        const fv_shape *given = fv_input_shape(node, port);
        REFUSE_UNLESS(
            !given || (fv_input_dtype(node, port) == FV_F32 && fv_shape_count(given) == length &&
                       fv_shape_product(given, cpu_max(0, given->rank - shape->rank + axis), given->rank) == length),
            "a parameter is not one float32 row");
    }
    for (int port = 1; port < fv_node_output_count(node); port++)
        REFUSE_UNLESS(!fv_output_used(node, port), "its statistics are read");
    return FV_OK;
}

static void normalize_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const row_job *job = context;
    (void)worker;
    job->isa->normalize(&job->norm, job->input + begin * job->length, end - begin, job->output + begin * job->length);
}

static fv_status run_norm(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const fv_shape *shape = fv_input_shape(node, 0);
    int64_t axis = fv_node_reduced_axis(node);
    row_job job = {.isa = cpu_machine_of(call)->isa,
                   .input = fv_call_input(call, 0),
                   .output = fv_call_output(call, 0),
                   .length = fv_shape_product(shape, axis, shape->rank)};
    job.norm = (cpu_normalization){job.length, cpu_optional_input(call, 1), cpu_optional_input(call, 2),
                                   ((const fv_norm_attrs *)fv_node_attrs(node))->epsilon,
                                   fv_call_kernel(call)->data == &CENTRES};
    cpu_for_ranges(cpu_machine_of(call), fv_shape_product(shape, 0, axis), job.length * NORM_WORK, normalize_rows,
                   &job);
    return FV_OK;
}

static void softmax_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const row_job *job = context;
    (void)worker;
    for (int64_t at = begin * job->length; at < end * job->length; at += job->length) {
        float largest = (float)job->isa->fold_row(CPU_MAXIMUM, job->input + at, job->length, 0), *y = job->output + at;
        float sum = job->isa->exponentiate(job->input + at, job->length, 1, largest, y);
        if (job->logarithmic) job->isa->rescale(job->input + at, job->length, largest, 1, NULL, NULL, y);
        job->isa->rescale(y, job->length, job->logarithmic ? logf(sum) : 0, job->logarithmic ? 1 : 1 / sum, NULL, NULL,
                          y);
    }
}

static void softmax_strips(const void *context, int64_t begin, int64_t end, int worker) {
    const row_job *job = context;
    const int64_t strips = cpu_ceil_div(job->inner, SOFTMAX_COLUMNS);
    (void)worker;
    for (int64_t index = begin; index < end; index++) {
        int64_t column = index % strips * SOFTMAX_COLUMNS, at = index / strips * job->length * job->inner + column;
        job->isa->softmax_columns(job->input + at, job->inner, job->length,
                                  cpu_min(SOFTMAX_COLUMNS, job->inner - column), job->logarithmic, job->output + at);
    }
}

static fv_status run_softmax(const fv_call *call) {
    const cpu_machine *machine = cpu_machine_of(call);
    const fv_shape *shape = fv_input_shape(fv_call_node(call), 0);
    int64_t axis = fv_node_reduced_axis(fv_call_node(call));
    row_job job = {.isa = machine->isa,
                   .input = fv_call_input(call, 0),
                   .output = fv_call_output(call, 0),
                   .length = shape->dims[axis],
                   .logarithmic = fv_call_kernel(call)->data == &LOGARITHMIC,
                   .inner = fv_shape_product(shape, axis + 1, shape->rank)};
    cpu_for_ranges(machine, fv_shape_product(shape, 0, axis) * cpu_ceil_div(job.inner, SOFTMAX_COLUMNS),
                   job.length * cpu_min(job.inner, SOFTMAX_COLUMNS) * SOFTMAX_WORK,
                   job.inner == 1 ? softmax_rows : softmax_strips, &job);
    return FV_OK;
}

#define NORM .types = FLOATS, .supports = supports_norm, .prepare = cpu_prepare_in_place, .run = run_norm

CPU_KERNELS(normalize, {.op = "LayerNormalization", .data = &CENTRES, NORM}, {.op = "RMSNormalization", NORM},
            {.op = "Softmax", .types = FLOATS, .prepare = cpu_prepare_in_place, .run = run_softmax},
            {.op = "LogSoftmax", .types = FLOATS, .data = &LOGARITHMIC, .run = run_softmax});
