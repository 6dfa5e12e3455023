/* A tile as ordinary nodes: the same code makes the graph that runs it and the part of an exported graph. */
#ifndef FOVEA_TILE_H
#define FOVEA_TILE_H

#include "tiling/stage.h"

/* Where an input of a tile's graph comes from. */
typedef struct fv_feed {
    const fv_tensor *tensor; /* a box of this source or constant, */
    const fv_share *share;   /* which for a constant is the box that this share reads on `port`; */
    int port;
    fv_position_fn fill; /* or what this computes for the share */
    int64_t argument;
    size_t bytes;
} fv_feed;

typedef VECTOR(fv_feed) fv_feed_list;

/* For a feed that has a share: its values in the tile last walked. */
void fv_fill_feed(const fv_feed *feed, void *data);

typedef struct fv_tile_builder {
    fv_tiler *tiler;
    fv_graph *graph;
    /* By the id of a tensor of the tiler's graph: all of it, and the tile's box of it, in `graph`. */
    fv_tensor **wholes, **parts;
    /* Gets one for each input that is added to `graph`. NULL: sources are cut from `wholes`, and no input is added. */
    fv_feed_list *feeds;
} fv_tile_builder;

/* The caller frees the builder, also on failure; the graph is the caller's too. */
fv_status fv_tile_builder_init(fv_tile_builder *builder, fv_tiler *tiler, fv_feed_list *feeds);
void fv_tile_builder_free(fv_tile_builder *builder);
/* Walks and builds one tile. `parts` then holds its box of each used output of the kept node. */
fv_status fv_build_tile(const fv_tile_builder *builder, const fv_stage *stage, const fv_region *tile);

#endif
