/* The little of POSIX that the portable tests use beyond what Fovea does. */
#include "sys/mman.h"

#include <criterion/criterion.h>
#include <windows.h>

static DWORD protection_of(int protection) { return protection ? PAGE_READWRITE : PAGE_NOACCESS; }

int getpagesize(void) { return 4096; }

void *mmap(void *address, size_t bytes, int protection, int flags, int descriptor, int offset) {
    (void)flags, (void)descriptor, (void)offset;
    return VirtualAlloc(address, bytes, MEM_RESERVE | MEM_COMMIT, protection_of(protection));
}

int mprotect(void *address, size_t bytes, int protection) {
    DWORD before = 0;
    return !VirtualProtect(address, bytes, protection_of(protection), &before);
}

int munmap(void *address, size_t bytes) {
    (void)bytes;
    return !VirtualFree(address, 0, MEM_RELEASE);
}

int setenv(const char *name, const char *value, int replaces) {
    return replaces || !getenv(name) ? _putenv_s(name, value) : 0;
}
int unsetenv(const char *name) { return _putenv_s(name, ""); }
