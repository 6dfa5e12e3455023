/* Files of weights, mapped into memory. Thread-safe.
 *
 * One that is removed or renamed over lives on unchanged. One that another program writes into or cuts short shows
 * other bytes, or zeros, so whoever has read a mapping checks it before the outcome is kept. */
#ifndef FOVEA_MAPPING_H
#define FOVEA_MAPPING_H

#include <fovea/platform.h>
#include <stdatomic.h>

/* Less than this is not worth pages of its own. */
enum { FV_LEAST_MAPPED = 64 << 10 };

typedef struct fv_mapping {
    atomic_size_t references;
    const char *data;
    size_t bytes;
    atomic_uint_least64_t uses; /* how often its data has been asked for */
    int descriptor;             /* -1 for a temporary file, which nothing can change */
    struct fv_guard *guard;
    fv_facts facts;
    char path[];
} fv_mapping;

/* Takes the descriptor if it gives a mapping. It gives none where the process cannot keep another file open. */
fv_status fv_mapping_open(int descriptor, const char *path, fv_mapping **mapping);
/* Of a new temporary file with these bytes. */
fv_status fv_mapping_stow(const char *folder, const void *data, size_t bytes, fv_mapping **mapping);
fv_mapping *fv_mapping_retain(fv_mapping *mapping);
/* Takes NULL. */
void fv_mapping_release(fv_mapping *mapping);

/* Fails if the file is no longer as it was when it was opened. */
fv_status fv_mapping_check(const fv_mapping *mapping);
/* Copies a part without making it resident. */
fv_status fv_mapping_read(const fv_mapping *mapping, const void *part, size_t bytes, void *target);
/* Takes a part out of resident memory, until it is read again. */
void fv_mapping_drop(const fv_mapping *mapping, const void *part, size_t bytes);

#endif
