/* Saves a file together with the file of data that it names, so that a crash at any point leaves the old file with the
 * old data or the new with the new. */
#ifndef FOVEA_PLATFORM_PAIR_H
#define FOVEA_PLATFORM_PAIR_H

#include "platform/draft.h"

typedef struct fv_pair {
    const char *path;
    /* Each fills an empty draft. The second may be called twice; `data_name` is of a file in the same folder. */
    fv_status (*write_data)(void *user, fv_draft *draft);
    fv_status (*write_head)(void *user, fv_draft *draft, const char *data_name);
    void *user;
} fv_pair;

/* The data goes to FILE.data, where FILE is what the path leads to. If the path is a link in another folder, a link to
 * the data appears there too. */
fv_status fv_save_pair(const fv_pair *pair);

#endif
