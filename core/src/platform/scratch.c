#include "platform/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

static fv_status refuse_folder(const char *folder, int error) {
    return fv_fail(FV_ERROR_IO, "cannot use '%s' for temporary files: %s", folder, strerror(error));
}

fv_status fv_check_room(const char *folder, uint64_t bytes) {
    struct statvfs disk;
    if (statvfs(folder, &disk) || access(folder, W_OK)) return refuse_folder(folder, errno);
    const uint64_t room = (uint64_t)disk.f_bavail * disk.f_frsize;
    if (bytes <= room) return FV_OK;
    return fv_fail(FV_ERROR_IO, "temporary files need %" PRIu64 " bytes, and '%s' has space for %" PRIu64, bytes,
                   folder, room);
}

fv_status fv_scratch_reserve(fv_scratch_file *file, const char *folder, uint64_t bytes) {
    char path[PATH_MAX];
    if (!bytes || (bytes <= file->bytes && file->owner == getpid())) return FV_OK;
    fv_scratch_close(file);
    (void)snprintf(path, sizeof path, "%s/.fovea-XXXXXX", folder);
    const int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor < 0) return refuse_folder(folder, errno);
    *file = (fv_scratch_file){descriptor, bytes, getpid()};
    const int error = unlink(path) ? errno : posix_fallocate(descriptor, 0, (off_t)bytes);
    if (error) fv_scratch_close(file);
    return error ? refuse_folder(folder, error) : FV_OK;
}

void fv_scratch_close(fv_scratch_file *file) {
    if (file->bytes) close(file->descriptor);
    *file = (fv_scratch_file){0};
}
