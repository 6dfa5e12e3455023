/* Convolution by Winograd's method. A batch of tiles is transformed, multiplied at each position of the transformed
 * domain, and transformed back while it is still in the cache. */
#include "compute/winograd.h"

#include <math.h>
#include <string.h>

enum {
    MOST_SPANS = 6 * CPU_MOST_SOURCES + 4,
    LEAST_CHANNELS = 8,
    MOST_ROW_DILATION = 4,           /* beyond it, a tile is taller than the bands of a sweep */
    LEAST_BATCH = 4 * CPU_TILE_ROWS, /* tiles that pay for fetching the weights once */
    MOST_BATCH = 8 * CPU_TILE_ROWS,
    MOST_BATCH_IN_PLACE = 4 * MOST_BATCH, /* which is one row of blocks */
    MOST_SHARED_BATCH = 16 * MOST_BATCH,
    TRANSFORM_WORK = 24, /* for one value */
};

/* Cycles to set out a tile, and to transform a vector on one core or from one to another. */
static const double TILE_CYCLES = 220, VECTOR_CYCLES = 5, SHARED_VECTOR_CYCLES = 11;

static cpu_tiling tiling_of(const cpu_isa *isa, const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    cpu_tiling t = {.positions = 1, .slices = 1, .tiles = w->batch};
    for (int axis = 0; axis < CPU_AXES; axis++) {
        const int edge = axis ? conv->method->edges[axis - 1] : 1, span = edge > 1 ? 3 : 1;
        const int64_t step = w->dilation[axis], extent = w->output[axis];
        t.axes[axis] =
            (cpu_tile_axis){edge, edge + span - 1, span, cpu_ceil_div(w->kernel[axis], span),
                            extent / step / edge * step + cpu_min(step, extent - extent / step / edge * step * edge)};
        t.positions *= t.axes[axis].size;
        t.slices *= t.axes[axis].groups;
        t.tiles *= t.axes[axis].tiles;
    }
    t.depth = t.slices * conv->inputs;
    t.weight_size = cpu_panels_size(isa, t.depth, conv->outputs);
    return t;
}

static bool applies(const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 1; axis < CPU_AXES; axis++) {
        if (conv->method->edges[axis - 1] > 1 && (w->kernel[axis] < 3 || w->stride[axis] != 1)) return false;
    }
    return !conv->transposed && conv->groups == 1 && conv->inputs >= LEAST_CHANNELS &&
           conv->outputs >= LEAST_CHANNELS && cpu_volume(w->kernel) <= CPU_MOST_BOX_TAPS &&
           (conv->method->edges[0] == 1 || w->dilation[1] <= MOST_ROW_DILATION);
}

/* A batch in the transformed domain: its inputs, then or before them its sums, each [positions][tiles][width]. */
typedef struct {
    int64_t width, stride;
} layout;

/* The positions are an odd number of cache lines apart, so that those of a tile fall in different sets. */
static layout layout_of(const cpu_isa *isa, int64_t channels, int64_t tiles) {
    const int64_t width = cpu_round_up(channels, isa->lanes);
    return (layout){width, (cpu_ceil_div(tiles * width, CPU_LINE_FLOATS) | 1) * CPU_LINE_FLOATS};
}

/* A thread with a batch of its own writes the sums of each position over the inputs of the one before. */
static int64_t batch_floats(const cpu_isa *isa, const cpu_conv *conv, const cpu_tiling *t, int64_t tiles) {
    const int64_t inputs = layout_of(isa, t->depth, tiles).stride, sums = layout_of(isa, conv->outputs, tiles).stride;
    if (conv->sharing == CPU_SHARED_BATCH) return t->positions * (inputs + sums);
    return t->positions * cpu_max(inputs, sums) + sums * (conv->sharing == CPU_OWN_BATCHES ? 1 : conv->threads);
}

/* The most tiles, up to `wanted`, whose batch fits in `floats`. */
static int64_t fitting_tiles(const cpu_isa *isa, const cpu_conv *conv, const cpu_tiling *t, int64_t wanted,
                             int64_t floats) {
    const int64_t most = batch_floats(isa, conv, t, wanted);
    int64_t tiles = most <= floats ? wanted : cpu_min(wanted, wanted * floats / most + 1);
    while (tiles && batch_floats(isa, conv, t, tiles) > floats) tiles--;
    return tiles;
}

static int64_t sharers_of(const cpu_conv *conv) { return conv->sharing == CPU_OWN_BATCHES ? 1 : conv->threads; }

