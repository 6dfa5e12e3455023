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

fv_status fv_open_scratch_file(const char *folder, uint64_t bytes, int *descriptor) {
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/.fovea-XXXXXX", folder);
    *descriptor = mkostemp(path, O_CLOEXEC);
    if (*descriptor < 0 || unlink(path)) return refuse_folder(folder, errno);
    const int error = posix_fallocate(*descriptor, 0, (off_t)bytes);
    return error ? refuse_folder(folder, error) : FV_OK;
}
