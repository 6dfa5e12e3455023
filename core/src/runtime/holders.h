/* Where an executor's data lie: in areas, rings and stores. And copies between them. */
#ifndef FOVEA_HOLDERS_H
#define FOVEA_HOLDERS_H

#include "runtime/executor.h"

/* Dense memory that holds a box of a tensor. On the host, with no buffer, it is at that offset of the temporary files.
 */
typedef struct fv_holder {
    fv_device *home;
    fv_memory memory;
    fv_region box;
} fv_holder;

static inline fv_engine *fv_engine_of(const fv_executor *ex) { return ex->sweep->pipeline->engine; }
static inline bool fv_is_addressable(const fv_store *store) { return store->device || store->binding.data; }

fv_memory fv_moved_by(const fv_device *home, fv_memory memory, int64_t bytes);
uint64_t fv_area_offset(const fv_executor *ex, const fv_area *area, int set);
fv_memory fv_area_memory(const fv_executor *ex, const fv_area *area, int set);

/* In this tick. For the second, `held` ends where the line's band does, and may start with carried rows. */
fv_holder fv_holder_in(const fv_executor *ex, const fv_area *area, const fv_region *box);
fv_holder fv_band_holder(const fv_executor *ex, const fv_line *line, const fv_region *held);
/* Of a store that is addressable or spilled. */
fv_holder fv_store_holder(const fv_executor *ex, const fv_store *store);
/* For a box that has no gaps there. */
fv_memory fv_view_of(const fv_holder *whole, const fv_tensor *tensor, const fv_region *box);

/* On the host these take effect by the mover's next flush. The first copies what the two have in common with `box`. */
fv_status fv_copy_box(fv_executor *ex, const fv_tensor *tensor, const fv_holder *from, const fv_holder *to,
                      const fv_region *box);
fv_status fv_read_ring(fv_executor *ex, const fv_line *line, const fv_holder *to);
/* Puts into the ring what is still needed of the band. */
fv_status fv_carry_rows(fv_executor *ex, fv_line *line);

#endif
