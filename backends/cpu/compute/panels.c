#include "compute/panels.h"

#include <string.h>

enum {
    MOST_BLOCK_ROWS = 40 * CPU_TILE_ROWS,
    LEAST_BLOCK_ROWS = 4 * CPU_TILE_ROWS,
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
    const int64_t *taps = matrix->taps, *strides = matrix->tap_strides;
    for (int64_t column = begin; column < end; column += isa->panel) {
        int64_t columns = cpu_min(isa->panel, end - column), width = cpu_round_up(columns, isa->lanes);
        for (int64_t tap = 0; tap < cpu_volume(taps); tap++, panels += matrix->depth * width) {
            int64_t offset = tap / taps[2] / taps[1] * strides[0] + tap / taps[2] % taps[1] * strides[1] +
                             tap % taps[2] * strides[2];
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

/* The step, in whole units, that cuts `extent` into about `pieces`. */
static int64_t step_for(int64_t extent, int64_t pieces, int64_t unit) {
    return cpu_round_up(cpu_max(1, cpu_ceil_div(extent, cpu_max(1, pieces))), unit);
}

cpu_blocks cpu_cut_blocks(const cpu_machine *machine, int64_t layers, int64_t rows, int64_t columns, int64_t depth,
                          int64_t most_floats) {
    /* The panels in use and those being fetched share the cache with rows that pass through it. */
    int64_t panel = machine->isa->panel, panels = cpu_max(1, cpu_ceil_div(columns, panel));
    int64_t fitting = cpu_min(most_floats, machine->cache_floats / 4) / (panel * cpu_max(1, depth));
    int64_t across = cpu_ceil_div(panels, cpu_max(1, fitting)), down = cpu_max(1, cpu_ceil_div(rows, MOST_BLOCK_ROWS));
    double work = (double)layers * (double)cpu_max(rows, CPU_TILE_ROWS) * (double)columns * (double)depth;
    int64_t wanted = cpu_ceil_div(cpu_task_count(machine, work), cpu_max(1, layers));

    /* Threads that divide the rows each read all the panels, but keep their part of the image from layer to layer.
     * Threads that divide the columns must pass their results to each other, which is dearer, value for value. */
    bool by_columns = rows < machine->threads * LEAST_BLOCK_ROWS ||
                      (double)depth * (double)columns > PASSING_COST * (double)rows * (double)(depth + columns);
    if (by_columns) across = cpu_min(panels, cpu_max(across, cpu_ceil_div(wanted, down)));
    down = cpu_max(down, cpu_ceil_div(wanted, across));
    if (!by_columns && wanted > 1 && layers < machine->threads) down = cpu_round_up(down, machine->threads);

    cpu_blocks blocks = {.layers = layers, .rows = rows, .columns = columns, .depth = depth};
    blocks.layer_size = cpu_panels_size(machine->isa, depth, columns);
    blocks.row_step = step_for(rows, down, CPU_TILE_ROWS);
    blocks.column_step = step_for(columns, across, panel);
    blocks.column_blocks = cpu_ceil_div(columns, blocks.column_step);
    blocks.count = cpu_ceil_div(rows, blocks.row_step) * layers * blocks.column_blocks;
    return blocks;
}

cpu_block cpu_block_at(const cpu_blocks *blocks, int64_t index) {
    int64_t band = index / blocks->column_blocks;
    cpu_block block = {.layer = band % blocks->layers,
                       .row = band / blocks->layers * blocks->row_step,
                       .column = index % blocks->column_blocks * blocks->column_step};
    block.rows = cpu_min(blocks->row_step, blocks->rows - block.row);
    block.columns = cpu_min(blocks->column_step, blocks->columns - block.column);
    return block;
}

cpu_lookahead cpu_next_panels(const cpu_blocks *blocks, cpu_block block, const float *panels) {
    int64_t size = blocks->column_step * blocks->depth, total = blocks->layers * blocks->layer_size;
    int64_t next = block.layer * blocks->layer_size + cpu_min(block.column * blocks->depth + size, blocks->layer_size);
    if (size >= total) return (cpu_lookahead){0};
    if (next == total) next = 0;
    return (cpu_lookahead){panels + next, panels + cpu_min(next + size, total)};
}
