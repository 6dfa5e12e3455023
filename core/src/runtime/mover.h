/* A mover gathers the copies on the host that fall between two firings, and has all threads do them in one meeting. */
#ifndef FOVEA_MOVER_H
#define FOVEA_MOVER_H

#include "program/engine.h"

enum { FV_MOST_MOVES = 32 };

/* A dense array that holds a box of a tensor. */
typedef struct fv_host_array {
    char *data;      /* NULL if it lies in the engine's temporary files, */
    uint64_t offset; /* from here */
    const fv_region *box;
} fv_host_array;

/* Rows of bytes, evenly spaced on each side. */
typedef struct fv_move {
    struct fv_rows {
        char *data;
        int64_t offset, stride;
    } from, to;
    int64_t rows, bytes;
    bool by_columns; /* each thread takes the same part of every row, as it does in kernels */
} fv_move;

typedef struct fv_mover {
    const fv_engine *engine;
    int64_t count, bytes, parts;
    fv_move moves[FV_MOST_MOVES];
} fv_mover;

/* Queues the copy of a box of elements that lies in both. Copies take effect in order, and by the next flush. */
fv_status fv_mover_copy(fv_mover *mover, fv_host_array from, fv_host_array to, const fv_region *box, int64_t size);
fv_status fv_mover_flush(fv_mover *mover);

#endif
