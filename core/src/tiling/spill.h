/* Kept tensors that live in a temporary file. */
#ifndef FOVEA_SPILL_H
#define FOVEA_SPILL_H

#include "plan/binding.h"
#include <fovea/draft.h>

/* Refuses a folder that is missing or has too little space. */
fv_status fv_spill_check(const char *folder, uint64_t bytes);
/* The file has no name, so it cannot outlive the process. The caller destroys it, also on failure. */
fv_status fv_spill_open(const char *folder, uint64_t bytes, fv_draft **file);

typedef struct fv_spilled {
    const fv_tensor *tensor;
    fv_draft *const *file;
    uint64_t offset;
} fv_spilled;

/* Both are an fv_stream_fn on an fv_spilled. */
fv_status fv_spill_read(void *spilled, const fv_region *box, void *dense);
fv_status fv_spill_write(void *spilled, const fv_region *box, void *dense);

#endif
