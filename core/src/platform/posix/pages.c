#include "platform/pages.h"

#include "base/memory.h"
#include "platform/posix/kernel.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, DISK_BLOCK = 4096, MOST_GUARDS = 4096 };

static void *map_zeros(void *at, size_t bytes, int protection) {
    void *data = mmap(at, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0), -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

void *fv_pages_allocate(size_t bytes) {
    const size_t slack = bytes >= HUGE_PAGE ? HUGE_PAGE : 0, whole = fv_align(bytes, (uint64_t)sysconf(_SC_PAGESIZE));
    char *start =
        whole >= bytes && whole + slack >= whole ? map_zeros(NULL, whole + slack, PROT_READ | PROT_WRITE) : NULL;
    if (!start || !slack) return start;
    const size_t before = -(uintptr_t)start % HUGE_PAGE;
    if (before) munmap(start, before);
    munmap(start + before + whole, slack - before);
    fv_kernel_use_huge_pages(start + before, bytes / HUGE_PAGE * HUGE_PAGE);
    return start + before;
}

void fv_prefer_huge_pages(const void *data, size_t bytes) { fv_kernel_use_huge_pages((void *)data, bytes); }

void fv_pages_free(void *data, size_t bytes) { munmap(data, bytes); }

/* EINVAL is for an alignment that the disk does not take. */
fv_status fv_pages_write(int descriptor, const char *path, const void *data, size_t bytes, uint64_t offset) {
    size_t passed = 0;
    if (bytes >= DISK_BLOCK && fv_kernel_pass_cache(descriptor, true)) {
        const size_t whole = bytes - bytes % DISK_BLOCK;
        if (fv_write_at(descriptor, path, data, whole, offset) == FV_OK) passed = whole;
        const int reason = errno;
        if (!fv_kernel_pass_cache(descriptor, false)) return fv_fail_io("write", path);
        errno = reason;
        if (!passed && reason != EINVAL) return fv_fail_io("write", path);
    }
    return fv_write_at(descriptor, path, (const char *)data + passed, bytes - passed, offset + passed);
}

/* ---- Guards ---- */

struct fv_guard {
    _Atomic(const char *) data; /* NULL if it is free */
    atomic_size_t bytes;
    atomic_bool tripped;
};

static fv_guard guards[MOST_GUARDS];
static struct sigaction earlier;

static bool replace_by_zeros(const void *address) {
    for (fv_guard *guard = guards; guard < guards + MOST_GUARDS; guard++) {
        const char *data = guard->data;
        const size_t bytes = guard->bytes;
        if (!data || (uintptr_t)address - (uintptr_t)data >= bytes || data != guard->data) continue;
        guard->tripped = true;
        return map_zeros((void *)data, bytes, PROT_READ);
    }
    return false;
}

/* Any other bus error is treated as it was before. */
static void on_bus_error(int number, siginfo_t *fault, void *context) {
    const int error = errno;
    const bool ours = fault->si_code > 0 && replace_by_zeros(fault->si_addr);
    errno = error;
    if (ours) return;
    if (earlier.sa_flags & SA_SIGINFO) {
        earlier.sa_sigaction(number, fault, context);
    } else if (earlier.sa_handler != SIG_DFL && earlier.sa_handler != SIG_IGN) {
        earlier.sa_handler(number);
    } else {
        sigaction(number, &earlier, NULL);
        (void)raise(number);
    }
}

static void handle_bus_errors(void) {
    static atomic_flag handled = ATOMIC_FLAG_INIT;
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigemptyset(&action.sa_mask);
    if (!atomic_flag_test_and_set(&handled)) sigaction(SIGBUS, &action, &earlier);
}

/* Each stands for an open file, and half of those are left to the program. */
fv_guard *fv_guard_create(const void *data, size_t bytes) {
    struct rlimit files = {0};
    (void)getrlimit(RLIMIT_NOFILE, &files);
    for (size_t i = 0; i < MOST_GUARDS && i < files.rlim_cur / 2; i++) {
        const char *none = NULL;
        if (!atomic_compare_exchange_strong(&guards[i].data, &none, data)) continue;
        handle_bus_errors();
        guards[i].tripped = false;
        guards[i].bytes = bytes;
        return &guards[i];
    }
    return NULL;
}

bool fv_guard_tripped(const fv_guard *guard) { return guard->tripped; }

void fv_guard_destroy(fv_guard *guard) {
    guard->bytes = 0;
    guard->data = NULL;
}
