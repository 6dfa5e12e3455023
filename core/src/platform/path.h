/* What the platform's own files share about paths. */
#ifndef FOVEA_PLATFORM_PATH_H
#define FOVEA_PLATFORM_PATH_H

#include <fovea/platform.h>

/* Writes `text` from position `length` on. False, with ENAMETOOLONG, if it does not fit. */
static inline bool fv_put_path(char path[FV_PATH_SIZE], size_t length, const char *text) {
    errno = ENAMETOOLONG;
    return (size_t)snprintf(path + length, FV_PATH_SIZE - length, "%s", text) < FV_PATH_SIZE - length;
}

/* A name for a file that is on its way to another, which no other process or call is given. */
typedef struct fv_passing_name {
    char text[64];
} fv_passing_name;

fv_passing_name fv_next_passing_name(void);

#endif
