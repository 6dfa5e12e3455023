#include "platform/posix/kernel.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* macOS refuses to move 2 GiB at once. */
enum { MOST_AT_ONCE = 1 << 30 };

int fv_system_open(const char *path, int flags, bool waits) {
    return open(path, flags | O_CLOEXEC | (waits ? 0 : O_NONBLOCK), 0666);
}

FILE *fv_system_stream(int descriptor, const char *mode) { return fdopen(descriptor, mode); }

void fv_close_descriptor(int descriptor) {
    const int reason = errno;
    close(descriptor);
    errno = reason;
}

bool fv_system_path_of(int descriptor, char path[FV_PATH_SIZE]) {
    snprintf(path, FV_PATH_SIZE, "/dev/fd/%d", descriptor);
    return access(path, F_OK) == 0;
}

bool fv_lock_file(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

static fv_path_kind kind_of(mode_t mode) {
    if (S_ISFIFO(mode) || S_ISSOCK(mode)) return FV_PATH_PIPE;
    return S_ISREG(mode) ? FV_PATH_FILE : S_ISDIR(mode) ? FV_PATH_FOLDER : FV_PATH_OTHER;
}

static fv_facts facts_of(const struct stat *info) {
    return (fv_facts){kind_of(info->st_mode), (uint64_t)info->st_size, (uint64_t)info->st_dev, info->st_ino,
                      (int64_t)info->st_mtim.tv_sec * 1000000000 + info->st_mtim.tv_nsec};
}

fv_facts fv_path_facts(const char *path) {
    struct stat info;
    return stat(path, &info) ? (fv_facts){.kind = FV_PATH_ABSENT} : facts_of(&info);
}

fv_facts fv_descriptor_facts(int descriptor) {
    struct stat info;
    return fstat(descriptor, &info) ? (fv_facts){.kind = FV_PATH_ABSENT} : facts_of(&info);
}

int64_t fv_system_read(int descriptor, void *data, size_t bytes, uint64_t offset) {
    return pread(descriptor, data, bytes < MOST_AT_ONCE ? bytes : MOST_AT_ONCE, (off_t)offset);
}

int64_t fv_system_write(int descriptor, const void *data, size_t bytes, uint64_t offset) {
    return pwrite(descriptor, data, bytes < MOST_AT_ONCE ? bytes : MOST_AT_ONCE, (off_t)offset);
}

bool fv_system_resize(int descriptor, uint64_t bytes) { return ftruncate(descriptor, (off_t)bytes) == 0; }

bool fv_system_reserve(int descriptor, uint64_t bytes) {
    if (!fv_kernel_claim(descriptor, bytes) && errno != EOPNOTSUPP) return false;
    return fv_descriptor_facts(descriptor).bytes >= bytes || fv_system_resize(descriptor, bytes);
}

/* EINVAL is from a file system that has nothing to sync. */
bool fv_system_sync(int descriptor) { return fv_kernel_sync(descriptor) || errno == EINVAL; }

/* ---- Mappings ---- */

const void *fv_system_map(int descriptor, size_t bytes) {
    const void *data = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return data == MAP_FAILED ? NULL : data;
}

void fv_unmap_file(const void *data, size_t bytes) { munmap((void *)data, bytes); }

static void advise(const char *data, size_t bytes, int advice) {
    const size_t before = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (bytes) madvise((void *)(data - before), before + bytes, advice);
}

void fv_drop_pages(const void *data, size_t bytes) { advise(data, bytes, MADV_DONTNEED); }
void fv_prefetch_pages(const void *data, size_t bytes) { advise(data, bytes, MADV_WILLNEED); }