static double batch_cycles(const cpu_machine *machine, const cpu_conv *conv, const cpu_tiling *t, bool first) {
    const int64_t lanes = machine->isa->lanes, sharers = sharers_of(conv);
    const bool in_place = conv->sharing == CPU_SHARED_IN_PLACE;
    int64_t vectors = cpu_ceil_div(conv->outputs, lanes) * t->positions * (in_place ? 5 : 4) / 4;
    for (int i = 0; i < conv->sources; i++)
        vectors += cpu_ceil_div(conv->source_channels[i], lanes) * t->positions * t->slices;
    const double tile = TILE_CYCLES + (double)vectors * (sharers > 1 ? SHARED_VECTOR_CYCLES : VECTOR_CYCLES);
    const int64_t positions = in_place ? cpu_round_up(t->positions, sharers) : t->positions;
    return tile * (double)cpu_ceil_div(conv->batch_size, sharers) +
           cpu_product_cycles(machine, conv->batch_size, positions * t->weight_size, sharers, first) +
           3 * cpu_meeting_cycles(sharers);
}

/* `conv` has its sharing and its threads. */
static bool plan_batches(const cpu_machine *machine, cpu_conv *conv, const cpu_tiling *t) {
    const cpu_isa *isa = machine->isa;
    const int64_t sharers = sharers_of(conv), teams = conv->threads / sharers;
    const int64_t most = conv->sharing == CPU_SHARED_IN_PLACE ? MOST_BATCH_IN_PLACE : MOST_SHARED_BATCH;
    const int64_t cached =
        fitting_tiles(isa, conv, t, cpu_min(sharers * MOST_BATCH, most), sharers * machine->cache_floats / 2);
    const bool heavy = t->positions * t->weight_size > machine->cache_floats && t->tiles <= teams * MOST_BATCH;
    int64_t size = cpu_max(cached, sharers > 1 || heavy ? MOST_BATCH : LEAST_BATCH);
    size = fitting_tiles(isa, conv, t, size - size % CPU_TILE_ROWS, machine->scratch_floats / teams);
    if (!size) return false;
    const int64_t rounds = cpu_ceil_div(t->tiles, size * teams);
    conv->batch_size = cpu_ceil_div(t->tiles, rounds * teams);
    conv->scratch_floats = teams * batch_floats(isa, conv, t, conv->batch_size);
    conv->cycles = batch_cycles(machine, conv, t, true) + (double)(rounds - 1) * batch_cycles(machine, conv, t, false) +
                   cpu_meeting_cycles(teams);
    return true;
}

static bool plan(const cpu_machine *machine, cpu_conv *conv) {
    if (!applies(conv)) return false;
    const cpu_tiling t = tiling_of(machine->isa, conv);
    if (!t.tiles || t.slices * t.positions > CPU_MOST_TILE_PIXELS) return false;
    conv->packed_floats = t.positions * t.weight_size + conv->inputs;
    conv->joins_sources = true;
    cpu_conv trial = *conv;
    bool found = false;
    for (trial.sharing = CPU_OWN_BATCHES; trial.sharing <= CPU_SHARED_IN_PLACE; trial.sharing++) {
        /* Fewer threads have more scratch each, and meet sooner. */
        double cycles = INFINITY;
        for (trial.threads = machine->threads; trial.threads > (trial.sharing != CPU_OWN_BATCHES); trial.threads /= 2) {
            if (!plan_batches(machine, &trial, &t)) continue;
            if (trial.cycles >= cycles) break;
            cycles = trial.cycles;
            if (!found || cycles < conv->cycles) *conv = trial;
            found = true;
        }
    }
    return found;
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    cpu_tiling tiling;
    const float *weights;
    float *packed;
} packing;

/* `filters` is [taps][columns], for one input channel. */
static void pack_slices(const packing *job, const float *filters, cpu_winograd_tile tile, int64_t slice_step) {
    static const float zeros[CPU_WIDEST_PANEL];
    const int64_t *kernel = job->conv->window.kernel, rows = job->tiling.axes[1].span;
    const float *taps[3 * 3];
    for (int64_t z = 0; z < kernel[0]; z++) {
        for (int64_t top = 0; top < kernel[1]; top += rows) {
            for (int64_t left = 0; left < kernel[2]; left += 3, tile.values += slice_step) {
                for (int64_t i = 0; i < rows * 3; i++) {
                    const int64_t y = top + i / 3, x = left + i % 3, tap = (z * kernel[1] + y) * kernel[2] + x;
                    taps[i] = y < kernel[1] && x < kernel[2] ? filters + tap * tile.channels : zeros;
                }
                job->isa->winograd_filter(&tile, taps);
            }
        }
    }
}

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_tiling *t = &job->tiling;
    const int64_t taps = cpu_volume(job->conv->window.kernel), inputs = job->conv->inputs, panel = job->isa->panel;
    float filters[CPU_MOST_BOX_TAPS * CPU_WIDEST_PANEL];
    (void)worker;
    for (int64_t column = begin * panel; column < end * panel; column += panel) {
        const int64_t columns = cpu_min(panel, job->conv->outputs - column),
                      width = cpu_round_up(columns, job->isa->lanes);
        cpu_winograd_tile tile = {
            t->axes[1].edge, t->axes[2].edge, columns, job->packed + column * t->depth, t->weight_size, 1};
        for (int64_t k = 0; k < inputs; k++, tile.values += width) {
            job->isa->transpose(job->weights + (column * inputs + k) * taps, inputs * taps, filters, columns, columns,
                                taps);
            pack_slices(job, filters, tile, inputs * width);
        }
    }
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {
    const cpu_isa *isa = machine->isa;
    const cpu_tiling t = tiling_of(isa, conv);
    cpu_for_ranges(machine, cpu_ceil_div(conv->outputs, isa->panel),
                   isa->panel * t.depth * t.positions * TRANSFORM_WORK, pack_panels,
                   &(packing){isa, conv, t, weights, packed});
    memset(packed + t.positions * t.weight_size, 0, (size_t)conv->inputs * sizeof *packed);
}

