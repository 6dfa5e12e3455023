/* A draft is a fleeting file, so a killed process leaves nothing. Committing gives it a passing name in the target's
 * folder and renames that, since only a rename replaces a file in one step. */
#include "platform/draft.h"

#include "platform/path.h"
#include "platform/system.h"

#include <inttypes.h>
#include <stdlib.h>

enum { COPY_BYTES = 1 << 20 };

/* Where a file goes. */
typedef struct place {
    fv_folder *folder;
    bool filled;
    char path[FV_PATH_SIZE];
} place;

struct fv_draft {
    int descriptor;
    place target;
};

/* ---- Places ---- */

static const char *name_of(const place *at) { return at->path + fv_folder_length(at->path); }

static bool open_folder(place *at) {
    char folder[FV_PATH_SIZE + 1];
    snprintf(folder, sizeof folder, "%.*s.", (int)fv_folder_length(at->path), at->path);
    at->folder = fv_folder_open(folder);
    return at->folder;
}

static fv_status fail_to_write(const char *path) {
    return errno == ENOMEM ? fv_out_of_memory() : fv_fail_io("write", path);
}

static fv_status open_place(const char *path, place *at) {
    const fv_path_kind kind = fv_path_facts(path).kind;
    if (kind == FV_PATH_ABSENT && errno != ENOENT) return fail_to_write(path);
    if (kind != FV_PATH_ABSENT && kind != FV_PATH_FILE)
        return fv_fail(FV_ERROR_IO, "cannot write '%s': it is not a regular file", path);
    if (!fv_put_path(at->path, 0, path) || !fv_system_follow_links(at->path)) return fail_to_write(path);
    FV_REQUIRE(*name_of(at), "cannot write '%s': it names no file", path);
    return open_folder(at) ? FV_OK : fail_to_write(path);
}

/* Renames the passing name if that was `made`, and leaves it behind in no case. */
static fv_status settle(place *at, const char *name, bool made) {
    at->filled = made && fv_folder_rename(at->folder, name, name_of(at));
    if (at->filled && fv_folder_sync(at->folder)) return FV_OK;
    const fv_status status = fail_to_write(at->path);
    fv_folder_remove(at->folder, name);
    return status;
}

/* ---- Drafts ---- */

fv_status fv_draft_create(const char *path, fv_draft **draft) {
    *draft = malloc(sizeof **draft);
    if (!*draft) return fv_out_of_memory();
    **draft = (fv_draft){.descriptor = -1};
    place *at = &(*draft)->target;
    fv_status status = open_place(path, at);
    if (!status) (*draft)->descriptor = fv_folder_create_fleeting(at->folder, fv_next_passing_name().text, false);
    if ((*draft)->descriptor >= 0) return FV_OK;
    if (!status) status = fail_to_write(path);
    fv_draft_destroy(*draft);
    *draft = NULL;
    return status;
}

int fv_draft_descriptor(const fv_draft *draft) { return draft->descriptor; }
const char *fv_draft_path(const fv_draft *draft) { return draft->target.path; }
bool fv_draft_is_placed(const fv_draft *draft) { return draft->target.filled; }
void fv_draft_imitate(const fv_draft *draft, const char *path) { fv_system_imitate(draft->descriptor, path); }

fv_status fv_draft_reserve(fv_draft *draft, uint64_t bytes) {
    errno = EFBIG;
    if (bytes == 0 || (bytes <= INT64_MAX && fv_system_reserve(draft->descriptor, bytes))) return FV_OK;
    return fv_fail(FV_ERROR_IO, "cannot reserve %" PRIu64 " bytes for '%s': %s", bytes, draft->target.path,
                   strerror(errno));
}

static bool copy_content(int from, int to, const char *path) {
    char *piece = malloc(COPY_BYTES);
    int64_t count = -1;
    for (uint64_t offset = 0; piece; offset += (uint64_t)count) {
        count = fv_system_read(from, piece, COPY_BYTES, offset);
        if (count <= 0 || fv_write_at(to, path, piece, (size_t)count, offset)) break;
    }
    free(piece);
    return count == 0;
}

/* For a file system that cannot adopt the draft, or is not the draft's own. */
static bool copy_as(int descriptor, const place *at, const char *name) {
    const int copy = fv_folder_create(at->folder, name);
    if (copy < 0) return false;
    fv_folder_imitate(at->folder, NULL, descriptor, copy);
    const bool whole = copy_content(descriptor, copy, at->path) && fv_system_sync(copy);
    fv_close_descriptor(copy);
    return whole;
}

static fv_status commit(int descriptor, place *at) {
    fv_folder_imitate(at->folder, name_of(at), -1, descriptor);
    const fv_passing_name name = fv_next_passing_name();
    return settle(at, name.text,
                  fv_system_sync(descriptor) &&
                      (fv_folder_adopt(at->folder, name.text, descriptor) || copy_as(descriptor, at, name.text)));
}

fv_status fv_draft_commit(fv_draft *draft) { return commit(draft->descriptor, &draft->target); }

fv_status fv_draft_commit_as(const fv_draft *draft, const char *path) {
    place at;
    FV_TRY(open_place(path, &at));
    const fv_status status = commit(draft->descriptor, &at);
    fv_folder_close(at.folder);
    return status;
}

void fv_draft_destroy(fv_draft *draft) {
    if (!draft) return;
    if (draft->descriptor >= 0) fv_close_descriptor(draft->descriptor);
    fv_folder_close(draft->target.folder);
    free(draft);
}

fv_status fv_commit_link(const char *path, const char *target) {
    char now[FV_PATH_SIZE], wanted[FV_PATH_SIZE];
    FV_TRY(fv_real_path(target, wanted));
    if (fv_system_real_path(path, now) && !strcmp(now, wanted)) return FV_OK;
    place at;
    if (!fv_put_path(at.path, 0, path) || !open_folder(&at)) return fail_to_write(path);
    const fv_passing_name name = fv_next_passing_name();
    const fv_status status = settle(&at, name.text, fv_folder_link(at.folder, name.text, wanted));
    fv_folder_close(at.folder);
    return status;
}
