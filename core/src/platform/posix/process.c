#include "base/memory.h"
#include "platform/lock.h"
#include "platform/machine.h"
#include "platform/posix/kernel.h"

#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

/* ---- Forks ---- */

static uint32_t generation = 1; /* written only while a child has one thread */

static void count_fork(void) { generation++; }
__attribute__((constructor)) static void watch_forks(void) { pthread_atfork(NULL, NULL, count_fork); }

uint32_t fv_process_generation(void) { return generation; }
uint64_t fv_system_process_number(void) { return (uint64_t)getpid(); }
void fv_around_forks(void (*before)(void), void (*after)(void)) { pthread_atfork(before, after, after); }

/* ---- Time and memory ---- */

int64_t fv_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Huge pages mean fewer faults on first use, and fewer TLB misses after. */
void *fv_system_allocate(size_t bytes) {
    const bool large = bytes >= 2 * (size_t)HUGE_PAGE;
    void *data = NULL;
    if (posix_memalign(&data, large ? HUGE_PAGE : FV_ALIGNMENT, bytes)) return NULL;
    if (large) fv_kernel_use_huge_pages(data, bytes / HUGE_PAGE * HUGE_PAGE);
    return data;
}

fv_status fv_hand_over(void **data, size_t bytes) {
    (void)data, (void)bytes;
    return FV_OK;
}

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }

uint64_t fv_machine_memory(void) {
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit)) bytes = lesser(bytes, limit.rlim_cur / 2); /* stacks and heaps map more */
    return lesser(bytes, fv_kernel_memory_limit());
}

/* ---- Commands ---- */

double fv_read_real(const char *text, char **end) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (end) *end = (char *)text;
    if (!plain) return 0;
    const double value = strtod_l(text, end, plain);
    freelocale(plain);
    return value;
}

void fv_prepare_command(void) { (void)signal(SIGXFSZ, SIG_IGN); }

void fv_handle_interruptions(void (*handler)(int signal)) {
    (void)signal(SIGINT, handler);
    (void)signal(SIGTERM, handler);
    (void)signal(SIGHUP, handler);
}

bool fv_is_terminal(FILE *stream) { return isatty(fileno(stream)); }
