/* A draft has no name while it is written, so a killed process leaves nothing. Committing gives it a passing name in
 * the target's folder and renames that, since only rename() replaces a file in one step. */
#include <fovea/draft.h>

#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

struct fv_draft {
    int descriptor, folder;
    char *path;
    const char *name; /* the last part of `path` */
};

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

static int create_named(const fv_draft *draft, const char *name) {
    return openat(draft->folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int create_nameless(const fv_draft *draft) {
    int descriptor = openat(draft->folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    if (descriptor >= 0 || (errno != EOPNOTSUPP && errno != EISDIR)) return descriptor;
    const passing_name name = next_passing_name();
    descriptor = create_named(draft, name.text);
    if (descriptor >= 0) unlinkat(draft->folder, name.text, 0);
    return descriptor;
}

static fv_status open_draft(fv_draft *draft, const char *path) {
    struct stat existing;
    const bool exists = stat(path, &existing) == 0;
    if (!exists && errno != ENOENT) return fv_fail_io("write", path);
    if (exists && !S_ISREG(existing.st_mode))
        return fv_fail(FV_ERROR_IO, "cannot write '%s': it is not a regular file", path);

    /* Writing to a symbolic link replaces the file that it points to. */
    draft->path = exists ? realpath(path, NULL) : strdup(path);
    if (!draft->path) return errno == ENOMEM ? fv_out_of_memory() : fv_fail_io("write", path);
    const char *slash = strrchr(draft->path, '/');
    draft->name = slash ? slash + 1 : draft->path;
    FV_REQUIRE(*draft->name, "cannot write '%s': it names no file", path);

    char *folder = slash ? strndup(draft->path, (size_t)(draft->name - draft->path)) : strdup(".");
    if (!folder) return fv_out_of_memory();
    draft->folder = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    free(folder);
    if (draft->folder >= 0) draft->descriptor = create_nameless(draft);
    return draft->descriptor < 0 ? fv_fail_io("write", path) : FV_OK;
}

fv_status fv_draft_create(const char *path, fv_draft **draft) {
    *draft = malloc(sizeof **draft);
    if (!*draft) return fv_out_of_memory();
    **draft = (fv_draft){.descriptor = -1, .folder = -1};
    const fv_status status = open_draft(*draft, path);
    if (status != FV_OK) {
        fv_draft_destroy(*draft);
        *draft = NULL;
    }
    return status;
}

int fv_draft_descriptor(const fv_draft *draft) { return draft->descriptor; }

fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes) {
    errno = EFBIG;
    if (bytes == 0 || (bytes <= INT64_MAX && fallocate(draft->descriptor, 0, 0, (off_t)bytes) == 0)) return FV_OK;
    /* Where space cannot be claimed, the file still gets its length. */
    if (errno == EOPNOTSUPP && ftruncate(draft->descriptor, (off_t)bytes) == 0) return FV_OK;
    return fv_fail(FV_ERROR_IO, "cannot reserve %" PRIu64 " bytes for '%s': %s", bytes, draft->path, strerror(errno));
}

static bool link_as(const fv_draft *draft, const char *name) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", draft->descriptor);
    return linkat(AT_FDCWD, source, draft->folder, name, AT_SYMLINK_FOLLOW) == 0;
}

/* Only a file made with O_TMPFILE can be given a name again. */
static bool copy_as(const fv_draft *draft, const char *name) {
    const int target = create_named(draft, name);
    if (target < 0) return false;
    off_t offset = 0;
    ssize_t sent = 0;
    do sent = sendfile(target, draft->descriptor, &offset, (size_t)1 << 30);
    while (sent > 0 || (sent < 0 && errno == EINTR));
    return close(target) == 0 && sent == 0;
}

fv_status fv_draft_commit(fv_draft *draft) {
    const passing_name name = next_passing_name();
    if (link_as(draft, name.text) || copy_as(draft, name.text)) {
        struct stat existing;
        if (fstatat(draft->folder, draft->name, &existing, 0) == 0)
            fchmodat(draft->folder, name.text, existing.st_mode & ACCESSPERMS, 0);
        if (renameat(draft->folder, name.text, draft->folder, draft->name) == 0) return FV_OK;
    }
    const fv_status status = fv_fail_io("write", draft->path);
    unlinkat(draft->folder, name.text, 0);
    return status;
}

void fv_draft_destroy(fv_draft *draft) {
    if (!draft) return;
    if (draft->descriptor >= 0) close(draft->descriptor);
    if (draft->folder >= 0) close(draft->folder);
    free(draft->path);
    free(draft);
}
