#include "platform/windows/native.h"

#include <fcntl.h>
#include <io.h>

enum { MOST_AT_ONCE = 1 << 30 };

static DWORD disposition_of(int flags) {
    if (!(flags & O_CREAT)) return flags & O_TRUNC ? TRUNCATE_EXISTING : OPEN_EXISTING;
    return flags & O_EXCL ? CREATE_NEW : flags & O_TRUNC ? CREATE_ALWAYS : OPEN_ALWAYS;
}

/* Opening never waits here. The flag lets a folder be opened for reading, as elsewhere. */
int fv_system_open(const char *path, int flags, bool waits) {
    (void)waits;
    const DWORD access = flags & O_RDWR     ? GENERIC_READ | GENERIC_WRITE
                         : flags & O_WRONLY ? GENERIC_WRITE
                                            : GENERIC_READ;
    const DWORD folders = access == GENERIC_READ ? FILE_FLAG_BACKUP_SEMANTICS : 0;
    return fv_descriptor_of(fv_open_handle(path, access, disposition_of(flags), folders), flags);
}

FILE *fv_system_stream(int descriptor, const char *mode) { return _fdopen(descriptor, mode); }

void fv_close_descriptor(int descriptor) {
    const int reason = errno;
    if (descriptor >= 0) _close(descriptor);
    errno = reason;
}

static uint64_t joined(DWORD high, DWORD low) { return (uint64_t)high << 32 | low; }

static fv_facts facts_of(HANDLE handle) {
    const int64_t ticks_before_1970 = 116444736000000000, tick = 100;
    BY_HANDLE_FILE_INFORMATION info;
    if (!handle) return (fv_facts){.kind = FV_PATH_ABSENT};
    const DWORD type = GetFileType(handle);
    if (type != FILE_TYPE_DISK) return (fv_facts){.kind = type == FILE_TYPE_PIPE ? FV_PATH_PIPE : FV_PATH_OTHER};
    if (!fv_checked(GetFileInformationByHandle(handle, &info))) return (fv_facts){.kind = FV_PATH_ABSENT};
    const uint64_t written = joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime);
    return (fv_facts){info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? FV_PATH_FOLDER : FV_PATH_FILE,
                      joined(info.nFileSizeHigh, info.nFileSizeLow), info.dwVolumeSerialNumber,
                      joined(info.nFileIndexHigh, info.nFileIndexLow), (int64_t)((written - ticks_before_1970) * tick)};
}

fv_facts fv_path_facts(const char *path) {
    HANDLE handle = fv_open_handle(path, FILE_READ_ATTRIBUTES, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
    const fv_facts facts = facts_of(handle);
    fv_close_handle(handle);
    return facts;
}

fv_facts fv_descriptor_facts(int descriptor) {
    errno = EBADF;
    return facts_of(fv_handle_of(descriptor));
}

static OVERLAPPED at(uint64_t offset) { return (OVERLAPPED){.Offset = (DWORD)offset, .OffsetHigh = offset >> 32}; }
static DWORD piece_of(size_t bytes) { return bytes < MOST_AT_ONCE ? (DWORD)bytes : MOST_AT_ONCE; }

int64_t fv_system_read(int descriptor, void *data, size_t bytes, uint64_t offset) {
    OVERLAPPED place = at(offset);
    DWORD count = 0;
    const bool read = ReadFile(fv_handle_of(descriptor), data, piece_of(bytes), &count, &place);
    return fv_checked(read || GetLastError() == ERROR_HANDLE_EOF) ? (int64_t)count : -1;
}

int64_t fv_system_write(int descriptor, const void *data, size_t bytes, uint64_t offset) {
    OVERLAPPED place = at(offset);
    DWORD count = 0;
    return fv_checked(WriteFile(fv_handle_of(descriptor), data, piece_of(bytes), &count, &place)) ? (int64_t)count : -1;
}

bool fv_system_resize(int descriptor, uint64_t bytes) {
    FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (int64_t)bytes};
    return fv_checked(SetFileInformationByHandle(fv_handle_of(descriptor), FileEndOfFileInfo, &end, sizeof end));
}

/* A file is not sparse here, so its length claims the space. */
bool fv_system_reserve(int descriptor, uint64_t bytes) {
    return fv_descriptor_facts(descriptor).bytes >= bytes || fv_system_resize(descriptor, bytes);
}

void fv_write_behind(int descriptor) { (void)descriptor; }

bool fv_system_sync(int descriptor) { return fv_checked(FlushFileBuffers(fv_handle_of(descriptor))); }

bool fv_system_path_of(int descriptor, char path[FV_PATH_SIZE]) {
    return fv_path_of_handle(fv_handle_of(descriptor), path);
}

/* A lock here bars reading too, so it is on a byte that no file reaches. */
bool fv_lock_file(int descriptor) {
    OVERLAPPED place = at(INT64_MAX - 1);
    return LockFileEx(fv_handle_of(descriptor), LOCKFILE_EXCLUSIVE_LOCK | LOCKFILE_FAIL_IMMEDIATELY, 0, 1, 0, &place) ||
           GetLastError() != ERROR_LOCK_VIOLATION;
}

/* ---- Mappings ---- */

const void *fv_system_map(int descriptor, size_t bytes) {
    HANDLE mapping = CreateFileMappingW(fv_handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    const void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes) : NULL;
    fv_checked(data);
    fv_close_handle(mapping);
    return data;
}

void fv_unmap_file(const void *data, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(data);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void fv_drop_pages(const void *data, size_t bytes) { VirtualUnlock((void *)data, bytes); }

void fv_prefetch_pages(const void *data, size_t bytes) {
    PrefetchVirtualMemory(GetCurrentProcess(), 1, &(WIN32_MEMORY_RANGE_ENTRY){(void *)data, bytes}, 0);
}
