#include "folder.h"

#include <fcntl.h>

#define JOURNAL ".fovea-journal"

static inline uint64_t mix(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    return hash ^ hash >> 32;
}

/* In lanes, so that the products overlap. */
uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    uint64_t lanes[4] = {0}, words[4];
    size_t done = 0;
    for (; size - done >= sizeof words; done += sizeof words) {
        memcpy(words, (const char *)data + done, sizeof words);
#pragma GCC unroll 4
        for (size_t i = 0; i < FV_COUNT(lanes); i++) lanes[i] = mix(lanes[i], words[i]);
    }
    memset(words, 0, sizeof words);
    if (done < size) memcpy(words, (const char *)data + done, size - done);
    hash += size;
    for (size_t i = 0; i < FV_COUNT(lanes); i++) hash = mix(mix(hash, lanes[i]), words[i]);
    return hash;
}

static fv_status refuse_any(void *user, const char *name) {
    (void)user, (void)name;
    return FV_ERROR_INVALID;
}

bool is_empty_folder(const char *path) { return fv_list_folder(path, refuse_any, NULL) == FV_OK; }

static fv_status remove_tree(const char *path);

static fv_status remove_entry(void *folder, const char *name) {
    char *path = NULL;
    FV_TRY(io_print(&path, "%s/%s", (const char *)folder, name));
    const fv_status status = remove_tree(path);
    free(path);
    return status;
}

/* A link goes at the first attempt, and so is never followed. */
static fv_status remove_tree(const char *path) {
    if (fv_remove_path(path) == FV_OK) return FV_OK;
    if (errno != ENOTEMPTY && errno != EEXIST) return FV_ERROR_IO;
    FV_TRY(fv_list_folder(path, remove_entry, (void *)path));
    return fv_remove_path(path);
}

static fv_status remove_output(void *folder, const char *name) {
    return strcmp(name, JOURNAL) == 0 ? FV_OK : remove_entry(folder, name);
}

/* An absolute path, since the working directory may change, and through any link. */
static fv_status find_target(folder_draft *draft, const char *path) {
    char real[FV_PATH_SIZE], parent[FV_PATH_SIZE];
    if (fv_real_path(path, real) == FV_OK) return io_print(&draft->target, "%s", real);
    const fv_text name = io_name_of(path);
    const char *start = path + strlen(path);
    while (start > path && strncmp(start, name.text, strlen(name.text)) != 0) start--;
    snprintf(parent, sizeof parent, "%.*s.", (int)(start - path), path);
    if (fv_real_path(parent, real) != FV_OK) return fv_fail_io("write in", parent);
    return io_print(&draft->target, "%s/%s", real, name.text);
}

/* A folder of that name without a journal is the user's, unless it is empty. */
static fv_status open_journal(folder_draft *draft) {
    char path[FV_PATH_SIZE];
    snprintf(path, sizeof path, "%s/" JOURNAL, draft->path);
    FV_TRY(fv_make_folders(draft->path, false));
    FV_REQUIRE(fv_path_facts(path).kind == FV_PATH_FILE || is_empty_folder(draft->path),
               "%s is in the way, and no run left it", draft->path);
    FV_TRY(fv_open_descriptor(path, O_RDWR | O_CREAT, &draft->journal));
    draft->is_open = true;
    draft->is_kept = !fv_lock_file(draft->journal);
    FV_REQUIRE(!draft->is_kept, "another run is writing it");
    return FV_OK;
}

static bool recall(folder_draft *draft, void *record, size_t size) {
    if (fv_read_at(draft->journal, draft->path, record, size, draft->position) != FV_OK) return false;
    draft->position += size;
    return true;
}

static fv_status append(folder_draft *draft, const void *record, size_t size) {
    draft->position += size;
    return fv_write_at(draft->journal, draft->path, record, size, draft->position - size);
}

bool folder_draft_recall(folder_draft *draft, journal_entry *entry) { return recall(draft, entry, sizeof *entry); }
fv_status folder_draft_record(folder_draft *draft, const journal_entry *entry) {
    return append(draft, entry, sizeof *entry);
}

static const char *difference(const run_identity *before, const run_identity *now) {
    if (before->model != now->model) return "another model";
    if (before->inputs != now->inputs) return "another input";
    return before->options != now->options ? "other options" : NULL;
}

fv_status folder_draft_create(folder_draft *draft, const char *path, const run_identity *identity, bool restart) {
    static const run_identity nobody;
    run_identity before = nobody;
    draft->has_identity = identity;
    if (!identity) identity = &nobody;
    FV_TRY(find_target(draft, path));
    FV_TRY(io_print(&draft->path, "%s.partial", draft->target));
    FV_TRY(open_journal(draft));
    if (!restart && recall(draft, &before, sizeof before) && difference(&before, &nobody)) {
        const char *change = difference(&before, identity);
        draft->resumes = !change;
        draft->is_kept = change;
        FV_REQUIRE(!change, "a killed run with %s left %s, so this one cannot resume it: give --restart to discard it",
                   change, draft->path);
        return FV_OK;
    }
    draft->position = 0;
    FV_TRY(fv_resize_file(draft->journal, draft->path, 0));
    FV_TRY(fv_list_folder(draft->path, remove_output, draft->path));
    return append(draft, identity, sizeof *identity);
}

/* No system renames a folder over another, so the old one waits aside for a moment. */
static fv_status replace(const folder_draft *draft) {
    if (fv_path_facts(draft->target).kind == FV_PATH_ABSENT) return fv_rename_path(draft->path, draft->target);
    char aside[FV_PATH_SIZE];
    snprintf(aside, sizeof aside, "%s.replaced-%" PRId64, draft->target, fv_nanoseconds());
    FV_TRY(fv_rename_path(draft->target, aside));
    const fv_status status = fv_rename_path(draft->path, draft->target);
    if (status == FV_OK) return remove_tree(aside);
    (void)fv_rename_path(aside, draft->target);
    return status;
}

fv_status folder_draft_commit(folder_draft *draft) {
    FV_TRY(fv_sync_folder(draft->path));
    fv_close_descriptor(draft->journal);
    draft->journal = -1;
    FV_TRY(replace(draft));
    draft->is_open = false;
    return remove_entry(draft->target, JOURNAL);
}

void folder_draft_destroy(folder_draft *draft) {
    if (draft->is_open && draft->journal >= 0) fv_close_descriptor(draft->journal);
    if (draft->is_open && !draft->is_kept) (void)remove_tree(draft->path);
    free(draft->target);
    free(draft->path);
    *draft = (folder_draft){0};
}
