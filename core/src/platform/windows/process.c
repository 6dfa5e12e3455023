#include "base/memory.h"
#include "platform/lock.h"
#include "platform/machine.h"
#include "platform/windows/native.h"

#include <fcntl.h>
#include <io.h>
#include <locale.h>
#include <signal.h>

uint32_t fv_process_generation(void) { return 1; }
uint64_t fv_system_process_number(void) { return GetCurrentProcessId(); }
void fv_around_forks(void (*before)(void), void (*after)(void)) { (void)before, (void)after; }

/* A process has one group of at most 64 processors. */
int fv_processor_count(void) {
    DWORD_PTR allowed = 0, all = 0;
    return GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed ? __builtin_popcountll(allowed) : 1;
}

/* Where Windows has enabled the tiles, a thread gets room for them when it first uses one. */
int fv_processor_number(void) { return -1; }
void fv_leave_processor(void) {}
bool fv_permit_amx(void) { return true; }

bool fv_has_arm_dot_product(void) {
    enum { ARM_V82_DP_INSTRUCTIONS = 43 };
    return IsProcessorFeaturePresent(ARM_V82_DP_INSTRUCTIONS);
}

int64_t fv_nanoseconds(void) {
    LARGE_INTEGER count, rate;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&rate);
    return count.QuadPart / rate.QuadPart * 1000000000 + count.QuadPart % rate.QuadPart * 1000000000 / rate.QuadPart;
}

/* ---- Memory ---- */

void *fv_system_allocate(size_t bytes) { return _aligned_malloc(bytes, FV_ALIGNMENT); }

static uint64_t lesser(uint64_t a, uint64_t b) { return a < b ? a : b; }

uint64_t fv_machine_memory(void) {
    MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION job = {0};
    static SRWLOCK lock = SRWLOCK_INIT; /* Wine gives zeros to a thread that asks during another's first call */
    AcquireSRWLockExclusive(&lock);
    GlobalMemoryStatusEx(&memory);
    ReleaseSRWLockExclusive(&lock);
    uint64_t bytes = lesser(memory.ullTotalPhys, memory.ullTotalVirtual / 2);
    if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job, sizeof job, NULL)) return bytes;
    const DWORD limits = job.BasicLimitInformation.LimitFlags;
    if (limits & JOB_OBJECT_LIMIT_JOB_MEMORY) bytes = lesser(bytes, job.JobMemoryLimit);
    return limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY ? lesser(bytes, job.ProcessMemoryLimit) : bytes;
}

#undef malloc
fv_status fv_hand_over(void **data, size_t bytes) {
    void *plain = malloc(bytes + !bytes);
    if (plain) memcpy(plain, *data, bytes);
    free(*data);
    *data = plain;
    return plain ? FV_OK : fv_out_of_memory();
}

/* ---- Commands ---- */

double fv_read_real(const char *text, char **end) {
    const _locale_t plain = _create_locale(LC_ALL, "C");
    if (end) *end = (char *)text;
    if (!plain) return 0;
    const double value = _strtod_l(text, end, plain);
    _free_locale(plain);
    return value;
}

static UINT console_code_page;

static void restore_console(void) { SetConsoleOutputCP(console_code_page); }

/* Arguments and the environment are UTF-8 by the program's manifest. */
void fv_prepare_command(void) {
    FILE *const streams[] = {stdin, stdout, stderr};
    for (size_t i = 0; i < FV_COUNT(streams); i++)
        if (_fileno(streams[i]) >= 0) _setmode(_fileno(streams[i]), O_BINARY);
    DWORD mode = 0;
    HANDLE messages = fv_handle_of(_fileno(stderr));
    if (GetConsoleMode(messages, &mode)) SetConsoleMode(messages, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    console_code_page = GetConsoleOutputCP();
    if (console_code_page && SetConsoleOutputCP(CP_UTF8)) atexit(restore_console);
}

void fv_handle_interruptions(void (*handler)(int signal)) {
    (void)signal(SIGINT, handler);
    (void)signal(SIGTERM, handler);
    (void)signal(SIGBREAK, handler);
}

/* _isatty() would take NUL for one. */
bool fv_is_terminal(FILE *stream) {
    DWORD mode = 0;
    return GetConsoleMode(fv_handle_of(_fileno(stream)), &mode);
}
