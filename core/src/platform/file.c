#include "platform/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

fv_status fv_open_regular(const char *path, int *descriptor, uint64_t *size) {
    const int opened = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (opened < 0) return fv_fail_io("open", path);
    struct stat info;
    if (fstat(opened, &info) != 0 || !S_ISREG(info.st_mode)) {
        close(opened);
        return fv_fail(FV_ERROR_IO, "cannot read '%s': it is not a regular file", path);
    }
    *descriptor = opened;
    *size = (uint64_t)info.st_size;
    return FV_OK;
}

fv_status fv_read_at(int descriptor, const char *path, void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pread(descriptor, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (count == 0) return fv_fail(FV_ERROR_IO, "cannot read '%s': the file is truncated", path);
        if (count < 0 && errno != EINTR) return fv_fail_io("read", path);
        if (count > 0) done += (size_t)count;
    }
    return FV_OK;
}

fv_status fv_write_at(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        const ssize_t count = pwrite(descriptor, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR) return fv_fail_io("write", path);
        if (count > 0) done += (size_t)count;
    }
    return FV_OK;
}
