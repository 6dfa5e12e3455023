/* The tiles of a plan one at a time, for a scheduler of the caller's, such as one that spreads them over machines.
 *
 * Compile with a tile and call fv_plan_prepare_tiles(); fv_plan_stage() then counts each stage's tiles. A tile reads
 * boxes of the graph's inputs and of the results of earlier stages, which the caller keeps, and needs no other tile of
 * its own stage. */
#ifndef FOVEA_TILES_H
#define FOVEA_TILES_H

#include <fovea/operator_type.h>
#include <fovea/plan.h>

FV_BEGIN_DECLS

/* fv_plan_prepare() for a new plan, disregarding the machine's speed and the host's memory, so that every process gets
 * the same tiles unless they exceed a device's memory. Refuses shapes that depend on values. */
FV_API fv_status fv_plan_prepare_tiles(fv_plan *plan);

/* A box of a tensor that a tile reads or writes. */
typedef struct fv_part {
    int64_t tensor;   /* a number that stands for it in all stages */
    const char *name; /* of the graph input that is read or the graph output that is written; otherwise NULL */
    fv_dtype dtype;
    fv_region box;
    bool written;
    fv_merge merge; /* if set, the tile gives a partial result, to merge with the others of that box */
    double weight;  /* of a partial result */
} fv_part;

/* Counts the tile's parts, and fills up to `capacity` of them: first those read, then those written. */
FV_API fv_status fv_plan_tile_parts(fv_plan *plan, int64_t stage, int64_t tile, int capacity, fv_part parts[],
                                    int *count);
/* `data` has a dense array for each part. */
FV_API fv_status fv_plan_run_tile(fv_plan *plan, int64_t stage, int64_t tile, void *const data[]);

/* Merges partial results, of shape [tiles, written parts, elements], over the first tile's. The outcome is a partial
 * result again, with the sum of the weights, so merges can form a tree. */
FV_API fv_status fv_merge_tiles(fv_merge merge, const fv_array *partials, const double weights[]);

FV_END_DECLS
#endif
