/* Constant values, immutable and shared between graphs and plans. Thread-safe. */
#ifndef FOVEA_BLOB_H
#define FOVEA_BLOB_H

#include "tensor/mapping.h"

#include <fovea/array.h>

enum { FV_SMALL_BYTES = 256 };

typedef struct fv_blob {
    atomic_size_t references;
    void *data; /* in a file it may be misaligned: see fv_blob_data() */
    size_t bytes;
    uint64_t identity; /* equal identities mean equal bytes, so what is derived from a blob can be found again */
    bool computed;     /* by folding, rather than given */
    bool published, misaligned;
    void (*release)(void *);
    void *user;
    fv_mapping *file;     /* in which the data lies, or NULL */
    _Atomic(void *) copy; /* of misaligned data, once that has been asked for */
} fv_blob;

/* Calls `release(user)` at the end, also on failure. */
fv_status fv_blob_wrap(void *data, size_t bytes, void (*release)(void *), void *user, fv_blob **blob);
/* The caller fills it and then calls fv_blob_identify(). */
fv_status fv_blob_allocate(size_t bytes, fv_blob **blob);
/* The same, but always aligned, and if it is large its memory goes back to the system at the end. */
fv_status fv_blob_allocate_pages(size_t bytes, fv_blob **blob);
/* Of a valid array. The text of strings follows the `bytes` that point to it. */
fv_status fv_blob_copy(const fv_array *array, fv_blob **blob);
/* A small blob is known by its bytes, and a large one by `origin`, a fingerprint of how it was made. */
void fv_blob_identify(fv_blob *blob, uint64_t origin);
/* A fingerprint that nothing else has. */
uint64_t fv_fresh_identity(void);

/* Lets all plans find the blob by its identity, for as long as anything holds it. If an equal one was there first, that
 * takes its place. */
fv_status fv_blob_publish(fv_blob **blob);
/* Retained, or NULL. */
fv_blob *fv_blob_find(uint64_t identity);

/* Both take NULL. */
fv_blob *fv_blob_retain(fv_blob *blob);
void fv_blob_release(fv_blob *blob);

/* ---- Blobs in files. What reads or checks one takes any blob. ---- */

/* A part of a file, whose elements have that size. */
fv_status fv_blob_map(fv_mapping *file, uint64_t offset, size_t bytes, size_t element, fv_blob **blob);
/* Puts in the blob's place an equal one in a temporary file. */
fv_status fv_blob_stow(const char *folder, fv_blob **blob);

/* The bytes where they lie, and the elements, for which a misaligned blob makes a copy that lasts. Both count as a use
 * of the file, so that a plan knows to check it. */
void *fv_blob_bytes(const fv_blob *blob);
void *fv_blob_data(const fv_blob *blob);
/* Fails if its file has changed. Takes NULL, as does fv_blob_put_down(). */
fv_status fv_blob_check(const fv_blob *blob);
/* Copies all the bytes, and checks. */
fv_status fv_blob_read(const fv_blob *blob, void *target);
/* A new blob in memory, with the same bytes. */
fv_status fv_blob_load(const fv_blob *blob, fv_blob **copy);
/* Takes those of a file out of resident memory, and checks: for a reader that is done. */
fv_status fv_blob_put_down(const fv_blob *blob);

#endif
