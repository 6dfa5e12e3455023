#include "program/spill.h"

#include <fovea/geometry.h>
#include <fovea/platform.h>

fv_status fv_spill_reserve(fv_spill *spill, const char *folder, uint64_t bytes, int threads) {
    if (!bytes) return FV_OK;
    if (bytes < spill->bytes) bytes = spill->bytes;
    const int64_t stripes = fv_ceil_div((int64_t)bytes, FV_STRIPE_BYTES);
    /* An odd number, since the parts that threads take are often a power of two apart. */
    const int64_t count = fv_min(fv_min(2 * (int64_t)threads - 1, FV_MOST_SPILL_FILES), stripes);
    const uint64_t each = (uint64_t)fv_ceil_div(stripes, count) * FV_STRIPE_BYTES;
    fv_status status = FV_OK;
    for (int64_t i = 0; !status && i < count; i++) status = fv_scratch_reserve(&spill->files[i], folder, each);
    spill->count = (uint64_t)count;
    spill->bytes = bytes;
    if (status) fv_spill_close(spill);
    return status;
}

void fv_spill_close(fv_spill *spill) {
    for (uint64_t i = 0; i < spill->count; i++) fv_scratch_close(&spill->files[i]);
    spill->count = spill->bytes = 0;
}

fv_status fv_spill_transfer(const fv_spill *spill, bool write, void *data, uint64_t bytes, uint64_t offset) {
    static const char name[] = "a temporary file";
    for (uint64_t done = 0, size = 0; done < bytes; done += size) {
        const uint64_t stripe = (offset + done) / FV_STRIPE_BYTES, within = (offset + done) % FV_STRIPE_BYTES;
        const uint64_t at = stripe / spill->count * FV_STRIPE_BYTES + within;
        const int file = spill->files[stripe % spill->count].descriptor;
        char *part = (char *)data + done;
        size = (uint64_t)fv_min((int64_t)(bytes - done), (int64_t)(FV_STRIPE_BYTES - within));
        FV_TRY(write ? fv_write_at(file, name, part, size, at) : fv_read_at(file, name, part, size, at));
    }
    return FV_OK;
}
