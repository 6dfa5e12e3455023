/* Convolution of bytes as a product whose left rows are pointed at, or copied a few at a time. A word of the product
 * holds either a quad of bytes, whose zero point is taken out afterwards, or a pair of int16 less their zero point. */
#include "compute/conv_integer.h"
#include "compute/patches.h"

#include <string.h>

enum {
    LEAST_RUN = 32, /* channels that are worth a pointer */
    LEAST_JOINED_LINE = 100,
    LEAST_TASKS = 6, /* for each thread, so that one that is held up is not waited for long */
    LEAST_TASK_WORK = 1 << 18,
    MOST_SLICES = 3,
    LEAST_SLICE_ROWS = 16,
    LEAST_SLICE_WORK = 1 << 17,
    MOST_PIXELS = 16 * CPU_TILE_ROWS,
    LEAST_CACHED_PIXELS = 4 * CPU_TILE_ROWS,
    CACHED_FLOATS = 6 << 10, /* of rows, in the first-level cache */
    FINISHING_WORDS = 6,     /* a sum's requantisation takes as long as so much depth */
};

static bool in_quads(const cpu_integer_conv *conv) { return conv->method == &cpu_integer_quads; }

static int64_t per_word(const cpu_integer_conv *conv) { return in_quads(conv) ? 4 : 2; }

static int64_t term_count(const cpu_conv *shape) {
    return cpu_volume(shape->window.kernel) * (shape->inputs / shape->groups);
}

static int64_t depth_of(const cpu_integer_conv *conv) { return cpu_ceil_div(term_count(&conv->shape), per_word(conv)); }

static int64_t layer_size(const cpu_isa *isa, const cpu_integer_conv *conv) {
    return cpu_panels_size(isa, depth_of(conv), conv->shape.outputs / conv->shape.groups);
}

/* Whether the input is rows of whole words as it lies. */
static bool lies_in_rows(const cpu_integer_conv *conv) {
    return cpu_conv_is_product(&conv->shape) && conv->shape.inputs % per_word(conv) == 0;
}

/* Whether each tap is a run of whole words that the product can read where it lies. */
static bool lies_in_runs(const cpu_integer_conv *conv) {
    const int64_t channels = conv->shape.inputs / conv->shape.groups;
    return in_quads(conv) && !conv->flips && !lies_in_rows(conv) && channels % 4 == 0 && channels >= LEAST_RUN;
}

/* Runs in the padding point at a pixel of zero points, with which a worker's scratch starts. */
static int64_t padding_floats(const cpu_integer_conv *conv) {
    return lies_in_runs(conv) ? cpu_round_up(conv->shape.inputs / conv->shape.groups / 4, CPU_LINE_FLOATS) : 0;
}

/* A worker has pointers to its runs, or the words of its rows and, for pairs, the bytes that they are made from. */
static int64_t bytes_a_pixel(const cpu_integer_conv *conv) {
    if (lies_in_runs(conv)) return cpu_volume(conv->shape.window.kernel) * (int64_t)sizeof(float *);
    if (in_quads(conv)) return lies_in_rows(conv) && !conv->flips ? 0 : 4 * depth_of(conv);
    return (lies_in_rows(conv) ? 4 : 6) * depth_of(conv);
}

static bool plan(const cpu_machine *machine, cpu_integer_conv *conv) {
    cpu_conv *shape = &conv->shape;
    if (in_quads(conv) && !(machine->isa->multiply_quads && !conv->weight_skew && conv->zero_is_byte)) return false;
    conv->flips = conv->is_signed != machine->isa->signed_quads;
    const int64_t pixels = cpu_max(1, shape->window.batch * cpu_volume(shape->window.output));
    const int64_t floats = cpu_ceil_div(bytes_a_pixel(conv), sizeof(float)),
                  weights = shape->groups * layer_size(machine->isa, conv);
    const int64_t share = machine->scratch_floats / machine->threads - padding_floats(conv);
    int64_t rows = pixels;
    if (floats)
        rows = cpu_min(cpu_min(cpu_max(CACHED_FLOATS / floats, LEAST_CACHED_PIXELS), MOST_PIXELS),
                       (share - share % CPU_LINE_FLOATS) / floats);
    if (floats && rows > CPU_TILE_ROWS) rows -= rows % CPU_TILE_ROWS;
    shape->batch_size = rows = cpu_max(1, cpu_min(rows, pixels));
    cpu_conv_share_scratch(machine, shape, padding_floats(conv) + cpu_round_up(rows * floats, CPU_LINE_FLOATS));
    shape->packed_floats = weights + shape->outputs;
    shape->cycles =
        cpu_product_cycles(machine, rows, weights, shape->threads, true) +
        ((double)pixels / (double)rows - 1) * cpu_product_cycles(machine, rows, weights, shape->threads, false) +
        (double)(pixels * floats) / (double)(machine->isa->lanes * shape->threads) + cpu_meeting_cycles(shape->threads);
    return true;
}

