/* Constant values, immutable and shared between graphs and plans. Thread-safe. */
#ifndef FOVEA_BLOB_H
#define FOVEA_BLOB_H

#include <fovea/array.h>
#include <stdatomic.h>

typedef struct fv_blob {
    atomic_size_t references;
    void *data;
    size_t bytes;
    uint64_t identity; /* equal identities mean equal bytes, so what is derived from a blob can be found again */
    bool computed;     /* by folding, rather than given */
    void (*release)(void *);
    void *user;
} fv_blob;

/* Calls `release(user)` at the end, also on failure. */
fv_status fv_blob_wrap(void *data, size_t bytes, void (*release)(void *), void *user, fv_blob **blob);
/* The caller fills it and then calls fv_blob_identify(). */
fv_status fv_blob_allocate(size_t bytes, fv_blob **blob);
/* Of a valid array. The text of strings follows the `bytes` that point to it. */
fv_status fv_blob_copy(const fv_array *array, fv_blob **blob);
/* A small blob is known by its bytes, and a large one by `origin`, a fingerprint of how it was made. */
void fv_blob_identify(fv_blob *blob, uint64_t origin);
/* A fingerprint that nothing else has. */
uint64_t fv_fresh_identity(void);

/* Both take NULL. */
fv_blob *fv_blob_retain(fv_blob *blob);
void fv_blob_release(fv_blob *blob);

#endif
