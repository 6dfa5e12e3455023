/* Stages and their tiles. Some nodes of the graph are kept: their outputs are stored whole. A stage computes one kept
 * node, tile by tile, from graph inputs and earlier kept nodes; the nodes in between exist only inside a tile. */
#ifndef FOVEA_STAGE_H
#define FOVEA_STAGE_H

#include "graph/field.h"
#include "plan/engine.h"

/* What is known of a node that computes something. */
typedef struct fv_share {
    fv_node *node;
    size_t last_use;   /* the position of its last consumer; past the end for a graph output */
    double arithmetic; /* for each element of its first output, or of its input if it merges */
    bool croppable;
    fv_merge merge; /* set for a reduction that is done in parts */
    uint32_t merged_axes;
    bool kept;

    /* In the tile last walked. */
    bool active;
    fv_region output, *inputs;
    int64_t phase[FV_MAX_RANK];

    uint64_t visit;
} fv_share;

typedef struct fv_tiler {
    fv_engine *engine;
    fv_graph *graph;
    VECTOR(fv_share) shares; /* in the order of the graph; an index is a position */
    fv_share **share_of;     /* by node id; NULL for a source */
    fv_region *wanted;       /* by tensor id: the box read of it in the tile last walked */
    uint64_t *visits, visit; /* by tensor id, for marking */
    fv_region *input_boxes;  /* the storage behind each share's `inputs` */
    uint64_t work;           /* nodes walked so far */
} fv_tiler;

typedef struct fv_stage {
    VECTOR(fv_share *) shares; /* in order, the kept one last */
    fv_tensor_list sources;    /* graph inputs and outputs of kept nodes */
    fv_shape domain;           /* what is cut into tiles: the kept node's output, or its input if it merges */
    fv_shape tile;
} fv_stage;

typedef VECTOR(fv_stage) fv_stage_list;

/* Rewrites the graph into a form that tiles well. Takes it, even on failure; the caller frees the tiler either way. */
fv_status fv_tiler_init(fv_tiler *tiler, fv_engine *engine, fv_graph *graph);
void fv_tiler_free(fv_tiler *tiler);
fv_status fv_prepare_for_tiling(fv_engine *engine, fv_graph *graph);
/* Whether one output element reads so much of input 0 that tiles should not have to hold it. */
bool fv_reads_widely(const fv_engine *engine, const fv_node *node);

/* Fills a stage, new or used, with `root` and the nodes behind it that are not kept. Its tile starts whole. */
fv_status fv_stage_collect(fv_tiler *tiler, fv_share *root, fv_stage *stage);
void fv_stage_free(fv_stage *stage);
void fv_stage_list_clear(fv_stage_list *stages);
static inline fv_share *fv_stage_root(const fv_stage *stage) { return *vector_last(&stage->shares); }

/* Tiles are indexed on each axis. */
static inline int64_t fv_tiles_on(const fv_stage *stage, int64_t axis) {
    return fv_ceil_div(stage->domain.dims[axis], stage->tile.dims[axis]);
}
int64_t fv_tile_count(const fv_stage *stage);
fv_region fv_tile_box(const fv_stage *stage, const int64_t index[]);
/* The largest tile that is furthest from the borders. */
void fv_middle_tile(const fv_stage *stage, int64_t index[]);
/* Steps on to the next tile, merged axes fastest; false after the last. */
bool fv_next_tile(const fv_stage *stage, int64_t index[]);

/* Works out, backward from one tile, which box of each node is computed and which box of each source is read. */
void fv_walk_tile(fv_tiler *tiler, const fv_stage *stage, const fv_region *tile);
/* Of the tile last walked. Tiles with equal keys are computed by the same graph. */
uint64_t fv_tile_key(const fv_tiler *tiler, const fv_stage *stage, const fv_region *tile);
double fv_tile_arithmetic(const fv_stage *stage);
/* The box of a tensor that the tile last walked holds. */
fv_region fv_held_box(const fv_tiler *tiler, const fv_stage *stage, const fv_tensor *tensor);
/* The box of one of the kept node's outputs that a tile yields. */
fv_region fv_result_box(const fv_stage *stage, const fv_tensor *result, const fv_region *tile);
/* Whether tiles yield that output of the kept node. A merge needs all its outputs, used or not. */
static inline bool fv_is_tile_result(const fv_share *share, const fv_tensor *output) {
    return share->merge || fv_tensor_is_used(output);
}
/* The part of the merged axes that a tile covers. */
double fv_merged_fraction(const fv_stage *stage, const fv_region *tile);
/* Whether the tile last walked reads just a part of weights on that port, which ties its graph to its position. */
bool fv_slices_weights(const fv_share *share, int port);

#endif
