/* A pass: a stage made ready to run, with a program for each kind of tile. */
#ifndef FOVEA_PASS_H
#define FOVEA_PASS_H

#include "plan/binding.h"
#include "plan/program.h"
#include "tiling/tile.h"

typedef struct fv_tile_kind {
    uint64_t key;
    fv_program *program;
    fv_feed_list feeds;
    uint64_t buffer_bytes; /* of its inputs and results, one after another */
    UT_hash_handle hh;
} fv_tile_kind;

typedef struct fv_pass {
    fv_tiler *tiler;
    fv_stage *stage;
    fv_tile_kind *kinds;
    const fv_tile_kind *middle;

    /* The most of any kind. Its work area on the host holds the sets of buffers, the totals, then the programs' arena.
     */
    uint64_t buffer_bytes, total_bytes, arena_bytes;
    uint64_t device_bytes;
    double device_pressure; /* memory over the limits of the devices */
    double arithmetic, seconds;
    uint64_t area_offset, area_bytes;
} fv_pass;

/* Compiles the middle tile only, for a first measure of the stage's tile. Forgets the programs of an earlier one. */
fv_status fv_pass_compile_middle(fv_pass *pass);
/* Compiles the other kinds too. */
fv_status fv_pass_compile_all(fv_pass *pass);
void fv_pass_clear(fv_pass *pass);
uint64_t fv_pass_host_bytes(const fv_pass *pass);
/* Walks the tile and finds or compiles its kind. */
fv_status fv_pass_find_kind(fv_pass *pass, const fv_region *tile, const fv_tile_kind **kind);

/* `stores` has a binding for each source and result, by tensor id. Progress runs from `done` to `done + share`. */
fv_status fv_pass_run(fv_pass *pass, const fv_binding stores[], double done, double share);

#endif
