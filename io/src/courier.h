/* Hands chunks to a format on a thread of its own, so that they are coded while the model runs. */
#ifndef IO_COURIER_H
#define IO_COURIER_H

#include "boxes.h"

typedef struct courier courier;
typedef fv_status delivery(void *user, int level, int64_t number, const block *whole);

/* At most `limit` bytes wait, or one chunk. FV_ERROR_UNSUPPORTED in a build without threads. */
fv_status courier_start(delivery *deliver, void *user, uint64_t limit, courier **started);
/* Copies a dense block. Both fail as an earlier delivery did. */
fv_status courier_send(courier *self, int level, int64_t number, const block *whole);
fv_status courier_wait(courier *self);
/* Drops what is waiting. Takes NULL. */
void courier_stop(courier *self);

#endif
