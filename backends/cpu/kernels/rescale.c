/* cpu.Rescale: its two steps take turns on a few rows, which stay in the first-level cache. */
#include "kernels/kernels.h"
#include "rewrite/rewrite.h"

enum { PIECE_FLOATS = 2048, ELEMENT_WORK = 32 };

typedef struct {
    const cpu_isa *isa;
    int64_t channels, rows; /* of one sample */
    const float *inputs[RESCALE_PORTS];
    bool by_sample[RESCALE_PORTS];
    float *output;
    cpu_epilogue activation;
} rescaling;

static void rescale_rows(const void *context, int64_t begin, int64_t end, int worker) {
    const rescaling *job = context;
    const int64_t channels = job->channels;
    (void)worker;
    for (int64_t rows = 0; begin < end; begin += rows) {
        const int64_t sample = begin / job->rows, at = begin * channels;
        rows = cpu_min(cpu_min(end, (sample + 1) * job->rows) - begin, cpu_ceil_div(PIECE_FLOATS, channels));
        const float *by_column[RESCALE_PORTS];
        for (int port = RESCALE_CENTRES; port < RESCALE_PORTS; port++)
            by_column[port] = job->inputs[port] + (job->by_sample[port] ? sample * channels : 0);
        job->isa->rescale_columns(job->inputs[0] + at, rows, channels, by_column + RESCALE_CENTRES, job->output + at);
        if (job->activation.function != CPU_IDENTITY)
            job->isa->finish(job->output + at, 0, 1, rows * channels,
                             &(cpu_target){job->output, at, 0, 0, &job->activation});
    }
}

static fv_status run(const fv_call *call) {
    const fv_node *node = fv_call_node(call);
    const rescale_attrs *attrs = fv_node_attrs(node);
    const fv_shape *shape = fv_input_shape(node, 0);
    rescaling job = {.isa = cpu_machine_of(call)->isa,
                     .channels = shape->dims[shape->rank - 1],
                     .rows = fv_shape_product(shape, 1, shape->rank - 1),
                     .output = fv_call_output(call, 0),
                     .activation = {.function = (cpu_function)attrs->kind, .alpha = attrs->alpha, .beta = attrs->beta}};
    for (int port = 0; port < RESCALE_PORTS; port++) {
        job.inputs[port] = fv_call_input(call, port);
        job.by_sample[port] = fv_shape_count(fv_input_shape(node, port)) > job.channels;
    }
    cpu_for_ranges(cpu_machine_of(call), shape->dims[0] * job.rows, job.channels * ELEMENT_WORK, rescale_rows, &job);
    return FV_OK;
}

CPU_KERNELS(rescale, {.op = "cpu.Rescale", .prepare = cpu_prepare_in_place, .run = run});
