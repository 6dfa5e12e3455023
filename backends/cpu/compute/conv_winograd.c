/* 3x3 convolution by Winograd's method. A batch of tiles is transformed, multiplied at each position of the
 * transformed domain, and transformed back while it is still in the cache. The planes that a 3-D filter reads are
 * taken as further input channels. */
#include "compute/conv.h"

#include <string.h>

enum {
    MOST_POSITIONS = 36,
    MOST_SPANS = 6 * CPU_MOST_SOURCES + 4,
    LEAST_CHANNELS = 8,
    LEAST_BATCH = 4 * CPU_TILE_ROWS, /* tiles that pay for fetching the weights once */
    MOST_BATCH = 8 * CPU_TILE_ROWS,
    TRANSFORM_WORK = 24, /* for one value */
};

typedef struct {
    int edge;
    int64_t positions;
    int64_t down, across, tiles;
    int64_t depth;
    int64_t width;       /* of a tile's row in the transformed domain, before or after the product */
    int64_t weight_size; /* at one position */
} geometry;

static geometry measure(const cpu_isa *isa, const cpu_conv *conv, int edge) {
    const cpu_window *w = &conv->window;
    geometry g = {.edge = edge, .positions = (int64_t)(edge + 2) * (edge + 2), .depth = conv->inputs * w->kernel[0]};
    g.down = cpu_ceil_div(w->output[1], edge);
    g.across = cpu_ceil_div(w->output[2], edge);
    g.tiles = w->batch * w->output[0] * g.down * g.across;
    int64_t last = conv->source_channels[conv->sources - 1]; /* its transform writes whole vectors */
    g.width = cpu_round_up(cpu_max(g.depth - last + cpu_round_up(last, isa->lanes), conv->outputs), isa->lanes);
    g.weight_size = cpu_panels_size(isa, g.depth, conv->outputs);
    return g;
}

/* An odd number of cache lines, so that the positions of a tile fall in different sets of the cache. */
static int64_t position_stride(const geometry *g, int64_t tiles) {
    return (cpu_ceil_div(tiles * g->width, CPU_LINE_FLOATS) | 1) * CPU_LINE_FLOATS;
}

static bool applies(const cpu_conv *conv) {
    const cpu_window *w = &conv->window;
    for (int axis = 1; axis < CPU_AXES; axis++) {
        if (w->kernel[axis] != 3 || w->stride[axis] != 1 || w->dilation[axis] != 1) return false;
    }
    return !conv->transposed && conv->groups == 1 && conv->inputs >= LEAST_CHANNELS && conv->outputs >= LEAST_CHANNELS;
}

static bool plan(const cpu_machine *machine, cpu_conv *conv, int edge) {
    if (!applies(conv)) return false;
    geometry g = measure(machine->isa, conv, edge);
    /* Weights that outgrow the cache come from memory, four times as large, and few tiles cannot hide that. */
    bool heavy = g.positions * g.weight_size > 2 * machine->cache_floats;
    if (g.tiles < (int64_t)CPU_TILE_ROWS * (heavy ? edge : 1)) return false;
    conv->packed_floats = g.positions * g.weight_size + conv->inputs;

    conv->threads = machine->threads;
    conv->batch_size = g.tiles;
    conv->scratch_floats = 2 * g.positions * position_stride(&g, g.tiles);
    conv->cooperative = machine->threads > 1 && g.tiles < machine->threads * MOST_BATCH &&
                        conv->scratch_floats <= machine->scratch_floats;
    if (conv->cooperative) return true;

    int64_t per_tile = (g.positions + 1) * g.width;
    int64_t wanted = cpu_min(cpu_max(machine->cache_floats / 2 / per_tile, LEAST_BATCH), MOST_BATCH);
    int64_t size =
        cpu_min(wanted - wanted % CPU_TILE_ROWS,
                (machine->scratch_floats / machine->threads - (g.positions + 1) * 2 * CPU_LINE_FLOATS) / per_tile);
    if (size < cpu_min(g.tiles, CPU_TILE_ROWS)) return false;
    conv->batch_size = cpu_ceil_div(g.tiles, cpu_round_up(cpu_ceil_div(g.tiles, size), machine->threads));
    conv->scratch_floats = machine->threads * (g.positions + 1) * position_stride(&g, conv->batch_size);
    return true;
}

typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    geometry g;
    const float *weights;
    float *packed;
} packing;