/* Tiles from `first` on, in the transformed domain. */
typedef struct {
    const cpu_machine *machine;
    cpu_tiles all;
    int64_t first, tiles;
    float *inputs, *sums;
    layout input_layout, sum_layout;
    cpu_tile_care *cares;
    cpu_blocks blocks; /* of the products, by position */
} batch;

static void transform_inputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        const cpu_box box = cpu_tile_box(&b->all, b->first + i);
        b->cares[i] = cpu_transform_tile(&b->all, &box, b->inputs + i * b->input_layout.width, b->input_layout.stride);
    }
}

/* Returns what is left of `data`. */
static cpu_lookahead multiply_block(const batch *b, cpu_block block, cpu_lookahead panels, cpu_lookahead data) {
    static const cpu_epilogue nothing;
    const cpu_tiling *t = &b->all.tiling;
    const layout from = b->input_layout, to = b->sum_layout;
    if (block.row >= b->tiles) return data;
    cpu_product product = {
        .rows = cpu_min(block.rows, b->tiles - block.row),
        .columns = block.columns,
        .depth = t->depth,
        .taps = 1,
        .left = b->inputs + block.layer * from.stride + block.row * from.width,
        .left_stride = from.width,
        .panels = b->all.data->packed + block.layer * t->weight_size + block.column * t->depth,
        .target = {b->sums, block.layer * to.stride + block.row * to.width + block.column, block.column, to.width,
                   &nothing},
        .next_panels = panels,
        .next_data = data,
    };
    (b->all.data->bytes ? b->all.isa->multiply_pairs : b->all.isa->multiply)(&product);
    return product.next_data;
}

static void multiply_shared_block(const void *context, int64_t index, int worker) {
    const batch *b = context;
    multiply_block(b, cpu_block_at(&b->blocks, index),
                   cpu_panels_ahead(b->machine, &b->blocks, index, b->all.data->packed, worker), (cpu_lookahead){0});
}

static void multiply_in_place(const void *context, int64_t position, int worker) {
    const batch *b = context;
    batch own = *b;
    const int64_t floats = layout_of(b->all.isa, b->all.conv->outputs, b->all.conv->batch_size).stride;
    own.sums = b->inputs + b->all.tiling.positions * b->input_layout.stride + worker * floats;
    own.sum_layout.stride = 0;
    for (int64_t i = 0; i < b->blocks.across; i++) multiply_shared_block(&own, position * b->blocks.across + i, worker);
    memcpy(b->sums + position * b->sum_layout.stride, own.sums,
           (size_t)(b->tiles * b->sum_layout.width) * sizeof(float));
}

static void transform_outputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        const cpu_box box = cpu_tile_box(&b->all, b->first + i);
        cpu_finish_tile(&b->all, &box, b->cares[i], b->sums + i * b->sum_layout.width, b->sum_layout.stride);
    }
}

/* The rows of the image that the next batch reads, as far as the end of its row of tiles. */
static int list_input_spans(const batch *b, cpu_lookahead *spans) {
    const cpu_conv *conv = b->all.conv;
    const cpu_window *w = &conv->window;
    const cpu_tile_axis *axes = b->all.tiling.axes;
    const cpu_box at = cpu_tile_box(&b->all, b->first + b->tiles);
    const int64_t end = cpu_min(at.x + b->tiles * axes[2].edge, w->input[2]);
    int count = 0;
    for (int y = axes[1].size - 1; y >= 0 && b->first + b->tiles < b->all.tiling.tiles && at.x < end; y--) {
        const int64_t start = cpu_input_line(w, at.line, w->kernel[0] - 1, w->kernel[1] - axes[1].span + y);
        for (int source = 0; source < conv->sources && start >= 0; source++) {
            const float *input = b->all.data->sources[source];
            const int64_t channels = conv->source_channels[source];
            spans[count++] = (cpu_lookahead){input + (start + at.x) * channels, input + (start + end) * channels};
        }
    }
    return count;
}

