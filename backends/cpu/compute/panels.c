#include "compute/panels.h"

#include <math.h>
#include <string.h>

enum {
    LEAST_BLOCK_ROWS = 4 * CPU_TILE_ROWS,
    LEAST_PAID_ROWS = 4, /* a tile of fewer waits as long for its panel */
    PASSING_COST = 5,
    PACKING_WORK = 32
};

static void pack_tap(const cpu_isa *isa, const cpu_matrix *matrix, const float *from, int64_t columns, int64_t width,
                     float *to) {
    if (columns < width) memset(to, 0, (size_t)(matrix->depth * width) * sizeof *to);
    if (matrix->depth_stride == 1) {
        isa->transpose(from, matrix->column_stride, to, width, columns, matrix->depth);
        return;
    }
    for (int64_t k = 0; k < matrix->depth; k++, from += matrix->depth_stride, to += width) {
        if (matrix->column_stride == 1)
            memcpy(to, from, (size_t)columns * sizeof *to);
        else
            for (int64_t column = 0; column < columns; column++) to[column] = from[column * matrix->column_stride];
    }
}

void cpu_pack_columns(const cpu_isa *isa, const cpu_matrix *matrix, int64_t begin, int64_t end, float *panels) {
    if (!matrix->depth) return;
    for (int64_t column = begin; column < end; column += isa->panel) {
        int64_t columns = cpu_min(isa->panel, end - column), width = cpu_round_up(columns, isa->lanes);
        for (int64_t tap = 0; tap < cpu_volume(matrix->taps); tap++, panels += matrix->depth * width) {
            int64_t offset = cpu_tap_offset(matrix, tap);
            pack_tap(isa, matrix, matrix->data + column * matrix->column_stride + offset, columns, width, panels);
        }
    }
}

typedef struct {
    const cpu_isa *isa;
    const cpu_matrix *matrix;
    float *panels;
} packing;

static void pack_range(const void *context, int64_t begin, int64_t end, int worker) {
    const packing *job = context;
    const cpu_matrix *matrix = job->matrix;
    int64_t first = begin * job->isa->panel;
    (void)worker;
    cpu_pack_columns(job->isa, matrix, first, cpu_min(end * job->isa->panel, matrix->columns),
                     job->panels + first * matrix->depth * cpu_volume(matrix->taps));
}

void cpu_pack_matrix(const cpu_machine *machine, const cpu_matrix *matrix, float *panels) {
    const cpu_isa *isa = machine->isa;
    int64_t work = isa->panel * matrix->depth * cpu_volume(matrix->taps) * PACKING_WORK;
    cpu_for_ranges(machine, cpu_ceil_div(matrix->columns, isa->panel), work, pack_range,
                   &(packing){isa, matrix, panels});
}

/* About `wanted` parts and at least `least`; if possible no more than `most`, and as many for each thread. */
static int64_t even_count(int64_t wanted, int64_t least, int64_t most, int64_t threads) {
    int64_t count = cpu_round_up(cpu_max(wanted, least), threads);
    if (count > most) count = most < threads ? most : most - most % threads;
    return cpu_max(count, least);
}

cpu_blocks cpu_cut_blocks(const cpu_machine *machine, int64_t layers, int64_t rows, int64_t columns, int64_t depth,
                          int64_t most_floats) {
    const int64_t panel = machine->isa->panel, panels = cpu_max(1, cpu_ceil_div(columns, panel));
    cpu_blocks blocks = {.layers = layers, .rows = rows, .columns = columns, .depth = depth, .panel = panel};
    blocks.layer_size = cpu_panels_size(machine->isa, depth, columns);
    /* Each block makes the panels that are not packed ahead, which few rows do not repay twice. */
    const bool makes_once = most_floats < INT64_MAX && rows <= CPU_MOST_BLOCK_ROWS && panels >= 2 * machine->threads;
    /* The panels in use and those being fetched share the cache with rows that pass through it. */
    if (rows > 1 || most_floats < INT64_MAX) most_floats = cpu_min(most_floats, machine->cache_floats / 4);
    int64_t fitting = cpu_min(panels, most_floats / (panel * cpu_max(1, depth)));
    blocks.across = cpu_ceil_div(panels, cpu_max(1, fitting));
    blocks.down = cpu_max(1, cpu_ceil_div(rows, CPU_MOST_BLOCK_ROWS));

    double work = (double)layers * (double)cpu_max(rows, CPU_TILE_ROWS) * (double)columns * (double)depth;
    int64_t wanted = cpu_ceil_div(cpu_task_count(machine, work), cpu_max(1, layers));
    /* A single row reuses nothing, and reads fastest from many panels side by side. */
    if (rows == 1) wanted = cpu_min(wanted, 2 * machine->threads);
    int64_t threads = cpu_min(wanted, layers < machine->threads ? machine->threads : 1);
    /* Threads that divide the rows each read all the panels, but keep their part of the image from layer to layer.
     * Threads that divide the columns must pass their results to each other, which is dearer, value for value. */
    blocks.by_columns =
        wanted > 1 && (makes_once || rows < threads * LEAST_BLOCK_ROWS ||
                       (double)depth * (double)columns > PASSING_COST * (double)rows * (double)(depth + columns));
    if (blocks.by_columns) {
        blocks.across = even_count(cpu_ceil_div(wanted, blocks.down), blocks.across, panels, threads);
        if (panels % threads && panels < wanted) { /* too few panels to share out evenly */
            blocks.across = panels;
            blocks.down = even_count(cpu_ceil_div(wanted, panels), blocks.down, rows / CPU_TILE_ROWS / 2, 1);
        }
    } else if (wanted > 1) {
        blocks.down = even_count(cpu_ceil_div(wanted, blocks.across), blocks.down, rows / LEAST_BLOCK_ROWS, threads);
    }
    blocks.most_columns = cpu_min(columns, cpu_ceil_div(panels, blocks.across) * panel);
    blocks.count = rows && columns ? blocks.down * layers * blocks.across : 0;
    return blocks;
}

