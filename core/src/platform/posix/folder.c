#include "platform/path.h"
#include "platform/posix/kernel.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

struct fv_folder {
    int descriptor;
};

bool fv_system_follow_links(char path[FV_PATH_SIZE]) {
    for (int i = 0; i < MOST_LINKS; i++) {
        char target[FV_PATH_SIZE] = "";
        if (readlink(path, target, sizeof target - 1) < 0) return true;
        if (!fv_put_path(path, *target == '/' ? 0 : fv_folder_length(path), target)) return false;
    }
    errno = ELOOP;
    return false;
}

fv_folder *fv_folder_open(const char *path) {
    const int descriptor = open(path, fv_kernel_folder_access | O_DIRECTORY | O_CLOEXEC);
    fv_folder *folder = descriptor < 0 ? NULL : malloc(sizeof *folder);
    if (folder)
        folder->descriptor = descriptor;
    else if (descriptor >= 0)
        fv_close_descriptor(descriptor);
    return folder;
}

void fv_folder_close(fv_folder *folder) {
    if (folder) close(folder->descriptor);
    free(folder);
}

static int create(const fv_folder *folder, const char *name, unsigned mode) {
    return openat(folder->descriptor, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode);
}

int fv_folder_create(const fv_folder *folder, const char *name) { return create(folder, name, 0666); }

int fv_folder_create_fleeting(const fv_folder *folder, const char *name, bool is_private) {
    const unsigned mode = is_private ? 0600 : 0666;
    int descriptor = fv_kernel_create_nameless(folder->descriptor, mode);
    if (descriptor >= 0 || errno != EOPNOTSUPP) return descriptor;
    descriptor = create(folder, name, mode);
    if (descriptor >= 0) fv_folder_remove(folder, name);
    return descriptor;
}

bool fv_folder_adopt(const fv_folder *folder, const char *name, int descriptor) {
    return fv_kernel_adopt(folder->descriptor, name, descriptor);
}

bool fv_folder_link(const fv_folder *folder, const char *name, const char *target) {
    return symlinkat(target, folder->descriptor, name) == 0;
}

bool fv_folder_rename(const fv_folder *folder, const char *from, const char *to) {
    return renameat(folder->descriptor, from, folder->descriptor, to) == 0;
}

void fv_folder_remove(const fv_folder *folder, const char *name) { unlinkat(folder->descriptor, name, 0); }

/* A folder that may be written but not read cannot be opened to sync it alone. */
bool fv_folder_sync(const fv_folder *folder) {
    const int readable = openat(folder->descriptor, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (readable < 0 && errno == EACCES) {
        sync();
        return true;
    }
    if (readable < 0) return false;
    const bool done = fv_system_sync(readable);
    return close(readable) == 0 && done;
}

/* Only a privileged process may give a file away, but a member of a group may give it that group. Returns whether the
 * group was kept. */
static bool imitate(int descriptor, const struct stat *model) {
    fchmod(descriptor, model->st_mode & (S_IRWXU | S_IRWXG | S_IRWXO));
    return fchown(descriptor, model->st_uid, model->st_gid) == 0 || fchown(descriptor, (uid_t)-1, model->st_gid) == 0;
}

void fv_system_imitate(int descriptor, const char *model) {
    struct stat info;
    if (stat(model, &info) == 0) imitate(descriptor, &info);
}

void fv_folder_imitate(const fv_folder *folder, const char *name, int model, int descriptor) {
    struct stat info;
    if ((name ? fstatat(folder->descriptor, name, &info, 0) : fstat(model, &info)) == 0) imitate(descriptor, &info);
}
