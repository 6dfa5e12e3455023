#include "platform/path.h"

#include "platform/posix/kernel.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

_Static_assert(PATH_MAX <= FV_PATH_SIZE, "realpath() fills the buffer");

const char fv_system_separators[] = "/";

bool fv_path_is_absolute(const char *path) { return *path == '/'; }
bool fv_system_real_path(const char *path, char real[FV_PATH_SIZE]) { return realpath(path, real); }
bool fv_system_make_folder(const char *path, bool is_private) { return mkdir(path, is_private ? 0700 : 0777) == 0; }
bool fv_system_rename(const char *from, const char *to) { return rename(from, to) == 0; }
bool fv_system_remove(const char *path) { return remove(path) == 0; }

bool fv_system_list(const char *folder, bool (*visit)(void *user, const char *name), void *user) {
    DIR *listing = opendir(folder);
    if (!listing) return false;
    const struct dirent *entry = NULL;
    do errno = 0;
    while ((entry = readdir(listing)) && visit(user, entry->d_name));
    const int reason = errno;
    closedir(listing);
    errno = reason;
    return !reason;
}

bool fv_system_sync_tree(const char *folder) {
    const int descriptor = fv_system_open(folder, O_RDONLY | O_DIRECTORY, true);
    if (descriptor < 0) return false;
    const bool done = fv_kernel_sync_volume(descriptor);
    fv_close_descriptor(descriptor);
    return done;
}

bool fv_system_free_space(const char *folder, uint64_t *bytes) {
    struct statvfs disk;
    if (statvfs(folder, &disk) || access(folder, W_OK)) return false;
    *bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return true;
}

bool fv_cache_folder(char path[FV_PATH_SIZE]) {
    const char *given = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME");
    if (given && *given == '/') return fv_put_path(path, 0, given);
    return home && *home == '/' && snprintf(path, FV_PATH_SIZE, "%s/%s", home, fv_kernel_cache_folder) < FV_PATH_SIZE;
}

/* Not /tmp, which is often memory. */
const char *fv_temporary_folder(void) {
    const char *given = secure_getenv("TMPDIR");
    return given && *given ? given : "/var/tmp";
}