/* Where part `index` of `extent` begins, cut into `parts` that differ by one at most. */
static int64_t boundary(int64_t extent, int64_t parts, int64_t index) {
    return extent / parts * index + extent % parts * index / parts;
}

cpu_block cpu_block_at(const cpu_blocks *blocks, int64_t index) {
    const int64_t per_band = blocks->layers * blocks->across, panels = cpu_ceil_div(blocks->columns, blocks->panel);
    int64_t band = blocks->by_columns ? index % blocks->down : index / per_band;
    int64_t place = blocks->by_columns ? index / blocks->down : index % per_band, strip = place % blocks->across;
    cpu_block block = {.layer = place / blocks->across,
                       .row = boundary(blocks->rows, blocks->down, band),
                       .column = boundary(panels, blocks->across, strip) * blocks->panel};
    block.rows = boundary(blocks->rows, blocks->down, band + 1) - block.row;
    block.columns =
        cpu_min(blocks->columns, boundary(panels, blocks->across, strip + 1) * blocks->panel) - block.column;
    return block;
}

cpu_lookahead cpu_next_panels(const cpu_blocks *blocks, cpu_block block, const float *panels) {
    int64_t total = blocks->layers * blocks->layer_size, end = block.column + block.columns;
    int64_t size = blocks->across > 1 ? blocks->most_columns * blocks->depth : blocks->layer_size;
    int64_t next =
        block.layer * blocks->layer_size + (end < blocks->columns ? end * blocks->depth : blocks->layer_size);
    if (size >= total || blocks->rows == 1) return (cpu_lookahead){0};
    if (next == total) next = 0;
    return (cpu_lookahead){panels + next, panels + cpu_min(next + size, total)};
}

static cpu_lookahead *successor(cpu_trail *trail, const float *panels) {
    return &trail->successors[(uint64_t)(uintptr_t)panels * 0x9E3779B97F4A7C15U >> (64 - CPU_TRAIL_BITS)];
}

cpu_lookahead cpu_follow_trail(const cpu_machine *machine, cpu_lookahead part, const float *panels, int worker) {
    if (!machine->trails) return (cpu_lookahead){0};
    cpu_trail *trail = &machine->trails[worker];
    if (trail->panels != panels) {
        *successor(trail, trail->panels) = part;
        trail->panels = panels;
    }
    return *successor(trail, panels);
}

cpu_lookahead cpu_panels_ahead(const cpu_machine *machine, const cpu_blocks *blocks, int64_t index, const float *panels,
                               int worker) {
    const cpu_block block = cpu_block_at(blocks, index);
    const float *first = panels + block.layer * blocks->layer_size + block.column * blocks->depth;
    const cpu_lookahead next =
        cpu_follow_trail(machine, (cpu_lookahead){first, first + block.columns * blocks->depth}, panels, worker);
    const bool follows = machine->trails && blocks->rows > 1 && cpu_ends_share(machine, index, blocks->count);
    return follows ? next : cpu_next_panels(blocks, block, panels);
}

double cpu_product_cycles(const cpu_machine *machine, int64_t rows, int64_t floats, int64_t sharers, bool first) {
    const double share = (double)floats / (double)sharers, cache = (double)machine->cache_floats;
    const int64_t paid_rows = cpu_max(rows, LEAST_PAID_ROWS * cpu_ceil_div(rows, CPU_TILE_ROWS));
    const double arithmetic = (double)paid_rows * share / (double)machine->isa->lanes / 2;
    /* The more there is, the less of a network's weights stays in the cache that all cores share. */
    const double fetching = first || share > cache * 0.7 ? share / ((double)floats > cache ? 2 : 4) : 0;
    return sqrt(arithmetic * arithmetic + fetching * fetching);
}
