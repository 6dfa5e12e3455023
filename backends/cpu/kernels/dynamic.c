/* DynamicQuantizeLinear, which a dynamically quantised model has before each product. */
#include "kernels/kernels.h"

enum { PARTS = 64, LEAST_PART = 1 << 12, WORK = 4 };

typedef struct job {
    const cpu_isa *isa;
    const float *x;
    uint8_t *y;
    int64_t count, part;
    float *lows, *highs; /* of each part */
    cpu_encoding encoding;
} job;

static void measure_parts(const void *context, int64_t begin, int64_t end, int worker) {
    const job *work = context;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        const int64_t first = i * work->part, count = cpu_min(work->part, work->count - first);
        work->lows[i] = (float)work->isa->fold_row(CPU_MINIMUM, work->x + first, count, 0);
        work->highs[i] = (float)work->isa->fold_row(CPU_MAXIMUM, work->x + first, count, 0);
    }
}

static void quantize_parts(const void *context, int64_t begin, int64_t end, int worker) {
    const job *work = context;
    const int64_t first = begin * work->part;
    (void)worker;
    work->isa->quantize(work->x + first, cpu_min(end * work->part, work->count) - first, work->encoding,
                        work->y + first);
}

/* The range includes 0. */
static fv_status run(const fv_call *call) {
    const cpu_machine *machine = cpu_machine_of(call);
    float lows[PARTS + 1] = {0}, highs[PARTS + 1] = {0};
    job work = {machine->isa, fv_call_input(call, 0), fv_call_output(call, 0), fv_call_output_elements(call, 0),
                .lows = lows, .highs = highs};
    work.part = cpu_round_up(cpu_ceil_div(work.count + 1, PARTS), LEAST_PART);
    const int64_t parts = cpu_ceil_div(work.count, work.part);
    cpu_for_ranges(machine, parts, WORK * work.part, measure_parts, &work);
    const float low = (float)work.isa->fold_row(CPU_MINIMUM, lows, parts + 1, 0);
    const float high = (float)work.isa->fold_row(CPU_MAXIMUM, highs, parts + 1, 0), step = (high - low) / UINT8_MAX;
    float *scale = fv_call_output(call, 1);
    uint8_t *zero = fv_call_output(call, 2);
    *scale = step > 0 ? step : 1;
    work.isa->quantize(&(float){-low}, 1, (cpu_encoding){*scale, 0, false}, zero);
    work.encoding = (cpu_encoding){*scale, *zero, false};
    cpu_for_ranges(machine, parts, WORK * work.part, quantize_parts, &work);
    return FV_OK;
}

CPU_KERNELS(dynamic, {.op = "DynamicQuantizeLinear", .types = FLOATS, .run = run});
