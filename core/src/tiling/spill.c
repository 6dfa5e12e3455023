#include "tiling/spill.h"

#include "platform/file.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define NAME "fovea.spill"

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
    FV_TRY(fv_format(&path, "%s/" NAME, folder));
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
    char *data = job->dense + dense_offset * size;
    const uint64_t offset = job->spilled->offset + (uint64_t)(array_offset * size);
    return job->write ? fv_write_at(file, NAME, data, (size_t)(count * size), offset)
                      : fv_read_at(file, NAME, data, (size_t)(count * size), offset);
}

fv_status fv_spill_read(void *spilled, const fv_region *box, void *dense) {
    return fv_region_visit(&((fv_spilled *)spilled)->tensor->shape, box, transfer_run,
                           &(transfer){spilled, dense, false});
}

fv_status fv_spill_write(void *spilled, const fv_region *box, void *dense) {
    return fv_region_visit(&((fv_spilled *)spilled)->tensor->shape, box, transfer_run,
                           &(transfer){spilled, dense, true});
}
