/* Convolution as a product whose left rows are lists of pointers into the input, with padding pointing at zeros.
 * An input with few channels is copied into whole rows instead, its runs being too short to be worth a pointer.
 * A transposed convolution is one such product for each phase of its stride. */
#include "compute/conv.h"
#include "compute/gemm.h"
#include "compute/patches.h"

#include <math.h>
#include <string.h>

enum {
    MOST_PIXELS = 8 * CPU_TILE_ROWS,
    NARROW_CHANNELS = 16,
    BUNDLED_COLUMNS = 256,
    LEAST_JOINED_RUN = 32,
    POINTER_CYCLES = 3,
    LANE_SUM_WORK = 6,
};

static const double NARROW_GAIN = 0.8; /* its time, over that of the product with idle lanes */
static const double FACTORED_GAIN = 0.8;

/* An ordinary convolution that yields the outputs `first`, `first` + `step`, ... from some of the taps. */
typedef struct {
    cpu_window window;
    int64_t first[CPU_AXES], step[CPU_AXES];
    int64_t first_tap[CPU_AXES], tap_step[CPU_AXES];
} phase;

static int64_t common_divisor(int64_t a, int64_t b) {
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

/* Keeps the outputs whose padded position leaves `residue` over the stride, so that taps do not depend on pads. */
static void select_phase(phase *p, int axis, int64_t residue) {
    cpu_window *w = &p->window;
    int64_t stride = w->stride[axis], dilation = w->dilation[axis], divisor = common_divisor(stride, dilation);
    int64_t tap = 0, first = ((residue - w->pad[axis]) % stride + stride) % stride;
    while (tap < w->kernel[axis] && tap * dilation % stride != residue) tap++;
    p->first[axis] = first;
    p->step[axis] = stride;
    p->first_tap[axis] = tap;
    p->tap_step[axis] = stride / divisor;
    w->kernel[axis] = cpu_ceil_div(w->kernel[axis] - tap, stride / divisor);
    w->output[axis] = cpu_ceil_div(w->output[axis] - first, stride);
    w->pad[axis] = (tap * dilation - first - w->pad[axis]) / stride;
    w->dilation[axis] = -dilation / divisor;
    w->stride[axis] = 1;
}

static int64_t phase_count(const cpu_conv *conv) { return conv->transposed ? cpu_volume(conv->window.stride) : 1; }

static phase phase_at(const cpu_conv *conv, int64_t index) {
    phase p = {.window = conv->window, .step = {1, 1, 1}, .tap_step = {1, 1, 1}};
    for (int axis = CPU_AXES - 1; conv->transposed && axis >= 0; axis--) {
        select_phase(&p, axis, index % conv->window.stride[axis]);
        index /= conv->window.stride[axis];
    }
    return p;
}

/* No phase has more taps than the first. */
static int64_t most_taps(const cpu_conv *conv) {
    phase first = phase_at(conv, 0);
    return cpu_volume(first.window.kernel);
}

static int64_t most_depth(const cpu_conv *conv) { return most_taps(conv) * (conv->inputs / conv->groups); }

static int64_t layer_size(const cpu_isa *isa, const cpu_conv *conv) {
    return cpu_panels_size(isa, most_depth(conv), conv->outputs / conv->groups);
}

static cpu_right_form form_of(const cpu_isa *isa, const cpu_conv *conv) {
    if (conv->transposed || conv->groups > 1 || conv->method != &cpu_conv_direct) return (cpu_right_form){0};
    return cpu_right_form_of(isa, cpu_volume(conv->window.kernel), conv->inputs, conv->outputs);
}

/* A pixel of zeros follows. */
static int64_t weights_size(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_right_form form = form_of(isa, conv);
    return form.stretch ? cpu_right_size(isa, &form) : phase_count(conv) * conv->groups * layer_size(isa, conv);
}

static bool copies_rows(const cpu_conv *conv) {
    return conv->inputs < NARROW_CHANNELS && conv->groups == 1 && conv->sources == 1 && !conv->transposed &&
           conv->window.kernel[2] > 1 && conv->window.dilation[2] == 1;
}

/* Several sources are cut into runs of one length. */
static int64_t run_length(const cpu_conv *conv) {
    int64_t length = conv->inputs / conv->groups;
    for (int source = 1; source < conv->sources; source++)
        length = common_divisor(length, conv->source_channels[source]);
    return copies_rows(conv) ? most_depth(conv) : length;
}

static int64_t runs_a_tap(const cpu_conv *conv) { return conv->sources > 1 ? conv->inputs / run_length(conv) : 1; }

/* How many narrow groups share one list of pointers, which would cost more than one's arithmetic. */
static int64_t bundle_size(const cpu_isa *isa, const cpu_conv *conv) {
    int64_t columns = conv->outputs / conv->groups;
    int64_t size = columns > isa->panel ? 1 : cpu_min(conv->groups, BUNDLED_COLUMNS / cpu_max(columns, isa->lanes));
    while (conv->groups % size) size--;
    return size;
}

bool cpu_conv_is_product(const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 0; axis < CPU_AXES; axis++) {
        if (w->kernel[axis] != 1 || w->stride[axis] != 1 || w->pad[axis] || w->input[axis] != w->output[axis])
            return false;
    }
    return conv->groups == 1 && conv->sources == 1;
}

