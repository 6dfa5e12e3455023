/* Decoded chunks of one array, in memory up to a limit and beyond it in a temporary file. */
#ifndef IO_STORE_H
#define IO_STORE_H

#include "boxes.h"
#include "shelf.h"

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

typedef struct chunk {
    int64_t number;
    fv_region box;
    void *data;      /* NULL while it is on disk */
    int64_t slot;    /* in the file, then */
    int64_t moved;   /* elements that were read from it, or written to it */
    bool is_pending; /* another thread may be filling it */
    UT_hash_handle hh;
} chunk;

/* Start from zeros, and set the first five. */
typedef struct store {
    fv_dtype dtype;
    size_t chunk_bytes;
    uint64_t limit;
    const char *folder; /* NULL allows no file */
    shelf *spare;       /* where chunks get their memory */

    chunk *in_memory, *on_disk; /* each in the order of their last use */
    fv_draft *file;
    int64_t slots, free_count, *free_slots;
    void *scratch;
} store;

/* Counts as a use. NULL if it is not there. */
chunk *store_find(store *chunks, int64_t number);
/* Whether another chunk would pass the limit. One always fits. */
bool store_is_full(const store *chunks);
/* In memory, whatever the limit, and with any content. */
fv_status store_add(store *chunks, int64_t number, const fv_region *box, chunk **added);
/* Likewise in the file. This and the next refuse if there may be none. */
fv_status store_add_on_disk(store *chunks, int64_t number, const fv_region *box, chunk **added);
/* Moves a chunk from memory to the file. */
fv_status store_spill(store *chunks, chunk *item);
void store_remove(store *chunks, chunk *item);
/* Removes it too, and gives its content as a dense block, in a piece of the shelf's. */
fv_status store_take(store *chunks, chunk *item, block *whole);

fv_status store_read(store *chunks, chunk *item, const fv_region *part, const block *target);
fv_status store_write(store *chunks, chunk *item, const fv_region *part, const block *source);
/* What was in memory stays taken from the shelf. */
void store_free(store *chunks);

#endif
