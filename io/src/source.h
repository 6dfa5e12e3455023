/* A source, as the rest of the library sees it. */
#ifndef IO_SOURCE_H
#define IO_SOURCE_H

#include "cache.h"

/* What a run on a dense file may take unasked. */
enum { CAUTIOUS_BYTES = 512 << 20 };

struct fv_source {
    fv_read_request request; /* first, so that a notice finds the rest */
    char *path, *spill_folder;
    fv_file_options options;
    char stand_in[FV_PATH_SIZE]; /* the path of a descriptor */
    fv_draft *copy;              /* of a pipe */
    uint64_t stored_bytes;       /* 0 for a folder */

    const fv_format *format;
    void *file;
    fv_description description;
    fv_access access;

    grid chunks;
    uint64_t memory_limit; /* for them */
    store cache;
    shelf spare;
    lookout ahead;
    int64_t next;     /* chunk, of a format that is read in order */
    fv_status broken; /* which cannot go on after a failure */
};

/* As fv_source_open(), for a file of one raw frame if `frame` is not NULL. */
fv_status source_open(const char *path, const fv_file_options *options, const fv_description *frame,
                      fv_source **source);
/* Reads a box a bounded piece at a time, in the order of the file's chunks. Pieces are whole along `whole_axis`, which
 * may be NO_AXIS. The visitor may read the source too. */
typedef fv_status piece_visitor(void *user, const block *piece);
fv_status source_visit(fv_source *source, const fv_region *box, int whole_axis, piece_visitor *visit, void *user);
/* Decodes the rest of a format that is read in order, whose checks come last. */
fv_status source_drain(fv_source *source);

/* Closes the file. The description stays, and reads are refused. */
void source_release(fv_source *source);

/* Whether it is much larger decoded than stored, as are blank images and those whose headers lie. */
bool source_is_dense(const fv_source *source);
/* The size of its temporary file, if it is sure to need one. */
uint64_t source_disk_bytes(const fv_source *source);

/* "-" is standard input, which closing leaves open. */
bool is_pipe(const char *path);
fv_status open_input_stream(const char *path, FILE **stream);
void close_input_stream(FILE *stream);

#endif
