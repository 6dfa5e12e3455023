/* Whole reads and writes at an offset. `path` is for messages. */
#ifndef FOVEA_PLATFORM_FILE_H
#define FOVEA_PLATFORM_FILE_H

#include <fovea/draft.h>

/* Of the part of a path before its last name, with the final slash. */
static inline size_t fv_folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* Refuses anything but a regular file, without waiting on a pipe. */
fv_status fv_open_regular(const char *path, int *descriptor, uint64_t *size);
fv_status fv_read_at(int descriptor, const char *path, void *data, size_t bytes, uint64_t offset);
fv_status fv_write_at(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset);

#endif
