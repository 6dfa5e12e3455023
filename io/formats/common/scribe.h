/* Writes buffers past the system's cache, on a thread that does little but wait for the disk. */
#ifndef FORMATS_SCRIBE_H
#define FORMATS_SCRIBE_H

#include <fovea/platform.h>

/* For one thread at a time. */
typedef struct scribe scribe;

typedef struct dictation {
    int descriptor;
    uint8_t *buffer; /* from scribe_take() */
    size_t size;
    uint64_t offset;
    bool closes; /* the descriptor afterwards, even if it fails */
} dictation;

/* It has as many buffers as fit in `most_bytes`, or one, and touches them only as the disk falls behind. The path is
 * for messages, and must last. */
fv_status scribe_create(size_t buffer_bytes, uint64_t most_bytes, const char *path, scribe **created);
/* Waits for a free buffer, which is the same until it is written. This and scribe_wait() fail as an earlier write did.
 */
fv_status scribe_take(scribe *self, uint8_t **buffer);
void scribe_write(scribe *self, dictation job);
/* Until all is written. These two take NULL. */
fv_status scribe_wait(scribe *self);
/* It waits too. */
void scribe_destroy(scribe *self);

#endif
