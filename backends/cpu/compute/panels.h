/* The right-hand matrix of a product: how it is packed, and how the product is cut into blocks around it. */
#pragma once

#include "compute/window.h"
#include "machine/machine.h"

/* A matrix as its owner stores it. Its rows are counted by tap, and within a tap by depth. */
typedef struct {
    const float *data;
    int64_t columns, column_stride;
    int64_t depth, depth_stride;
    int64_t taps[CPU_AXES], tap_strides[CPU_AXES];
} cpu_matrix;

static inline cpu_matrix cpu_plain_matrix(const float *data, int64_t depth, int64_t depth_stride, int64_t columns,
                                          int64_t column_stride) {
    return (cpu_matrix){data, columns, column_stride, depth, depth_stride, {1, 1, 1}, {0}};
}

static inline int64_t cpu_tap_offset(const cpu_matrix *matrix, int64_t tap) {
    const int64_t *taps = matrix->taps, *strides = matrix->tap_strides;
    return tap / taps[2] / taps[1] * strides[0] + tap / taps[2] % taps[1] * strides[1] + tap % taps[2] * strides[2];
}

static inline int64_t cpu_panels_size(const cpu_isa *isa, int64_t depth, int64_t columns) {
    return depth * cpu_round_up(columns, isa->lanes);
}

/* Packs columns [begin, end) at `panels`. `begin` starts a panel. */
void cpu_pack_columns(const cpu_isa *isa, const cpu_matrix *matrix, int64_t begin, int64_t end, float *panels);
void cpu_pack_matrix(const cpu_machine *machine, const cpu_matrix *matrix, float *panels);

/* The instruction set's `multiply`, for any depth. */
void cpu_multiply(const cpu_machine *machine, cpu_product *product);

enum { CPU_MOST_BLOCK_ROWS = 40 * CPU_TILE_ROWS };

/* Blocks of `layers` products of one shape, such as the groups of a convolution. */
typedef struct {
    int64_t layers, rows, columns, depth;
    int64_t layer_size;          /* of the panels of one */
    int64_t panel, most_columns; /* in a panel, and in a block */
    int64_t down, across, count;
    bool by_columns; /* neighbouring blocks, which one thread takes, share their columns rather than their rows */
} cpu_blocks;

typedef struct {
    int64_t layer, row, rows, column, columns;
} cpu_block;

/* The panels of a block hold at most `most_floats`, or are a single panel. */
cpu_blocks cpu_cut_blocks(const cpu_machine *machine, int64_t layers, int64_t rows, int64_t columns, int64_t depth,
                          int64_t most_floats);
cpu_block cpu_block_at(const cpu_blocks *blocks, int64_t index);

/* The panels of the block after `block`, where those of all layers lie one after another. */
cpu_lookahead cpu_next_panels(const cpu_blocks *blocks, cpu_block block, const float *panels);
/* Notes that a worker is at a `part` of `panels`, and gives those that it went on to from these the time before. */
cpu_lookahead cpu_follow_trail(const cpu_machine *machine, cpu_lookahead part, const float *panels, int worker);
/* cpu_next_panels for a task of the pool. After a worker's last block it follows the trail. */
cpu_lookahead cpu_panels_ahead(const cpu_machine *machine, const cpu_blocks *blocks, int64_t index, const float *panels,
                               int worker);

/* Roughly how long `rows` rows take with `floats` of panels that `sharers` threads divide. The panels come from beyond
 * a core's cache the `first` time, and every time if they do not fit there. */
double cpu_product_cycles(const cpu_machine *machine, int64_t rows, int64_t floats, int64_t sharers, bool first);