/* The panels of each group, then the sum of each filter. */
static void pack(const cpu_isa *isa, const cpu_integer_conv *conv, const cpu_integer_filters *filters, int64_t filter,
                 float *packed) {
    const cpu_conv *shape = &conv->shape;
    const int64_t taps = cpu_volume(shape->window.kernel), channels = shape->inputs / shape->groups;
    const int64_t columns = shape->outputs / shape->groups;
    const cpu_panel_column place = cpu_find_column(isa, depth_of(conv), columns, filter % columns);
    float *column = packed + filter / columns * layer_size(isa, conv) + place.start;
    const uint8_t *from = filters->data + filter * channels * taps;
    const int32_t zero = cpu_filter_zero(filters, filter);
    const bool quads = in_quads(conv), is_signed = filters->is_signed;
    uint32_t sum = 0;
    for (int64_t tap = 0, k = 0; tap < taps; tap++) {
        for (int64_t c = 0; c < channels; c++, k++) {
            const int32_t weight = cpu_byte_value(from[c * taps + tap], is_signed) - zero;
            if (quads) ((int8_t *)(column + (k >> 2) * place.step))[k & 3] = (int8_t)weight;
            if (!quads) ((int16_t *)(column + (k >> 1) * place.step))[k & 1] = (int16_t)weight;
            sum += (uint32_t)weight;
        }
    }
    ((uint32_t *)packed)[shape->packed_floats - shape->outputs + filter] = sum;
}

typedef struct {
    const cpu_machine *machine;
    const cpu_integer_conv *conv;
    const cpu_integer_data *data;
    cpu_blocks blocks;
    cpu_epilogue epilogue;
    int64_t slices; /* of the last block of each thread */
} direct_job;

/* The left rows for `count` outputs of a group, from `pixel` on. */
static const float *make_rows(const direct_job *job, int64_t group, int64_t pixel, int64_t count, float *words) {
    const cpu_integer_conv *conv = job->conv;
    const cpu_conv *shape = &conv->shape;
    const int64_t channels = shape->inputs / shape->groups, depth = depth_of(conv), length = depth * per_word(conv);
    const int32_t zero = job->data->input_zero;
    const uint8_t *bytes = job->data->input + (lies_in_rows(conv) ? pixel * length : group * channels);
    if (!lies_in_rows(conv)) {
        uint8_t *copies = (uint8_t *)(in_quads(conv) ? words : words + count * depth);
        /* What fills up the last word meets weights of 0, but should not be left undefined. */
        for (int64_t last = term_count(shape); last < length; last++)
            for (int64_t row = 0; row < count; row++) copies[row * length + last] = 0;
        cpu_copy_patches(&(cpu_patches){&shape->window, bytes, shape->inputs, channels, length, (uint8_t)zero, NULL},
                         pixel, count, copies);
        bytes = copies;
    }
    if (in_quads(conv) && !conv->flips) return (const float *)bytes;
    if (in_quads(conv)) {
        job->machine->isa->flip_signs(bytes, count * length, (uint8_t *)words);
        return words;
    }
    job->machine->isa->widen(bytes, count * length, (cpu_encoding){1, zero, conv->is_signed}, (int16_t *)words);
    if (!conv->zero_is_byte)
        cpu_copy_patches(&(cpu_patches){&shape->window, NULL, 2 * shape->inputs, 2 * channels, 2 * length, 0, NULL},
                         pixel, count, words);
    return words;
}

/* How many outputs from `pixel` on, in its line, read no padding. */
static int64_t inner_count(const cpu_window *w, int64_t pixel) {
    const cpu_line line = cpu_line_at(w, pixel / w->output[2]);
    const int64_t x = pixel % w->output[2], room = w->input[2] - cpu_tap_position(w, 2, x, w->kernel[2] - 1);
    if (cpu_input_line(w, line, 0, 0) < 0 || cpu_input_line(w, line, w->kernel[0] - 1, w->kernel[1] - 1) < 0 ||
        cpu_tap_position(w, 2, x, 0) < 0 || room <= 0)
        return 0;
    return cpu_min(cpu_ceil_div(room, w->stride[2]), w->output[2] - x);
}

