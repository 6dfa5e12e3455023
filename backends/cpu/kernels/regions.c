/* RoiAlign's averages. Some channels at a time are turned to lie last, so that a sample blends whole vectors. */
#include "reference/spatial/regions.h"
#include "compute/loops.h"
#include "kernels/kernels.h"

#include <fovea/ops/spatial.h>

enum { MOST_CHANNELS = 64, MOST_TAPS = 64, USUAL_TAPS = 16 };

/* The scratch holds the turned images, and then a turned result for each worker. */
typedef struct {
    int64_t channels, image_floats, worker_floats;
} arrangement;

typedef struct {
    const fv_call *call;
    const arrangement *scratch;
    int64_t first, channels;
} pass;

static fv_status supports(const fv_node *node) {
    REFUSE_UNLESS(((const fv_roi_align_attrs *)fv_node_attrs(node))->mode == FV_ROI_AVERAGE, "it takes maxima");
    REFUSE_UNLESS(fv_shape_count(fv_input_shape(node, 0)) > 0, "it has no image");
    return FV_OK;
}

static fv_status prepare(fv_call *call) {
    const int64_t *x = fv_input_shape(fv_call_node(call), 0)->dims, *y = fv_output_shape(fv_call_node(call), 0)->dims;
    const cpu_machine machine = cpu_machine_for(call);
    const int64_t pixels = x[0] * x[2] * x[3], bins = y[2] * y[3], each = pixels + machine.threads * bins;
    const int64_t channels = cpu_min(cpu_min(x[1], MOST_CHANNELS), cpu_max(machine.scratch_floats / each, 1));
    CREATE_STATE(arrangement, scratch, call);
    *scratch = (arrangement){channels, pixels * channels, bins * channels};
    cpu_reserve_floats(call, each * channels);
    return FV_OK;
}

/* Tap 0 is the sum so far, where the others do not fit at once. */
static void average_bin(const cpu_isa *isa, const float *image, int64_t channels, const region_axis axes[2],
                        int64_t row, int64_t column, float *sum) {
    const float *pixels[1 + MOST_TAPS] = {sum};
    float weights[1 + MOST_TAPS] = {1};
    const double share = 1 / (double)cpu_max(axes[0].samples * axes[1].samples, 1);
    int64_t begin = 1, end = 1;
    for (int64_t i = 0; i < axes[0].samples; i++) {
        const region_taps down = region_sample(&axes[0], row, i);
        for (int64_t j = 0; j < axes[1].samples; j++) {
            const region_taps across = region_sample(&axes[1], column, j);
            if (end > MOST_TAPS) {
                isa->blend(pixels + begin, weights + begin, end - begin, channels, sum);
                begin = 0, end = 1;
            }
            for (int corner = 0; corner < 4; corner++, end++) {
                pixels[end] =
                    image + (down.indices[corner / 2] * axes[1].extent + across.indices[corner % 2]) * channels;
                weights[end] = (float)(down.weights[corner / 2] * across.weights[corner % 2] * share);
            }
        }
    }
    isa->blend(pixels + begin, weights + begin, end - begin, channels, sum);
}

static void average_regions(const void *context, int64_t begin, int64_t end, int worker) {
    const pass *job = context;
    const cpu_isa *isa = cpu_machine_of(job->call)->isa;
    const int64_t *y = fv_output_shape(fv_call_node(job->call), 0)->dims, *images = fv_call_input(job->call, 2);
    const int64_t bins = y[2] * y[3], channels = job->channels;
    float *turned = fv_call_scratch(job->call), *output = fv_call_output(job->call, 0);
    float *sums = turned + job->scratch->image_floats + worker * job->scratch->worker_floats;
    region_axis axes[2];
    for (int64_t region = begin; region < end && !reference_region(job->call, region, axes); region++) {
        const float *image = turned + images[region] * axes[0].extent * axes[1].extent * channels;
        for (int64_t row = 0; row < y[2]; row++)
            for (int64_t column = 0; column < y[3]; column++)
                average_bin(isa, image, channels, axes, row, column, sums + (row * y[3] + column) * channels);
        isa->transpose(sums, channels, output + (region * y[1] + job->first) * bins, bins, bins, channels);
    }
}

static fv_status run(const fv_call *call) {
    const int64_t *x = fv_input_shape(fv_call_node(call), 0)->dims, *y = fv_output_shape(fv_call_node(call), 0)->dims;
    const int64_t pixels = x[2] * x[3];
    const cpu_machine *machine = cpu_machine_of(call);
    region_axis axes[2];
    for (int64_t region = 0; region < y[0]; region++) FV_TRY(reference_region(call, region, axes));
    for (pass job = {call, fv_call_state(call)}; job.first < x[1]; job.first += job.channels) {
        cpu_nest nest = {0};
        job.channels = cpu_min(job.scratch->channels, x[1] - job.first);
        cpu_nest_add(&nest, (cpu_loop){x[0], {pixels * job.channels, pixels * x[1]}});
        cpu_nest_add(&nest, (cpu_loop){pixels, {job.channels, 1}});
        cpu_nest_add(&nest, (cpu_loop){job.channels, {1, pixels}});
        cpu_copy(machine, &nest, sizeof(float), (const float *)fv_call_input(call, 0) + job.first * pixels,
                 fv_call_scratch(call));
        cpu_for_ranges(machine, y[0], y[2] * y[3] * job.channels * USUAL_TAPS, average_regions, &job);
    }
    return FV_OK;
}

CPU_KERNELS(regions, {.op = "RoiAlign", .types = FLOATS, .supports = supports, .prepare = prepare, .run = run});
