/* Has a format code or decode chunks on another thread, while the run goes on. That is one of the plan's, if it has
 * any: a further thread would displace one of those in the middle of a task, and the others would wait for it.
 *
 * A sweep comes to a whole row of chunks at once, but the plan's other threads are idle whenever the caller converts a
 * box. So chunks are coded at the pace at which boxes come. All calls are for the thread that runs the plan. */
#ifndef IO_COURIER_H
#define IO_COURIER_H

#include "boxes.h"

#include <fovea/plan.h>

typedef struct courier courier;
typedef fv_status delivery(void *user, int level, int64_t number, const block *whole);

/* At most `limit` chunks of the full level wait, or one, and the coarser ones that came with them. */
fv_status courier_create(fv_plan *plan, delivery *deliver, void *user, uint64_t limit, courier **created);
/* The block's data must last until it is delivered. This and courier_wait() fail as an earlier delivery did. */
fv_status courier_send(courier *self, int level, int64_t number, const block *whole);
/* Says that a box of so many elements has come. */
void courier_allow(courier *self, int64_t elements);
fv_status courier_wait(courier *self);
/* Drops what is waiting. Takes NULL. */
void courier_destroy(courier *self);

#endif
