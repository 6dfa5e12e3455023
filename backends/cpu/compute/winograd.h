/* Winograd's method, as its files share it. An axis that is transformed takes the filter's taps in groups, and a
 * dilation as so many interleaved images; any other takes them one by one. Each combination of those groups is a
 * slice, and the slices are summed as if they were further input channels.
 *
 * Where the groups along an axis are as far apart as the tiles, neighbouring tiles read the same slices. The tiles then
 * form chains along that axis: each reads a few links of its chain, and a link is transformed just once. */
#pragma once

#include "compute/conv.h"

enum { CPU_MOST_TILE_PIXELS = 12 * 36, CPU_MOST_BATCH_LINKS = 768 };

typedef struct {
    int edge, size, span;  /* the outputs and inputs of a tile, and the taps of a group */
    int64_t groups, tiles; /* of a link, and side by side in the chains */
} cpu_tile_axis;

typedef struct {
    cpu_tile_axis axes[CPU_AXES]; /* depth is never transformed */
    int64_t positions, slices;    /* of a link */
    int64_t chains, length;       /* without an axis for them, each tile is a chain */
    int chain_axis;
    int64_t links;       /* of a tile */
    int64_t depth;       /* of the product at each position */
    int64_t weight_size; /* likewise */
} cpu_tiling;

cpu_tiling cpu_tiling_of(const cpu_isa *isa, const cpu_conv *conv);

static inline cpu_winograd_tile cpu_tile_at(const cpu_tiling *t, int64_t channels, float *values, int64_t stride) {
    return (cpu_winograd_tile){t->axes[1].edge, t->axes[2].edge, channels, values, stride, 1, .span = t->axes[2].span};
}

/* A batch in the transformed domain has inputs, [positions][chains][links][width], and sums, [positions][tiles][width].
 */
typedef struct {
    int64_t width, stride;
} cpu_batch_layout;

cpu_batch_layout cpu_input_layout(const cpu_isa *isa, const cpu_conv *conv, const cpu_tiling *tiling);
cpu_batch_layout cpu_sum_layout(const cpu_isa *isa, const cpu_conv *conv);

/* A method's `plan`. */
bool cpu_plan_winograd(const cpu_machine *machine, cpu_conv *conv);

/* The tiles of one run. */
typedef struct {
    const cpu_isa *isa;
    const cpu_conv *conv;
    const cpu_conv_data *data;
    cpu_tiling tiling;
    /* Chains are numbered row by row within each of these strips. A band has one for each thread, which then finds in
     * its own cache what it wrote in the layers before, however far those are ahead. */
    int64_t strips;
    /* A link reads no padding if it begins at fewer than `room` on each axis. It then has these pixels, moved along. */
    int64_t room[CPU_AXES];
    const float *pixels[CPU_MOST_TILE_PIXELS]; /* by source */
} cpu_tiles;

void cpu_set_out_tiles(cpu_tiles *all, const cpu_isa *isa, const cpu_conv *conv, const cpu_conv_data *data);

/* What the transform found in a link, which tells whether it would mix values of very different sizes. */
typedef struct {
    float energy, least; /* of all its pixels, and of its weakest probe */
    /* NaNs are left out of the transform. A bit for each output that they reach, where it is not a tile's last link,
     * and where it is. */
    uint16_t lost[2];
    bool shrunk; /* its values are all huge, and were scaled down lest they overflow */
} cpu_link;

/* Where a chain lies, and how many there are from it to the edge of its strip. */
typedef struct {
    int64_t row, column, run;
} cpu_site;

cpu_site cpu_site_of(const cpu_tiles *all, int64_t chain);
static inline cpu_site cpu_next_site(const cpu_tiles *all, cpu_site site, int64_t next_chain) {
    return site.run > 1 ? (cpu_site){site.row, site.column + 1, site.run - 1} : cpu_site_of(all, next_chain);
}

/* The outputs of a tile, of which there are none past the end of a chain; and from there those of the next. */
cpu_box cpu_tile_box(const cpu_tiles *all, cpu_site site, int64_t place);
void cpu_advance_box(const cpu_tiles *all, cpu_box *box);

/* The first link of a tile to the transformed domain, whose positions are `stride` apart; and its outputs back. */
cpu_link cpu_transform_link(const cpu_tiles *all, const cpu_box *box, float *values, int64_t stride);
void cpu_finish_tile(const cpu_tiles *all, const cpu_box *box, const cpu_link *links, float *sums, int64_t stride);
