/* The table of weights that each home has: what its steps read, in the form that they read it. */
#ifndef FOVEA_WEIGHTS_H
#define FOVEA_WEIGHTS_H

#include "program/engine.h"

typedef struct fv_weight {
    uint64_t key;
    fv_memory memory;
    fv_blob *blob;   /* that holds the memory, on the host */
    size_t users;    /* steps, also those that are only sized */
    uint64_t growth; /* bytes beyond those that it is made from */
    uint64_t source; /* of those, the bytes in files, which are resident while it is made */

    /* By the engine's clock. The first is 0 unless it is resident. */
    uint64_t filled_at, used_at;
    const void *phase; /* of its last use */
    UT_hash_handle hh;
} fv_weight;

/* Finds or makes the entry, and adds a user. */
fv_status fv_weight_acquire(fv_engine *engine, fv_device *home, uint64_t key, size_t bytes, fv_weight **weight);
void fv_weight_release(fv_device *home, fv_weight *weight);
void fv_weight_touch(const fv_engine *engine, fv_weight *weight);
/* Makes it resident, in place of others that the current step does not use if the budget says so. A pack without
 * `fill` is the constant at `user` as it is. */
fv_status fv_weight_fill(fv_step *step, const fv_pack *pack, fv_weight *weight);

#endif
