#include "platform/posix/kernel.h"

#include <fcntl.h>
#include <sys/clonefile.h>
#include <sys/sysctl.h>
#include <unistd.h>

const int fv_kernel_folder_access = O_RDONLY;
const char fv_kernel_cache_folder[] = "Library/Caches";

int fv_kernel_create_nameless(int folder, unsigned mode) {
    (void)folder, (void)mode;
    errno = EOPNOTSUPP;
    return -1;
}

/* A clone shares the file's blocks, on APFS. */
bool fv_kernel_adopt(int folder, const char *name, int descriptor) {
    return fclonefileat(descriptor, folder, name, 0) == 0;
}

bool fv_kernel_claim(int descriptor, uint64_t bytes) {
    const uint64_t present = fv_descriptor_facts(descriptor).bytes;
    fstore_t more = {.fst_flags = F_ALLOCATEALL, .fst_posmode = F_PEOFPOSMODE, .fst_length = (off_t)(bytes - present)};
    if (bytes <= present || fcntl(descriptor, F_PREALLOCATE, &more) != -1) return true;
    if (errno == ENOTSUP || errno == EINVAL) errno = EOPNOTSUPP;
    return false;
}

/* fsync() alone leaves the data in the drive's cache, but is all that some file systems have. */
bool fv_kernel_sync(int descriptor) { return fcntl(descriptor, F_FULLFSYNC) != -1 || fsync(descriptor) == 0; }

bool fv_kernel_sync_volume(int descriptor) {
    return fsync_volume_np(descriptor, SYNC_VOLUME_FULLSYNC | SYNC_VOLUME_WAIT) == 0;
}

bool fv_kernel_pass_cache(int descriptor, bool passes) {
    (void)descriptor, (void)passes;
    errno = EOPNOTSUPP;
    return false;
}

void fv_write_behind(int descriptor) { (void)descriptor; }
void fv_kernel_use_huge_pages(void *data, size_t bytes) { (void)data, (void)bytes; }
uint64_t fv_kernel_memory_limit(void) { return UINT64_MAX; }

static int system_number(const char *name, int otherwise) {
    int number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : otherwise;
}

int fv_processor_count(void) { return system_number("hw.activecpu", 1); }

int fv_processor_number(void) { return -1; }
void fv_leave_processor(void) {}
bool fv_permit_amx(void) { return false; }

bool fv_has_arm_dot_product(void) { return system_number("hw.optional.arm.FEAT_DotProd", 0); }
