#include "listing.h"
#include "catalogue.h"

static bool is_pattern(const char *path) { return strpbrk(path, "*?") && fv_path_facts(path).kind == FV_PATH_ABSENT; }
static bool is_plain_folder(const char *path) {
    return fv_path_facts(path).kind == FV_PATH_FOLDER && !catalogue_reads_folder(path);
}

bool names_many(const char *path) { return is_pattern(path) || is_plain_folder(path); }

fv_text stem_of(const char *path) {
    fv_text name = io_name_of(path);
    const size_t length = strlen(name.text), known = catalogue_extension_length(name.text);
    char *dot = known ? name.text + length - known : strrchr(name.text, '.');
    if (dot && dot > name.text) *dot = '\0';
    return name;
}

/* Takes the path. */
static fv_status push(listing *files, char *path) {
    if (files->count == files->capacity) {
        char **grown = reallocarray(files->paths, (size_t)(2 * files->capacity + 16), sizeof *grown);
        if (!grown) free(path);
        if (!grown) return fv_out_of_memory();
        files->paths = grown;
        files->capacity = 2 * files->capacity + 16;
    }
    files->paths[files->count++] = path;
    return FV_OK;
}

/* After a mismatch only the last * takes one more character, which is enough, and keeps the time quadratic. */
static bool matches(const char *pattern, const char *end, const char *name) {
    const char *after_star = NULL, *resumed = NULL;
    while (*name) {
        if (pattern < end && *pattern == '*') {
            after_star = ++pattern;
            resumed = name;
        } else if (pattern < end && (*pattern == '?' || *pattern == *name)) {
            name++;
            while (*pattern == '?' && (*name & 0xC0) == 0x80) name++; /* the rest of a character of UTF-8 */
            pattern++;
        } else if (after_star) {
            pattern = after_star;
            name = ++resumed;
        } else {
            return false;
        }
    }
    return pattern + strspn(pattern, "*") >= end;
}

typedef struct search {
    listing *files;
    const char *folder;         /* empty, or with its final separator */
    const char *pattern, *rest; /* for a name in it, and what follows that; NULL for all files of known formats */
} search;

static fv_status expand(listing *files, const char *path);

static fv_status consider(void *user, const char *name) {
    const search *wanted = user;
    if (*name == '.' && (!wanted->pattern || *wanted->pattern != '.')) return FV_OK;
    if (wanted->pattern && !matches(wanted->pattern, wanted->rest, name)) return FV_OK;
    char *path = NULL;
    FV_TRY(io_print(&path, "%s%s%s", wanted->folder, name, wanted->pattern ? wanted->rest : ""));
    const bool goes_deeper = wanted->pattern && strpbrk(wanted->rest, "*?");
    const bool is_file = fv_path_facts(path).kind != FV_PATH_ABSENT && !is_plain_folder(path);
    if (wanted->pattern ? is_file : catalogue_extension_length(name) && !is_plain_folder(path))
        return push(wanted->files, path);
    wanted->files->skipped += !wanted->pattern;
    const fv_status status = goes_deeper && !strpbrk(name, "*?") ? expand(wanted->files, path) : FV_OK;
    free(path);
    return status;
}

static fv_status expand(listing *files, const char *path) {
    char folder[FV_PATH_SIZE];
    snprintf(folder, sizeof folder, "%.*s", (int)strcspn(path, "*?"), path);
    folder[fv_folder_length(folder)] = '\0';
    const char *pattern = path + strlen(folder), *listed = *folder ? folder : ".";
    if (fv_path_facts(listed).kind != FV_PATH_FOLDER) return FV_OK;
    return fv_list_folder(listed, consider, &(search){files, folder, pattern, pattern + strcspn(pattern, "/")});
}

/* frame2 comes before frame10. */
static int compare_paths(const void *first, const void *second) {
    const char *a = *(char *const *)first, *b = *(char *const *)second;
    for (; *a && *b; a++, b++) {
        const size_t a_digits = strspn(a, "0123456789"), b_digits = strspn(b, "0123456789");
        if (a_digits && b_digits && a_digits != b_digits) return a_digits < b_digits ? -1 : 1;
        if (*a != *b) break;
    }
    return (unsigned char)*a - (unsigned char)*b;
}

fv_status listing_add(listing *files, const char *path) {
    const int64_t first = files->count;
    const bool is_folder = is_plain_folder(path);
    char *copy = NULL;
    FV_TRY(io_print(&copy, "%s%s", path, is_folder && path[fv_folder_length(path)] ? "/" : ""));
    if (!is_folder && !is_pattern(path)) return push(files, copy);
    const fv_status status =
        is_folder ? fv_list_folder(path, consider, &(search){files, copy, NULL, NULL}) : expand(files, path);
    free(copy);
    FV_TRY(status);
    FV_REQUIRE(files->count > first, is_folder ? "the folder %s holds no file of a known format" : "no file matches %s",
               path);
    qsort(files->paths + first, (size_t)(files->count - first), sizeof *files->paths, compare_paths);
    return FV_OK;
}

void listing_free(listing *files) {
    for (int64_t i = 0; i < files->count; i++) free(files->paths[i]);
    free(files->paths);
    *files = (listing){0};
}
