#include "platform/path.h"

#include "platform/library.h"
#include "platform/windows/native.h"

#include <wchar.h>

const char fv_system_separators[] = "/\\";

bool fv_path_is_absolute(const char *path) { return *path == '/' || *path == '\\' || (*path && path[1] == ':'); }

/* Some drives in memory or on a network cannot name an open file, and have no links either. */
bool fv_system_real_path(const char *path, char real[FV_PATH_SIZE]) {
    HANDLE handle = fv_open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    fv_wide_path wide;
    const bool found =
        handle && (fv_path_of_handle(handle, real) || (fv_widen_path(path, wide) && fv_narrow_path(wide, real)));
    fv_close_handle(handle);
    return found;
}

/* A link that leads nowhere is replaced. */
bool fv_system_follow_links(char path[FV_PATH_SIZE]) {
    fv_wide_path wide;
    char real[FV_PATH_SIZE];
    if (!fv_widen_path(path, wide)) return false;
    const DWORD attributes = GetFileAttributesW(wide);
    const bool is_link = attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_REPARSE_POINT;
    return !is_link || !fv_system_real_path(path, real) || fv_put_path(path, 0, real);
}

bool fv_system_list(const char *folder, bool (*visit)(void *user, const char *name), void *user) {
    char text[FV_PATH_SIZE];
    fv_wide_path pattern;
    WIN32_FIND_DATAW entry;
    if (!fv_put_path(text, 0, folder) || !fv_put_path(text, strlen(text), "/*") || !fv_widen_path(text, pattern))
        return false;
    HANDLE listing = FindFirstFileW(pattern, &entry);
    if (!fv_checked(listing != INVALID_HANDLE_VALUE)) return false;
    bool going = true;
    do going = fv_narrow_path(entry.cFileName, text) && visit(user, text);
    while (going && FindNextFileW(listing, &entry));
    going = going && fv_checked(GetLastError() == ERROR_NO_MORE_FILES);
    FindClose(listing);
    return going;
}

/* A folder inherits who may enter it, and the user's own folders are private already. */
bool fv_system_make_folder(const char *path, bool is_private) {
    (void)is_private;
    fv_wide_path wide;
    return fv_widen_path(path, wide) && fv_checked(CreateDirectoryW(wide, NULL));
}

/* The newer way also replaces a file that is open, but only NTFS has it. */
bool fv_system_rename(const char *from, const char *to) {
    enum { RENAME_INFO_EX = 22, REPLACE_IF_EXISTS = 1, POSIX_SEMANTICS = 2 };
    struct {
        DWORD flags;
        HANDLE folder;
        DWORD bytes;
        fv_wide_path name;
    } info = {.flags = REPLACE_IF_EXISTS | POSIX_SEMANTICS};
    if (!fv_widen_path(to, info.name)) return false;
    info.bytes = (DWORD)(wcslen(info.name) * sizeof(wchar_t));
    HANDLE handle = fv_open_handle(from, DELETE | SYNCHRONIZE, OPEN_EXISTING,
                                   FILE_FLAG_BACKUP_SEMANTICS | FILE_FLAG_OPEN_REPARSE_POINT | FILE_FLAG_WRITE_THROUGH);
    if (!handle) return false;
    bool done = SetFileInformationByHandle(handle, (FILE_INFO_BY_HANDLE_CLASS)RENAME_INFO_EX, &info, sizeof info);
    info.flags = REPLACE_IF_EXISTS;
    done = done || fv_checked(SetFileInformationByHandle(handle, FileRenameInfo, &info, sizeof info));
    fv_close_handle(handle);
    return done;
}

bool fv_system_remove(const char *path) {
    fv_wide_path wide;
    if (!fv_widen_path(path, wide)) return false;
    const DWORD attributes = GetFileAttributesW(wide);
    return fv_checked(attributes != INVALID_FILE_ATTRIBUTES &&
                      (attributes & FILE_ATTRIBUTE_DIRECTORY ? RemoveDirectoryW(wide) : DeleteFileW(wide)));
}

static bool sync_entry(void *folder, const char *name) {
    char path[2 * FV_PATH_SIZE];
    if (!strcmp(name, ".") || !strcmp(name, "..")) return true;
    snprintf(path, sizeof path, "%s/%s", (const char *)folder, name);
    if (fv_path_facts(path).kind == FV_PATH_FOLDER) return fv_system_sync_tree(path);
    HANDLE handle = fv_open_handle(path, GENERIC_WRITE, OPEN_EXISTING, 0);
    const bool done = handle && fv_checked(FlushFileBuffers(handle));
    fv_close_handle(handle);
    return done;
}

/* Only an administrator may sync a whole volume. */
bool fv_system_sync_tree(const char *folder) { return fv_system_list(folder, sync_entry, (void *)folder); }

bool fv_system_free_space(const char *folder, uint64_t *bytes) {
    fv_wide_path wide;
    ULARGE_INTEGER room = {0};
    const bool known = fv_widen_path(folder, wide) && fv_checked(GetDiskFreeSpaceExW(wide, &room, NULL, NULL));
    *bytes = room.QuadPart;
    return known;
}

const char *fv_trusted_variable(const char *name) {
    enum { LONGEST = 32767 };
    static _Thread_local char value[3 * LONGEST];
    wchar_t wide_name[64], wide[LONGEST];
    const bool is_set = MultiByteToWideChar(CP_UTF8, 0, name, -1, wide_name, FV_COUNT(wide_name)) &&
                        GetEnvironmentVariableW(wide_name, wide, LONGEST) &&
                        WideCharToMultiByte(CP_UTF8, 0, wide, -1, value, sizeof value, NULL, NULL);
    return is_set ? value : NULL;
}

bool fv_cache_folder(char path[FV_PATH_SIZE]) {
    const char *folder = fv_trusted_variable("LOCALAPPDATA");
    return folder && fv_path_is_absolute(folder) && fv_put_path(path, 0, folder);
}

static char temporary_folder[FV_PATH_SIZE] = ".";

static BOOL CALLBACK find_temporary_folder(INIT_ONCE *once, void *parameter, void **context) {
    (void)once, (void)parameter, (void)context;
    const char *given = fv_trusted_variable("TMPDIR");
    fv_wide_path wide;
    if (given)
        fv_put_path(temporary_folder, 0, given);
    else if (GetTempPathW(FV_PATH_SIZE, wide))
        fv_narrow_path(wide, temporary_folder);
    return TRUE;
}

const char *fv_temporary_folder(void) {
    static INIT_ONCE once = INIT_ONCE_STATIC_INIT;
    InitOnceExecuteOnce(&once, find_temporary_folder, NULL, NULL);
    return temporary_folder;
}
