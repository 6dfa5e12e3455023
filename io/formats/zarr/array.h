/* One Zarr array: what its metadata says, and its chunks. */
#ifndef ZARR_ARRAY_H
#define ZARR_ARRAY_H

#include "codecs.h"
#include "common/scribe.h"
#include "node.h"

enum { MOST_CODECS = 4, INDEX_ENTRY_BYTES = 16 };

typedef struct zarr_layout {
    fv_dtype dtype;
    fv_shape shape, chunk;
    fv_shape shard; /* the chunks of one file on each axis: all 1 unless it is sharded */
    size_t chunk_bytes;
    uint64_t fill; /* an element */
    char separator;
    bool has_prefix;        /* the names of chunks start with "c" */
    int order[FV_MAX_RANK]; /* the axis of the array that each axis of a stored chunk is */
    bool swaps;
    const codec *codecs[MOST_CODECS]; /* in the order of encoding */
    int codec_count;
    bool is_sharded, index_is_first, index_has_sum, index_is_big;
    size_t index_bytes;
} zarr_layout;

fv_status parse_layout(const zarr_node *node, zarr_layout *layout);
/* The reverse, of what the writer chooses: at most one codec, and an index that is first and has a checksum. The array
 * has the host's byte order. NULL when out of memory. */
json_t *layout_to_json(const zarr_layout *layout, int version);

enum { RECENT_FILES = 16 };

/* The memory in which chunks are coded, which the arrays of a file share. Starts zeroed. */
typedef struct workspace {
    buffer buffers[2];
    uint8_t *index;
    char shard[FV_PATH_SIZE];                /* whose index that is, or empty */
    char recent[RECENT_FILES][FV_PATH_SIZE]; /* a ring of those that were written last */
    size_t written;
    scribe *scribe; /* for large chunks with files of their own, or NULL */
} workspace;

uint64_t workspace_bytes(const zarr_layout *layout);
/* For writing. The folder must last. */
fv_status workspace_hire(workspace *work, const zarr_layout *layout, uint64_t behind_bytes, const char *folder);
void workspace_clear(workspace *work);

/* The box is one chunk, cut off at the array's ends. */
fv_status read_chunk(const zarr_layout *layout, const char *folder, workspace *work, const fv_region *box, void *dense);
/* A process that is killed may leave this chunk damaged, and those that its scribe has yet to write. */
fv_status write_chunk(const zarr_layout *layout, const char *folder, workspace *work, const fv_region *box,
                      const void *dense);

#endif
