/* A sink, as the rest of the library sees it. */
#ifndef IO_SINK_H
#define IO_SINK_H

#include "courier.h"
#include "folder.h"
#include "gather.h"

typedef struct level {
    fv_sink *sink;
    gatherer boxes;
    void *halved; /* a chunk on its way to the next level */
} level;

struct fv_sink {
    char *path, *name, *compression, *spill_folder;
    fv_file_options options;
    fv_shape given_shape;
    int places[FV_MAX_RANK]; /* of the given axes in the file, or NO_AXIS */
    int64_t written;         /* elements */
    bool is_finished;

    const fv_format *format;
    fv_write_request request;
    fv_description description; /* in the format's order */
    fv_access access;
    void *file;
    fv_draft *draft;
    uint64_t unflushed; /* bytes of chunks, before they were coded */
    folder_draft folder;

    int level_count; /* 0 for a format that takes any box */
    level *levels;
    shelf spare;
    courier *courier; /* NULL if chunks are coded as they come */
    uint8_t *is_done; /* for each chunk, if the folder resumes */
};

/* How a sink comes to be, beyond what its options say. */
typedef struct sink_start {
    const run_identity *identity; /* lets a folder resume */
    bool restart;
    bool is_trial; /* nothing will be written, and what a killed run left is not touched */
    fv_plan *plan; /* if chunks are to be coded on another thread while it runs */
} sink_start;

fv_status sink_create(const char *path, const fv_description *description, const fv_file_options *options,
                      sink_start start, fv_sink **sink);
/* As fv_sink_write(), of a block that is inside the file, has its axes and is not empty. */
fv_status sink_write_block(fv_sink *sink, const block *boxed);
/* The most that its temporary file may take, if that is known. */
uint64_t sink_disk_bytes(const fv_sink *sink);
/* Of a folder that resumes: a box of whole chunks that are not done, in the format's order, or false if none is left.
 */
bool sink_next_gap(const fv_sink *sink, fv_region *gap);

/* Puts the axes of a description in the order of a format, adding and dropping those of extent 1. `places` gets where
 * each went. Axes without a meaning are taken as the last of the format's. */
fv_status arrange_axes(const fv_format *format, fv_description *description, int places[]);

#endif
