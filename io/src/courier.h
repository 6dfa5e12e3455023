/* Hands chunks to a format on a thread of its own, so that they are coded while the run goes on.
 *
 * A sweep completes a whole row of chunks at once. Coding them at once would take a processor from the model, and leave
 * it idle whenever the caller converts a box. So they are coded at the pace at which boxes come. */
#ifndef IO_COURIER_H
#define IO_COURIER_H

#include "boxes.h"
#include "shelf.h"

typedef struct courier courier;
typedef fv_status delivery(void *user, int level, int64_t number, const block *whole);

/* At most `limit` bytes wait, or one chunk. FV_ERROR_UNSUPPORTED in a build without threads. */
fv_status courier_start(delivery *deliver, void *user, shelf *spare, uint64_t limit, courier **started);
/* Takes over a dense block's data, which then goes to the shelf. Both fail as an earlier delivery did. */
fv_status courier_send(courier *self, int level, int64_t number, const block *whole);
/* Says that a box of so many elements has come. */
void courier_allow(courier *self, int64_t elements);
fv_status courier_wait(courier *self);
/* Drops what is waiting. Takes NULL. */
void courier_stop(courier *self);

#endif
