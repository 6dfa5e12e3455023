/* Sorts the strips of a stage into classes that take the same steps, so that one of each can stand for all. */
#ifndef FOVEA_CLASSES_H
#define FOVEA_CLASSES_H

#include "schedule/sweep.h"

/* Some strips with one key, and the first of them. */
typedef struct fv_strip_class {
    uint64_t key;
    int64_t index[FV_MAX_RANK];
    double count;
    UT_hash_handle hh;
} fv_strip_class;

/* The caller frees the table, also on failure. */
fv_status fv_classify_strips(fv_sweep *sweep, fv_strip_class **classes);

#endif
