#include "platform/path.h"

#include "base/memory.h"
#include "platform/system.h"

#include <stdatomic.h>

size_t fv_folder_length(const char *path) {
    size_t length = strlen(path);
    while (length && !strchr(fv_system_separators, path[length - 1])) length--;
    return length;
}

fv_passing_name fv_next_passing_name(void) {
    static atomic_uint counter;
    fv_passing_name name;
    snprintf(name.text, sizeof name.text, ".fovea-%u-%u-%u", (unsigned)fv_system_process_number(), counter++,
             (unsigned)fv_nanoseconds());
    return name;
}

fv_status fv_real_path(const char *path, char real[FV_PATH_SIZE]) {
    return fv_system_real_path(path, real) ? FV_OK : fv_fail_io("find", path);
}

typedef VECTOR(char *) name_list;

static bool keep_name(void *user, const char *name) {
    if (!strcmp(name, ".") || !strcmp(name, "..")) return true;
    char *copy = strdup(name);
    if (copy && !vector_push((name_list *)user, copy)) return true;
    free(copy);
    errno = ENOMEM;
    return false;
}

static int compare_names(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

fv_status fv_list_folder(const char *folder, fv_status (*visit)(void *user, const char *name), void *user) {
    name_list names = {0};
    fv_status status = FV_OK;
    if (!fv_system_list(folder, keep_name, &names))
        status = errno == ENOMEM ? fv_out_of_memory() : fv_fail_io("read", folder);
    if (names.count) qsort(names.items, names.count, sizeof *names.items, compare_names);
    VECTOR_EACH (name, &names) {
        if (!status) status = visit(user, *name);
        free(*name);
    }
    free(names.items);
    return status;
}

/* Another process may make the folder meanwhile. */
static bool make_folder(const char *path, bool is_private) {
    if (fv_system_make_folder(path, is_private)) return true;
    const int reason = errno;
    const bool is_there = fv_path_facts(path).kind == FV_PATH_FOLDER;
    errno = reason;
    return is_there;
}

fv_status fv_make_folders(const char *path, bool is_private) {
    char above[FV_PATH_SIZE];
    if (!fv_put_path(above, 0, path)) return fv_fail_io("make the folder", path);
    /* A root or a share cannot be made, so only the last step is judged. */
    for (char *end = above; *end && (end = strpbrk(end + 1, fv_system_separators));) {
        *end = '\0';
        if (!make_folder(above, is_private) && errno == EACCES) return fv_fail_io("make the folder", above);
        *end = '/';
    }
    return make_folder(path, is_private) ? FV_OK : fv_fail_io("make the folder", path);
}

fv_status fv_rename_path(const char *from, const char *to) {
    return fv_system_rename(from, to) ? FV_OK : fv_fail_io("write", to);
}

fv_status fv_remove_path(const char *path) {
    return fv_system_remove(path) || errno == ENOENT ? FV_OK : fv_fail_io("remove", path);
}

fv_status fv_sync_folder(const char *folder) {
    return fv_system_sync_tree(folder) ? FV_OK : fv_fail_io("write", folder);
}