static int64_t scratch_per_pixel(const cpu_conv *conv) {
    return most_taps(conv) * (copies_rows(conv) ? conv->inputs : runs_a_tap(conv) * CPU_POINTER_FLOATS);
}

static int64_t worker_floats(const cpu_conv *conv) {
    return cpu_round_up(conv->batch_size * scratch_per_pixel(conv), CPU_LINE_FLOATS);
}

/* The part of the taps that meet the input: whole tiles of them in the padding are skipped. */
static double part_inside(const cpu_window *w) {
    double part = 1;
    for (int axis = 0; axis < CPU_AXES; axis++) {
        const int64_t overhang = cpu_tap_position(w, axis, w->output[axis], w->kernel[axis] - 1) - w->input[axis];
        const int64_t outside = cpu_max(w->pad[axis], 0) + cpu_max(overhang, 0);
        if (axis < 2 || outside > CPU_TILE_ROWS)
            part *= fmax(1.0 / 3, 1 - (double)outside / 3 / (double)w->output[axis]);
    }
    return part;
}

/* Only to compare it with Winograd's, so not for a transposed one. */
static double estimate_cycles(const cpu_machine *machine, const cpu_conv *conv, int64_t pixels) {
    const int64_t weights = conv->groups * layer_size(machine->isa, conv), rows = conv->batch_size;
    const double batches = (double)pixels / (double)rows - 1, pointers = (double)pixels * (double)most_taps(conv);
    const double products = cpu_product_cycles(machine, rows, weights, conv->threads, true) +
                            batches * cpu_product_cycles(machine, rows, weights, conv->threads, false);
    return products * part_inside(&conv->window) + POINTER_CYCLES * pointers / (double)conv->threads +
           cpu_meeting_cycles(conv->threads);
}

static void plan_factored(const cpu_machine *machine, cpu_conv *conv, int64_t pixels) {
    const cpu_right_form form = form_of(machine->isa, conv);
    conv->factored = cpu_plan_factored(machine, &form, pixels, cpu_conv_is_product(conv) ? 0 : scratch_per_pixel(conv));
    if (!conv->factored.rows) return;
    conv->batch_size = conv->factored.rows;
    conv->threads = machine->threads;
    conv->scratch_floats = conv->threads * conv->factored.worker_floats;
    conv->cycles *= FACTORED_GAIN;
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    const int64_t share = machine->scratch_floats / machine->threads;
    int64_t affordable = (share - share % CPU_LINE_FLOATS) / scratch_per_pixel(conv);
    if (affordable > CPU_TILE_ROWS) affordable -= affordable % CPU_TILE_ROWS;
    int64_t pixels = conv->window.batch * cpu_volume(conv->window.output);
    conv->batch_size = cpu_max(1, cpu_min(cpu_min(MOST_PIXELS, pixels), affordable));
    cpu_conv_share_scratch(machine, conv, cpu_conv_is_product(conv) ? 0 : worker_floats(conv));
    conv->packed_floats = weights_size(machine->isa, conv) + conv->inputs;
    conv->joins_sources = run_length(conv) >= LEAST_JOINED_RUN && conv->outputs > machine->isa->lanes;
    conv->cycles = conv->transposed || !pixels ? 0 : estimate_cycles(machine, conv, pixels);
    plan_factored(machine, conv, pixels);
    return true;
}