/* Likewise those that this batch writes. */
static int list_output_spans(const batch *b, cpu_lookahead *spans) {
    const cpu_window *w = &b->all.conv->window;
    const int64_t channels = b->all.conv->outputs;
    cpu_box at = cpu_tile_box(&b->all, b->first);
    const int64_t width = cpu_min(b->tiles * b->all.tiling.axes[2].edge, w->output[2] - at.x);
    for (int64_t y = 0; y < at.height; y++, at.line.y += w->dilation[1]) {
        const float *row = b->all.data->output + cpu_output_pixel(w, at.line, at.x) * channels;
        spans[y] = (cpu_lookahead){row, row + width * channels};
    }
    return (int)at.height;
}

static void convolve_batch(const void *context, int64_t index, int worker) {
    batch b = *(const batch *)context;
    const cpu_conv *conv = b.all.conv;
    const float *packed = b.all.data->packed;
    cpu_tile_care cares[MOST_BATCH];
    b.cares = cares;
    b.first = index * b.tiles;
    b.tiles = cpu_min(b.tiles, b.all.tiling.tiles - b.first);
    b.sums = b.all.data->scratch + worker * (conv->scratch_floats / conv->threads);
    b.inputs = b.sums + conv->scratch_floats / conv->threads - b.all.tiling.positions * b.input_layout.stride;
    transform_inputs(&b, 0, b.tiles, worker);
    cpu_lookahead spans[MOST_SPANS + 1];
    int count = b.all.data->bytes ? 0 : list_output_spans(&b, spans);
    if (count) count += list_input_spans(&b, spans + count);
    spans[count] = (cpu_lookahead){0};
    const bool last = cpu_ends_share(b.machine, index, cpu_ceil_div(b.all.tiling.tiles, conv->batch_size));
    const cpu_lookahead successor = cpu_follow_trail(b.machine, &b.blocks, cpu_block_at(&b.blocks, 0), packed, worker);
    for (int64_t i = 0, span = 0; i < b.blocks.count; i++) {
        const cpu_block block = cpu_block_at(&b.blocks, i);
        const cpu_lookahead next =
            last && i + 1 == b.blocks.count ? successor : cpu_next_panels(&b.blocks, block, packed);
        spans[span] = multiply_block(&b, block, next, spans[span]);
        if (span < count && spans[span].next >= spans[span].end) span++;
    }
    transform_outputs(&b, 0, b.tiles, worker);
}

static void convolve_together(batch b) {
    const cpu_tiling *t = &b.all.tiling;
    const bool in_place = b.all.conv->sharing == CPU_SHARED_IN_PLACE;
    cpu_tile_care cares[MOST_SHARED_BATCH];
    b.cares = cares;
    b.inputs = b.all.data->scratch;
    b.sums = b.inputs + (in_place ? 0 : t->positions * b.input_layout.stride);
    if (in_place) b.input_layout.stride = b.sum_layout.stride = cpu_max(b.input_layout.stride, b.sum_layout.stride);
    for (; b.first < t->tiles; b.first += b.tiles) {
        b.tiles = cpu_min(b.tiles, t->tiles - b.first);
        cpu_for_ranges(b.machine, b.tiles, t->positions * t->depth * TRANSFORM_WORK, transform_inputs, &b);
        cpu_for_tasks(b.machine, in_place ? t->positions : b.blocks.count,
                      in_place ? multiply_in_place : multiply_shared_block, &b);
        cpu_for_ranges(b.machine, b.tiles, t->positions * b.all.conv->outputs * TRANSFORM_WORK, transform_outputs, &b);
    }
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {
    const cpu_isa *isa = machine->isa;
    batch b = {machine, {isa, conv, data, tiling_of(isa, conv)}, .tiles = conv->batch_size};
    const cpu_tiling *t = &b.all.tiling;
    cpu_machine team = *machine;
    if (conv->sharing != CPU_SHARED_BATCH) team.threads = 1;
    b.input_layout = layout_of(isa, t->depth, b.tiles);
    b.sum_layout = layout_of(isa, conv->outputs, b.tiles);
    b.blocks = cpu_cut_blocks(&team, t->positions, b.tiles, conv->outputs, t->depth, INT64_MAX);
    if (conv->sharing != CPU_OWN_BATCHES)
        convolve_together(b);
    else
        cpu_for_tasks(machine, cpu_ceil_div(t->tiles, b.tiles), convolve_batch, &b);
}

#define DEFINE_METHOD(height, width)                                                                                   \
    const cpu_conv_method cpu_conv_winograd##height##x##width = {                                                      \
        "winograd" #height "x" #width, plan, pack, run, {height, width}};
CPU_WINOGRAD_FORMS(DEFINE_METHOD)
