/* Writes a file from its start: a small one as it comes, and a large one in long stretches, through a scribe. */
#ifndef FORMATS_APPENDER_H
#define FORMATS_APPENDER_H

#include "scribe.h"

/* Start from zeros, and set the first four. */
typedef struct appender {
    int descriptor;
    const char *path;      /* for messages */
    uint64_t behind_bytes; /* as in fv_write_request; with 0 the file stays in the system's cache */
    uint64_t size;         /* with what is held back */

    scribe *scribe;
    uint8_t *stretch;
    size_t held;
} appender;

/* These two also fail as an earlier write did. */
fv_status appender_add(appender *self, const void *bytes, size_t count);
/* Returns once the file has all that was added. Only then may others use the descriptor. */
fv_status appender_flush(appender *self);
/* Drops what is held back. */
void appender_free(appender *self);

#endif
