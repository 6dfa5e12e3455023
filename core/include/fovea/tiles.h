/* The tiles of a plan, for use outside it: as a graph, or one at a time for a scheduler of the caller's, such as one
 * that spreads them over machines. Plans are shared between threads as <fovea/plan.h> says. */
#ifndef FOVEA_TILES_H
#define FOVEA_TILES_H

#include <fovea/plan.h>

FV_BEGIN_DECLS

/* A new graph: `graph`, at its declared input shapes, cut into the tiles that a plan with these options would run, as
 * slices, cropped nodes and concatenations. It shares the weights. Fails as compiling and preparing do, and refuses
 * shapes that are not fixed. */
FV_API fv_status fv_graph_create_tiled(const fv_graph *graph, const fv_options *options, fv_graph **tiled);

/* ---- One at a time ----
 * Compile with a tile and call fv_plan_prepare_tiles(); fv_plan_stage() then counts each stage's tiles. A tile reads
 * boxes of the graph's inputs and of the results of earlier stages, which the caller keeps, and needs no other tile of
 * its own stage. With a sliding window there is one stage: the tile is measured on the input and rounded to whole steps
 * of the window, and each runs all the windows that touch it. */

/* fv_plan_prepare(), disregarding the machine's speed and the host's memory, so that every process gets the same tiles
 * unless they exceed a device's memory. Refuses a plan that is not new or not tiled. FV_ERROR_UNSUPPORTED where shapes
 * depend on values. */
FV_API fv_status fv_plan_prepare_tiles(fv_plan *plan);

/* How partial results of a reduction combine: y = finish(combine(term(x))). */
typedef enum fv_merge {
    FV_MERGE_SUM = 1,
    FV_MERGE_MEAN,
    FV_MERGE_MAX,
    FV_MERGE_MIN,
    FV_MERGE_PRODUCT,
    FV_MERGE_ROOT_OF_SQUARES,
    FV_MERGE_LOG_OF_EXPONENTIALS,
    FV_MERGE_MOMENTS, /* outputs 0 and 1 are the mean and the variance */
} fv_merge;

/* A box of a tensor that a tile reads or writes. */
typedef struct fv_part {
    int64_t tensor;   /* a number that stands for it in all stages */
    const char *name; /* of the graph input that is read or the graph output that is written; otherwise NULL */
    fv_dtype dtype;
    fv_merge merge; /* if set, the tile gives a partial result, to merge with the others of that box */
    double weight;  /* of a partial result */
    fv_region box;
    bool written;
} fv_part;

/* Counts the tile's parts, and fills up to `capacity` of them: first those read, then those written. Names are borrowed
 * from the plan. Refuses a stage or a tile that the plan does not have. */
FV_API fv_status fv_plan_tile_parts(fv_plan *plan, int64_t stage, int64_t tile, int capacity, fv_part parts[],
                                    int *count);
/* `data` has a dense array of the caller's for each part. Refuses the same, and fails as fv_plan_run() does. */
FV_API fv_status fv_plan_run_tile(fv_plan *plan, int64_t stage, int64_t tile, void *const data[]);

/* Merges partial results, of shape [tiles, written parts, elements], over the first tile's; refuses any other shape.
 * The outcome is a partial result again, with the sum of the weights, so merges can form a tree. */
FV_API fv_status fv_merge_tiles(fv_merge merge, const fv_array *partials, const double weights[]);

FV_END_DECLS
#endif