static void pack_panels(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const geometry *g = &job->g;
    int64_t planes = job->conv->window.kernel[0], inputs = job->conv->inputs, panel = job->isa->panel;
    float filters[9 * CPU_WIDEST_PANEL];
    (void)worker;
    for (int64_t column = begin * panel; column < end * panel; column += panel) {
        int64_t columns = cpu_min(panel, job->conv->outputs - column);
        cpu_winograd_tile tile = {g->edge, columns, job->packed + column * g->depth, g->weight_size};
        for (int64_t k = 0; k < g->depth; k++, tile.values += cpu_round_up(columns, job->isa->lanes)) {
            const float *filter = job->weights + (column * g->depth + k % inputs * planes + k / inputs) * 9;
            job->isa->transpose(filter, g->depth * 9, filters, columns, columns, 9);
            job->isa->winograd_filter(&tile, filters);
        }
    }
}

static void pack(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed, int edge) {
    const cpu_isa *isa = machine->isa;
    geometry g = measure(isa, conv, edge);
    cpu_for_ranges(machine, cpu_ceil_div(conv->outputs, isa->panel),
                   isa->panel * g.depth * g.positions * TRANSFORM_WORK, pack_panels,
                   &(packing){isa, conv, g, weights, packed});
    memset(packed + g.positions * g.weight_size, 0, (size_t)conv->inputs * sizeof *packed);
}

/* Tiles from `first` on, in the transformed domain: both arrays are [positions][tiles][width]. */
typedef struct {
    const cpu_machine *machine;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    geometry g;
    int64_t first, tiles;
    float *inputs, *sums;
    int64_t stride;
    cpu_blocks blocks; /* of the products, by position */
} batch;

/* The top left output of a tile. */
typedef struct {
    cpu_line line;
    int64_t x;
} corner;

static corner corner_of(const batch *b, int64_t tile) {
    int64_t row = tile / b->g.across, plane = row / b->g.down, planes = b->conv->window.output[0];
    return (corner){{plane / planes, plane % planes, row % b->g.down * b->g.edge}, tile % b->g.across * b->g.edge};
}

static int64_t output_pixel(const batch *b, corner at) {
    const int64_t *extents = b->conv->window.output;
    return ((at.line.image * extents[0] + at.line.z) * extents[1] + at.line.y) * extents[2] + at.x;
}

static void list_pixels(const batch *b, corner at, int64_t plane, int source, const float **pixels) {
    const cpu_window *w = &b->conv->window;
    const float *input = b->data->sources[source], *zeros = b->data->packed + b->g.positions * b->g.weight_size;
    const int64_t channels = b->conv->source_channels[source], left = at.x - w->pad[2], size = b->g.edge + 2;
    for (int64_t y = 0; y < size; y++) {
        int64_t start = cpu_input_line(w, at.line, plane, y), width = start < 0 ? 0 : w->input[2];
        for (int64_t x = left; x < left + size; x++)
            *pixels++ = cpu_inside(x, width) ? input + (start + x) * channels : zeros;
    }
}

static void transform_inputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    const float *pixels[MOST_POSITIONS];
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        corner at = corner_of(b, b->first + i);
        cpu_winograd_tile tile = {b->g.edge, 0, b->inputs + i * b->g.width, b->stride};
        for (int64_t plane = 0; plane < b->conv->window.kernel[0]; plane++) {
            for (int source = 0; source < b->conv->sources; source++, tile.values += tile.channels) {
                tile.channels = b->conv->source_channels[source];
                list_pixels(b, at, plane, source, pixels);
                b->machine->isa->winograd_input(&tile, pixels);
            }
        }
    }
}

/* Returns what is left of `data`. */
static cpu_lookahead multiply_block(const batch *b, cpu_block block, cpu_lookahead panels, cpu_lookahead data) {
    static const cpu_epilogue nothing;
    int64_t start = block.layer * b->stride + block.row * b->g.width;
    if (block.row >= b->tiles) return data;
    cpu_product product = {
        .rows = cpu_min(block.rows, b->tiles - block.row),
        .columns = block.columns,
        .depth = b->g.depth,
        .taps = 1,
        .left = b->inputs + start,
        .left_stride = b->g.width,
        .panels = b->data->packed + block.layer * b->g.weight_size + block.column * b->g.depth,
        .target = {b->sums, start + block.column, block.column, b->g.width, &nothing},
        .next_panels = panels,
        .next_data = data,
    };
    b->machine->isa->multiply(&product);
    return product.next_data;
}

static void multiply_shared_block(const void *context, int64_t index, int worker) {
    const batch *b = context;
    multiply_block(b, cpu_block_at(&b->blocks, index),
                   cpu_panels_ahead(b->machine, &b->blocks, index, b->data->packed, worker), (cpu_lookahead){0});
}

static void transform_outputs(const void *context, int64_t begin, int64_t end, int worker) {
    const batch *b = context;
    const int64_t *extents = b->conv->window.output, channels = b->conv->outputs;
    (void)worker;
    for (int64_t i = begin; i < end; i++) {
        corner at = corner_of(b, b->first + i);
        b->machine->isa->winograd_output(
            &(cpu_winograd_tile){b->g.edge, channels, b->sums + i * b->g.width, b->stride},
            cpu_min(b->g.edge, extents[1] - at.line.y), cpu_min(b->g.edge, extents[2] - at.x), extents[2] * channels,
            &(cpu_target){b->data->output, output_pixel(b, at) * channels, 0, channels, &b->data->epilogue});
    }
}

