#include "platform/windows/native.h"

#include <fcntl.h>
#include <io.h>
#include <wchar.h>

static const wchar_t long_drive[] = L"\\\\?\\", long_share[] = L"\\\\?\\UNC\\";
/* Room is left in MAX_PATH for a file in a folder. */
enum { LONGEST_PLAIN = MAX_PATH - 13, DRIVE_PREFIX = 4, SHARE_PREFIX = 8 };

static int reason_of(DWORD error) {
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME: return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_PRIVILEGE_NOT_HELD: return EACCES;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_FILE_TOO_LARGE: return EFBIG;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_DIR_NOT_EMPTY: return ENOTEMPTY;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER: return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER: return EINVAL;
    case ERROR_INVALID_HANDLE: return EBADF;
    case ERROR_NOT_SAME_DEVICE: return EXDEV;
    case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
    case ERROR_BROKEN_PIPE:
    case ERROR_NO_DATA: return EPIPE;
    default: return EIO;
    }
}

bool fv_checked(bool succeeded) {
    if (!succeeded) errno = reason_of(GetLastError());
    return succeeded;
}

bool fv_widen_path(const char *path, fv_wide_path wide) {
    fv_wide_path given, full;
    errno = ENOENT;
    if (!*path || !fv_checked(MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, FV_PATH_SIZE)))
        return false;
    const DWORD length = GetFullPathNameW(given, FV_PATH_SIZE, full, NULL);
    errno = ENAMETOOLONG;
    if (!fv_checked(length) || length >= FV_PATH_SIZE - SHARE_PREFIX) return false;
    const bool plain = length <= LONGEST_PLAIN || !wcsncmp(full, long_drive, DRIVE_PREFIX), shared = full[0] == '\\';
    wcscpy(wide, plain ? L"" : shared ? long_share : long_drive);
    wcscat(wide, full + (!plain && shared ? 2 : 0));
    return true;
}

bool fv_narrow_path(const wchar_t *wide, char path[FV_PATH_SIZE]) {
    const int shared = !wcsncmp(wide, long_share, SHARE_PREFIX);
    wide += shared ? SHARE_PREFIX - 1 : !wcsncmp(wide, long_drive, DRIVE_PREFIX) ? DRIVE_PREFIX : 0;
    path[0] = '/';
    if (!fv_checked(WideCharToMultiByte(CP_UTF8, 0, wide, -1, path + shared, FV_PATH_SIZE - shared, NULL, NULL)))
        return false;
    for (char *at = path; (at = strchr(at, '\\'));) *at = '/';
    return true;
}

HANDLE fv_open_handle(const char *path, DWORD access, DWORD disposition, DWORD flags) {
    fv_wide_path wide;
    if (!fv_widen_path(path, wide)) return NULL;
    const DWORD sharing = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
    HANDLE handle = CreateFileW(wide, access, sharing, NULL, disposition, flags, NULL);
    return fv_checked(handle != INVALID_HANDLE_VALUE) ? handle : NULL;
}

int fv_descriptor_of(HANDLE handle, int flags) {
    const int descriptor = handle ? _open_osfhandle((intptr_t)handle, (flags & O_APPEND) | O_NOINHERIT) : -1;
    if (descriptor < 0) fv_close_handle(handle);
    return descriptor;
}

/* The C runtime would end the program on a negative one. */
HANDLE fv_handle_of(int descriptor) { return descriptor < 0 ? NULL : (HANDLE)_get_osfhandle(descriptor); }

void fv_close_handle(HANDLE handle) {
    if (handle) CloseHandle(handle);
}

bool fv_path_of_handle(HANDLE handle, char path[FV_PATH_SIZE]) {
    fv_wide_path wide;
    const DWORD length = GetFinalPathNameByHandleW(handle, wide, FV_PATH_SIZE, 0);
    errno = ENAMETOOLONG;
    return fv_checked(length) && length < FV_PATH_SIZE && fv_narrow_path(wide, path);
}
