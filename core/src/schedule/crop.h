/* A box of a group as ordinary nodes. The same code makes the graph that runs it and a part of an exported graph. */
#ifndef FOVEA_CROP_H
#define FOVEA_CROP_H

#include "schedule/pipeline.h"

/* An input of such a graph that depends on where the box lies. */
typedef struct fv_feed {
    const fv_member *member;
    int port;            /* the box of a constant that the member reads there, */
    fv_position_fn fill; /* or what this computes */
    int64_t argument;
    size_t bytes;
} fv_feed;

typedef VECTOR(fv_feed) fv_feed_list;

/* Its values in the box last inferred. */
void fv_fill_feed(const fv_feed *feed, void *data);

typedef struct fv_cropper {
    fv_engine *engine;
    fv_graph *graph;
    /* By the id of a tensor of the pipeline: its stand-in in `graph`. That is all of a constant, the given box of an
     * edge, and what was computed of the rest. */
    fv_tensor **parts;
    /* Gets one for each input that is added to `graph`. NULL: constants are made in their place. */
    fv_feed_list *feeds;
} fv_cropper;

/* Builds `box` of the group, whose bounds are inferred and whose edges have their parts. `parts` then holds that box of
 * each result. */
fv_status fv_crop_group(const fv_cropper *cropper, const fv_group *group, const fv_region *box);

#endif