/* The product's latest runs, if they read no padding: moved along, they serve any other such outputs. */
typedef struct {
    int64_t first, rows; /* the first pixel of the input, and the outputs */
} inner_list;

/* Points the product at its outputs from `pixel` on, of which there are `most`. It takes fewer so as to keep apart
 * those of a long line that read no padding, for which a row of taps is one run. */
static void list_runs(const direct_job *job, int64_t group, int64_t pixel, int64_t most, float *scratch,
                      inner_list *list, cpu_product *product) {
    const cpu_conv *shape = &job->conv->shape;
    cpu_window w = shape->window;
    const bool joins = w.output[2] >= LEAST_JOINED_LINE && w.kernel[2] > 1 && w.dilation[2] == 1 && shape->groups == 1;
    const int64_t inner = joins ? cpu_min(inner_count(&w, pixel), most) : 0;
    const int64_t words = shape->inputs / 4;
    if (inner >= CPU_TILE_ROWS) {
        const cpu_line line = cpu_line_at(&w, pixel / w.output[2]);
        const int64_t first = cpu_input_line(&w, line, 0, 0) + cpu_tap_position(&w, 2, pixel % w.output[2], 0);
        product->rows = cpu_min(inner - inner % CPU_TILE_ROWS, shape->batch_size);
        product->run_offset = (first - list->first) * words;
        if (product->rows <= list->rows) return;
        *list = (inner_list){first, product->rows};
        w.kernel[2] = 1;
    } else if (joins) {
        product->rows = cpu_min(cpu_min(most, 2 * (int64_t)CPU_TILE_ROWS), shape->batch_size);
    }
    const float **runs = (const float **)(scratch + padding_floats(job->conv));
    if (inner < CPU_TILE_ROWS) list->rows = 0;
    product->run_offset = 0;
    const float *input = (const float *)job->data->input + group * (words / shape->groups);
    product->runs = runs;
    product->taps = cpu_volume(w.kernel);
    product->depth = depth_of(job->conv) / product->taps;
    cpu_gather_rows(&(cpu_gathering){&w, input, scratch, words, product->taps, 1, runs}, pixel, product->rows);
}

/* The last input row that `count` outputs from `pixel` on read, as far as its end. */
static cpu_lookahead newest_input(const direct_job *job, int64_t pixel, int64_t count) {
    const cpu_conv *shape = &job->conv->shape;
    const cpu_window *w = &shape->window;
    if (pixel >= w->batch * cpu_volume(w->output)) return (cpu_lookahead){0};
    const int64_t start = cpu_input_line(w, cpu_line_at(w, pixel / w->output[2]), w->kernel[0] - 1, w->kernel[1] - 1);
    const int64_t x = cpu_min(pixel % w->output[2] * w->stride[2], w->input[2]),
                  end = cpu_min(x + count * w->stride[2], w->input[2]);
    if (start < 0) return (cpu_lookahead){0};
    const float *first = (const float *)(job->data->input + (start + x) * shape->inputs);
    return (cpu_lookahead){first, first + (end - x) * shape->inputs / (int64_t)sizeof(float)};
}

static void convolve_block(const direct_job *job, cpu_block block, cpu_lookahead next_panels, int worker) {
    const cpu_conv *shape = &job->conv->shape;
    const int64_t depth = depth_of(job->conv), column = block.layer * job->blocks.columns + block.column;
    float *words = job->data->scratch + worker * (shape->scratch_floats / shape->threads);
    cpu_product product = {
        .columns = block.columns,
        .depth = depth,
        .taps = 1,
        .left_stride = depth,
        .panels = job->data->packed + block.layer * layer_size(job->machine->isa, job->conv) + block.column * depth,
        .target = {job->data->output, 0, column, shape->outputs, &job->epilogue},
        .next_panels = next_panels,
    };
    const bool points = lies_in_runs(job->conv);
    inner_list list = {0};
    if (points) {
        product.zeros = job->data->input_zero ? NULL : words;
        memset(words, (uint8_t)job->data->input_zero, (size_t)(shape->inputs / shape->groups));
    }
    for (int64_t pixel = block.row, end = block.row + block.rows; pixel < end; pixel += product.rows) {
        product.rows = cpu_ceil_div(end - pixel, cpu_ceil_div(end - pixel, shape->batch_size));
        if (points) list_runs(job, block.layer, pixel, end - pixel, words, &list, &product);
        if (!points) product.left = make_rows(job, block.layer, pixel, product.rows, words);
        if (!lies_in_rows(job->conv) && shape->packed_floats <= CACHED_FLOATS)
            product.next_data = newest_input(job, pixel + product.rows, product.rows);
        product.target.offset = pixel * shape->outputs + column;
        (in_quads(job->conv) ? job->machine->isa->multiply_quads : job->machine->isa->multiply_pairs)(&product);
    }
}

