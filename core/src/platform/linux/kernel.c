#include "platform/posix/kernel.h"

#include "platform/linux/cgroup.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

const int fv_kernel_folder_access = O_PATH;
const char fv_kernel_cache_folder[] = ".cache";

int fv_kernel_create_nameless(int folder, unsigned mode) {
    const int descriptor = openat(folder, ".", O_RDWR | O_TMPFILE | O_CLOEXEC, mode);
    if (descriptor < 0 && errno == EISDIR) errno = EOPNOTSUPP; /* from a kernel that does not know the flag */
    return descriptor;
}

/* Only a file made with O_TMPFILE can be given a name again, and only on its own file system. */
bool fv_kernel_adopt(int folder, const char *name, int descriptor) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", descriptor);
    return linkat(AT_FDCWD, source, folder, name, AT_SYMLINK_FOLLOW) == 0;
}

bool fv_kernel_claim(int descriptor, uint64_t bytes) { return fallocate(descriptor, 0, 0, (off_t)bytes) == 0; }
bool fv_kernel_pass_cache(int descriptor, bool passes) {
    const int flags = fcntl(descriptor, F_GETFL);
    return flags >= 0 && fcntl(descriptor, F_SETFL, passes ? flags | O_DIRECT : flags & ~O_DIRECT) == 0;
}

bool fv_kernel_sync(int descriptor) { return fsync(descriptor) == 0; }
bool fv_kernel_sync_volume(int descriptor) { return syncfs(descriptor) == 0; }
void fv_write_behind(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED); }
void fv_kernel_use_huge_pages(void *data, size_t bytes) { madvise(data, bytes, MADV_HUGEPAGE); }
uint64_t fv_kernel_memory_limit(void) { return fv_cgroup_memory(""); }

int fv_processor_count(void) {
    cpu_set_t allowed[8]; /* room for 8,192 processors */
    return sched_getaffinity(0, sizeof allowed, allowed) ? 1 : CPU_COUNT_S(sizeof allowed, allowed);
}

int fv_processor_number(void) { return sched_getcpu(); }

void fv_leave_processor(void) {
    cpu_set_t allowed[8], others[8];
    if (sched_getaffinity(0, sizeof allowed, allowed)) return;
    memcpy(others, allowed, sizeof others);
    CPU_CLR_S((size_t)sched_getcpu(), sizeof others, others);
    if (!sched_setaffinity(0, sizeof others, others)) sched_setaffinity(0, sizeof allowed, allowed);
}

/* It is refused if a thread's stack for signals has no room for the tiles. */
bool fv_permit_amx(void) {
#ifdef __x86_64__
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
#else
    return false;
#endif
}

bool fv_has_arm_dot_product(void) {
#ifdef __aarch64__
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return false;
#endif
}