/* The rows of the image that a batch from tile `first` reads, as far as the end of its row of tiles. */
static int list_input_spans(const batch *b, int64_t first, cpu_lookahead *spans) {
    const cpu_window *w = &b->conv->window;
    corner at = corner_of(b, first);
    int64_t end = cpu_min(at.x + b->tiles * b->g.edge, w->input[2]);
    int count = 0;
    for (int y = b->g.edge + 1; y >= 0 && first < b->g.tiles && at.x < end; y--) {
        int64_t start = cpu_input_line(w, at.line, w->kernel[0] - 1, y);
        for (int source = 0; source < b->conv->sources && start >= 0; source++) {
            const float *input = b->data->sources[source];
            int64_t channels = b->conv->source_channels[source];
            spans[count++] = (cpu_lookahead){input + (start + at.x) * channels, input + (start + end) * channels};
        }
    }
    return count;
}

/* Likewise those that this batch writes. */
static int list_output_spans(const batch *b, cpu_lookahead *spans) {
    const int64_t *extents = b->conv->window.output, channels = b->conv->outputs;
    corner at = corner_of(b, b->first);
    int64_t rows = cpu_min(b->g.edge, extents[1] - at.line.y), width = cpu_min(b->tiles * b->g.edge, extents[2] - at.x);
    for (int64_t y = 0; y < rows; y++) {
        const float *row = b->data->output + (output_pixel(b, at) + y * extents[2]) * channels;
        spans[y] = (cpu_lookahead){row, row + width * channels};
    }
    return (int)rows;
}

/* The sums of each position overwrite the inputs of the one before, which halves the footprint. */
static void convolve_batch(const void *context, int64_t index, int worker) {
    batch b = *(const batch *)context;
    b.first = index * b.tiles;
    b.tiles = cpu_min(b.tiles, b.g.tiles - b.first);
    b.sums = b.data->scratch + worker * (b.g.positions + 1) * b.stride;
    b.inputs = b.sums + b.stride;
    transform_inputs(&b, 0, b.tiles, worker);
    cpu_lookahead spans[MOST_SPANS + 1];
    int count = list_input_spans(&b, b.first + b.tiles, spans);
    count += list_output_spans(&b, spans + count);
    spans[count] = (cpu_lookahead){0};
    for (int64_t i = 0, span = 0; i < b.blocks.count; i++) {
        const cpu_block block = cpu_block_at(&b.blocks, i);
        spans[span] = multiply_block(&b, block, cpu_next_panels(&b.blocks, block, b.data->packed), spans[span]);
        if (span < count && spans[span].next >= spans[span].end) span++;
    }
    transform_outputs(&b, 0, b.tiles, worker);
}

static void run(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data, int edge) {
    batch b = {machine, conv, data, measure(machine->isa, conv, edge), .tiles = conv->batch_size};
    cpu_machine team = *machine;
    if (!conv->cooperative) team.threads = 1;
    b.stride = position_stride(&b.g, b.tiles);
    b.blocks = cpu_cut_blocks(&team, b.g.positions, b.tiles, conv->outputs, b.g.depth, INT64_MAX);
    if (!conv->cooperative) {
        cpu_for_tasks(machine, cpu_ceil_div(b.g.tiles, b.tiles), convolve_batch, &b);
        return;
    }
    b.inputs = data->scratch;
    b.sums = b.inputs + b.g.positions * b.stride;
    cpu_for_ranges(machine, b.tiles, b.g.positions * b.g.depth * TRANSFORM_WORK, transform_inputs, &b);
    cpu_for_tasks(machine, b.blocks.count, multiply_shared_block, &b);
    cpu_for_ranges(machine, b.tiles, b.g.positions * conv->outputs * TRANSFORM_WORK, transform_outputs, &b);
}

#define DEFINE_METHOD(edge)                                                                                            \
    static bool plan##edge(const cpu_machine *machine, cpu_conv *conv) { return plan(machine, conv, edge); }           \
    static void pack##edge(const cpu_machine *machine, const cpu_conv *conv, const float *weights, float *packed) {    \
        pack(machine, conv, weights, packed, edge);                                                                    \
    }                                                                                                                  \
    static void run##edge(const cpu_machine *machine, const cpu_conv *conv, const cpu_conv_data *data) {               \
        run(machine, conv, data, edge);                                                                                \
    }                                                                                                                  \
    const cpu_conv_method cpu_conv_winograd##edge = {"winograd" #edge, plan##edge, pack##edge, run##edge, true}

DEFINE_METHOD(2);
DEFINE_METHOD(4);
