#include "platform/system.h"

#include <fcntl.h>

fv_status fv_open_descriptor(const char *path, int flags, int *descriptor) {
    *descriptor = fv_system_open(path, flags, true);
    return *descriptor >= 0 ? FV_OK : fv_fail_io("open", path);
}

fv_status fv_open_regular(const char *path, int *descriptor, uint64_t *size) {
    const int opened = fv_system_open(path, O_RDONLY, false);
    if (opened < 0) return fv_fail_io("open", path);
    const fv_facts facts = fv_descriptor_facts(opened);
    if (facts.kind != FV_PATH_FILE) {
        fv_close_descriptor(opened);
        return fv_fail(FV_ERROR_IO, "cannot read '%s': it is not a regular file", path);
    }
    *descriptor = opened;
    *size = facts.bytes;
    return FV_OK;
}

FILE *fv_open_stream(const char *path, const char *mode) {
    const int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    const int start = *mode == 'w' ? O_CREAT | O_TRUNC : *mode == 'a' ? O_CREAT | O_APPEND : 0;
    const int descriptor = fv_system_open(path, access | start, true);
    FILE *stream = descriptor < 0 ? NULL : fv_system_stream(descriptor, mode);
    if (descriptor >= 0 && !stream) fv_close_descriptor(descriptor);
    return stream;
}

fv_status fv_descriptor_path(int descriptor, char path[FV_PATH_SIZE]) {
    if (fv_system_path_of(descriptor, path)) return FV_OK;
    return fv_fail(FV_ERROR_IO, "cannot find the path of an open file: %s", strerror(errno));
}

fv_status fv_read_at(int descriptor, const char *path, void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        const int64_t count = fv_system_read(descriptor, (char *)data + done, bytes - done, offset + done);
        if (count == 0) return fv_fail(FV_ERROR_IO, "cannot read '%s': the file is truncated", path);
        if (count < 0 && errno != EINTR) return fv_fail_io("read", path);
        if (count > 0) done += (size_t)count;
    }
    return FV_OK;
}

fv_status fv_write_at(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset) {
    for (size_t done = 0; done < bytes;) {
        const int64_t count = fv_system_write(descriptor, (const char *)data + done, bytes - done, offset + done);
        if (count < 0 && errno != EINTR) return fv_fail_io("write", path);
        if (count > 0) done += (size_t)count;
    }
    return FV_OK;
}

fv_status fv_resize_file(int descriptor, const char *path, uint64_t bytes) {
    return fv_system_resize(descriptor, bytes) ? FV_OK : fv_fail_io("write", path);
}

fv_status fv_sync_file(int descriptor, const char *path) {
    return fv_system_sync(descriptor) ? FV_OK : fv_fail_io("write", path);
}

fv_status fv_map_file(int descriptor, const char *path, size_t bytes, const void **data) {
    *data = fv_system_map(descriptor, bytes);
    return *data ? FV_OK : fv_fail_io("read", path);
}