/* Each thread ends on small tasks, so that none waits long for another. */
static void convolve_task(const void *context, int64_t task, int worker) {
    const direct_job *job = context;
    int64_t index = task, slice = -1;
    if (job->slices > 1) {
        const int64_t share = job->blocks.count / job->machine->threads, place = task % (share + job->slices - 1);
        index = task / (share + job->slices - 1) * share + cpu_min(place, share - 1);
        slice = place - (share - 1);
    }
    cpu_block block = cpu_block_at(&job->blocks, index);
    cpu_lookahead next = cpu_panels_ahead(job->machine, &job->blocks, index, job->data->packed, worker);
    if (slice >= 0) {
        const int64_t rows = cpu_round_up(block.rows / job->slices, CPU_TILE_ROWS), skipped = slice * rows;
        const int64_t floats = (next.end - next.next) / job->slices;
        block.row += skipped;
        block.rows = slice + 1 < job->slices ? cpu_min(rows, block.rows - skipped) : block.rows - skipped;
        if (floats) next = (cpu_lookahead){next.next + slice * floats, next.next + (slice + 1) * floats};
    }
    convolve_block(job, block, next, worker);
}

static int64_t slices_of(const cpu_machine *machine, const cpu_blocks *blocks) {
    const int64_t rows = blocks->rows / blocks->down;
    if (machine->threads == 1 || !blocks->count || blocks->count % machine->threads) return 1;
    return cpu_max(1, cpu_min(cpu_min(rows / LEAST_SLICE_ROWS, MOST_SLICES),
                              rows * blocks->most_columns * blocks->depth / LEAST_SLICE_WORK));
}

/* Bytes pass from core to core more cheaply than floats, so threads divide the filters sooner. */
static cpu_blocks cut(const cpu_machine *machine, const cpu_integer_conv *conv) {
    const cpu_conv *shape = &conv->shape;
    const int64_t rows = shape->window.batch * cpu_volume(shape->window.output), depth = depth_of(conv);
    const int64_t columns = shape->outputs / shape->groups, panels = cpu_ceil_div(columns, machine->isa->panel);
    const int64_t tasks = machine->threads > 1 ? LEAST_TASKS * machine->threads : 0;
    cpu_blocks blocks = cpu_cut_blocks(machine, shape->groups, rows, columns, depth + FINISHING_WORDS, INT64_MAX);
    const bool heavy = 4 * depth * columns > rows * (shape->inputs + shape->outputs);
    const bool repeats_work = bytes_a_pixel(conv) && !lies_in_runs(conv); /* each block would copy all the rows */
    if (tasks && blocks.count > 1 && !blocks.by_columns && heavy && !repeats_work && panels % machine->threads == 0) {
        blocks.by_columns = true;
        blocks.across = panels;
        blocks.most_columns = machine->isa->panel;
        blocks.down = 1;
    }
    while (blocks.count && blocks.down * blocks.layers * blocks.across < tasks &&
           rows / blocks.down >= 2 * (int64_t)LEAST_CACHED_PIXELS &&
           rows / blocks.down * blocks.most_columns * depth >= 2 * (int64_t)LEAST_TASK_WORK)
        blocks.down *= 2;
    if (blocks.count) blocks.count = blocks.down * blocks.layers * blocks.across;
    blocks.depth = depth;
    blocks.layer_size = layer_size(machine->isa, conv);
    return blocks;
}

static void run(const cpu_machine *machine, const cpu_integer_conv *conv, const cpu_integer_data *data) {
    const cpu_conv *shape = &conv->shape;
    cpu_requantization how = data->requantization;
    if (in_quads(conv)) {
        how.filter_sums = (const int32_t *)data->packed + shape->packed_floats - shape->outputs;
        how.input_zero = data->input_zero + (!conv->flips ? 0 : conv->is_signed ? 128 : -128);
    }
    const cpu_blocks blocks = cut(machine, conv);
    const int64_t slices = slices_of(machine, &blocks);
    cpu_for_tasks(machine, blocks.count + (slices - 1) * machine->threads, convolve_task,
                  &(direct_job){machine, conv, data, blocks, {.integers = &how}, slices});
}

const cpu_integer_method cpu_integer_quads = {"quads", plan, pack, run};
const cpu_integer_method cpu_integer_pairs = {"pairs", plan, pack, run};
