/* Winograd's method, as its files share it. An axis that is transformed takes the filter's taps in threes, and a
 * dilation as so many interleaved images; any other takes them one by one. Each combination of those groups is a
 * slice, and the slices are summed as if they were further input channels. */
#pragma once

#include "compute/conv.h"

enum { CPU_MOST_TILE_PIXELS = 12 * 36 };

typedef struct {
    int edge, size, span; /* the outputs and inputs of a tile, and the taps of a group */
    int64_t groups, tiles;
} cpu_tile_axis;

typedef struct {
    cpu_tile_axis axes[CPU_AXES]; /* depth is never transformed */
    int64_t positions, slices, tiles;
    int64_t depth;       /* of the product at each position */
    int64_t weight_size; /* likewise */
} cpu_tiling;

/* The tiles of one run. */
typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    cpu_tiling tiling;
} cpu_tiles;

/* What a tile needs, where the transform would mix values of very different sizes. All zeros for nearly every tile. */
typedef struct {
    uint16_t lost; /* a bit for each output that is NaN; the NaNs were left out of the transform */
    bool shrunk;   /* its values are all huge, and were scaled down lest they overflow */
    bool direct;   /* the transform is of no use */
} cpu_tile_care;

/* The outputs of a tile. */
cpu_box cpu_tile_box(const cpu_tiles *all, int64_t tile);

/* To and from the transformed domain, whose positions are `stride` apart. */
cpu_tile_care cpu_transform_tile(const cpu_tiles *all, const cpu_box *box, float *values, int64_t stride);
void cpu_finish_tile(const cpu_tiles *all, const cpu_box *box, cpu_tile_care care, float *sums, int64_t stride);