/* Where the outputs would leave much of a vector idle, and the inputs would not. */
static bool plan_narrow(const cpu_machine *machine, cpu_conv *conv) {
    const int64_t lanes = machine->isa->lanes;
    if (conv->outputs / conv->groups > lanes * 3 / 4 || run_length(conv) < lanes || conv->sources > 1) return false;
    /* In multiplications of vectors. Adding up the lanes of each output outweighs a shallow sum. */
    const int64_t outputs = conv->outputs / conv->groups, depth = most_depth(conv);
    if (outputs * (depth / lanes + LANE_SUM_WORK) > depth / (lanes > 8 && outputs <= lanes / 2 ? 2 : 1)) return false;
    plan(machine, conv);
    conv->cycles *= NARROW_GAIN;
    cpu_conv_share_scratch(machine, conv, worker_floats(conv)); /* even a plain product goes through pointers */
    return true;
}

/* With `one_run`, the taps of a column lie together. */
static void pack_for_dot(const cpu_matrix *matrix, bool one_run, float *packed) {
    const int64_t tap_step = one_run ? 1 : matrix->columns, column_step = one_run ? cpu_volume(matrix->taps) : 1;
    for (int64_t tap = 0; tap < cpu_volume(matrix->taps); tap++) {
        const float *from = matrix->data + cpu_tap_offset(matrix, tap);
        for (int64_t column = 0; column < matrix->columns; column++) {
            for (int64_t k = 0; k < matrix->depth; k++)
                packed[(tap * tap_step + column * column_step) * matrix->depth + k] =
                    from[column * matrix->column_stride + k * matrix->depth_stride];
        }
    }
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const int64_t *kernel = conv->window.kernel;
    int64_t taps = cpu_volume(kernel), depth = conv->inputs / conv->groups, columns = conv->outputs / conv->groups;
    for (int64_t layer = 0; layer < phase_count(conv) * conv->groups; layer++) {
        phase p = phase_at(conv, layer / conv->groups);
        cpu_matrix matrix =
            cpu_plain_matrix(weights + layer % conv->groups * depth * columns * taps, depth,
                             conv->transposed ? columns * taps : taps, columns, conv->transposed ? taps : depth * taps);
        for (int64_t axis = CPU_AXES - 1, stride = 1; axis >= 0; stride *= kernel[axis--]) {
            matrix.data += p.first_tap[axis] * stride;
            matrix.taps[axis] = p.window.kernel[axis];
            matrix.tap_strides[axis] = p.tap_step[axis] * stride;
        }
        float *panels = packed + layer * layer_size(machine->isa, conv);
        if (conv->method == &cpu_conv_narrow)
            pack_for_dot(&matrix, copies_rows(conv), panels);
        else
            cpu_pack_matrix(machine, &matrix, panels);
    }
    cpu_factor_panels(machine, &conv->factored.form, packed);
    memset(packed + weights_size(machine->isa, conv), 0, (size_t)conv->inputs * sizeof *packed);
}

typedef struct {
    const cpu_machine *machine;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    cpu_blocks blocks;
    int64_t worker_floats, bundle;
    const float *zeros;
} direct_job;

static void gather_sources(cpu_gathering g, const direct_job *job, int64_t pixel, int64_t count) {
    const int64_t length = run_length(job->conv);
    for (int source = 0; source < job->conv->sources; source++) {
        g.channels = job->conv->source_channels[source];
        for (int64_t channel = 0; channel < g.channels; channel += length, g.rows++) {
            g.input = job->data->sources[source] + channel;
            cpu_gather_rows(&g, pixel, count);
        }
    }
}

static int64_t output_pixel(const cpu_conv *conv, const phase *p, int64_t pixel) {
    if (!conv->transposed) return pixel;
    cpu_line line = cpu_line_at(&p->window, pixel / p->window.output[2]);
    line = (cpu_line){line.image, p->first[0] + line.z * p->step[0], p->first[1] + line.y * p->step[1]};
    return cpu_output_pixel(&conv->window, line, p->first[2] + pixel % p->window.output[2] * p->step[2]);
}

