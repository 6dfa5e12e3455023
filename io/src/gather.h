/* Gathers boxes that come in any order into whole chunks. */
#ifndef IO_GATHER_H
#define IO_GATHER_H

#include "store.h"

/* The block is dense, and its data, from the shelf, is the receiver's, also after a failure. */
typedef fv_status chunk_receiver(void *user, int64_t number, const block *whole);

/* Start from zeros, and set the first four. */
typedef struct gatherer {
    grid chunks;
    bool in_order;
    chunk_receiver *receive;
    void *user;
    const uint8_t *is_done; /* if not NULL, for each chunk: what is written to it is dropped */

    store waiting;
    int64_t passed; /* chunks */
} gatherer;

/* Starts the shelf too, unless a gatherer of chunks at least as large has. */
void gatherer_start(gatherer *self, fv_dtype dtype, const fv_file_options *options, shelf *spare);
fv_status gatherer_add(gatherer *self, const block *boxed);
void gatherer_free(gatherer *self);

#endif
