/* A draft has no name while it is written, so a killed process leaves nothing. Committing gives it a passing name in
 * the target's folder and renames that, since only rename() replaces a file in one step. */
#include "platform/draft.h"

#include "platform/file.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MOST_LINKS = 40 };

/* Where a file goes. The folder is held open, since the working directory may change. */
typedef struct place {
    int folder;
    bool filled;
    char path[PATH_MAX];
} place;

struct fv_draft {
    int descriptor;
    place target;
};

/* ---- Places ---- */

static const char *name_of(const place *at) { return at->path + fv_folder_length(at->path); }

static bool append_at(char path[PATH_MAX], size_t length, const char *text) {
    errno = ENAMETOOLONG;
    return (size_t)snprintf(path + length, PATH_MAX - length, "%s", text) < PATH_MAX - length;
}

/* Unlike realpath(), this follows a link to a file that is yet to be made. */
static bool follow_links(char path[PATH_MAX]) {
    for (int i = 0; i < MOST_LINKS; i++) {
        char target[PATH_MAX] = "";
        if (readlink(path, target, sizeof target - 1) < 0) return true;
        if (!append_at(path, *target == '/' ? 0 : fv_folder_length(path), target)) return false;
    }
    errno = ELOOP;
    return false;
}

static bool open_folder(place *at) {
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", (int)fv_folder_length(at->path), at->path);
    at->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return at->folder >= 0;
}

static fv_status open_place(const char *path, place *at) {
    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    if (!exists && errno != ENOENT) return fv_fail_io("write", path);
    if (exists && !S_ISREG(existing.st_mode))
        return fv_fail(FV_ERROR_IO, "cannot write '%s': it is not a regular file", path);
    if (!append_at(at->path, 0, path) || !follow_links(at->path)) return fv_fail_io("write", path);
    FV_REQUIRE(*name_of(at), "cannot write '%s': it names no file", path);
    return open_folder(at) ? FV_OK : fv_fail_io("write", path);
}

typedef struct passing_name {
    char text[64];
} passing_name;

static passing_name next_passing_name(void) {
    static atomic_uint counter;
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    passing_name name;
    snprintf(name.text, sizeof name.text, ".fovea-%d-%u-%ld", (int)getpid(), counter++, (long)now.tv_nsec);
    return name;
}

/* EINVAL is from a file system that has nothing to sync. */
static bool synced(int descriptor) { return fsync(descriptor) == 0 || errno == EINVAL; }

/* A folder that may be written but not read cannot be opened to sync it alone. */
static bool sync_folder(const place *at) {
    const int folder = openat(at->folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 && errno == EACCES) {
        sync();
        return true;
    }
    if (folder < 0) return false;
    const bool done = synced(folder);
    return close(folder) == 0 && done;
}

/* Renames the passing name if that was `made`, and leaves it behind in no case. */
static fv_status settle(place *at, const passing_name *name, bool made) {
    at->filled = made && renameat(at->folder, name->text, at->folder, name_of(at)) == 0;
    if (at->filled && sync_folder(at)) return FV_OK;
    const fv_status status = fv_fail_io("write", at->path);
    unlinkat(at->folder, name->text, 0);
    return status;
}

/* ---- Drafts ---- */

