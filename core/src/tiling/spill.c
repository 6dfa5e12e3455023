#include "tiling/spill.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

fv_status fv_spill_check(const char *folder, uint64_t bytes) {
    struct statvfs disk;
    if (statvfs(folder, &disk) || access(folder, W_OK))
        return fv_fail(FV_ERROR_IO, "cannot use '%s' for temporary files: %s", folder, strerror(errno));
    const uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (bytes <= room) return FV_OK;
    return fv_fail(FV_ERROR_IO, "temporary files need %" PRIu64 " bytes, and '%s' has space for %" PRIu64, bytes,
                   folder, room);
}

fv_status fv_spill_open(const char *folder, uint64_t bytes, fv_draft **file) {
    char *path = NULL;
    FV_TRY(fv_format(&path, "%s/fovea.spill", folder));
    const fv_status status = fv_draft_create(path, file);
    free(path);
    return status ? status : fv_draft_reserve(*file, bytes);
}

typedef struct transfer {
    const fv_spilled *spilled;
    char *dense;
    bool write;
} transfer;

static fv_status transfer_run(void *user, int64_t array_offset, int64_t dense_offset, int64_t count) {
    const transfer *job = user;
    const int64_t size = (int64_t)fv_dtype_size(job->spilled->tensor->dtype);
    const int file = fv_draft_descriptor(*job->spilled->file);
    for (int64_t done = 0; done < count * size;) {
        char *data = job->dense + dense_offset * size + done;
        const off_t offset = (off_t)job->spilled->offset + array_offset * size + done;
        const size_t rest = (size_t)(count * size - done);
        const ssize_t moved = job->write ? pwrite(file, data, rest, offset) : pread(file, data, rest, offset);
        if (moved <= 0)
            return fv_fail(FV_ERROR_IO, "cannot %s the temporary file: %s", job->write ? "write" : "read",
                           moved ? strerror(errno) : "it ends early");
        done += moved;
    }
    return FV_OK;
}

fv_status fv_spill_read(void *spilled, const fv_region *box, void *dense) {
    return fv_region_visit(&((fv_spilled *)spilled)->tensor->shape, box, transfer_run,
                           &(transfer){spilled, dense, false});
}

fv_status fv_spill_write(void *spilled, const fv_region *box, void *dense) {
    return fv_region_visit(&((fv_spilled *)spilled)->tensor->shape, box, transfer_run,
                           &(transfer){spilled, dense, true});
}
