/* Temporary storage for the tensors that schedules keep on disk. A file takes one write at a time, so the bytes are
 * dealt out in stripes among several, and threads seldom wait for each other. */
#ifndef FOVEA_SPILL_H
#define FOVEA_SPILL_H

#include "platform/scratch.h"

enum { FV_STRIPE_BYTES = 64 << 10, FV_MOST_SPILL_FILES = 31 };

/* It starts zeroed. */
typedef struct fv_spill {
    fv_scratch_file files[FV_MOST_SPILL_FILES];
    uint64_t count, bytes;
} fv_spill;

/* Claims that much space, for so many threads. The contents may be lost. */
fv_status fv_spill_reserve(fv_spill *spill, const char *folder, uint64_t bytes, int threads);
void fv_spill_close(fv_spill *spill);
/* Thread-safe. */
fv_status fv_spill_transfer(const fv_spill *spill, bool write, void *data, uint64_t bytes, uint64_t offset);

#endif