static void multiply_bundle(const direct_job *job, cpu_product *product, const float *panels, int64_t pixel,
                            int64_t column, int worker) {
    for (int64_t group = 0; group < job->bundle; group++) {
        product->run_offset = group * product->depth;
        product->zeros = job->zeros + product->run_offset;
        product->panels = panels + group * (job->blocks.layer_size / job->bundle);
        product->target.column = column + group * job->blocks.columns;
        product->target.offset = pixel * job->conv->outputs + product->target.column;
        if (job->conv->method == &cpu_conv_narrow)
            job->machine->isa->dot(product);
        else
            cpu_multiply_factored(job->machine, &job->conv->factored, product, job->data->scratch, worker);
    }
}

static void convolve_block(const void *context, int64_t index, int worker) {
    const direct_job *job = context;
    const cpu_conv *conv = job->conv;
    const cpu_conv_data *data = job->data;
    cpu_block block = cpu_block_at(&job->blocks, index);
    phase p = phase_at(conv, block.layer * job->bundle / conv->groups);
    const cpu_window *w = &p.window;
    int64_t group = block.layer * job->bundle % conv->groups, column = group * job->blocks.columns + block.column;
    float *scratch = data->scratch + (worker + 1) * job->worker_floats - worker_floats(conv);
    const bool copies = copies_rows(conv);
    const int64_t pixel_size = conv->inputs * (int64_t)sizeof(float);
    const cpu_gathering left = {
        .window = w,
        .input = data->sources[0] + group * (conv->inputs / conv->groups),
        .zeros = job->zeros,
        .channels = conv->inputs,
        .taps = cpu_volume(w->kernel) * runs_a_tap(conv),
        .runs_a_tap = runs_a_tap(conv),
        .rows = (const float **)scratch,
    };
    cpu_product product = {
        .columns = block.columns,
        .depth = run_length(conv),
        .taps = copies ? 1 : left.taps,
        .left = scratch,
        .left_stride = run_length(conv),
        .runs = copies ? NULL : left.rows,
        .target = {data->output, 0, column, conv->outputs * p.step[2], &data->epilogue},
        .next_panels = cpu_panels_ahead(job->machine, &job->blocks, index, data->packed, worker),
    };
    const float *panels =
        data->packed + block.layer * job->blocks.layer_size + block.column * product.taps * product.depth;
    int64_t end = cpu_min(block.row + block.rows, w->batch * cpu_volume(w->output));
    for (int64_t pixel = block.row; pixel < end; pixel += product.rows) {
        product.rows = cpu_ceil_div(end - pixel, cpu_ceil_div(end - pixel, conv->batch_size));
        if (conv->transposed) product.rows = cpu_min(product.rows, w->output[2] - pixel % w->output[2]);
        if (copies)
            cpu_copy_patches(&(cpu_patches){w, left.input, pixel_size, pixel_size, left.taps * pixel_size, 0,
                                            job->machine->isa->lanes > 8 ? job->machine->isa : NULL},
                             pixel, product.rows, scratch);
        else if (conv->sources > 1)
            gather_sources(left, job, pixel, product.rows);
        else
            cpu_gather_rows(&left, pixel, product.rows);
        multiply_bundle(job, &product, panels, output_pixel(conv, &p, pixel), column, worker);
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_window *w = &conv->window;
    int64_t rows = w->batch;
    for (int axis = 0; axis < CPU_AXES; axis++)
        rows *= cpu_ceil_div(w->output[axis], conv->transposed ? w->stride[axis] : 1);
    if (cpu_conv_is_product(conv) && conv->method == &cpu_conv_direct) {
        cpu_gemm_run(machine,
                     &(cpu_gemm){rows, conv->outputs, conv->inputs, data->sources[0], data->packed, data->output,
                                 .epilogue = data->epilogue, .scratch = data->scratch, .factored = &conv->factored});
        return;
    }
    const int64_t bundle = bundle_size(machine->isa, conv);
    const cpu_blocks blocks = conv->factored.rows
                                  ? conv->factored.blocks
                                  : cpu_cut_blocks(machine, phase_count(conv) * conv->groups / bundle, rows,
                                                   conv->outputs / conv->groups, most_depth(conv) * bundle, INT64_MAX);
    cpu_for_tasks(machine, blocks.count, convolve_block,
                  &(direct_job){machine, conv, data, blocks, conv->scratch_floats / conv->threads, bundle,
                                data->packed + conv->packed_floats - conv->inputs});
}

const cpu_conv_method cpu_conv_narrow = {"narrow", plan_narrow, pack, run, {0}};
const cpu_conv_method cpu_conv_direct = {"direct", plan, pack, run, {0}};
