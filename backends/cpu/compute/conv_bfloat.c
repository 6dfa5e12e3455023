/* Convolution as a product in bfloat16, whose left rows are copied and rounded a few at a time. */
#include "compute/bfloat.h"
#include "compute/conv.h"
#include "compute/patches.h"

#include <string.h>

enum { MOST_PIXELS = 8 * CPU_TILE_ROWS, PACKING_WORK = 32 };

static int64_t term_count(const cpu_conv *conv) { return cpu_volume(conv->window.kernel) * conv->inputs; }
static int64_t word_count(const cpu_conv *conv) { return cpu_ceil_div(term_count(conv), 2); }

/* A worker has the words of its rows and, unless they lie in the input, the floats that they are made from. */
static int64_t floats_a_pixel(const cpu_conv *conv) {
    return word_count(conv) + (cpu_conv_is_product(conv) ? 0 : term_count(conv));
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    if (!machine->bfloats || conv->groups > 1 || conv->sources > 1) return false;
    if (conv->transposed && !cpu_conv_is_product(conv)) return false;
    const int64_t pixels = cpu_max(1, conv->window.batch * cpu_volume(conv->window.output));
    const int64_t floats = cpu_max(1, floats_a_pixel(conv)), share = machine->scratch_floats / machine->threads;
    int64_t rows = cpu_min(MOST_PIXELS, (share - share % CPU_LINE_FLOATS) / floats);
    if (rows > CPU_TILE_ROWS) rows -= rows % CPU_TILE_ROWS;
    conv->batch_size = rows = cpu_max(1, cpu_min(rows, pixels));
    cpu_conv_share_scratch(machine, conv, cpu_round_up(rows * floats, CPU_LINE_FLOATS));
    conv->packed_floats = word_count(conv) * cpu_round_up(conv->outputs, machine->isa->panel);
    conv->joins_sources = false;
    const int64_t paid = cpu_round_up(rows, CPU_TILE_ROWS), weights = conv->packed_floats;
    conv->cycles =
        cpu_product_cycles(machine, paid, weights, conv->threads, true) +
        ((double)pixels / (double)rows - 1) * cpu_product_cycles(machine, paid, weights, conv->threads, false) +
        2 * (double)(pixels * floats) / (double)(machine->isa->lanes * conv->threads) +
        cpu_meeting_cycles(conv->threads);
    return true;
}

typedef struct {
    const cpu_conv *conv;
    int64_t width; /* of a panel */
    const float *weights;
    float *packed;
} packing;

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing job = *(const packing *)context;
    const cpu_conv *conv = job.conv;
    const int64_t taps = cpu_volume(conv->window.kernel), size = job.width * word_count(conv);
    const int64_t channel_step = conv->transposed ? conv->outputs : taps;
    (void)worker;
    memset(job.packed + begin * size, 0, (size_t)((end - begin) * size) * sizeof(float));
    for (int64_t filter = begin * job.width; filter < cpu_min(end * job.width, conv->outputs); filter++) {
        const float *from = job.weights + filter * (conv->transposed ? 1 : term_count(conv));
        uint16_t *to = (uint16_t *)(job.packed + filter / job.width * size + filter % job.width);
        for (int64_t tap = 0, k = 0; tap < taps; tap++)
            for (int64_t c = 0; c < conv->inputs; c++, k++)
                to[(k & -2) * job.width + (k & 1)] = cpu_bfloat_of(from[c * channel_step + tap]);
    }
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const int64_t width = machine->isa->panel;
    cpu_for_ranges(machine, cpu_ceil_div(conv->outputs, width), width * term_count(conv) * PACKING_WORK, pack_panels,
                   &(packing){conv, width, weights, packed});
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    cpu_blocks blocks;
} bfloat_job;

static void make_rows(const bfloat_job *job, int64_t pixel, int64_t count, float *words) {
    const cpu_conv *conv = job->conv;
    const int64_t terms = term_count(conv), depth = word_count(conv), size = sizeof(float);
    const float *rows = job->data->sources[0];
    if (cpu_conv_is_product(conv)) {
        rows += pixel * terms;
    } else {
        cpu_copy_patches(
            &(cpu_patches){&conv->window, rows, conv->inputs * size, conv->inputs * size, terms * size, 0, NULL}, pixel,
            count, words + count * depth);
        rows = words + count * depth;
    }
    const int64_t together = terms % 2 ? 1 : count;
    for (int64_t row = 0; row < count; row += together)
        job->isa->round_to_bfloats(rows + row * terms, together * terms, words + row * depth);
}

static void convolve_block(const void *context, int64_t index, int worker) {
    const bfloat_job *job = context;
    const cpu_conv *conv = job->conv;
    const cpu_block block = cpu_block_at(&job->blocks, index);
    float *words = job->data->scratch + worker * (conv->scratch_floats / conv->threads);
    cpu_product product = {
        .columns = block.columns,
        .depth = word_count(conv),
        .left = words,
        .left_stride = word_count(conv),
        .panels = job->data->packed + block.column * word_count(conv),
        .target = {job->data->output, 0, block.column, conv->outputs, &job->data->epilogue},
    };
    for (int64_t pixel = block.row, end = block.row + block.rows; pixel < end; pixel += product.rows) {
        product.rows = cpu_min(end - pixel, conv->batch_size);
        product.target.offset = pixel * conv->outputs + block.column;
        make_rows(job, pixel, product.rows, words);
        job->isa->multiply_bfloats(&product);
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_blocks blocks = cpu_cut_blocks(machine, 1, conv->window.batch * cpu_volume(conv->window.output),
                                             conv->outputs, word_count(conv), INT64_MAX);
    cpu_for_tasks(machine, blocks.count, convolve_block, &(bfloat_job){machine->isa, conv, data, blocks});
}

const cpu_conv_method cpu_conv_bfloat = {"bfloat", plan, pack, run, {0}};
