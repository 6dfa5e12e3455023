/* Which of a source's chunks are kept. Those that a sweep will reach next are decoded on another thread while the run
 * goes on, and are pending until then. */
#ifndef IO_CACHE_H
#define IO_CACHE_H

#include "courier.h"
#include "store.h"

static inline bool is_spent(const chunk *item) { return item->moved >= box_count(&item->box); }
/* With any content, and in place of the oldest if need be. */
fv_status cache_add(fv_source *source, int64_t number, chunk **item);

/* Starts from zeros, and then does nothing. */
typedef struct lookout {
    courier *courier;
    fv_region last; /* box that was read */
    bool is_busy;   /* chunks are pending, and the format's file belongs to the other thread */
    char *notices;  /* that the format gave meanwhile */
} lookout;

/* For a source that the plan will read to its end. */
fv_status ahead_start(fv_source *source, fv_plan *plan);
/* Says that a box has been read. */
fv_status ahead_follow(fv_source *source, const fv_region *box);
/* Waits until none is pending. After a failure, the source stays broken. */
fv_status ahead_settle(fv_source *source);
void ahead_stop(fv_source *source);

#endif