static int create_named(const place *at, const passing_name *name) {
    return openat(at->folder, name->text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int create_nameless(const place *at) {
    int descriptor = openat(at->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) return descriptor;
    const passing_name name = next_passing_name();
    descriptor = create_named(at, &name);
    if (descriptor >= 0) unlinkat(at->folder, name.text, 0);
    return descriptor;
}

fv_status fv_draft_create(const char *path, fv_draft **draft) {
    *draft = malloc(sizeof **draft);
    if (!*draft) return fv_out_of_memory();
    **draft = (fv_draft){.descriptor = -1, .target.folder = -1};
    fv_status status = open_place(path, &(*draft)->target);
    if (!status) (*draft)->descriptor = create_nameless(&(*draft)->target);
    if ((*draft)->descriptor >= 0) return FV_OK;
    if (!status) status = fv_fail_io("write", path);
    fv_draft_destroy(*draft);
    *draft = NULL;
    return status;
}

int fv_draft_descriptor(const fv_draft *draft) { return draft->descriptor; }
const char *fv_draft_path(const fv_draft *draft) { return draft->target.path; }
bool fv_draft_is_placed(const fv_draft *draft) { return draft->target.filled; }

fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes) {
    errno = EFBIG;
    if (bytes == 0 || (bytes <= INT64_MAX && fallocate(draft->descriptor, 0, 0, (off_t)bytes) == 0)) return FV_OK;
    /* Where space cannot be claimed, the file still gets its length. */
    if (errno == EOPNOTSUPP && ftruncate(draft->descriptor, (off_t)bytes) == 0) return FV_OK;
    return fv_fail(FV_ERROR_IO, "cannot reserve %" PRIu64 " bytes for '%s': %s", bytes, draft->target.path,
                   strerror(errno));
}

/* Only a privileged process may give a file away, but a member of a group may give it that group. Returns whether the
 * group was kept. */
static bool imitate(int descriptor, const struct stat *model) {
    fchmod(descriptor, model->st_mode & ACCESSPERMS);
    return fchown(descriptor, model->st_uid, model->st_gid) == 0 || fchown(descriptor, (uid_t)-1, model->st_gid) == 0;
}

void fv_draft_imitate(const fv_draft *draft, const char *path) {
    struct stat model;
    if (stat(path, &model) == 0) imitate(draft->descriptor, &model);
}

static bool link_as(int descriptor, const place *at, const passing_name *name) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", descriptor);
    return linkat(AT_FDCWD, source, at->folder, name->text, AT_SYMLINK_FOLLOW) == 0;
}

/* Only a file made with O_TMPFILE can be given a name again, and only on its own file system. */
static bool copy_as(int descriptor, const place *at, const passing_name *name) {
    struct stat original;
    const int copy = fstat(descriptor, &original) == 0 ? create_named(at, name) : -1;
    if (copy < 0) return false;
    imitate(copy, &original);
    off_t offset = 0;
    ssize_t sent = 0;
    do sent = sendfile(copy, descriptor, &offset, (size_t)1 << 30);
    while (sent > 0 || (sent < 0 && errno == EINTR));
    const bool whole = sent == 0 && synced(copy);
    return close(copy) == 0 && whole;
}

static fv_status commit(int descriptor, place *at) {
    struct stat existing;
    if (fstatat(at->folder, name_of(at), &existing, 0) == 0) imitate(descriptor, &existing);
    const passing_name name = next_passing_name();
    return settle(at, &name, synced(descriptor) && (link_as(descriptor, at, &name) || copy_as(descriptor, at, &name)));
}

fv_status fv_draft_commit(fv_draft *draft) { return commit(draft->descriptor, &draft->target); }

fv_status fv_draft_commit_as(const fv_draft *draft, const char *path) {
    place at;
    FV_TRY(open_place(path, &at));
    const fv_status status = commit(draft->descriptor, &at);
    close(at.folder);
    return status;
}

void fv_draft_destroy(fv_draft *draft) {
    if (!draft) return;
    if (draft->descriptor >= 0) close(draft->descriptor);
    if (draft->target.folder >= 0) close(draft->target.folder);
    free(draft);
}

fv_status fv_commit_link(const char *path, const char *target) {
    char now[PATH_MAX], wanted[PATH_MAX];
    if (!realpath(target, wanted)) return fv_fail_io("find", target);
    if (realpath(path, now) && !strcmp(now, wanted)) return FV_OK;
    place at;
    if (!append_at(at.path, 0, path) || !open_folder(&at)) return fv_fail_io("write", path);
    const passing_name name = next_passing_name();
    const fv_status status = settle(&at, &name, symlinkat(wanted, at.folder, name.text) == 0);
    close(at.folder);
    return status;
}
